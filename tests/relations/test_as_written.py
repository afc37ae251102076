import pickle

import pandas as pd
import pytest

import relin
from helpers import ROOT


@pytest.fixture(scope="module")
def extension():
    return relin.load_relations("extension")


@pytest.fixture
def capitals(reference):
    """The text of BATS's E01, and the name of its file."""
    (path,) = (reference / "BATS_3.0").rglob("E01*")
    return path.read_text(), path.name


@pytest.mark.parametrize(
    ("code", "side", "word"),
    [
        ("E01", "tails", "Saudi Arabia"),
        ("E02", "tails", "French"),
        ("E02", "heads", "USA"),
        ("E05", "heads", "Curie"),
        ("E05", "tails", "physicist"),
        ("L01", "tails", "Old World monkey"),
    ],
)
def test_words_are_as_in_running_text(bats, code, side, word):
    relation = relin.load_relations()[code]
    assert word.lower() in getattr(relation, side)
    assert word in getattr(relation.as_written(), side)


@pytest.mark.parametrize("keep", [False, True])
def test_only_letter_case_changes_and_only_once(bats, keep):
    plain = relin.load_relations(keep_underscores=keep)
    written, spaced = plain.as_written(), relin.load_relations(as_written=True)
    assert written.name == written.as_written().name == "extended-bats, as written"
    assert written.as_written() == written
    for code, relation in written.items():
        assert [(h.lower(), t.lower()) for h, t in relation.pairs] == list(plain[code].pairs)
        assert tuple(word.replace("_", " ") for word in relation.tails) == spaced[code].tails
        assert tuple(word.replace("_", " ") for word in relation.heads) == spaced[code].heads


def test_a_set_that_does_not_change_keeps_its_name(extension):
    assert extension.select("Inflectional").as_written().name == "extension"
    assert relin.load_relations("sentences", as_written=True).name == "sentences"


def test_it_survives_sampling_selecting_extending_and_pickling(extension):
    few = relin.extend(extension.select("E01").sample(5), extension.select("E02"))
    few, whole = pickle.loads(pickle.dumps(few)).as_written(), extension.as_written()
    assert set(few["E01"].pairs) < set(whole["E01"].pairs)
    assert few["E02"] == whole["E02"] != extension["E02"]


@pytest.mark.parametrize("mine_first", [False, True])
def test_a_users_words_stay_as_typed_and_no_word_becomes_two(extension, mine_first):
    ours = extension["E01"]
    (city, country), (other_city, other_country) = ours.pairs[:2]
    mine = relin.Relation("E01", [("gotham", "freedonia"), ("eVille", country)])
    joined = relin.extend(*([mine, ours] if mine_first else [ours, mine]))["E01"]
    written = joined.as_written()
    assert {*mine.pairs, (city.title(), country)} < set(written.pairs)
    assert (other_city.title(), other_country.title()) in written.pairs
    assert written.n_unrelated == joined.n_unrelated


def test_a_word_that_was_sampled_away_is_the_users_if_they_add_it(extension):
    few = extension["E01"].sample(1)
    pair = next(pair for pair in extension["E01"].pairs if pair not in few.pairs)
    assert pair in relin.extend(few, relin.Relation("E01", [pair])).as_written()["E01"].pairs


@pytest.mark.parametrize("name", [None, "capitals.txt"])
def test_a_copy_of_a_bats_file_is_known_by_its_pairs(bats, capitals, tmp_path, name):
    text, own_name = capitals
    (path := tmp_path / (name or own_name)).write_text(text + "\n", newline="\r\n")
    (copy,) = relin.load_relations(path, format="bats", as_written=True).values()
    assert copy.pairs == bats["E01"].as_written().pairs != bats["E01"].pairs


def test_another_file_of_that_name_is_the_users(capitals, tmp_path):
    text, name = capitals
    (tmp_path / name).write_text("x" + text)
    mine = relin.load_relations(tmp_path / name)
    assert (mine.as_written(), mine.as_written().name) == (mine, name)
    assert mine["E01"].prompts == ()


def test_every_exception_is_used_and_differs_in_case_only(bats):
    used = {
        (code, side, written)
        for code, relation in relin.load_relations().items()
        for side in ["head", "tail"]
        for word, written in zip(
            getattr(relation, f"{side}s"), getattr(relation.as_written(), f"{side}s"), strict=True
        )
        if written.lower() == word
    }
    exceptions = pd.read_csv(ROOT / "data/spelling-exceptions.csv", keep_default_na=False)
    assert set(map(tuple, exceptions.to_numpy())) - used == set()


def test_each_side_of_each_relation_has_a_rule(extension):
    rules = pd.read_csv(ROOT / "data/spelling.csv", index_col="relation")
    assert sorted(rules.index) == sorted(extension)
    assert set(rules.to_numpy().flat) == {"lower", "name"}
