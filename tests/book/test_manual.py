"""The manual's commands run, and an installed relin works outside the checkout."""

import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import relin
from helpers import OFFLINE, ROOT, lacking, run
from relin.book.runs import read_runs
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


def test_the_how_to(tmp_path, hub, warm, monkeypatch):
    from distributed import LocalCluster

    hub("roberta"), hub("openai-community/gpt2")
    with LocalCluster(n_workers=1, dashboard_address=None, host="127.0.0.1") as cluster:
        monkeypatch.setenv("SCHEDULER", cluster.scheduler_address)
        assert_as_recorded("book/howto.md", tmp_path, programs_of(warm))
    assert len(pd.read_csv(tmp_path / "sweep.csv")) == 13 * (2 + 3)
    assert pd.read_csv(tmp_path / "cluster.csv")["layer"].nunique() == 13


def test_the_how_to_on_a_models_states(tmp_path, bats, hub, warm):
    hub("roberta"), hub("openai-community/gpt2")
    assert_as_recorded("book/states.md", tmp_path, programs_of(warm))
    examples = EXAMPLE.findall((ROOT / "book/states.md").read_text())
    assert max(code.count("\n") for _, code, _ in examples) < 10


def test_the_readme(tmp_path, hub, warm):
    hub("roberta")
    assert_as_recorded("README.md", tmp_path, programs_of(warm))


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


def environment_without_relin(folder):
    """A new one with only what relin declares, linked from here to save installing it again."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (site,) = folder.glob("lib/*/site-packages")
    for package in needed_by("relin"):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
        for script in package.entry_points.select(group="console_scripts"):
            text = Path(sys.executable).with_name(script.name).read_text().partition("\n")[2]
            (folder / "bin" / script.name).write_text(f"#!{folder}/bin/python\n{text}")
            (folder / "bin" / script.name).chmod(0o755)
    for absent in ["relin", "pytest", "peft"]:
        assert run(
            folder / "bin/python", "-c", f"import {absent}", check=False, cwd=folder
        ).returncode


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
    environment_without_relin(tmp_path / "env")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"]
    installed = tmp_path / "env/bin/relin"

    for number, package in enumerate([f"git+{source.as_uri()}", *tmp_path.glob("dist/*.whl")]):
        # Resolving the dependencies is slow, and both declare the same.
        needs = ["--constraint", ROOT / "requirements.txt"] if number else ["--no-deps"]
        run(*pip, "install", "--no-compile", *needs, package)
        score = "score extension -m roberta --relation E02 --relation I01"
        assert "country – language" in run(installed, *score.split(), cwd=tmp_path).stdout
        run(installed, "init", book := tmp_path / f"book{number}", cwd=tmp_path)
        assert not (book / "book/generated").exists()
        if not number:
            run(*pip, "uninstall", "--yes", "relin")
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


@pytest.mark.parametrize(("release", "count"), [("0.1.0", 16), ("0.2.0", 19)])
def test_a_project_of_each_release_still_builds(tmp_path, tiny, warm, release, count):
    """Its notebooks are as that release's `relin init` made them, and every one is run."""
    shutil.unpack_archive(ROOT / f"tests/book/project-{release}.zip", tmp_path)
    small = ["-p", "options", "{sample: 20, control_seeds: 2, jobs: 1}"]
    small += ["-p", "relations", "I01,D02,E02,E09,L06,L10"]
    more = "-p seeds 1 -p sizes 20 -p noise_seeds 2 -p jobs 1 -p skip openai-community/gpt2"
    more = more.split() if release == "0.2.0" else []
    run("relin", "book", "-m", tiny, *small, *more, cwd=tmp_path, env=OFFLINE | warm)
    pages = tmp_path / "_build/html/generated"
    assert len(list(pages.glob("*.html"))) == count
    assert "tiny" in (pages / "table1.html").read_text()
    assert (
        "hardest"
        in (pages / {"0.1.0": "explorer.html"}.get(release, "explorer/E09.html")).read_text()
    )

    in_book = {each.notebook.path for each in read_runs(tmp_path, {})}
    for path in set(tmp_path.glob("notebooks/*.ipynb")) - in_book:
        run("relin", "run", path.stem, "-m", tiny, *small[:3], cwd=tmp_path, env=OFFLINE | warm)
    run(
        "relin", "run", "case_study", "-m", "random:8", *small[:3], cwd=tmp_path, env=OFFLINE | warm
    )
