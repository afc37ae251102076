"""A relation: its pairs, its prompts and how its words are written."""

import random
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from relin.errors import RelinError
from relin.relations import templates, variants

MAX_CELLS, MAX_PAIRS, MAX_HEADS = 25_000_000, 100_000, 10_000
SAMPLES = (1000, 500, 200, 100, 50, 20, 10, 5, 2)  #: the numbers of heads that a refusal advises
SHAPES = ("one-to-one", "one-to-many", "many-to-one", "many-to-many")


class Spelling(NamedTuple):
    """How a head or a tail is written in running text, where that is not as it is stored."""

    side: str  #: "head" or "tail"
    word: str
    written: str


@dataclass(frozen=True, init=False)
class Relation:
    """Related (head, tail) texts. Every other cell of heads × tails counts as unrelated.

    Repeated pairs are dropped and the order is kept: a head's first tail is its main one. Accents
    are composed (Unicode's NFC), so that two encodings of a word are one word. `aliases` are other
    names that a `RelationSet` finds it by, such as that of its file. `prompts` are texts that lead
    up to a tail, each with one `{}` where the head goes; other braces are plain text. `spellings`
    are what `as_written` applies. Equality ignores these three.
    """

    name: str  #: Such as "E01".
    pairs: tuple[tuple[str, str], ...]  #: The related (head, tail) pairs.
    group: str  #: Its family, such as "Encyclopedic".
    title: str  #: Its name in words. By default the name.
    aliases: tuple[str, ...] = field(default=(), compare=False)
    prompts: tuple[str, ...] = field(default=(), compare=False)
    spellings: tuple[Spelling, ...] = field(default=(), compare=False)

    def __init__(
        self,
        name: str,
        pairs: Iterable[tuple[str, str]],
        *,
        group: str = "",
        title: str = "",
        aliases: Iterable[str] = (),
        prompts: Iterable[str] = (),
        spellings: Iterable[Spelling] = (),
    ) -> None:
        distinct = tuple(dict.fromkeys(_checked(name, pair) for pair in pairs))
        if not distinct:
            raise RelinError(f"Relation {name!r} has no pairs.")
        vars(self).update(  # since the class is frozen
            name=name,
            pairs=distinct,
            group=group or "Other",
            title=title or name,
            aliases=(aliases,) if isinstance(aliases, str) else tuple(dict.fromkeys(aliases)),
            prompts=templates.checked(prompts, f"Relation {name!r}"),
            spellings=tuple(spellings),
        )

    def __repr__(self) -> str:
        sizes = f"{len(self.heads)} heads, {len(self.tails)} tails, {len(self.pairs)} pairs"
        return f"<Relation {self.name!r}: {sizes}>"

    @cached_property
    def heads(self) -> tuple[str, ...]:
        """The distinct first words, in order."""
        return tuple(dict.fromkeys(head for head, _ in self.pairs))

    @cached_property
    def tails(self) -> tuple[str, ...]:
        """The distinct second words, in order."""
        return tuple(dict.fromkeys(tail for _, tail in self.pairs))

    @cached_property
    def words(self) -> tuple[str, ...]:
        """Heads and tails together, sorted."""
        return tuple(sorted({*self.heads, *self.tails}))

    @property
    def n_unrelated(self) -> int:
        """The number of cells of heads × tails that are not related."""
        return len(self.heads) * len(self.tails) - len(self.pairs)

    def unrelated(self) -> Iterator[tuple[str, str]]:
        """Each (head, tail) that is not among the pairs."""
        related = set(self.pairs)
        return ((h, t) for h in self.heads for t in self.tails if (h, t) not in related)

    @property
    def shape(self) -> str:
        """One of `SHAPES`. A side is "many" if over a tenth of the pairs share a word opposite.

        Two spellings of a word, such as colourless and colorless, count as one.
        """
        pairs = variants.merged(self.pairs)
        many_tails, many_heads = (
            sum(n for n in Counter(side).values() if n > 1) > len(pairs) / 10
            for side in zip(*pairs, strict=True)
        )
        return f"{'many' if many_heads else 'one'}-to-{'many' if many_tails else 'one'}"

    def as_written(self) -> "Relation":
        """The same pairs as in running text: `French` for BATS's `french`.

        Only the words of BATS and of relin's extension change. Your own stay as you typed them.
        """
        written = {(side, word): text for side, word, text in self.spellings}
        pairs = tuple(
            (written.get(("head", head), head), written.get(("tail", tail), tail))
            for head, tail in self.pairs
        )
        return replace(self, pairs=pairs, spellings=())

    def sample(self, heads: int, *, seed: int = 0) -> "Relation":
        """The same relation on at most this many heads, drawn at random with all their tails."""
        if heads < 1:
            raise RelinError(f"Cannot sample {heads} heads of {self.name!r}: expected 1 or more.")
        kept = set(random.Random(seed).sample(sorted(self.heads), min(heads, len(self.heads))))
        return replace(self, pairs=tuple(pair for pair in self.pairs if pair[0] in kept))

    def check_size(self) -> None:
        """Refuse a relation that is too large to score."""
        for what, size, limit in [
            ("cells of heads × tails", len(self.heads) * len(self.tails), MAX_CELLS),
            ("related pairs", len(self.pairs), MAX_PAIRS),
            ("heads", len(self.heads), MAX_HEADS),
        ]:
            if size > limit:
                raise RelinError(
                    f"Relation {self.name!r} has {size:,} {what}; the limit is {limit:,}. "
                    + self._way_to_fit()
                )

    def _way_to_fit(self) -> str:
        """Advise a sample that is within the limits even if it draws the heads with most tails."""
        largest = Counter(head for head, _ in self.pairs).most_common(SAMPLES[0])
        for heads in SAMPLES:
            pairs = sum(tails for _, tails in largest[:heads])
            if pairs <= MAX_PAIRS and heads * min(pairs, len(self.tails)) <= MAX_CELLS:
                return (
                    f"Score a sample of its heads: --sample {heads}, or relation.sample({heads}) "
                    "in Python."
                )
        head, tails = largest[0]
        return f"Keep fewer tails of each head: {head!r} alone has {tails:,}."


def merge(base: Relation, added: Relation) -> Relation:
    """The pairs, aliases and prompts of both, under the name, group and title of `base`.

    A word that either of them leaves as it is typed stays so in every pair. Two spellings would
    make two words of it, and turn true pairs into unrelated ones.
    """
    as_typed = _as_typed(base) | _as_typed(added)
    spellings = dict.fromkeys(base.spellings + added.spellings)
    return replace(
        base,
        pairs=base.pairs + added.pairs,
        aliases=base.aliases + added.aliases,
        prompts=base.prompts + added.prompts,
        spellings=tuple(s for s in spellings if (s.side, s.word) not in as_typed),
    )


def _as_typed(relation: Relation) -> set[tuple[str, str]]:
    """The side and the word of each head and tail that `as_written` does not change."""
    heads = {("head", head) for head in relation.heads}
    tails = {("tail", tail) for tail in relation.tails}
    return (heads | tails) - {(side, word) for side, word, _ in relation.spellings}


def _checked(name: str, pair: Iterable[str]) -> tuple[str, str]:
    texts = tuple(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else ()
    if len(texts) != 2 or not all(isinstance(text, str) and text.strip() for text in texts):
        raise RelinError(f"Relation {name!r}: expected a (head, tail) of two texts, got {pair!r}.")
    head, tail = texts
    return unicodedata.normalize("NFC", str(head)), unicodedata.normalize("NFC", str(tail))


def __getattr__(name: str) -> type:
    """Programs and pickles made with release 0.1 look for `RelationSet` in this module."""
    if name != "RelationSet":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from relin.relations.sets import RelationSet

    return RelationSet
