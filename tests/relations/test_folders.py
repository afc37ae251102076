"""Which files a source reads, and how much of them."""

import re
import shutil
import warnings
import zipfile

import pandas as pd
import pytest

import relin

CSV, JSONL = "head,tail\na,b\n", '{"head": "c", "tail": "d"}\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set/sub").mkdir(parents=True)
    (tmp_path / "set/sub/pairs.csv").write_text(CSV)
    (tmp_path / "set/README.txt").write_text("About this set.")
    return tmp_path / "set"


def test_a_folder_of_headerless_files_warns_once(tmp_path):
    for number in range(27):
        (tmp_path / f"r{number:02}.txt").write_text(
            "bee hive\n" if number % 2 else "bee\tcomb/hive"
        )
    with pytest.warns(relin.RelinWarning, match="r00.txt, line 1.*--no-header.*26 more") as caught:
        assert len(relin.load_relations(tmp_path)) == 27
    assert len(caught) == 1


def test_workbooks_and_json_lines_do_not_change_a_folder_of_other_files(folder):
    expected = relin.load_relations(folder).checksum
    (folder / "pairs.xlsx").write_text("what pairs.csv was exported from")
    with warnings.catch_warnings(action="error"):
        assert relin.load_relations(folder).checksum == expected
    (folder / "more.jsonl").write_text(JSONL)
    assert relin.load_relations(folder, skip_unread=True).checksum == expected
    (folder / "pairs.xlsx").unlink()
    (folder / "sub/pairs.csv").unlink()
    assert list(relin.load_relations(folder)) == ["more"]


@pytest.mark.parametrize("suffix", ["csv", "txt", "json", "jsonl"])
def test_a_huge_file_is_refused_unread(tmp_path, monkeypatch, suffix):
    with (tmp_path / f"huge.{suffix}").open("wb") as file:
        file.truncate(500_000_000)
    monkeypatch.setattr("relin.storage.read_bytes", lambda *_, **__: pytest.fail("It was read."))
    for function in [relin.load_relations, relin.check_extension]:
        with pytest.raises(relin.RelinError, match="holds 500 MB.*limit is 100 MB"):
            function(tmp_path / f"huge.{suffix}")


@pytest.mark.parametrize("form", ["folder", "zip", "workbook", "zipped workbook"])
def test_the_limit_is_on_all_files_unpacked_and_its_advice_works(tmp_path, form):
    source = tmp_path / "set"
    source.mkdir()
    frame = pd.DataFrame({"head": [f"{n}{'a' * 1000}" for n in range(600)], "tail": "b"})
    for name in "xy":
        if "workbook" in form:
            frame.to_excel(source / f"{name}.xlsx", index=False)
        else:
            frame.to_csv(source / f"{name}.csv", index=False)
    if "zip" in form:
        source = shutil.make_archive(source, "zip", source)
    with pytest.raises(relin.RelinError, match="limit is 1 MB") as refusal:
        relin.load_relations(source, max_megabytes=1)
    advised = int(re.search(r"--max-megabytes (\d+)", str(refusal.value))[1])
    assert list(relin.load_relations(source, max_megabytes=advised)) == ["x", "y"]


def test_a_damaged_file_in_a_zip_is_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "set.zip", "w") as archive:
        archive.writestr("pairs.csv", CSV)
    path.write_bytes(path.read_bytes().replace(b"a,b", b"a,c"))
    with pytest.raises(relin.RelinError, match="Cannot read .*pairs.csv"):
        relin.load_relations(path)
