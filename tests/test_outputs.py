"""No command loses a file, floods a log, or leaves a process behind."""

import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest

import relin
from helpers import ROOT, run
from relin import outputs, progress
from relin.cli import main

TABLE = "head,tail\na,x\nb,x\nb,y\n"
INPUTS = {
    "pairs.csv": TABLE,
    "set/one.csv": TABLE,
    "out/score-1.csv": TABLE,
    "words.txt": "c\n",
    "v.txt": "a 1 0\nb 0 1\nx 1 1\ny 1 2\n",
    "out/score-2.png": "a 1 0\nb 0 1\nx 1 1\ny 1 2\n",
    "model/config.json": "{}",
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name, text in INPUTS.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("link.csv").symlink_to("pairs.csv")
    os.link("pairs.csv", "hard.csv")
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "score pairs.csv -m v.txt --csv v.txt",
        "score pairs.csv -m random:4,~/v.txt --csv ./v.txt",
        "score pairs.csv -m glove --csv v.txt",
        "score pairs.csv -m model --csv model/config.json",
        "score pairs.csv -m random:4 --candidates words.txt --csv words.txt",
        "sweep set -m random:4 --csv set/one.csv",
        "score ~/pairs.csv -m random:4 --csv pairs.csv",
        "score pairs.csv -m random:4 --csv ~/pairs.csv",
        "score pairs.csv -m random:4 --csv link.csv",
        "score pairs.csv -m random:4 --csv hard.csv",
        "run score -p source out/score-1.csv -m random:4 -o out",
        "run score -p source out -m random:4 -o out",
        "run score -p source pairs.csv -m out/score-2.png -o out",
    ],
)
def test_no_command_replaces_its_input(home, capsys, monkeypatch, line):
    if "glove" in line:
        monkeypatch.setenv("RELIN_GLOVE", "v.txt")
    assert main(line.split()) == 1
    assert re.search("the input itself|would be lost", capsys.readouterr().err)
    assert {name: Path(name).read_text() for name in INPUTS} == INPUTS


@pytest.mark.parametrize(
    ("model", "target"),
    [
        ("v.zip/v.vec", "v.zip"),
        ("m.npy", "m.vocab"),
        ("random:4 --tail-model m.npy", "m.vocab"),
        ("adapter", "model/config.json"),
    ],
)
def test_no_command_replaces_a_file_that_a_model_is_read_from(home, capsys, model, target):
    with zipfile.ZipFile("v.zip", "w") as archive:
        archive.writestr("v.vec", INPUTS["v.txt"])
    np.save("m.npy", np.eye(4))
    Path("m.vocab").write_text("a\nb\nx\ny\n")
    Path("adapter").mkdir()
    Path("adapter/adapter_config.json").write_text('{"base_model_name_or_path": "model"}')
    before = Path(target).read_bytes()
    assert main(f"diagnose pairs.csv -j 1 -m {model} --csv {target}".split()) == 1
    assert "would be lost" in capsys.readouterr().err and Path(target).read_bytes() == before


@pytest.mark.parametrize(
    ("line", "own"),
    [
        ("run score -m random:4 -o new", "new/score.ipynb"),
        ("run score -m random:4 -o new", "new/score-1.tex"),
        ("run explorer -m random:4 -p source pairs.csv -o new", "new/explorer/pairs-1.png"),
        ("score pairs.csv -m random:4 --csv new/notes.csv", "new/notes.csv"),
        ("compare pairs.csv -m random:4,random:5 --csv new/notes.csv", "new/notes.csv"),
        ("diagnose pairs.csv -m random:4 --figure new/photo.png", "new/photo.png"),
        ("book -m random:4 -p source pairs.csv", "book/generated/score-1.tex"),
        ("book -m random:4 -p source pairs.csv", "_build/executed/score.ipynb"),
    ],
)
def test_no_command_replaces_a_file_of_the_users(home, cache, capsys, line, own):
    Path(own).parent.mkdir(parents=True)
    Path(own).write_text("mine")
    Path("book").mkdir(exist_ok=True)
    Path("book/runs.yml").write_text("score:\n")
    assert main(line.split()) == 1
    assert f"{own} would be lost" in capsys.readouterr().err and Path(own).read_text() == "mine"
    assert not list(cache.rglob("*.json"))  # before the work


def test_a_rerun_replaces_its_own_output_until_that_is_edited(home):
    command = ["score", "pairs.csv", "-j", "1", "--csv", "scores.csv", "-m"]
    Path("scores.csv").touch()
    assert main([*command, "random:4"]) == main([*command, "random:5"]) == 0
    assert list(pd.read_csv("scores.csv")["model"]) == ["random:5"]
    Path("scores.csv").write_text(edited := Path("scores.csv").read_text() + "my note")
    assert main([*command, "random:4"]) == 1 and Path("scores.csv").read_text() == edited


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("diagnose extension --relation E01 --csv x.png --figure ~/x.png", "both name"),
        ("score set --csv set/scores.csv", "lies in the source"),
        ("run score -p source set -o set/results", "lies in the source"),
    ],
)
def test_an_output_that_would_spoil_another_or_the_source(home, capsys, line, message):
    before = set(home.rglob("*"))
    assert main([*line.split(), "-m", "random:4"]) == 1
    assert message in capsys.readouterr().err and set(home.rglob("*")) == before


def test_a_book_does_not_replace_its_input(home, capsys):
    main(["init", "."])
    Path("book/generated").mkdir()
    Path("book/generated/table1-1.csv").write_text(TABLE)
    Path("book/runs.yml").write_text("table1:\n")
    assert main(["book", "-m", "random:4", "-p", "source", "book/generated/table1-1.csv"]) == 1
    assert "the input itself" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["score pairs.csv -m random:4 --csv", "run score -m random:4 -o"])
def test_a_target_that_cannot_be_written_is_refused_before_the_work(home, cache, capsys, line):
    assert main([*line.split(), "pairs.csv/below"]) == 1
    assert "Cannot write" in capsys.readouterr().err
    assert not list(cache.rglob("*.json"))


def test_a_full_disk_leaves_the_old_file_whole(home):
    outputs.save(Path("old.csv"), b"old")
    limited = (
        "import resource, sys, relin.cli; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)); "
        "sys.exit(relin.cli.main())"
    )
    command = ["score", "pairs.csv", "-m", "random:7", "--csv", "old.csv"]
    done = run(sys.executable, "-c", limited, *command, check=False)
    assert (done.returncode, Path("old.csv").read_text()) == (1, "old")
    assert "LP error" in done.stdout
    assert "RELIN_CACHE" in done.stderr
    assert "error: Cannot write old.csv" in done.stderr
    assert not list(home.glob(".*.part"))


def test_a_csv_is_written_through_a_link_and_keeps_its_permissions(home):
    Path("pairs.csv").chmod(0o600)
    text = relin.to_csv(relin.score("set", "random:4"), "link.csv")
    assert Path("link.csv").is_symlink()
    assert (Path("pairs.csv").read_text(), Path("pairs.csv").stat().st_mode & 0o777) == (
        text,
        0o600,
    )


def test_only_files_that_relin_wrote_are_removed(tmp_path):
    (tmp_path / "CNAME").write_text("mine")
    outputs.refill(tmp_path, {"a/stale": b"1", "edited": b"2", "kept": b"3"})
    (tmp_path / "edited").write_text("mine now")
    outputs.refill(tmp_path, {"kept": b"4"})
    found = outputs.contents(tmp_path)
    del found[outputs.RECORD]
    assert found == {"CNAME": b"mine", "edited": b"mine now", "kept": b"4"}
    with pytest.raises(relin.RelinError, match="CNAME would be lost"):
        outputs.refill(tmp_path, {"kept": b"5", "CNAME": b"6"})
    assert (tmp_path / "kept").read_bytes() == b"4"


def test_progress_is_shown_on_a_terminal_and_not_in_a_log(capsys, monkeypatch):
    list(progress.bar(range(3)))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    list(progress.bar(range(3)))
    assert "3/3" in capsys.readouterr().err


def test_the_messages_of_two_threads_keep_their_own_lines(capsys, monkeypatch):
    write = sys.stderr.write
    monkeypatch.setattr(sys.stderr, "write", lambda text: (write(text), time.sleep(0.01)))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(progress.say, "abcd"))
    assert sorted(capsys.readouterr().err.splitlines()) == list("abcd")


BUSY = """
import pathlib, time, relin
def endless(data):
    pathlib.Path("busy").touch()
    time.sleep(600)
relin.sweep("sentences", "random:4", endless, jobs=2)
"""


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_is_quiet_and_leaves_no_child(home, sent):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(BUSY)])
    notebook.metadata = nbformat.read(ROOT / "notebooks/score.ipynb", 4).metadata
    nbformat.write(notebook, "busy.ipynb")
    with Path("log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "relin", "run", "busy.ipynb"],
            stderr=log,
            # A shell's background job ignores Ctrl-C, and its children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    assert wait_until(Path("busy").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    assert len(children) >= 3  # the kernel and its two workers
    process.send_signal(sent)
    process.wait(60)

    def alive(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert wait_until(lambda: not any(map(alive, children)), 30)
    if sent == signal.SIGINT:
        (line,) = Path("log").read_text().splitlines()
        assert (process.returncode, line[:12]) == (130, "Interrupted.")


@pytest.mark.skipif(sys.platform != "linux", reason="it takes Linux's full device")
def test_a_full_disk_names_the_file():
    with pytest.raises(relin.RelinError, match="Cannot write /dev/full: No space"):
        relin.to_csv(pd.DataFrame({"word": ["cat"]}), "/dev/full")
