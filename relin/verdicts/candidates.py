"""The words of a verdict: the pairs that a model can be asked, and words to mistake for a tail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import eq
from statistics import median

import numpy as np

from relin.embeddings import Embedder, label_of
from relin.embeddings.embedder import identities_of, known_to, left_out, sample_of_keys
from relin.embeddings.vocabulary import Vocabulary
from relin.relations import Relation
from relin.verdicts.spaces import Space, most_telling
from relin.verdicts.task import RetrievalTask

NEIGHBOURS = 10  #: of each of a relation's words
#: Neighbours are found in a transformer's table of tokens. Its late layers are unlike that table,
#: and a guess in its unembedding strays far, so they take more.
MORE_NEIGHBOURS = 100
BACKGROUND = 500  #: random words of the vocabulary, whose mean is the centre
#: With fewer words to draw candidates from, a test is easy. 3,000 left some hits 0.15 too high.
ENOUGH_WORDS = 10_000
#: It is easy too if the vocabulary lacks words like the relation's. An English one is taken to have
#: them if it lists this share of the relation's own words. Any other may be spread over many
#: languages, with few words of each, and must list this share of the tails.
LISTED_IN_ENGLISH, LISTED_IN_OTHERS = 0.1, 0.9
LONGEST_PHRASE = 3  #: Tails that mostly have more words are sentences, and no word is near them.


@dataclass(frozen=True)
class AskedPairs:
    """The pairs of a relation that a model can be asked."""

    pairs: list[tuple[str, str]]
    unknown: float  #: the share of the relation's words that the model does not know
    notes: list[str]  #: what was left out or merged, and why


@dataclass(frozen=True)
class Candidates:
    """The words among which a rule must find a tail. Each list starts with the relation's own."""

    few: list[str]
    many: list[str]  #: for late layers
    centre: list[str]  #: the words on whose mean all vectors are centred
    easy: bool  #: whether there were too few words like the tails to draw from


def asked_pairs(relation: Relation, space: Space) -> AskedPairs:
    """Leave out the pairs with an unknown word, and those that repeat another in the model's eyes.

    A made-up vector would be a sure miss. A repeat would put a held-out pair among the training
    pairs, under another spelling.
    """
    of_heads, of_tails = most_telling(space.heads), most_telling(space.tails)
    heads, tails = set(known_to(of_heads, relation.heads)), set(known_to(of_tails, relation.tails))
    unknown = sorted({*set(relation.heads) - heads, *set(relation.tails) - tails})
    known = [(head, tail) for head, tail in relation.pairs if head in heads and tail in tails]
    share, notes = len(unknown) / len(relation.words), []
    if not known:
        keys = sample_of_keys(of_tails if heads else of_heads)
        return AskedPairs([], share, [f"the model knows both words of none of the pairs{keys}"])
    if unknown:
        notes.append(left_out(len(relation.pairs) - len(known), len(relation.pairs), unknown))
    pairs = _without_repeats(before := replace(relation, pairs=tuple(known)), space)
    if alike := _self_pairs(pairs) - _self_pairs(known):
        notes.append(f"for {alike:,} heads a tail has the head's own vector, and does not count")
    if (distinct := len(set(identities_of(of_tails, before.tails)))) < len(before.tails):
        what = "first tokens" if label_of(of_tails).layer == "output" else "vectors"
        notes.append(
            f"its {len(before.tails):,} tails have {distinct:,} different {what}, and those with "
            "the same count as one"
        )
    if repeats := len(known) - len(pairs):
        notes.append(f"left out {repeats:,} of its pairs, which repeat others in another spelling")
    return AskedPairs(pairs, share, notes)


def new_pairs(test: Relation, training: Relation, space: Space) -> list[tuple[str, str]]:
    """Those of a test's pairs whose head is no training head, in any spelling."""
    embedder = most_telling(space.heads)
    spellings = {head.casefold() for head in training.heads}
    identities = set(identities_of(embedder, known_to(embedder, training.heads)))
    known = known_to(embedder, test.heads)
    own = zip(known, identities_of(embedder, known), strict=True)
    twins = {head for head, its in own if its in identities}
    return [(h, t) for h, t in test.pairs if h not in twins and h.casefold() not in spellings]


def _self_pairs(pairs: Sequence[tuple[str, str]]) -> int:
    return sum(head == tail for head, tail in pairs)


def _without_repeats(relation: Relation, space: Space) -> list[tuple[str, str]]:
    """The pairs, with words that share a vector made one, and none again in another letter case."""
    words, as_itself = [*relation.heads, *relation.tails], {}
    if space.is_apart:
        as_head = _firsts(relation.heads, most_telling(space.heads))
        as_tail = _firsts(relation.tails, most_telling(space.tails))
        if not space.two_spaces:  # In an unembedding, to give the head's token is to give the head.
            as_itself = _firsts(words, most_telling(space.tails))
    else:
        as_head = as_tail = _firsts(words, most_telling(space.tails))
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
    return list(dict.fromkeys(pairs))


def _firsts(words: Sequence[str], embedder: Embedder) -> dict[str, str]:
    """For each word, the first that the model cannot tell from it."""
    first: dict[object, str] = {}
    identities = identities_of(embedder, words)
    return {word: first.setdefault(own, word) for word, own in zip(words, identities, strict=True)}


def vocabulary_of(space: Space) -> Vocabulary:
    """The words of the tails' model. Each is the first of its own neighbours."""
    return Vocabulary(most_telling(space.tails), MORE_NEIGHBOURS + 1)


def has_sentences(tails: Sequence[str]) -> bool:
    return median(len(tail.split()) for tail in tails) > LONGEST_PHRASE


def find_candidates(
    task: RetrievalTask,
    embedder: Embedder,
    vocabulary: Vocabulary | None,
    given: Sequence[str],
    whole: bool = False,
) -> Candidates:
    """Add to a relation's own words their neighbours, some random words and those that are given.

    A word of the relation in another spelling is no candidate: it would steal the right answer.
    With `whole`, late layers get the whole vocabulary.
    """
    own = task.words
    neighbours = vocabulary.neighbours(own) if vocabulary else {}
    background = vocabulary.sample(BACKGROUND) if vocabulary else []
    near = {*given, *background}.union(*(each[: NEIGHBOURS + 1] for each in neighbours.values()))
    others = near.union(*neighbours.values()) if hasattr(embedder, "share_of_depth") else near
    others = others.union(vocabulary.words) if whole and vocabulary else others
    spellings, identities = (
        {word.casefold() for word in (*own, *task.heads)},
        identities_of(embedder, own),
    )
    kept = known_to(embedder, sorted(word for word in others if word.casefold() not in spellings))
    taken = set(identities)
    kept = [
        w for w, its in zip(kept, identities_of(embedder, kept), strict=True) if its not in taken
    ]
    few, in_background = [*own, *(word for word in kept if word in near)], set(background)

    pool = set(given).intersection(kept)
    if vocabulary and _has_words_like(task, embedder, vocabulary):
        pool.update(vocabulary.words)
    return Candidates(
        few=few,
        many=[*own, *kept],
        centre=[word for word in few if word in in_background] or few,
        easy=len(pool.difference(own)) < ENOUGH_WORDS,
    )


def _has_words_like(task: RetrievalTask, embedder: Embedder, vocabulary: Vocabulary) -> bool:
    """Whether a vocabulary lists enough of a relation's words to hold their rivals too."""
    if not vocabulary.words:
        return False
    words = [task.words[n] for n in np.flatnonzero(task.right[task.asked].any(axis=0))]
    if vocabulary.is_english and not task.has_test:  # a test may be in another language
        words = list(task.words)
    nearest = [neighbours[0] for neighbours in vocabulary.neighbours(words).values()]
    listed = np.mean(list(map(eq, *(identities_of(embedder, each) for each in (words, nearest)))))
    return bool(listed >= (LISTED_IN_ENGLISH if vocabulary.is_english else LISTED_IN_OTHERS))
