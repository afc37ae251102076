"""Held-out measures count only the pairs that a model knows, and each of them once."""

import numpy as np
import pytest

import relin
from helpers import one_to_one, random_vectors

RELATION = one_to_one(50)
HELD_OUT = ["heldout", "cosine", "offset", relin.Measure.from_predictor(lambda h, t, new: new)]
NUMBERS = ["value", "low", "high", "noise", "shuffled", "spelling"]

pytestmark = pytest.mark.filterwarnings("ignore::relin.RelinWarning")


def planted(relation=RELATION):
    vectors = random_vectors(relation, 16)
    return vectors | {tail: vectors[head] + 0.5 * vectors[tail] for head, tail in relation.pairs}


def without(vectors, pairs):
    return {word: v for word, v in vectors.items() if word not in {tail for _, tail in pairs}}


def scored(relation, vectors):
    controls = ["noise", "shuffled", "spelling"]
    return relin.score(relation, vectors, HELD_OUT, controls=controls, details=True)


class Rounding:
    """Like an uncased transformer, whose batches round one word's vector in two ways."""

    def __init__(self, vectors):
        self.vectors = vectors

    def embed(self, texts):
        return np.array([self.vectors[t.lower()] * (1 + 1e-6 * t.isupper()) for t in texts])

    def identities(self, texts):
        return [text.lower() for text in texts]


def test_pairs_with_an_unknown_word_are_left_out_of_the_model_and_its_controls():
    vectors = without(planted(), RELATION.pairs[:10])
    with pytest.warns(relin.RelinWarning, match="errors give them random vectors"):
        relin.score(RELATION, without(vectors, RELATION.pairs[10:12]), "cosine")
    found = scored(RELATION, vectors)
    expected = scored(relin.Relation("rest", RELATION.pairs[10:]), vectors)
    same = [name for name in NUMBERS if name != "shuffled"]  # which also deals out the lone heads
    np.testing.assert_allclose(found[same], expected[same])
    assert set(found["note"]) == {"10 of 50 pairs left out (10 with an unknown word)"}
    for own, rest in zip(found["pair_values"], expected["pair_values"], strict=True):
        np.testing.assert_equal(own, [np.nan] * 10 + rest)
    assert relin.score(RELATION, vectors, "error")["note"][0].count("left out") == 0


@pytest.mark.parametrize("by_identity", [False, True])
def test_a_pair_in_two_spellings_counts_once(by_identity):
    vectors = random_vectors(RELATION, 64)
    twice = relin.Relation(
        "r", [*RELATION.pairs, *((h.upper(), t.upper()) for h, t in RELATION.pairs)]
    )
    table = vectors | {word.upper(): vector for word, vector in vectors.items()}
    row = scored(twice, Rounding(vectors) if by_identity else table).iloc[0]
    assert row["low"] < 0.5 < row["high"]  # the vectors know nothing
    assert row["note"] == "50 of 100 pairs left out (50 repeating another)"
    assert np.isnan(row["pair_values"]).sum() == 50


def test_too_few_known_pairs_give_no_value():
    row = relin.score(RELATION, without(planted(), RELATION.pairs[5:]), "cosine").iloc[0]
    assert np.isnan(row["value"]) and "5 heads are too few" in row["note"]
    assert "45 of 50 pairs left out" in row["note"]


def test_two_models_are_compared_on_the_pairs_that_both_know():
    first, second = (
        without(planted(), part) for part in (RELATION.pairs[:15], RELATION.pairs[45:])
    )
    row = relin.compare(RELATION, first, second).iloc[0]
    assert row["difference"] == 0 and row["note"].startswith("20 of 50 pairs left out")


def test_a_candidate_that_the_model_reads_as_a_word_of_the_relation_steals_no_answer():
    model, others = Rounding(planted()), [word.upper() for word in RELATION.words]
    alone, beside = (
        relin.score(RELATION, model, ["3cosadd", "lrcos"], controls=(), candidates=candidates)
        for candidates in ([], others)
    )
    assert beside[["value", "candidates"]].equals(alone[["value", "candidates"]])
    assert (alone["value"] > 0).all()


@pytest.mark.slow
def test_an_uncased_transformers_unknown_and_repeated_pairs_are_left_out(hub):
    model = hub("sentence-transformers/all-MiniLM-L6-v2", pooling="mean")
    pairs = relin.load_relations("extension")["E01"].pairs[:20]
    more = [(pairs[0][0].upper(), pairs[0][1].upper()), ("\N{SNOWMAN}", "winter")]
    (note,) = relin.score(relin.Relation("r", [*pairs, *more]), model, "offset")["note"]
    assert note == "2 of 22 pairs left out (1 with an unknown word, 1 repeating another)"
