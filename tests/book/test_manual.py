"""The manual's commands run, and an installed relin works outside the checkout."""

import re
import shutil
import sys

import pandas as pd
import pytest

import relin
from helpers import ROOT, lacking, run

pytestmark = pytest.mark.slow


def blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / path).read_text(), re.DOTALL)


def test_the_how_to(tmp_path, hub):
    from distributed import LocalCluster

    hub("roberta"), hub("openai-community/gpt2")
    with LocalCluster(n_workers=1, dashboard_address=None, host="127.0.0.1") as cluster:
        for block in blocks("book/howto.md", "bash"):
            run(
                "bash",
                "-e",
                "-c",
                block,
                cwd=tmp_path,
                env={"SCHEDULER": cluster.scheduler_address},
            )
    assert len(pd.read_csv(tmp_path / "sweep.csv")) == 13 * (2 + 3)
    assert pd.read_csv(tmp_path / "cluster.csv")["layer"].nunique() == 13
    assert (tmp_path / "relin-output/score-1.png").exists()
    assert (tmp_path / "mine/_build/html/generated/shelters.html").exists()


@pytest.mark.parametrize("path", ["book/howto.md", "README.md"])
def test_the_python_examples(path, hub, capsys):
    hub("roberta")
    (block,) = blocks(path, "python")
    exec(block, {})
    assert "heldout" in capsys.readouterr().out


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

    for number, package in enumerate([*tmp_path.glob("dist/*.whl"), f"git+{source.as_uri()}"]):
        run(pip, "uninstall", "--yes", "relin")
        run(pip, "install", "--no-compile", "--constraint", ROOT / "requirements.txt", package)
        score = "score extension -m roberta --relation E02 --relation I01"
        assert "country – language" in run(installed, *score.split(), cwd=tmp_path).stdout
        run(installed, "init", book := tmp_path / f"book{number}", cwd=tmp_path)
        assert not (book / "book/generated").exists()
    (book / "book/runs.yml").write_text("template:\n")
    (book / "book/_toc.yml").write_text("{format: jb-book, root: api, parts: []}")
    run(installed, "book", cwd=book)
    assert "RoBERTa" in (book / "_build/html/generated/template.html").read_text()
    assert relin.__version__ in run(installed, "--version").stdout
    shutil.rmtree(tmp_path / "env")
