"""Word overlap cannot solve the shipped sentence sets."""

import re
from itertools import groupby

import numpy as np
import pytest

import relin

NAMES = ["active-passive", "negation", "word-definition"]
TIES = ["split", "first", "last"]


@pytest.fixture(scope="module")
def sets():
    return relin.load_relations("sentence-sets")


def words(text):
    return re.findall(r"\w+", text.lower())


def jaccard(left, right):
    return len(left & right) / len(left | right)


def overlap_accuracy(relation, ties):
    """The share of heads whose own tail is the one with the greatest word overlap."""
    tails = [set(words(tail)) for _, tail in relation.pairs]
    credit = []
    for own, (head, _) in enumerate(relation.pairs):
        head_words = set(words(head))
        overlaps = np.array([jaccard(head_words, tail) for tail in tails])
        best = np.flatnonzero(overlaps == overlaps.max())
        picked = {"split": best, "first": best[:1], "last": best[-1:]}[ties]
        credit.append(np.mean(picked == own))
    return np.mean(credit)


def test_the_folder_holds_the_three_relations(sets):
    assert sorted(sets) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_each_is_one_to_one_with_at_least_100_pairs(sets, name):
    relation = sets[name]
    assert len(relation.heads) == len(relation.tails) == len(relation.pairs) >= 100


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("name", NAMES)
def test_word_overlap_picks_the_right_tail_at_most_half_the_time(sets, name, ties):
    assert overlap_accuracy(sets[name], ties) <= 0.5


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("name", ["active-passive", "negation"])
def test_word_overlap_solves_sentences_that_are_not_in_sets(name, ties):
    assert overlap_accuracy(relin.load_relations("sentences")[name], ties) == 1


@pytest.mark.parametrize("name", NAMES)
def test_each_tail_stands_beside_another_with_the_same_words(sets, name):
    runs = [list(run) for _, run in groupby(sets[name].tails, lambda tail: sorted(words(tail)))]
    assert [run for run in runs if len(run) < 2] == []


def test_no_definition_has_a_word_that_spells_part_of_its_head(sets):
    """Such a word starts as the head does (lends, lender) or lies inside it (boat, houseboat)."""
    giveaways = [
        (head, word)
        for head, definition in sets["word-definition"].pairs
        for word in words(definition)
        if len(word) >= 4 and (word[:4] == head[:4] or word in head)
    ]
    assert giveaways == []
