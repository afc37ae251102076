"""A file that could mean two things gives the right pairs, or a question whose advice works."""

import ast
import json
import re
import shlex

import pandas as pd
import pytest

import relin
from helpers import ROOT
from relin.cli import main

pytestmark = pytest.mark.filterwarnings("error::relin.RelinWarning")

HOMES = (("bee", "hive"), ("fox", "den"), ("cow", "barn"))
FACTS = [("damp", "Opposite", "dry"), ("head", "Opposite", "tail")]
FACTS += [("oak", "Kind", "tree"), ("cod", "Kind", "fish")]
BY_RELATION = {
    "Opposite": (("damp", "dry"), ("head", "tail")),
    "Kind": (("oak", "tree"), ("cod", "fish")),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def save(folder):
    def save(rows, name="r.csv"):
        if name.endswith(".xlsx"):
            pd.DataFrame(rows).to_excel(name, header=False, index=False)
        else:
            separator = "," if name.endswith(".csv") else "\t"
            text = "".join(separator.join(map(str, row)) + "\n" for row in rows)
            (folder / name).write_text(text, encoding="utf-8")
        return name

    return save


def read(source, **options):
    return {name: r.pairs for name, r in relin.load_relations(source, **options).items()}


def refusal(source, cause, **options):
    with pytest.raises(relin.RelinError, match=cause) as caught:
        relin.load_relations(source, **options)
    return str(caught.value)


def advised(message):
    """The keywords that a message advises, in its order."""
    found = re.findall(r"\((\w+)=(.+?) in Python\)", message)
    return [{name: ast.literal_eval(value)} for name, value in found]


def with_column(name, values):
    return [("head", "tail", name), *((*pair, v) for pair, v in zip(HOMES, values, strict=True))]


def test_labels_are_read_in_place_of_addresses(save):
    address = "http://www.wikidata.org/entity/Q{}".format
    rows = [(address(n), h, address(n + 9), t) for n, (h, t) in enumerate(HOMES)]
    path = save([("subject", "subjectLabel", "object", "objectLabel"), *rows])
    assert read(path) == {"r": HOMES}
    assert read(pd.read_csv(path)) == {"relation": HOMES}
    assert read(path, keep_identifiers=True)["r"][0] == (address(0), address(9))


def test_labels_do_not_replace_words(save):
    assert read(save(with_column("head_label", ["insect", "canid", "bovid"]))) == {"r": HOMES}


@pytest.mark.parametrize("name", ["r.csv", "r.txt"])
@pytest.mark.parametrize(
    "form",
    ["https://example.org/{}", "/c/en/w{}/n", "/m/0{}x", "Q{}", "dbr:W{}", "w.n.0{}", "0026088{}"],
)
def test_identifiers_are_no_words_unless_the_user_says_so(save, form, name):
    pairs = tuple((head, form.format(n)) for n, (head, _) in enumerate(HOMES))
    path = save(pairs, name)
    message = refusal(path, "an address or an identifier.*--keep-identifiers", header=False)
    assert read(path, header=False, **advised(message)[0]) == {"r": pairs}
    refusal(pd.DataFrame(pairs, columns=["tail", "head"]), "an address or an identifier")


def test_words_like_identifiers_and_a_stray_one_are_read(save):
    words = ["B52", "H2O", "AC/DC", "/kat/", "10:30", "1984", "Re: you", "A380", "007", "U.S."]
    pairs = tuple((word, "x") for word in [*words, "Q18786020"])
    assert read(save([("head", "tail"), *pairs])) == {"r": pairs}


def test_a_first_pair_that_looks_like_the_header_is_asked_about(save):
    path = save([FACTS[1], FACTS[0], *FACTS[2:]], "r.tsv")
    refusal(path, "line 1: 'head, Opposite, tail' could name the columns or be a pair")
    refusal(path, "--relation-column 2", header=False)
    found = read(path, header=False, relation_column=2)
    assert found == BY_RELATION | {"Opposite": BY_RELATION["Opposite"][::-1]}
    refusal(save([("input", "output", 4.5), ("hot", "cold", 3.5)]), "could name the columns")


@pytest.mark.parametrize("relation", [{}, {"relation_column": 2}])
def test_columns_by_number_read_a_later_pair_that_looks_like_the_header(save, relation):
    path = save([(*fact, f"note{n}", 4.2 + n) for n, fact in enumerate(FACTS)], "r.txt")
    assert read(path, head_column=1, tail_column=3, **relation) == BY_RELATION


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx"])
def test_a_header_above_few_notes_gets_the_question_of_columns(save, name):
    states = (("Ohio", "Columbus"), ("Utah", "Salt Lake City"), ("Iowa", "Des Moines"))
    path = save([("State", "Capital", "Notes"), *states[:2], (*states[2], "moved")], name)
    assert "uote" not in refusal(path, "cannot tell the head and the tail.*--head-column")
    assert read(path, head_column="State", tail_column="Capital") == {"r": states}
    refusal(path, "could name the columns", head_column=1, tail_column=2)
    assert read(path, head_column=1, tail_column=2, header=True) == {"r": states}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("score", [9, 2, 7]),
        ("Human (mean)", [0.9, 0.25, 0.7]),
        ("plausibility", [5, "", 5.5]),
        ("confidence", ["high", "low", "high"]),
        ("checked", ["yes", "no", "yes"]),
        ("related", [1, 0, 1]),
        ("label", ["", "false", "true"]),
        ("valid", ["", "no", ""]),
        ("ok", ["Y", "N", "Y"]),
    ],
)
def test_ratings_and_truth_values_get_a_test_that_works(save, name, values):
    path = save(with_column(name, values))
    test, everything = advised(refusal(path, f"column {re.escape(repr(name))}.*--where"))
    kept = read(path, **test)["r"]
    assert HOMES[1] not in kept and HOMES[2] in kept
    assert read(path, **everything) == {"r": HOMES}


def test_the_advised_flags_work_as_they_are_printed(save, capsys):
    command = ["score", save(with_column("mean score", [9, 2, 7])), "-m", "random:4", "--jobs", "1"]
    assert main(command) != 0
    flags = re.search(r"such as (--where .*?) \(where=", capsys.readouterr().err)[1]
    assert main([*command, *shlex.split(flags), "--csv", "-"]) == 0
    assert ",2,2," in capsys.readouterr().out


def test_one_answer_does_not_undo_another(save):
    rows = [(*pair, n != 1, f"kind {n}", n) for n, pair in enumerate(HOMES)]
    path = save([("head", "tail", "gold", "type", "n"), *rows])
    assert read(path, **advised(refusal(path, "'type'"))[-1]) == {"r": HOMES[::2]}
    assert read(path, where=["n>1", "all"]) == {"r": HOMES[2:]}
    refusal(save(with_column("score", [9, 2, 7])), "ratings", where="head!=bee")


def test_ratings_with_no_header_are_asked_about(save):
    path, columns = save(with_column("", [9.5, 2.5, 7.5])[1:]), {"head_column": 1, "tail_column": 2}
    test, _ = advised(refusal(path, "ratings in its column '3'", header=False, **columns))
    assert read(path, header=False, **columns, **test) == {"r": HOMES[::2]}


@pytest.mark.parametrize("name", ["mass_kg", "weight_kg", "latitude"])
def test_a_measurement_is_no_rating(save, name):
    assert read(save(with_column(name, [0.4, 38.5, 45.25]))) == {"r": HOMES}


def test_more_words_are_not_dropped(save):
    path = save(with_column("tail2", ["nest", "", ""]))
    assert read(path, **advised(refusal(path, "'tail2' has more words"))[0]) == {"r": HOMES}


@pytest.mark.parametrize("name", ["r.csv", "r.txt"])
@pytest.mark.parametrize(
    ("header", "pairs"),
    [
        (("insect", "habitat"), HOMES),
        (("infinitive", "bygone"), HOMES),
        (("x", "y"), HOMES),
        (("tier1", "tier2"), HOMES),
        (("my_beast", "its_place"), HOMES),
        (("Tier", "Ort"), (("bee", "Hive"), ("fox", "den"))),
        (("land", "hauptstadt"), (("Peru", "Lima"), ("Chile", "Santiago"))),
        (("war", "began"), (("crimean", "1853"), ("boer", "1899"))),
        (("glagol", "proshloe"), (("идти", "шёл"), ("есть", "ел"))),
        (("premise", "denial"), (("It is.", "It is not."), ("I am.", "I am not."))),
    ],
)
def test_an_unknown_header_is_asked_about(save, header, pairs, name):
    path = save([header, *pairs], name)
    refusal(path, "line 1.*could name the columns or be a pair.*--header.*header=True")
    assert read(path, header=True) == {"r": pairs}
    assert len(read(path, header=False)["r"]) == len(pairs) + 1


def test_an_unknown_header_above_numbers_is_asked_about(save):
    path = save([("beast", "lair", "seen"), *with_column("", [9, 2, 7])[1:]])
    refusal(path, "could name the columns", head_column=1, tail_column=2)
    assert read(path, head_column=1, tail_column=2, header=True) == {"r": HOMES}


def test_an_unknown_header_above_triples_is_asked_about(save):
    path = save([("one", "link", "other"), *FACTS])
    refusal(path, "could name the columns", relation_column=2)
    assert read(path, relation_column=2, header=True) == BY_RELATION


@pytest.mark.parametrize("name", ["r.csv", "r.txt"])
def test_a_header_of_ordinary_words_is_not_taken_for_a_pair(save, name):
    pairs = (("Flu", "Fever"), ("Measles", "Rash"), ("Asthma", "Wheeze"))
    path = save([("Disease", "Symptom"), *pairs], name)
    refusal(path, "line 1.*--header or --no-header")
    assert read(path, header=True) == {"r": pairs}
    assert read(save(pairs, name), header=False) == {"r": pairs}


def test_a_first_row_whose_word_recurs_is_a_pair(save):
    pairs = (("run", "verb"), ("cat", "noun"), ("eat", "verb"))
    assert read(save(pairs)) == {"r": pairs}


def test_a_broken_first_pair_is_no_title(save):
    path = save([("ant hill",), *HOMES])
    refusal(path, "line 1: 'ant hill' has one cell.*--no-header")
    with pytest.warns(relin.RelinWarning, match="as a title"):
        assert read(path, header=False) == {"r": HOMES}


@pytest.mark.parametrize("name", ["predicate", "type", "category", "relation_type", "link"])
def test_several_predicates_are_not_one_relation(save, name):
    path = save([("subject", name, "object"), *FACTS])
    each, one, merged = advised(refusal(path, f"2 values.*--relation-column {name}"))
    assert read(path, **each) == BY_RELATION
    assert read(path, **one) == {"r": BY_RELATION["Kind"]}
    assert len(read(path, **merged)["r"]) == 4


def test_numbered_and_nested_predicates_are_not_one_relation(save, folder):
    refusal(save(with_column("relation_id", [7, 7, 8])), "--relation-column relation_id")
    records = [{"edit": {"subject": h, "relation_id": r, "object": t}} for h, r, t in FACTS]
    (folder / "r.json").write_text(json.dumps(records))
    assert read("r.json", **advised(refusal("r.json", "2 values"))[0]) == BY_RELATION


def test_three_columns_with_no_header_are_not_one_relation(save):
    path = save(FACTS)
    refusal(path, "--relation-column 2", header=False)
    assert read(path, head_column=1, tail_column=3) == BY_RELATION
    path = save([(head, tail, relation) for head, relation, tail in FACTS])
    message = refusal(path, "--relation-column 3", head_column=1, tail_column=2, header=False)
    assert read(path, head_column=1, tail_column=2, **advised(message)[0]) == BY_RELATION


def test_several_groups_are_not_one_relation(save):
    path = save([("subject", "group", "object"), *FACTS])
    assert read(path, **advised(refusal(path, "groups 'opposite' and 'kind'"))[0]) == BY_RELATION


@pytest.mark.parametrize(
    "name", ["extended-bats", "bats", "extension", "sentences", "sentence-sets", "decoys"]
)
def test_a_users_folder_with_the_name_of_a_set_is_asked_about(request, save, folder, name):
    if "bats" in name:
        request.getfixturevalue("bats")
    own = relin.load_relations(name)
    (folder / name).mkdir()
    save([("head", "tail"), *HOMES], f"{name}/mine.csv")
    for function in [relin.load_relations, relin.check_extension]:
        with pytest.raises(relin.RelinError, match=f"'./{name}' for yours, or 'relin:{name}'"):
            function(name)
    assert read(f"./{name}") == {"mine": HOMES}
    chosen = relin.load_relations(f"relin:{name}")
    assert (chosen.name, chosen) == (name, own)


def test_a_users_file_is_never_part_of_another_set(bats, save):
    expected = relin.load_relations(), relin.decoys()
    for name in ["bats", "extension", "decoys"]:
        refusal(save(HOMES, name), "names both")
    assert (relin.load_relations(), relin.decoys()) == expected


def test_a_folder_that_is_the_set_itself_needs_no_question(reference, folder, monkeypatch):
    (folder / "bats").symlink_to(reference / "BATS_3.0")
    monkeypatch.setenv("RELIN_BATS", "bats")
    assert relin.load_relations("bats").name == "bats"
    for place in [ROOT, ROOT / "data", ROOT / "book", ROOT / "notebooks"]:
        monkeypatch.chdir(place)
        for name in ["extension", "sentences", "sentence-sets", "decoys"]:
            assert relin.load_relations(name).name == name


@pytest.mark.parametrize("typo", ["capital.", "capi tal", "captial", "capitol", "capitals"])
def test_a_typing_error_does_not_split_a_relation(save, typo):
    path = save(with_column("relation", ["capital", typo, "capital"]))
    message = refusal(path, f"'capital' and '{typo}'.*typing error")
    assert list(read(path, **advised(message)[0])) == ["capital", typo]


@pytest.mark.parametrize("names", ["P17 P19", "hypernym hyponym", "@ ~", "list-1 list-2"])
def test_other_names_that_are_alike_are_two_relations(save, names):
    one, other = names.split()
    assert list(read(save(with_column("relation", [one, one, other])))) == [one, other]


@pytest.mark.parametrize("other", ["more.xlsx", "more.jsonl", "more.csv.gz", "more.parquet"])
def test_a_folders_unread_files_are_not_lost(save, folder, other):
    save([("head", "tail"), *HOMES])
    (folder / "r.csv.gz").touch()
    assert read(folder) == {"r": HOMES}
    (folder / other).touch()
    message = refusal(folder, f"left out: {other}.*--skip-unread")
    assert read(folder, **advised(message)[0]) == {"r": HOMES}
    assert main(["check", ".", "--skip-unread"]) == 0


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx", "r.json"])
def test_a_prompt_keeps_its_line_break(name):
    frame = pd.DataFrame(HOMES, columns=["head", "tail"]).assign(prompt="Q: {}\nA:")
    if name == "r.json":
        frame.to_json(name, orient="records")
    else:
        (frame.to_csv if name == "r.csv" else frame.to_excel)(name, index=False)
    for source in [name, frame]:
        (relation,) = relin.load_relations(source).values()
        assert relation.prompts == ("Q: {}\nA:",)
