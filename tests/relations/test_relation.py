import pytest

import relin
from helpers import THREE, one_to_one


def test_unrelated_pairs_are_the_rest_of_the_grid():
    relation = relin.Relation("r", [("b", "x"), ("a", "y"), ("b", "x"), ("b", "y")])
    assert relation.pairs == (("b", "x"), ("a", "y"), ("b", "y"))
    assert (relation.heads, relation.tails) == (("b", "a"), ("x", "y"))
    assert list(relation.unrelated()) == [("a", "x")]
    assert relation.n_unrelated == 1


@pytest.mark.parametrize("pairs", [[], ["ab"], [("a",)], [("a", " ")], [("a", 1)], [None]])
def test_bad_pairs_name_the_relation(pairs):
    with pytest.raises(relin.RelinError, match="'mine'"):
        relin.Relation("mine", pairs)


@pytest.mark.parametrize(
    ("pairs", "shape"),
    [("ax by", "one-to-one"), ("ax ay bz", "one-to-many"), ("ax bx cy", "many-to-one")]
    + [("ax bx by", "many-to-many")],
)
def test_shape(pairs, shape):
    assert relin.Relation("r", map(tuple, pairs.split())).shape == shape


def test_a_set_is_a_mapping_that_suggests_names():
    relations = relin.load_relations("extension")
    assert "E02" in relations
    assert relations.get("nothing") is None
    assert list(relations.select(["e02", "thing – colour"])) == ["E02", "E09"]
    assert len(relations.select("lexicographic")) == 10
    with pytest.raises(KeyError, match="Did you mean 'three'"):
        relin.load_relations([THREE])["thre"]


def test_a_relation_past_the_limit_is_refused_before_any_vector_is_asked_for():
    class Untouchable:
        def embed(self, texts):
            raise AssertionError

    one_to_one(2000).check_size()
    with pytest.raises(relin.RelinError, match="36,000,000 cells.*--sample"):
        relin.score([one_to_one(6000)], Untouchable())
    sample = one_to_one(6000).sample(30)
    assert len(sample.heads) == 30
    assert set(sample.pairs) < set(one_to_one(6000).pairs)
