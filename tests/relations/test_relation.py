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


@pytest.mark.parametrize(("heads", "tails", "advised"), [(1500, 11, 1000), (300, 60, 200)])
def test_the_sample_that_a_refusal_advises_is_within_the_limits(monkeypatch, heads, tails, advised):
    monkeypatch.setattr("relin.relations.relation.MAX_PAIRS", 15_000)
    relation = relin.Relation("r", [(f"h{h}", f"t{t}") for h in range(heads) for t in range(tails)])
    with pytest.raises(relin.RelinError, match=f"related pairs.*--sample {advised},"):
        relation.check_size()
    relation.sample(advised).check_size()


def test_no_sample_is_advised_where_none_would_fit(monkeypatch):
    monkeypatch.setattr("relin.relations.relation.MAX_PAIRS", 5)
    with pytest.raises(relin.RelinError, match="Keep fewer tails.*'a' alone has 6"):
        relin.Relation("r", [("b", "x"), *(("a", tail) for tail in "uvwxyz")]).check_size()


def test_words_that_differ_only_in_normalisation_are_one():
    relation = relin.Relation("r", [("cafe\u0301", "x"), ("caf\xe9", "x"), ("y", "cafe\u0301")])
    assert relation.pairs == (("caf\xe9", "x"), ("y", "caf\xe9"))


SPELLINGS = {
    "country - capital": "E01",
    "[country - capital]": "E01",
    "E01 [country - capital]": "E01",
    "capital - country": "E01",
    "[Country – Language]": "E02",
    "uk city-county": "E03",
    "noun - plural_reg": "I01",
}


@pytest.mark.parametrize("source", ["extension", "bats", "extended-bats"])
def test_a_relation_is_found_as_people_write_its_name(request, source):
    if source != "extension":
        request.getfixturevalue("bats")
    relations = relin.load_relations(source).sample(3)
    assert {name: list(relations.select([name])) for name in SPELLINGS} == {
        name: [code] for name, code in SPELLINGS.items()
    }


def test_an_exact_name_wins_and_an_alias_joins_nothing():
    names = ["[a - b]", "a – b", "[c]"]
    relations = relin.RelationSet(relin.Relation(n, THREE.pairs, aliases=["x"]) for n in names)
    assert list(relations.select("c")) == ["[c]"]
    assert list(relations.select("A – B")) == ["a – b"]
    assert list(relations.select("a - b")) == names[:2]
    assert "x" not in relations  # it would be any of three
    more = [relin.Relation("x", [("d", "e")])]
    assert relin.extend(relations.select("c"), more)["x"].pairs == (("d", "e"),)
    assert list(relin.check_extension(more, relations.select("c"))["problem"]) == ["not in base"]
