"""Files in the shapes of public data sets give the pairs that they mean, and say what they drop."""

import json

import pandas as pd
import pytest

import relin
from relin.cli import main

HOMES = (("bee", "hive"), ("fox", "den"), ("cow", "barn"))
MIXED = [(*HOMES[0], 1), ("bee", "pond", 0), (*HOMES[1], 1), ("fox", "sky", 0), (*HOMES[2], 1)]

pytestmark = pytest.mark.filterwarnings("error::relin.RelinWarning")


@pytest.fixture
def load(tmp_path):
    def load(name, content, **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return {k: v.pairs for k, v in relin.load_relations(tmp_path / name, **options).items()}

    return load


def table(header, rows, separator=","):
    return "\n".join(separator.join(map(str, row)) for row in [header.split(), *rows])


@pytest.mark.parametrize("spelling", [("False", "True"), ("0", "1"), ("no", "YES"), ("0.0", "1.0")])
def test_rows_that_a_table_calls_false_are_left_out(load, spelling):
    text = table("word1 word2 Label fold", [(h, t, spelling[n], "dev") for h, t, n in MIXED], "\t")
    with pytest.warns(relin.RelinWarning, match="left out 2 of 5 rows.*'Label'"):
        assert load("r.tsv", text) == {"r": HOMES}
    assert load("r.tsv", text, where="label=true") == {"r": HOMES}
    assert load("r.tsv", text, where="label=false") == {"r": (("bee", "pond"), ("fox", "sky"))}
    assert len(load("r.tsv", text, where="all")["r"]) == 5


def test_false_rows_are_left_out_of_json_and_of_a_frame(load):
    records = [{"head": h, "tail": t, "is_valid": bool(n)} for h, t, n in MIXED]
    with pytest.warns(relin.RelinWarning, match="left out 2"):
        assert load("r.json", records) == {"r": HOMES}
    with pytest.warns(relin.RelinWarning, match="left out 2"):
        assert relin.load_relations(pd.DataFrame(records))["relation"].pairs == HOMES
    with pytest.raises(relin.RelinError, match="every pair false"):
        load("r.json", [record | {"is_valid": False} for record in records])


def test_truth_values_without_a_header_are_not_passed_over(load):
    text = "\n".join(f"{h}\t{t}\t{bool(n)}" for h, t, n in MIXED)
    columns = {"head_column": 1, "tail_column": 2, "header": False}
    with pytest.raises(relin.RelinError, match="--where 3=true"):
        load("r.tsv", text, **columns)
    assert load("r.tsv", text, **columns, where="3=true") == {"r": HOMES}


def test_other_columns_get_no_word(load):
    rows = [(n, *pair, 10 * n, f"by {n}") for n, pair in enumerate(HOMES)]
    assert load("r.csv", table("id head tail count note", rows)) == {"r": HOMES}


@pytest.mark.parametrize(
    ("where", "heads"),
    [
        ("n>2", "fox cow"),
        ("N >= 10", "cow"),
        (["n<10", "n!=2.0"], "fox"),
        (["head=Bee", "head=cow"], "bee cow"),
    ],
)
def test_where_keeps_rows(load, where, heads):
    text = table("head tail n", [(*pair, n) for pair, n in zip(HOMES, [2, 3, 10], strict=True)])
    assert [head for head, _ in load("r.csv", text, where=where)["r"]] == heads.split()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("n", "Expected a condition"),
        ("n>many", "Expected a condition"),
        ("m=1", "no column 'm'"),
        ("n>99", "no row has n>99"),
        ("head>1", "line 2: expected a number"),
    ],
)
def test_a_wrong_condition_is_refused(load, where, message):
    with pytest.raises(relin.RelinError, match=message):
        load("r.csv", table("head tail n", MIXED), where=where)


def test_where_is_not_ignored_in_silence(load):
    with pytest.raises(relin.RelinError, match="does not apply"):
        load("r.txt", ": homes\nbee hive fox den", where="n>1")
    with pytest.warns(relin.RelinWarning, match="does not apply"):
        relin.load_relations("sentences", where="n>1")


def test_ratings_of_each_rater(load, tmp_path, capsys):
    text = "WORD1 WORD2 POS AVG_SCORE SCORES..\n"
    text += "bee hive N 5.5 6 5\nfox sky N 1.0 1 1 1\ncow barn N 6 6"
    with pytest.raises(relin.RelinError, match="ratings.*--where 'AVG_SCORE>=5.5'"):
        load("r.txt", text)
    assert load("r.txt", text, where="AVG_SCORE>5") == {"r": HOMES[::2]}
    command = ["score", str(tmp_path / "r.txt"), "-m", "random:4", "--csv", "-", "--jobs", "1"]
    assert main([*command, "--where", "avg_score>5"]) == 0
    assert ",2,2," in capsys.readouterr().out


def test_analogy_questions(load):
    rows = [(0, "home", *HOMES[0], *HOMES[1]), (1, "home", *HOMES[1], *HOMES[2])]
    rows += [(2, "young", "cat", "kitten", "hen", "chick")]
    expected = {"home": HOMES, "young": (("cat", "kitten"), ("hen", "chick"))}
    for names in ["n type word1 word2 word3 target", "n Category word1 word2 word3 word4"]:
        assert load("r.csv", table(names, rows)) == expected
        assert load("r.json", [dict(zip(names.split(), r, strict=True)) for r in rows]) == expected
    assert load("r.txt", "bee hive fox den\nfox den cow barn\n") == {"r": HOMES}


def test_four_words_are_no_questions_unless_a_pair_recurs(load):
    text = "new york united states\nbuenos aires south america"
    with pytest.raises(relin.RelinError):
        load("r.txt", text)
    assert len(load("r.txt", text, format="analogies")["r"]) == 4


@pytest.mark.parametrize("names", ["input output", "Question Answer", "sub_label obj_label"])
def test_known_names_decide_in_any_order(load, names):
    head, tail = names.split()
    assert load("r.json", [{tail: t, head: h} for h, t in HOMES]) == {"r": HOMES}
    lines = [json.dumps({tail: t, "uuid": f"u{h}", head: h}) for h, t in HOMES]
    assert load("r.jsonl", "\n".join(lines)) == {"r": HOMES}
    for name, separator in [("r.csv", ","), ("r.txt", "\t")]:
        text = table(f"{tail} {head}", [pair[::-1] for pair in HOMES], separator)
        assert load(name, text) == {"r": HOMES}


def test_such_names_can_still_be_a_pair(load):
    found = load("r.csv", "hot,cold\ninput,output\nwet,dry", header=False)
    assert ("input", "output") in found["r"]


def test_a_comma_in_one_word_makes_no_table(load):
    found = load("r.txt", "bee abeille\n2,000 deux-mille\nfox renard", header=False)
    assert found["r"] == (("bee", "abeille"), ("2,000", "deux-mille"), ("fox", "renard"))


def test_nested_facts(load, tmp_path):
    edits = [
        {"prompt": "A {} lives in a", "target_new": {"str": "jar", "id": "Q0"}, "subject": head}
        | {"target_true": {"str": tail, "id": f"Q{tail}"}, "checked": {"twice": True}}
        for head, tail in HOMES
    ]
    records = [{"case_id": n, "edit": edit} for n, edit in enumerate(edits)]
    assert load("r.json", records) == {"r": HOMES}
    assert relin.load_relations(tmp_path / "r.json")["r"].prompts == ("A {} lives in a",)
    paths = {"head_column": "edit.subject", "tail_column": "edit.target_new.str"}
    assert load("r.json", records, **paths)["r"][0] == ("bee", "jar")
    assert load("r.json", records, where="edit.target_true.id=Qden") == {"r": HOMES[1:2]}


def test_nested_keys_do_not_change_flat_records(load):
    records = [{"head": h, "tail": t, "meta": {"relation": "home", "group": t}} for h, t in HOMES]
    assert load("r.json", records) == {"r": HOMES}


def test_a_folders_metadata_gives_the_prompts(tmp_path):
    lines = [json.dumps({"sub_label": h, "sub_aliases": [], "obj_label": t}) for h, t in HOMES]
    (tmp_path / "P7.jsonl").write_text("\n".join(lines))
    about = {"P7": {"templates": ["A [X] lives in a [Y].", "A [Y] is home to a [X]."]}}
    (tmp_path / "metadata_relations.json").write_text(json.dumps(about))
    with pytest.warns(relin.RelinWarning, match="left out the prompt"):
        (found,) = relin.load_relations(tmp_path).values()
    assert (found.name, found.pairs, found.prompts) == ("P7", HOMES, ("A {} lives in a",))
