"""A relation, with its pairs, prompts and spellings; and a named set of relations."""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from relin.errors import RelinError, UnknownName
from relin.storage import digest

MAX_CELLS, MAX_PAIRS, MAX_HEADS = 25_000_000, 100_000, 10_000
SAMPLES = (1000, 500, 200, 100, 50, 20, 10, 5, 2)  #: the numbers of heads that a refusal advises
SHAPES = ("one-to-one", "one-to-many", "many-to-one", "many-to-many")
SLOT = "{}"
EXPECTED_PROMPT = "a text with exactly one {} for the head, such as 'The capital of {} is'"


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

    Example:
        >>> homes = relin.Relation("home", [("bee", "hive"), ("wasp", "nest"), ("bird", "nest")])
        >>> homes.tails, homes.n_unrelated, homes.shape
        (('hive', 'nest'), 3, 'many-to-one')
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
        distinct = tuple(dict.fromkeys(_checked_pair(name, pair) for pair in pairs))
        if not distinct:
            raise RelinError(f"Relation {name!r} has no pairs.")
        vars(self).update(  # since the class is frozen
            name=name,
            pairs=distinct,
            group=group or "Other",
            title=title or name,
            aliases=(aliases,) if isinstance(aliases, str) else tuple(dict.fromkeys(aliases)),
            prompts=checked_prompts(prompts, f"Relation {name!r}"),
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
        pairs = _with_spellings_merged(self.pairs)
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
        if heads >= len(self.heads):
            return self
        kept = set(random.Random(seed).sample(sorted(self.heads), heads))
        return replace(self, pairs=tuple(pair for pair in self.pairs if pair[0] in kept))

    def split(self, heads: int, *, seed: int = 0) -> tuple["Relation", "Relation"]:
        """The relation on this many heads, drawn at random, and on all its other heads."""
        if heads >= len(self.heads):
            raise RelinError(
                f"Cannot split {heads} heads off {self.name!r}: it has only {len(self.heads)}."
            )
        drawn = self.sample(heads, seed=seed)
        taken = set(drawn.heads)
        return drawn, replace(self, pairs=tuple(p for p in self.pairs if p[0] not in taken))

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


class RelationSet(Mapping[str, Relation]):
    """Relations by name, with the name of their source. An alias finds its relation too.

    Example:
        >>> relations = relin.load_relations("extension").select(["E01", "I01"]).sample(10)
        >>> list(relations), len(relations["E01"].heads)
        (['E01', 'I01'], 10)
    """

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
        """Each relation on at most this many heads, drawn at random with all their tails."""
        sampled = (relation.sample(heads, seed=seed) for relation in self.values())
        return RelationSet(sampled, f"{self.name}, at most {heads} heads a relation")

    def as_written(self) -> "RelationSet":
        """Each relation as written. The set's name says so if that changes a word."""
        written = [relation.as_written() for relation in self.values()]
        is_changed = written != list(self.values())
        return RelationSet(written, f"{self.name}, as written" if is_changed else self.name)

    def _matching(self, name: str) -> list[Relation]:
        """The relations that match a name most closely. A loose one never adds to an exact one."""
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


def join(base: RelationSet, extension: RelationSet, name: str | None = None) -> RelationSet:
    """Join two sets by their relations' names, as `extend` does."""
    joined = dict(base)
    for key, added in extension.items():
        joined[key] = merged(joined[key], added) if key in joined else added
    return RelationSet(joined.values(), name or f"{base.name} + {extension.name}")


def merged(base: Relation, added: Relation) -> Relation:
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


def tidy(text: str) -> str:
    """A text without stray white space, its accents composed."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


def tidy_cell(text: str) -> str:
    """Tidy a table's cell. A prompt keeps its line breaks, since a model reads them."""
    return "\n".join(map(tidy, text.strip().splitlines())) if SLOT in text else tidy(text)


def is_template(value: object) -> bool:
    return isinstance(value, str) and value.count(SLOT) == 1


def checked_prompts(prompts: str | Iterable[str], where: str) -> tuple[str, ...]:
    """One prompt or several, without repeats. Any that is not a template is refused."""
    is_several = isinstance(prompts, Iterable) and not isinstance(prompts, str)
    given = list(prompts) if is_several else [prompts]
    if wrong := [prompt for prompt in given if not is_template(prompt)]:
        raise RelinError(f"{where}: expected a prompt to be {EXPECTED_PROMPT}, got {wrong[0]!r}.")
    return tuple(dict.fromkeys(map(str, given)))


def _checked_pair(name: str, pair: Iterable[str]) -> tuple[str, str]:
    texts = tuple(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else ()
    if len(texts) != 2 or not all(isinstance(text, str) and text.strip() for text in texts):
        raise RelinError(f"Relation {name!r}: expected a (head, tail) of two texts, got {pair!r}.")
    head, tail = texts
    return unicodedata.normalize("NFC", str(head)), unicodedata.normalize("NFC", str(tail))


def _loosely(name: object) -> str:
    """One spelling for `[UK_city - county]` and `uk city–county`."""
    text = unicodedata.normalize("NFC", str(name)).casefold().strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    text = " ".join(text.replace("_", " ").split())
    return re.sub(" ?[-‐‑–—−] ?", "-", text)


# What follows tells two spellings of one English word from two words, for a relation's shape.

Pair = tuple[str, str]

_LETTER, _CONSONANT = r"[^\W\d_]", "[b-df-hj-np-tv-z]"
#: Most rules need a syllable before them. Short words that differ so are seldom one word: four and
#: for, prise and prize, diner and dinner.
_SYLLABLE = f"[aeiouAEIOU]{_CONSONANT}+"
_SUFFIX = r"(?:able|ations?|ed|ers?|ing|ists?|ments?|ors?|ous|ful)\b"

#: Applied in this order, they turn the spellings of a word into one text.
SPELLING_RULES = [
    (rf"(?<={_LETTER})[-‐‑](?={_LETTER})", ""),  # over-used
    (rf"({_SYLLABLE}i?)our", r"\1or"),  # colourless, behaviour
    (rf"({_SYLLABLE}[aeiou]?[iy])s(?=e|ing|ation|able)", r"\1z"),  # realise, analyse
    (rf"({_SYLLABLE})(?<=[tb])re(?=s?\b)", r"\1er"),  # centre, fibre
    (r"(def|off|lic|pret)ence", r"\1ense"),  # defenceless
    (rf"({_SYLLABLE}og)ue(?=s?\b)", r"\1"),  # catalogue
    (rf"({_SYLLABLE}[aeiou])({_CONSONANT})\2(?={_SUFFIX})", r"\1\2"),  # forgettable, traveller
    (rf"({_SYLLABLE}[aeiou]l)l(?=s?\b)", r"\1"),  # enroll
    (rf"({_SYLLABLE})e(?=abl[ey]|ability|ment|(?<!nge)ing)", r"\1"),  # likeable; not singeing
    (rf"(?<={_LETTER})[ _](?={_LETTER})", ""),  # ice cream
]


def spelling_key(word: str) -> str:
    """A text that the spellings of a word share."""
    for pattern, replacement in SPELLING_RULES:
        word = re.sub(pattern, replacement, word)
    return word


def _with_spellings_merged(pairs: Sequence[Pair]) -> list[Pair]:
    """The distinct pairs, once the spellings of each head and of each tail are made one."""
    turned = [(tail, head) for head, tail in _with_tails_merged(pairs)]
    return [(head, tail) for tail, head in _with_tails_merged(turned)]


def _with_tails_merged(pairs: Sequence[Pair]) -> list[Pair]:
    """The pairs, with two spellings of a tail made one if some head has both."""
    keys = {tail: spelling_key(tail) for tail in {tail for _, tail in pairs}}
    counts = Counter((head, keys[tail]) for head, tail in pairs)
    shared = {text for (_, text), count in counts.items() if count > 1}
    spelled = {tail: text for tail, text in keys.items() if text in shared}
    return list(dict.fromkeys((head, spelled.get(tail, tail)) for head, tail in pairs))


def prompt_of(relation: Relation, prompt: str | None = None) -> str:
    """The prompt that is given, or else the relation's first."""
    if prompt is None and not relation.prompts:
        raise RelinError(
            f"Relation {relation.name!r} has no prompt. Expected a text that ends where the tail "
            "comes next: --prompt 'The capital of {} is', or prompt= in Python."
        )
    chosen = relation.prompts[0] if prompt is None else prompt
    checked_prompts([chosen], "The option 'prompt'")
    return chosen.rstrip(" ")  # the space is part of the tail's first token
