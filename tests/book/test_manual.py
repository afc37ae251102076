"""The manual's commands run, and an installed relin works outside the checkout."""

import json
import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import relin
from helpers import ROOT, lacking, run
from tools.record_manual import EXAMPLE, rerun

pytestmark = pytest.mark.slow


NUMBER = r"[-+]?\d+\.\d+"


def assert_as_recorded(page, folder, programs):
    """Another processor may round otherwise."""
    found, recorded = rerun(page, folder, programs), (ROOT / page).read_text()
    assert "```text\n```" not in recorded
    assert re.sub(NUMBER, "#", found).split() == re.sub(NUMBER, "#", recorded).split()
    numbers = [[float(x) for x in re.findall(NUMBER, text)] for text in (found, recorded)]
    assert numbers[0] == pytest.approx(numbers[1], abs=0.021)


def programs_of(environment):
    return Path(shutil.which("relin", path=environment["PATH"])).parent


def test_the_how_to(tmp_path, hub, warm):
    hub("roberta")
    assert_as_recorded("book/howto.md", tmp_path, programs_of(warm))
    assert len(pd.read_csv(tmp_path / "sweep.csv")) == 13 * (2 + 3)


def test_the_how_to_on_a_models_states(tmp_path, bats, hub, warm):
    hub("roberta"), hub("openai-community/gpt2")
    assert_as_recorded("book/states.md", tmp_path, programs_of(warm))
    examples = EXAMPLE.findall((ROOT / "book/states.md").read_text())
    assert max(code.count("\n") for _, code, _ in examples) < 10


def needed_by(name, extra="", found=None):
    """The installed packages that this one declares that it needs, and those that they need."""
    found = {} if found is None else found
    for needed in map(Requirement, metadata.requires(name) or []):
        if not needed.marker or needed.marker.evaluate({"extra": extra}):
            for each in ["", *needed.extras]:
                if (key := (canonicalize_name(needed.name), each)) not in found:
                    found[key] = metadata.distribution(needed.name)
                    needed_by(*key, found)
    return found.values()


def link_packages(folder, extra=""):
    """Give an environment just what relin declares, linked from here to save an install."""
    (site,) = folder.glob("lib/*/site-packages")
    for package in needed_by("relin", extra):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
        for script in package.entry_points.select(group="console_scripts"):
            text = Path(sys.executable).with_name(script.name).read_text().partition("\n")[2]
            (folder / "bin" / script.name).write_text(f"#!{folder}/bin/python\n{text}")
            (folder / "bin" / script.name).chmod(0o755)


def test_a_wheel_and_a_git_url_work_in_a_clean_environment(tmp_path, hub):
    hub("roberta"), hub("openai-community/gpt2")
    if not shutil.which("git"):
        lacking("git is not installed")
    ignored = shutil.ignore_patterns(".git", ".venv", "_build", ".*_cache", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in [["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]]:
        run(*git, *step)
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
    run(sys.executable, "-m", "venv", "--without-pip", env := tmp_path / "env")
    link_packages(env)
    pip, installed = (
        [sys.executable, "-m", "pip", "--python", env / "bin/python"],
        env / "bin/relin",
    )
    for absent in ["relin", "pytest", "peft", "sphinx", "IPython", "papermill"]:
        assert run(env / "bin/python", "-c", f"import {absent}", check=False, cwd=env).returncode

    for number, package in enumerate([f"git+{source.as_uri()}", *tmp_path.glob("dist/*.whl")]):
        # Resolving the dependencies is slow, and both declare the same.
        needs = ["--constraint", ROOT / "requirements.txt"] if number else ["--no-deps"]
        run(*pip, "install", "--no-compile", *needs, package)
        (book := tmp_path / f"book{number}").mkdir()
        assert_as_recorded("README.md", book, installed.parent)
        if not number:
            run(*pip, "uninstall", "--yes", "relin")
    assert relin.__version__ in run(installed, "--version").stdout
    assert "pip install 'relin[book]'" in run(installed, "book", cwd=book, check=False).stderr

    cells = json.loads((ROOT / "notebooks/try.ipynb").read_bytes())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    tried = run(env / "bin/python", "-c", code, cwd=book).stdout
    assert "my pairs in GPT-2: an offset" in tried and "24 are drawn" in tried

    link_packages(env, "book")
    run(*pip, "install", "--no-index", "relin[book]")  # the command that it names
    (fork := tmp_path / "fork").mkdir()
    assert_as_recorded("book/fork.md", fork, installed.parent)
    hits = pd.read_csv(fork / "relin-output/mine-2-scores.csv")["hits"]
    shown = pd.read_csv(fork / "relin-output/mine-2-table.csv")["hits"][0]
    assert shown == pytest.approx(hits.median(), abs=1e-3) != hits.mean()

    run(installed, "init", "own", "--source", "book/capitals.csv", "-m", "random:64", cwd=fork)
    run(installed, "book", "own", cwd=fork)
    assert "capitals" in (fork / "own/_build/html/index.html").read_text()
