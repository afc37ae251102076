import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from helpers import HOSTILE, OFFLINE, ROOT, run
from warm_start import warm_start

SMALL = {
    "relations": "I01,D02,E02,E09,L10",
    "options": "{sample: 20, control_seeds: 2, jobs: 1}",
    "skip": "openai-community/gpt2",
    "dimensions": "4,16",
    "decoys": "near-miss-fact-1,one-common-tail-1",
    "jobs": "1",
}


@pytest.fixture(scope="session")
def warm():
    """An environment in which notebooks and the command `relin` start fast."""
    with warm_start() as environment:
        yield environment


@pytest.fixture(scope="session")
def project(tmp_path_factory, tiny, warm):
    """The whole book on a few small relations and three models, with no download to be had."""
    folder = tmp_path_factory.mktemp("site")
    run("relin", "init", folder)
    shutil.copytree(ROOT / ".github", folder / ".github")
    shutil.copytree(tiny, folder / "tiny")
    words = "random:100"
    if reference := os.environ.get("RELIN_TEST_DATA"):
        words = Path(shutil.copy(Path(reference, "glove.6B.100d.subset.txt.gz"), folder)).name

    rows = [(HOSTILE, *pair) for pair in [(HOSTILE, "=x"), ("b", "=x"), ("b", "y")]]
    rows += [(HOSTILE, f"{HOSTILE} {n}", f"t{n}") for n in range(12)]
    pd.DataFrame(rows, columns=["relation", "head", "tail"]).to_csv(folder / "odd.csv", index=False)
    with (folder / "book/runs.yml").open("a") as runs:
        for name in ["score", "explorer"]:
            runs.write(f"odd-{name}: {{notebook: {name}, parameters: {{source: odd.csv}}}}\n")
    for own in ["book/generated/my.md", "_build/html/CNAME"]:
        (folder / own).parent.mkdir(parents=True)
        (folder / own).write_text("# Mine")

    command = ["relin", "book", "-m", f"glove,{words},tiny,random:8"]
    command += [word for parameter in SMALL.items() for word in ("-p", *parameter)]
    env = {"RELIN_CACHE": str(folder / "cache"), "RELIN_REPOSITORY": "https://github.com/a/relin"}
    done = run(*command, cwd=folder, env=OFFLINE | warm | env)
    (folder / "log").write_text(done.stderr + done.stdout)
    return folder
