import json
import shutil

import pandas as pd
import pytest
from gensim.test.utils import datapath

import relin
from helpers import OFFLINE, serving
from relin.relations.downloads import DOWNLOADS

TEXT = "bread\tflour/yeast/\r\n\r\nice_cream\tmilk / milk/cane_sugar\nseries\tseries\ntrue\tfalse"
PAIRS = [("bread", "flour"), ("bread", "yeast"), ("ice cream", "milk"), ("ice cream", "cane sugar")]
PAIRS += [("series", "series"), ("true", "false")]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set" / "4_Group").mkdir(parents=True)
    (tmp_path / "set" / "4_Group" / "L04 [made of].txt").write_text(TEXT)
    (tmp_path / "set" / "README.txt").write_text("Some words about this set.")
    (tmp_path / "set" / "metadata.json").write_text("{}")
    return tmp_path / "set"


def test_a_bats_folder_file_and_zip_agree(folder):
    archive = shutil.make_archive(folder, "zip", folder.parent, "set")
    for source in [folder, next(folder.glob("*/L04*")), archive]:
        (relation,) = relin.load_relations(source).values()
        assert (relation.name, relation.title, relation.group) == (
            "L04",
            "made of",
            "Lexicographic",
        )
        assert list(relation.pairs) == PAIRS
    assert "ice_cream" in relin.load_relations(folder, keep_underscores=True)["L04"].heads


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "a\tb\nc\n", "a.txt, line 2"),
        ("a.txt", "a\tb\nnew york\t\n", "a.txt, line 2"),
        ("a.txt", "World cities\na\tb\n", "a.txt, line 1"),
        ("a.txt", "a\tb\tc\n", "--head-column"),
        ("a.txt", ": s\na b c\n", "a.txt, line 2"),
        ("a.json", "{", "not valid JSON"),
        ("a.json", "[]", "DataFrame"),
        ("a.json", '{"samples": [{"subject": "a"}]}', "sample 1"),
        ("a.zip", "text", "not a whole zip"),
        ("a.xlsx", "PK", "cannot be read as a workbook"),
        ("a.ods", "PK", "Save it as .xlsx or 'CSV UTF-8'"),
    ],
)
def test_broken_files_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(relin.RelinError, match=message):
        relin.load_relations(tmp_path / name)


def test_an_unknown_source_suggests_the_nearest():
    with pytest.raises(relin.RelinError, match="Did you mean 'extended-bats'"):
        relin.load_relations("extended_bats")


def test_google_analogies():
    found = relin.load_relations(datapath("questions-words.txt"))
    assert len(found) == 14
    assert len(found["capital-common-countries"].pairs) == 23  # its 506 questions are 23 × 22
    assert ("Athens", "Greece") in found["capital-common-countries"].pairs


def test_lre(reference):
    found = relin.load_relations(reference / "lre")
    assert len(found["person occupation"].pairs) == 821
    assert found["person_occupation"].group == "factual"
    assert found["country language"].pairs[0] == ("United States", "English")
    assert relin.fit(found["person occupation"], "random:32").error > 0


def write_lre(path, kind=None):
    document = {"name": f"the {path.stem}", "samples": [{"subject": "a", "object": "b"}]}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document | {"properties": {"relation_type": kind}}))


def test_lre_relations_take_their_group_from_their_folder_or_type(tmp_path):
    write_lre(tmp_path / "set/bias/a.json", "factual")
    write_lre(tmp_path / "set/mine/b.json", "linguistic")
    write_lre(tmp_path / "set/mine/c.json")
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    for source in [tmp_path / "set", archive]:
        groups = [relation.group for relation in relin.load_relations(source).values()]
        assert groups == ["bias", "linguistic", "mine"]
    assert relin.load_relations(tmp_path / "set/mine/c.json")["the c"].group == "Other"


def test_lre_relations_answer_to_their_files_name(tmp_path):
    write_lre(tmp_path / "city_in_country.json")
    write_lre(tmp_path / "other.json")
    found = relin.load_relations(tmp_path).sample(1)
    assert list(found) == ["the city_in_country", "the other"]
    assert found["city_in_country"].name == "the city_in_country"
    assert list(found.select("city_in_country.json")) == ["the city_in_country"]


def test_counts_equal_the_reference(bats, reference):
    expected = pd.read_csv(reference / "bats_reference.csv")
    found = [[code, len(relation.pairs), relation.n_unrelated] for code, relation in bats.items()]
    assert found == expected[["relation", "related", "unrelated"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "place", "count"), [("bats", "BATS_3.0", 40), ("hernandez", "hernandez", 47)]
)
def test_a_set_downloads_against_its_checksums(reference, cache, monkeypatch, name, place, count):
    monkeypatch.delenv(DOWNLOADS[name].variable)
    with serving(reference / place) as url:
        monkeypatch.setattr(DOWNLOADS[name], "url", url)
        assert relin.load_relations(name).name == name
    found = relin.load_relations(name)  # the server is gone
    assert len(found) == count and all(relation.prompts for relation in found.values())
    assert len({relation.group for relation in found.values()}) == 4


def test_a_changed_copy_is_neither_downloaded_nor_given_the_sets_name(
    reference, tmp_path, cache, monkeypatch
):
    copy = shutil.copytree(reference / "hernandez", tmp_path / "copy")
    changed = copy / "bias/characteristic_gender.json"
    changed.write_text(changed.read_text().replace("empathy", "pity"))
    monkeypatch.setenv("RELIN_HERNANDEZ", str(copy))
    with pytest.warns(relin.RelinWarning, match="differ"):
        assert relin.load_relations("hernandez").name.startswith("copy (not")
    monkeypatch.delenv("RELIN_HERNANDEZ")
    with serving(copy) as url:
        monkeypatch.setattr(DOWNLOADS["hernandez"], "url", url)
        with pytest.raises(relin.Unavailable, match="checksum"):
            relin.load_relations("hernandez")
    assert not list(cache.rglob(changed.name))


def test_an_unreachable_download_says_how_to_supply_it(cache, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(relin.Unavailable, match="RELIN_BATS"):
        relin.load_relations()


def test_other_data_is_never_called_bats(folder, monkeypatch):
    monkeypatch.setenv("RELIN_BATS", str(folder))
    with pytest.warns(relin.RelinWarning, match="differ from those of BATS"):
        assert relin.load_relations("extended-bats").name == "set (not BATS 3.0) + extension"


def test_a_download_into_a_cache_that_cannot_be_written_names_the_setting(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for name, value in (OFFLINE | {"RELIN_CACHE": str(tmp_path / "file/cache")}).items():
        monkeypatch.setenv(name, value)
    with pytest.warns(relin.RelinWarning), pytest.raises(relin.Unavailable, match="RELIN_CACHE"):
        relin.load_relations("bats")
