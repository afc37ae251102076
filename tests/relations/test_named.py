"""The named sources, and the data that they are made of."""

import pickle
import shutil

import pandas as pd
import pytest

import relin
from helpers import ROOT
from relin.relations import bats as bats_files
from relin.relations import source_files, would_read

DATA = ROOT / "data"
NEW_NAMES = ["sentence-sets", "extension-0.1", "extended-bats-0.1"]


@pytest.fixture(scope="module")
def extension():
    return relin.load_relations("extension")


@pytest.fixture(scope="module")
def cross():
    return {
        path.stem: list(map(tuple, pd.read_csv(path, keep_default_na=False).to_numpy()))
        for path in (DATA / "extension-cross").iterdir()
    }


@pytest.mark.parametrize(
    ("name", "checksum"),
    [
        ("extended-bats-0.1", "c9d8e34dea94a27bc11850c7d06e1aa69bf53c31f83c3722b451a8a99bc43140"),
        ("extension-0.1", "3b303ba12ff78bd86b7b6132b1b4d27b63a7515035df1565e917b6e77857dee7"),
    ],
)
def test_the_sets_of_the_first_release_are_kept(request, name, checksum):
    if "bats" in name:
        request.getfixturevalue("bats")
    relations = relin.load_relations(name)
    assert (relations.name, relations.checksum) == (name, checksum)
    assert list(relations) == list(bats_files.index())


def test_a_set_pickled_by_the_first_release_finds_its_class():
    assert pickle.loads(b"crelin.relations.relation\nRelationSet\n.") is relin.RelationSet


def test_sentence_sets_is_a_source_beside_sentences():
    found = relin.load_relations("sentence-sets")
    assert (found.name, found) == ("sentence-sets", relin.load_relations(DATA / "sentence-sets"))
    assert found != relin.load_relations("sentences")


def test_extended_bats_is_both_halves_and_then_the_cross_pairs(bats, extension, cross):
    assert (bats.name, bats.checksum) == ("bats", bats_files.CHECKSUM)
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


@pytest.mark.parametrize("name", NEW_NAMES)
def test_a_users_folder_with_a_new_name_is_still_read(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    (tmp_path / name / "X01 [mine].txt").write_text("a\tb\na\tc\n")
    with pytest.warns(relin.RelinWarning, match="is read from this folder"):
        assert list(relin.load_relations(name)) == ["X01"]
    with pytest.warns(relin.RelinWarning, match="is read from this folder"):
        assert list(relin.check_extension(name)["problem"]) == ["repeated head"]
    assert [path.name for path in source_files(name)] == ["X01 [mine].txt"]
    assert would_read(name, f"{name}/out.csv")


def test_such_a_folder_is_never_part_of_another_source(bats, tmp_path, monkeypatch):
    expected = relin.load_relations("extended-bats-0.1"), source_files("extended-bats-0.1")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DATA / "sentences", "extension-0.1")
    assert (
        relin.load_relations("extended-bats-0.1"),
        source_files("extended-bats-0.1"),
    ) == expected


def test_the_files_of_the_new_sources(cache, monkeypatch):
    monkeypatch.delenv("RELIN_BATS", raising=False)
    assert source_files("extension-0.1") == [DATA / "extension-0.1.zip"]
    assert source_files("sentence-sets") == sorted((DATA / "sentence-sets").iterdir())
    assert set(source_files("extended-bats-0.1")) == {
        *source_files("bats"),
        *source_files("extension-0.1"),
    }


def test_no_shipped_pair_is_one_of_bats(bats, extension, cross):
    old = relin.load_relations("extension-0.1")
    for code, relation in bats.items():
        shipped = {*extension[code].pairs, *old[code].pairs, *cross.get(code, [])}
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
