"""A relation as a task: its heads, their right answers, and the folds that they are tested in."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from relin.measures.embedded import Undefined
from relin.measures.heldout import MIN_HEADS_IN_FOLD, MIN_TRAINING_HEADS

ROUNDS = 2  #: The heads are dealt into folds this many times, and the hits averaged.
MANY_HEADS = 500  #: More than this are dealt once, since the deal then hardly matters.
MIN_TEST_HEADS = 10


class HeadFold(NamedTuple):
    """Some held-out heads, and what is left to train on. Heads are positions in the task's."""

    round: int
    held: np.ndarray
    seen: np.ndarray  #: the training heads
    left_out: np.ndarray  #: `held`, and then any other heads that are not in training
    tails: np.ndarray  #: the training tails, as positions in the task's words
    counts: np.ndarray  #: (seen,) how many of those each training head has
    #: The places in the task's `reused` of the held-out heads, which training may not see as tails.
    lost: np.ndarray


@dataclass(frozen=True)
class RetrievalTask:
    """A relation's heads, their right answers and their folds. None of it depends on the layer."""

    heads: tuple[str, ...]
    words: tuple[str, ...]  #: the relation's own that may be an answer. Other candidates follow.
    pairs: np.ndarray  #: (pairs, 2) positions in `heads` and `words`, in the relation's order
    right: np.ndarray  #: (heads, words) True for a head's tails
    barred: np.ndarray  #: (heads, words) True for words that cannot be a wrong answer
    main_tails: np.ndarray  #: (heads,) each head's first tail, as a position in `words`
    mutual: np.ndarray  #: (heads,) True where one of a head's pairs also holds in reverse
    reused: np.ndarray  #: the positions in `words` of tails that are heads too
    folds: list[HeadFold]
    rules: dict[str, tuple[Any, ...]]  #: the variants of each rule that is to be tried
    #: The heads whose hits count, and those on which a rule's layer and variant are chosen. Both
    #: are all the heads, unless some are set aside as a test.
    asked: np.ndarray
    trained: np.ndarray

    @property
    def rounds(self) -> int:
        return self.folds[-1].round + 1

    @property
    def has_test(self) -> bool:
        return len(self.asked) < len(self.heads)

    @cached_property
    def variants(self) -> tuple[Any, ...]:
        """Those of all the rules, each once."""
        return tuple(dict.fromkeys(each for own in self.rules.values() for each in own))

    @cached_property
    def tails_of_heads(self) -> scipy.sparse.csr_array:
        """`right` as a sparse matrix, to add up each head's tails with."""
        return scipy.sparse.csr_array(self.right, dtype=np.float32)

    def with_rule(self, name: str, variants: tuple[Any, ...]) -> "RetrievalTask":
        """The same task, in which only this rule is tried."""
        return replace(self, rules={name: variants})


def retrieval_task(
    pairs: Sequence[tuple[str, str]],
    words: Sequence[str],
    identities: Sequence[Hashable],
    rules: Mapping[str, tuple[Any, ...]],
    *,
    folds: int = 5,
    seed: int = 0,
    two_spaces: bool = False,
    test: Collection[str] | None = None,
) -> RetrievalTask:
    """Deal a relation's heads into folds. A word paired with itself asks nothing, and is left out.

    `words` are the relation's words on the tails' side. Equal `identities` mean one vector.
    The heads in `test` are never trained on. They make one more fold, and alone are asked.
    """
    if not (pairs := [(head, tail) for head, tail in pairs if head != tail]):
        raise Undefined("every head is paired only with itself")
    heads = sorted({head for head, _ in pairs})
    trained, set_aside = _split(heads, test, folds)
    asked = trained if test is None else set_aside
    row, column = ({word: n for n, word in enumerate(side)} for side in (heads, words))
    right = np.zeros((len(heads), len(words)), bool)
    places = np.array([(row[head], column[tail]) for head, tail in pairs])
    right[*places.T] = True
    if (right[asked] == right[asked[0]]).all():
        raise Undefined("all heads have the same tails, so there is nothing to find")
    as_word = np.array([column.get(head, -1) for head in heads])

    # The head is no answer in any spelling, nor is another name for a tail.
    spelling = _numbered([word.casefold() for word in (*words, *heads)])
    barred = right | (spelling[: len(words)] == spelling[len(words) :, None])
    if not two_spaces:
        vector, is_tail = _numbered(identities), right.any(axis=0)
        barred |= (vector == vector[as_word, None]) | (~is_tail & np.isin(vector, vector[is_tail]))

    main, related = dict(reversed(pairs)), set(pairs)
    mutual = {h for h, t in pairs if (t, h) in related and (test is None or t in test)}
    reused = np.intersect1d(as_word, np.flatnonzero(right.any(axis=0)))
    dealt = []
    for round in range(ROUNDS if len(heads) <= MANY_HEADS and test is None else 1):
        order = np.random.default_rng(ROUNDS * seed + round).permutation(trained)
        dealt += [(round, np.sort(order[fold::folds])) for fold in range(folds)]
    dealt += [(0, set_aside)] * (test is not None)
    head_folds = [_fold(round, held, set_aside, right, as_word, reused) for round, held in dealt]
    return RetrievalTask(
        heads=tuple(heads),
        words=tuple(words),
        pairs=places,
        right=right,
        barred=barred,
        main_tails=np.array([column[main[head]] for head in heads]),
        mutual=np.array([head in mutual for head in heads]),
        reused=reused,
        folds=head_folds,
        rules=dict(rules),
        asked=asked,
        trained=trained if test is None else head_folds[-1].seen,
    )


def _split(
    heads: Sequence[str], test: Collection[str] | None, folds: int
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the heads to train on, and of those in the test."""
    is_test = np.array([head in (test or ()) for head in heads])
    trained, set_aside = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    if len(trained) < (least := MIN_HEADS_IN_FOLD * folds):
        raise Undefined(
            f"{len(trained)} heads are too few to split into {folds} folds; it takes {least}"
        )
    if test is not None and len(set_aside) < MIN_TEST_HEADS:
        raise Undefined(
            f"{len(set_aside)} new heads are too few to test; it takes {MIN_TEST_HEADS}"
        )
    return trained, set_aside


def _numbered(items: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(item, len(numbers)) for item in items])


def _fold(
    round: int,
    held: np.ndarray,
    test: np.ndarray,
    right: np.ndarray,
    as_word: np.ndarray,
    reused: np.ndarray,
) -> HeadFold:
    """Hold some heads and those of any test out of training, both as heads and as tails."""
    hidden = np.append(held, test)
    training, lost = right.copy(), np.flatnonzero(np.isin(reused, as_word[hidden]))
    training[hidden] = training[:, reused[lost]] = False
    if len(seen := np.flatnonzero(training.any(axis=1))) < MIN_TRAINING_HEADS:
        raise Undefined("too few pairs are left for training once a fold's heads are removed")
    tails, counts = np.flatnonzero(training.any(axis=0)), training[seen].sum(axis=1)
    left_out = np.append(held, np.setdiff1d(np.arange(len(right)), [*held, *seen]))
    return HeadFold(round, held, seen, left_out, tails, counts, lost)


def halved(task: RetrievalTask) -> RetrievalTask:
    """The same task, with a random half of each fold's training heads."""
    folds, rng = [], np.random.default_rng(0)
    for fold in task.folds:
        kept, others = np.array_split(rng.permutation(len(fold.seen)), 2)
        seen, left_out = fold.seen[kept], np.append(fold.left_out, fold.seen[others])
        folds.append(fold._replace(seen=seen, left_out=left_out, counts=fold.counts[kept]))
    return replace(task, folds=folds)


def rivals(task: RetrievalTask, fold: HeadFold) -> np.ndarray:
    """(held, held): True where the second head's main tail is a wrong answer for the first."""
    return ~task.barred[np.ix_(fold.held, task.main_tails[fold.held])]


def blind_guess(task: RetrievalTask) -> np.ndarray:
    """(rounds, asked heads): the hits of always giving the commonest tail of those in training.

    To count in training alone would favour a tail that is rare in the fold, and so do worse than
    chance: noise would beat that guess. A test's commonest tail need not be in training, since a
    rule may land on it all the same.
    """
    right = np.zeros((task.rounds, len(task.heads)), bool)
    counts = task.right[task.asked].sum(axis=0)
    for fold in task.folds:
        commonest = counts.argmax() if task.has_test else fold.tails[counts[fold.tails].argmax()]
        right[fold.round, fold.held] = task.right[fold.held, commonest]
    return right[:, task.asked]


def unseen_tails(task: RetrievalTask) -> np.ndarray:
    """(rounds, asked heads): whether none of a head's tails was a tail in training."""
    unseen = np.zeros((task.rounds, len(task.heads)), bool)
    for fold in task.folds:
        unseen[fold.round, fold.held] = ~task.right[np.ix_(fold.held, fold.tails)].any(axis=1)
    return unseen[:, task.asked]
