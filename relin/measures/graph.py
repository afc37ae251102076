"""What a relation's graph decides before any vector is looked at.

An unrelated pair is entangled when a path of related pairs joins its head to its tail. Adding those
with alternating signs gives its vector, so it lies in the span of P in every embedding.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from relin.measures.span import Span, rank_of


@dataclass(frozen=True)
class Structure:
    components: int  #: connected parts of the graph of heads and tails
    entangled: int  #: unrelated pairs whose head and tail are in one part
    rank: int  #: of P, the related pairs' vectors
    independent: bool  #: the heads' vectors are linearly independent, and so are the tails'

    @property
    def guaranteed_zero(self) -> bool:
        """Whether the error had to be 0, as it would be for any independent vectors."""
        return self.independent and self.entangled == 0


def components(related: np.ndarray) -> tuple[int, int]:
    """The number of components and of entangled pairs, given the (m, k) related cells."""
    m, k = related.shape
    rows, columns = np.nonzero(related)
    edges = scipy.sparse.coo_array((np.ones(len(rows)), (rows, m + columns)), shape=(m + k, m + k))
    count, part = connected_components(edges, directed=False)
    return count, int(np.bincount(part[:m]) @ np.bincount(part[m:])) - len(rows)


def structure(span: Span) -> Structure:
    independent = all(
        len(side) <= span.dim and rank_of(np.linalg.svd(side, compute_uv=False)) == len(side)
        for side in span.sides
    )
    return Structure(*components(span.data.related), span.rank, independent)
