"""The manual's commands run, and an installed relin works outside the checkout."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import relin
from helpers import OFFLINE, ROOT, lacking, run
from tools.record_manual import rerun

pytestmark = pytest.mark.slow


NUMBER = r"[-+]?\d+\.\d+"


def assert_as_recorded(page, folder, programs=Path(sys.executable).parent):
    """Another processor may round otherwise."""
    found, recorded = rerun(page, folder, programs), (ROOT / page).read_text()
    assert "```text\n```" not in recorded
    assert re.sub(NUMBER, "#", found).split() == re.sub(NUMBER, "#", recorded).split()
    numbers = [[float(x) for x in re.findall(NUMBER, text)] for text in (found, recorded)]
    assert numbers[0] == pytest.approx(numbers[1], abs=0.021)


def test_the_how_to(tmp_path, hub, monkeypatch):
    from distributed import LocalCluster

    hub("roberta"), hub("openai-community/gpt2")
    with LocalCluster(n_workers=1, dashboard_address=None, host="127.0.0.1") as cluster:
        monkeypatch.setenv("SCHEDULER", cluster.scheduler_address)
        assert_as_recorded("book/howto.md", tmp_path)
    assert len(pd.read_csv(tmp_path / "sweep.csv")) == 13 * (2 + 3)
    assert pd.read_csv(tmp_path / "cluster.csv")["layer"].nunique() == 13


def test_the_readme(tmp_path, hub):
    hub("roberta")
    assert_as_recorded("README.md", tmp_path)


def test_a_wheel_and_a_git_url_work_in_a_clean_environment(tmp_path, hub):
    hub("roberta")
    if not shutil.which("git"):
        lacking("git is not installed")
    ignored = shutil.ignore_patterns(".git", ".venv", "_build", ".*_cache", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in [["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]]:
        run(*git, *step)
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
    run(sys.executable, "-m", "venv", tmp_path / "env")
    pip, installed = tmp_path / "env/bin/pip", tmp_path / "env/bin/relin"

    for number, package in enumerate([f"git+{source.as_uri()}", *tmp_path.glob("dist/*.whl")]):
        run(pip, "uninstall", "--yes", "relin")
        run(pip, "install", "--no-compile", "--constraint", ROOT / "requirements.txt", package)
        score = "score extension -m roberta --relation E02 --relation I01"
        assert "country – language" in run(installed, *score.split(), cwd=tmp_path).stdout
        run(installed, "init", book := tmp_path / f"book{number}", cwd=tmp_path)
        assert not (book / "book/generated").exists()
    assert relin.__version__ in run(installed, "--version").stdout

    (fork := tmp_path / "fork").mkdir()
    assert_as_recorded("book/fork.md", fork, installed.parent)
    relations = relin.load_relations("extension").select(["I01", "I03", "I07"]).values()
    vectors = relin.load_embedder("roberta").embed
    spreads = [
        np.mean([np.linalg.norm(np.subtract(*vectors(pair))) for pair in relation.pairs])
        for relation in relations
    ]
    shown = pd.read_csv(fork / "relin-output/mine-1-table.csv")["spread"][0]
    assert shown == pytest.approx(np.median(spreads), abs=1e-3) != np.mean(spreads)

    assert (fork / "book/runs.yml").read_text().endswith("\nmine:\n")
    (fork / "book/runs.yml").write_text("mine:\n")
    (fork / "book/_toc.yml").write_text("{format: jb-book, root: api, parts: []}")
    run(installed, "book", "-m", "roberta", "-p", "source", "book/capitals.csv", cwd=fork)
    assert "spread" in (fork / "_build/html/generated/mine.html").read_text()
    shutil.rmtree(tmp_path / "env")


def test_a_project_of_the_last_release_still_builds(tmp_path, tiny):
    """Its notebooks are as that release's `relin init` made them."""
    shutil.unpack_archive(ROOT / "tests/book/project-0.1.0.zip", tmp_path)
    (project,) = [path.parent for path in tmp_path.rglob("_config.yml")]
    small = ["-p", "options", "{sample: 20, control_seeds: 2, jobs: 1}"]
    small += ["-p", "relations", "I01,D02,E02,E09,L06,L10"]
    run("relin", "book", "-m", tiny, *small, cwd=project, env=OFFLINE)
    pages = project / "_build/html/generated"
    assert len(list(pages.glob("*.html"))) == 16
    assert "tiny" in (pages / "table1.html").read_text()
    assert '"hardest"' in (pages / "explorer.html").read_text()
    for notebook in ["template", "case_study"]:
        run("relin", "run", notebook, "-m", "random:8", cwd=project, env=OFFLINE)
