import datetime
import shutil

import openpyxl
import pytest

import relin

pytestmark = pytest.mark.filterwarnings("error::relin.RelinWarning")

HEADER = ("head", "tail")
PAIRS = (("null", "NA"), ("007", "São Paulo"))


@pytest.fixture
def save(tmp_path):
    def save(sheets, change=lambda workbook: None):
        workbook = openpyxl.Workbook()  # whose first sheet stays empty
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        change(workbook)
        workbook.save(tmp_path / "pairs.xlsx")
        return tmp_path / "pairs.xlsx"

    return save


def test_a_sheet_reads_as_its_export(save, tmp_path, tmp_path_factory):
    rows = [("My pairs",), (), (None, "Head ", "Tail"), *((None, *pair) for pair in PAIRS), ()]
    path = save({"Data": rows})
    archive = shutil.make_archive(tmp_path_factory.mktemp("zip") / "a", "zip", tmp_path)
    expected = relin.RelationSet([relin.Relation("pairs", PAIRS)]).checksum
    for source in [path, tmp_path, archive]:
        assert relin.load_relations(source).checksum == expected
    assert relin.load_relations(path)["Data"].name == "pairs"


def test_each_sheet_with_a_table_is_a_relation_and_a_hidden_one_is_asked_about(save):
    sheets = {"Notes": [("By me",)], "a": [HEADER, PAIRS[0]], "b": [HEADER, PAIRS[1]]}
    with pytest.warns(relin.RelinWarning, match="left out.*'Notes'"):
        found = relin.load_relations(save(sheets))
    assert {name: r.pairs for name, r in found.items()} == {"a": PAIRS[:1], "b": PAIRS[1:]}
    sheets["old"] = [HEADER, ("x", "y")]
    path = save(sheets, lambda workbook: setattr(workbook["old"], "sheet_state", "hidden"))
    with pytest.raises(relin.RelinError, match="'old' is hidden.*--sheet"):
        relin.load_relations(path)
    assert list(relin.load_relations(path, sheet=["OLD", "a"])) == ["old", "a"]
    with pytest.raises(relin.RelinError, match="Did you mean 'old'"):
        relin.load_relations(path, sheet="olde")


def test_numbers_are_read_as_shown(save):
    rows = [HEADER, (1984, 2.0), (7, 0.1 + 0.2)]
    path = save({"a": rows}, lambda workbook: setattr(workbook["a"]["A3"], "number_format", "000"))
    assert relin.load_relations(path)["pairs"].pairs == (("1984", "2"), ("007", "0.3"))


def test_dates_and_truth_values_are_refused_only_where_they_are_used(save):
    day = datetime.date(2024, 3, 1)
    for row, message in [((True, "b"), "A2.*got True"), (("a", day), "B2.*got 2024-03-01")]:
        with pytest.raises(relin.RelinError, match=f"{message}.*as Text"):
            relin.load_relations(save({"a": [HEADER, row]}))
    aside = save({"a": [(*HEADER, "added", "score"), ("a", "b", day, "#N/A")]})
    assert relin.load_relations(aside)["pairs"].pairs == (("a", "b"),)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("a", "#NAME?"), "cell B3: expected a text, got #NAME"),
        (("a", "=A3"), "row 3: 'a' has no tail.*formula"),
        ((None, "b"), "row 3: 'b' has no head.*merged"),
    ],
)
def test_a_bad_cell_is_named_with_its_sheet(save, row, message):
    path = save({"good": [HEADER, *PAIRS], "bad": [HEADER, (), row]})
    with pytest.raises(relin.RelinError, match=f"pairs.xlsx, sheet 'bad', {message}.*--sheet"):
        relin.load_relations(path)
