"""Record the runs that some chapters show: python tools/publish_chapters.py [CHAPTER ...]

Each is the chapter's own code, with other parameters. On one core it takes about seven hours.
"""

import json
import sys
from typing import Any

import relin
from relin.storage import DATA, PROJECT

GPT2 = "openai-community/gpt2"
MODELS = ["roberta", "modernbert", GPT2]
#: By chapter: the parameters of its run, and the tables that are kept.
RECORDED: dict[str, tuple[dict[str, Any], list[str]]] = {
    "verdicts": ({"models": MODELS}, ["layers"]),
    "trust": ({"models": MODELS}, ["fake", "scores", "checks", "found", "tried", "intervals"]),
    "languages": ({"models": "google-bert/bert-base-multilingual-cased"}, ["verdicts", "heads"]),
    "benchmark": ({"models": [GPT2, f"{GPT2}-medium"], "draws": [3, 1]}, ["maps", "verdicts"]),
    "shared": ({"models": GPT2}, ["maps", "rules", "edits"]),
}


def results_of(chapter: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """A chapter's variables, at its end or after its cell with the tag `results`."""
    variables: dict[str, Any] = {}
    for cell in json.loads((PROJECT / f"notebooks/{chapter}.ipynb").read_bytes())["cells"]:
        tags = cell["metadata"].get("tags", [])
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), variables)
        if "parameters" in tags:
            variables |= parameters
        if "results" in tags:
            break
    return variables


def main() -> None:
    for chapter in sys.argv[1:] or RECORDED:
        parameters, names = RECORDED[chapter]
        found = results_of(chapter, parameters)
        for name in names:
            relin.to_csv(found[name].round(4), DATA / "results" / f"{chapter}-{name}.csv")


if __name__ == "__main__":
    main()
