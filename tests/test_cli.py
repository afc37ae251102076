import csv
import io

import pandas as pd
import pytest

import relin
from relin.cli import main

TABLE = "relation,head,tail\nok,a,x\nok,b,x\nok,b,y\n"


@pytest.fixture
def relin_in(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds pairs.csv; gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.csv").write_text(TABLE)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_score_prints_the_error_beside_a_control(relin_in):
    status, out, _ = relin_in("score extension -m random:64 --relation E09 --relation i01 -j 1")
    row = relin.score(relin.load_relations("extension")["E09"], "random:64").iloc[0]
    line = next(line for line in out.splitlines() if "thing – colour" in line)
    assert status == 0
    assert line.split()[-3:] == [f"{row.value:.4f}", f"{row.noise:.4f}", f"±{row.noise_sd:.3f}"]
    assert "* guaranteed zero" in out


def test_csv_to_standard_output_is_the_table_and_nothing_else(relin_in):
    _, out, _ = relin_in("score pairs.csv -m random:4 --measure exact --measure heldout --csv -")
    table = pd.read_csv(io.StringIO(out))
    assert list(table["measure"]) == ["exact", "heldout"]
    assert table["value"][0] == pytest.approx(1 / 9)


def test_every_measure_prints(relin_in):
    status, out, _ = relin_in("score pairs.csv -m random:4 -m random:5 --measure all -j 1")
    assert status == 0
    assert out.count("is better") == 9
    assert "too few" in out


def test_sweep_writes_a_row_for_each_seed(relin_in):
    _, out, _ = relin_in("sweep pairs.csv -m random:4 --seed 3 --seed 4 --control none")
    assert list(pd.read_csv(io.StringIO(out))["seed"]) == [3, 4]


def test_a_failing_cell_fails_the_command_and_keeps_the_rest(relin_in, tmp_path):
    (tmp_path / "pairs.csv").write_text(TABLE + "full,a,x\n")
    status, _, err = relin_in("score pairs.csv -m random:4 --csv out/t.csv -j 1")
    assert status == 1
    assert "error: Relation 'full'" in err
    assert list(pd.read_csv("out/t.csv")["relation"]) == ["ok"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score pairs.cvs -m random:4", "Did you mean 'pairs.csv'"),
        ("score pairs.csv -m random:4 --relation okk", "Did you mean 'ok'"),
        ("score pairs.csv -m random:4 --measure heldot", "Did you mean 'heldout'"),
        ("score pairs.csv -m random:4 --layer 2", "transformer"),
        ("score pairs.csv -m random:4 --gap 2", "between 0 and 1"),
        ("score pairs.csv -m random:4 --encoding klingon", "unknown encoding"),
        ("score pairs.csv -m random:4 --candidates none.txt", "none.txt"),
        ("score pairs.csv -m random:4 --csv pairs.csv", "the input itself"),
        ("score pairs.csv -m none.vec", "No vector file"),
        ("run scor", "Did you mean 'score'"),
        ("run score -p modles random:4", "Did you mean 'models'"),
        ("run score -m random:4 -p relations negaton", "Did you mean 'negation'"),
        ("run score -m random:4 -p measures eror", "Did you mean 'error'"),
        ("run score -m random:4 -p options {poling:last}", "Did you mean 'pooling'"),
        ("run score -m random:", "random:DIM"),
        ("book", "relin init"),
    ],
)
def test_bad_input_gets_a_message_at_once(relin_in, tmp_path, line, message):
    status, out, err = relin_in(line)
    assert (status, out) == (1, "")
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["pairs.csv"]
    assert (tmp_path / "pairs.csv").read_text() == TABLE


def test_init_overwrites_nothing(relin_in, tmp_path):
    assert relin_in("init mine")[0] == 0
    (tmp_path / "mine/book/runs.yml").write_text("edited")
    assert relin_in("init mine")[0] == 1
    assert (tmp_path / "mine/book/runs.yml").read_text() == "edited"


def test_check_fails_on_overlap(relin_in):
    assert relin_in("check pairs.csv")[0] == 0
    status, out, _ = relin_in("check pairs.csv --base pairs.csv")
    assert (status, out.count("overlap")) == (1, 2)


def test_an_export_holds_no_formula():
    texts = ["=1+1", "+a", "-ing", "@b", " =c", "plain"]
    table = pd.DataFrame(
        {"=name": texts, "value": -1.5, "layer": pd.Series([-1] * 6, dtype=object)}
    )
    header, *rows = csv.reader(io.StringIO(relin.to_csv(table)))
    assert header[0] == "'=name"
    assert rows == [[f"'{text}", "-1.5", "-1"] for text in texts[:-1]] + [["plain", "-1.5", "-1"]]


def test_an_auc_has_spelling_and_tokens(capsys):
    command = ["score", "extension", "--relation", "I01", "-m", "random:8", "-j", "1"]
    command += ["--measure", "error,heldout"]
    assert main(command) == 0
    error, heldout = capsys.readouterr().out.split("Held-out AUC")
    assert "over spelling" in heldout and "over tokens" in heldout and "spelling" not in error
    assert main([*command, "--csv", "-"]) == 0
    header = capsys.readouterr().out.splitlines()[0]
    assert header.index("over_tokens_high") < header.index("note")  # as in Python


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ("{as_written: false}", "--no-as-written"),
        ("{dry_run: true}", "--dry-run"),
        ("{layer: 0, layers: [1]}", "got both"),
    ],
)
def test_compare_ignores_no_option_of_one_side(capsys, own, message):
    assert (
        main(["compare", "extension", "--relation", "E01", "-m", "random:4", "--first", own]) == 1
    )
    assert message in capsys.readouterr().err


def test_each_option_of_one_side_overrides_the_common_one(tiny, capsys):
    command = f"compare extension --relation I01 --sample 20 -m {tiny} -j 1 --csv - --layer 0"
    first = ["--first", "{head: {layer: 2}}", "--first", "{pooling: last}"]
    assert main([*command.split(), "--head-layer", "1", *first]) == 0
    row = pd.read_csv(io.StringIO(capsys.readouterr().out)).iloc[0]
    assert "head: layer=2, pooling=last" in row["first_options"]
    assert "head: layer=1" in row["second_options"] and "last" not in row["second_options"]


def test_lre_passes_over_no_prompt(tiny, capsys):
    assert (
        main(["lre", "extension", "-m", str(tiny), "--prompt", "{} is", "--prompt", "{} as"]) == 1
    )
    assert "one --prompt" in capsys.readouterr().err
