"""The words of a verdict: a relation's own without repeats, and those to mistake for a tail."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median

from relin.embeddings import Embedder
from relin.embeddings.vocabulary import Vocabulary
from relin.relations import Relation
from relin.scoring.subjects import Lookup
from relin.verdicts.reading import Vectors

NEIGHBOURS = 10  #: of each of a relation's words
#: A transformer's last layer is the least like the table in which neighbours are found, and a guess
#: in its unembedding strays furthest.
NEIGHBOURS_AT_LAST = 100
BACKGROUND = 500  #: random words of the vocabulary, whose mean is the centre
ENOUGH_WORDS = 1000  #: With fewer words to draw candidates from, a test is easy.
LONGEST_PHRASE = 3  #: Tails that mostly have more words are sentences, and no word is near them.


class Candidates:
    """For each relation, the words among which a rule must find the tail, besides its own."""

    def __init__(self, embedder: Embedder, given: Sequence[str] = ()) -> None:
        self._vocabulary, self._given = Vocabulary(embedder), list(given)
        self._listed = set(self._vocabulary.words)
        self._neighbours: dict[str, list[str]] = {}
        self._background = self._vocabulary.sample(BACKGROUND)
        self._lists: dict[tuple[Relation, int], list[str]] = {}

    def find(self, relations: Iterable[Relation]) -> None:
        """Search the vocabulary once for all these relations' words."""
        words = {word for r in relations if not _has_sentences(r) for word in r.words}
        if missing := sorted(words - self._neighbours.keys()):
            self._neighbours |= self._vocabulary.neighbours(missing, NEIGHBOURS_AT_LAST + 1)

    def background(self, relation: Relation) -> list[str]:
        """The words on whose mean the relation's vectors are centred."""
        return [] if _has_sentences(relation) else self._background

    def of(self, relation: Relation, layer: Embedder) -> list[str]:
        """The candidates in one layer. A word of the relation in another letter case is none."""
        count = NEIGHBOURS_AT_LAST if getattr(layer, "is_last_layer", False) else NEIGHBOURS
        if (relation, count) not in self._lists:
            self.find([relation])
            self._lists[relation, count] = self._with_neighbours(relation, count)
        return self._lists[relation, count]

    def _with_neighbours(self, relation: Relation, count: int) -> list[str]:
        found = {*self._given, *self.background(relation)}
        if not _has_sentences(relation):
            found.update(*(self._neighbours[word][: count + 1] for word in relation.words))
        own = {word.casefold() for word in relation.words}
        return sorted(word for word in found if word.casefold() not in own)

    def are_easy(self, relation: Relation) -> bool:
        """Whether there were too few words to draw the candidates from."""
        listed = set() if _has_sentences(relation) else self._listed
        others = len(listed) - len(listed.intersection(relation.words))
        return others + len(set(self._given) - listed - set(relation.words)) < ENOUGH_WORDS


def _has_sentences(relation: Relation) -> bool:
    return median(len(tail.split()) for tail in relation.tails) > LONGEST_PHRASE


def without_repeats(relation: Relation, layers: Sequence[Vectors]) -> Relation:
    """The relation with words that share a vector made one, and no pair again in another case.

    Otherwise a held-out pair could stand among the training pairs, under another spelling.
    """
    reading, words = layers[0].reading, [*relation.heads, *relation.tails]
    tails = [each.tails for each in layers]
    if reading.heads:
        as_head = _firsts(relation.heads, [each.heads(relation) for each in layers])
        as_tail = _firsts(relation.tails, tails)
    else:
        as_head = as_tail = _firsts(words, tails)
    # In an unembedding a word is its first token. To give the head's own is to give the head.
    as_itself = _firsts(words, tails) if reading.heads and not reading.two_spaces else {}
    head_of: dict[tuple[str, str], str] = {}
    pairs = []
    for given_head, given_tail in relation.pairs:
        head, tail = as_head[given_head], as_tail[given_tail]
        if as_itself and as_itself[given_head] == as_itself[given_tail]:
            tail = head
        elif head == tail and given_head != given_tail:  # it is still a question, if an easy one
            tail = given_tail
        if head_of.setdefault((head.casefold(), tail.casefold()), head) == head:
            pairs.append((head, tail))
    return replace(relation, pairs=tuple(pairs))


def _firsts(words: Sequence[str], layers: Sequence[Lookup]) -> dict[str, str]:
    """For each word, the first that has its vector in every layer."""
    groups = [list(dict.fromkeys(words))]
    for lookup in layers:  # which is asked only for the words that are alike so far
        alike = defaultdict(list)
        for number, group in enumerate(groups):
            for word, vector in zip(group, lookup.digests(group), strict=True):
                alike[number, vector].append(word)
        groups = [group for group in alike.values() if len(group) > 1]
    return {word: word for word in words} | {word: own[0] for own in groups for word in own}
