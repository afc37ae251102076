"""A relation, and a named set of them."""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from relin.errors import RelinError, UnknownName
from relin.storage import digest

MAX_CELLS, MAX_PAIRS, MAX_HEADS = 25_000_000, 100_000, 10_000
SAMPLES = (1000, 500, 200, 100, 50, 20, 10, 5, 2)  #: the numbers of heads that a refusal advises
SHAPES = ("one-to-one", "one-to-many", "many-to-one", "many-to-many")


@dataclass(frozen=True, init=False)
class Relation:
    """Related (head, tail) texts. Every other cell of heads × tails counts as unrelated.

    Repeated pairs are dropped and the order is kept: a head's first tail is its main one. Accents
    are composed (Unicode's NFC), so that two encodings of a word are one word. `aliases` are other
    names that a `RelationSet` finds it by, such as that of its file.
    """

    name: str
    pairs: tuple[tuple[str, str], ...]
    group: str
    title: str
    aliases: tuple[str, ...] = field(default=(), compare=False)

    def __init__(
        self,
        name: str,
        pairs: Iterable[tuple[str, str]],
        *,
        group: str = "",
        title: str = "",
        aliases: Iterable[str] = (),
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
        )

    def __repr__(self) -> str:
        sizes = f"{len(self.heads)} heads, {len(self.tails)} tails, {len(self.pairs)} pairs"
        return f"<Relation {self.name!r}: {sizes}>"

    @cached_property
    def heads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(head for head, _ in self.pairs))

    @cached_property
    def tails(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(tail for _, tail in self.pairs))

    @cached_property
    def words(self) -> tuple[str, ...]:
        """Heads and tails together, sorted."""
        return tuple(sorted({*self.heads, *self.tails}))

    @property
    def n_unrelated(self) -> int:
        return len(self.heads) * len(self.tails) - len(self.pairs)

    def unrelated(self) -> Iterator[tuple[str, str]]:
        related = set(self.pairs)
        return ((h, t) for h in self.heads for t in self.tails if (h, t) not in related)

    @property
    def shape(self) -> str:
        """One of `SHAPES`. A side is "many" if over a tenth of the pairs share a word opposite."""
        many_tails, many_heads = (
            sum(n for n in Counter(side).values() if n > 1) > len(self.pairs) / 10
            for side in zip(*self.pairs, strict=True)
        )
        return f"{'many' if many_heads else 'one'}-to-{'many' if many_tails else 'one'}"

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


def _checked(name: str, pair: Iterable[str]) -> tuple[str, str]:
    texts = tuple(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else ()
    if len(texts) != 2 or not all(isinstance(text, str) and text.strip() for text in texts):
        raise RelinError(f"Relation {name!r}: expected a (head, tail) of two texts, got {pair!r}.")
    head, tail = texts
    return unicodedata.normalize("NFC", str(head)), unicodedata.normalize("NFC", str(tail))


class RelationSet(Mapping[str, Relation]):
    """Relations by name, with the name of their source. An alias finds its relation too."""

    def __init__(self, relations: Iterable[Relation], name: str = "relations") -> None:
        self.name = name
        self._relations: dict[str, Relation] = {}
        for relation in relations:
            if not isinstance(relation, Relation):
                raise RelinError(f"Expected a Relation, got {relation!r}.")
            if relation.name in self._relations:
                raise RelinError(f"{name} has two relations named {relation.name!r}. Rename one.")
            self._relations[relation.name] = relation
        if not self._relations:
            raise RelinError(f"{name} holds no relation.")

    def __getitem__(self, name: str) -> Relation:
        if name in self._relations:
            return self._relations[name]
        found = [r for r in self.values() if _loosely(name) in map(_loosely, r.aliases)]
        if len(found) != 1:
            raise UnknownName("relation", name, self)
        return found[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._relations)

    def __len__(self) -> int:
        return len(self._relations)

    def __repr__(self) -> str:
        return f"<RelationSet {self.name!r}: {', '.join(self)}>"

    @property
    def checksum(self) -> str:
        """The SHA-256 of the names and pairs, whatever format they were read from."""
        return digest({name: relation.pairs for name, relation in self.items()})

    def select(self, names: Iterable[str]) -> "RelationSet":
        """The relations with these names, titles, groups or aliases. No names means all.

        Letter case, enclosing brackets, the kind of dash and `_` for a space make no difference.
        """
        chosen: dict[str, Relation] = {}
        for name in [names] if isinstance(names, str) else names:
            chosen |= {relation.name: relation for relation in self._matching(name)}
        return RelationSet((chosen or self).values(), self.name)

    def sample(self, heads: int, *, seed: int = 0) -> "RelationSet":
        sampled = (relation.sample(heads, seed=seed) for relation in self.values())
        return RelationSet(sampled, f"{self.name}, at most {heads} heads a relation")

    def _matching(self, name: str) -> list[Relation]:
        """The closest matches only, so that a loose one never adds to an exact one."""
        if name in self._relations:
            return [self._relations[name]]
        labels = [(label, r) for r in self.values() for label in (r.name, r.title, r.group)]
        aliases = [(alias, r) for r in self.values() for alias in r.aliases]
        found = [r for label, r in labels if label.casefold() == str(name).casefold()]
        if not found:
            found = [r for label, r in labels + aliases if _loosely(label) == _loosely(name)]
        if not found:
            choices = [*self, *(label for label, _ in labels + aliases)]
            raise UnknownName("relation", name, dict.fromkeys(choices))
        return found


def _loosely(name: object) -> str:
    """One spelling for `[UK_city - county]` and `uk city–county`."""
    text = unicodedata.normalize("NFC", str(name)).casefold().strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    text = " ".join(text.replace("_", " ").split())
    return re.sub(" ?[-‐‑–—−] ?", "-", text)
