"""The named sources, and the data that they are made of."""

import pickle
import unicodedata

import pandas as pd
import pytest

import relin
from helpers import ROOT

DATA = ROOT / "data"


@pytest.fixture(scope="module")
def extension():
    return relin.load_relations("extension")


@pytest.fixture(scope="module")
def cross():
    return {
        path.stem: list(map(tuple, pd.read_csv(path, keep_default_na=False).to_numpy()))
        for path in (DATA / "extension-cross").iterdir()
    }


def test_a_set_pickled_by_the_first_release_finds_its_class():
    assert pickle.loads(b"crelin.relations.relation\nRelationSet\n.") is relin.RelationSet


def test_sentence_sets_is_a_source_beside_sentences():
    found = relin.load_relations("sentence-sets")
    assert (found.name, found) == ("sentence-sets", relin.load_relations(DATA / "sentence-sets"))
    assert found != relin.load_relations("sentences")


def test_extended_bats_is_both_halves_and_then_the_cross_pairs(bats, extension, cross):
    assert (bats.name, bats.checksum[:12]) == ("bats", "daa757213bae")
    for code, relation in relin.load_relations("extended-bats").items():
        assert relation.pairs == (*bats[code].pairs, *extension[code].pairs, *cross.get(code, []))


def test_cross_pairs_keep_underscores_too(bats):
    spaced = relin.load_relations()
    for code, relation in relin.load_relations(keep_underscores=True).items():
        expected = [tuple(word.replace(" ", "_") for word in pair) for pair in spaced[code].pairs]
        assert list(relation.pairs) == expected


def test_another_base_gets_no_cross_pairs(tmp_path, monkeypatch, extension, cross):
    code = min(cross)
    (tmp_path / f"{code} [mine].txt").write_text("a\tb\n")
    monkeypatch.setenv("RELIN_BATS", str(tmp_path))
    with pytest.warns(relin.RelinWarning, match="differ from those of BATS"):
        relation = relin.load_relations(as_written=True)[code]
    assert relation.pairs == (("a", "b"), *extension[code].as_written().pairs)


def test_no_shipped_pair_is_one_of_bats(bats, extension, cross):
    for code, relation in bats.items():
        shipped = {*extension[code].pairs, *cross.get(code, [])}
        assert shipped & set(relation.pairs) == set(), code


def test_every_cross_row_has_a_head_of_one_half_and_a_tail_of_the_other(bats, extension, cross):
    for code, pairs in cross.items():
        ours, theirs = extension[code], bats[code]
        cells = {(head, tail) for head in ours.heads for tail in theirs.tails}
        cells |= {(head, tail) for head in theirs.heads for tail in ours.tails}
        assert pairs and set(pairs) - cells == set(), code


@pytest.mark.parametrize("source", ["extension", "bats", "extended-bats"])
def test_each_relation_has_its_two_prompts(request, source):
    if source != "extension":
        request.getfixturevalue("bats")
    listed = pd.read_csv(DATA / "prompts.csv").groupby("relation")["prompt"].apply(tuple)
    found = {code: relation.prompts for code, relation in relin.load_relations(source).items()}
    assert found == listed.to_dict()
    assert {len(prompts) for prompts in found.values()} == {2}


def test_each_relation_of_languages_has_its_heads_in_one_order_in_six_languages():
    found = relin.load_relations("languages")
    for kind in ["capital", "language", "opposite", "plural"]:
        own = [relation for name, relation in found.items() if name == f"{kind}-{relation.group}"]
        scripts = {unicodedata.name(relation.heads[0][0]).split()[0] for relation in own}
        assert len(own) >= 6 and len(scripts) >= 3
        assert len({len(relation.heads) for relation in own}) == 1
    place = found["capital-en"].heads.index("Greece")
    pairs = [found[f"capital-{language}"].pairs[place] for language in ["es", "el", "ru", "ja"]]
    assert pairs == [
        ("Grecia", "Atenas"),
        ("Ελλάδα", "Αθήνα"),
        ("Греция", "Афины"),
        ("ギリシャ", "アテネ"),
    ]
