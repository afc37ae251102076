"""The commands of `relin`. Results go to standard output, and all else to standard error."""

import io
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from relin import arguments, export, outputs
from relin.errors import RelinError, RelinWarning, warn
from relin.options import READER, as_options
from relin.parsing import as_list
from relin.progress import say
from relin.relations import check_extension, load_relations
from relin.relations.files import read_text
from relin.scoring import SweepError, score, sweep

Options = dict[str, Any]


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(arguments.parsers()["relin"].parse_args(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    say_once = cache(say)
    with warnings.catch_warnings():
        warnings.simplefilter("always", RelinWarning)
        warnings.showwarning = lambda message, *_, **__: say_once(f"warning: {message}")
        try:
            return COMMANDS[options.pop("command")](options) or 0
        except (RelinError, OSError) as error:
            say(f"error: {error}")
            return 1
        except KeyboardInterrupt:
            say("Interrupted. What was finished is cached, so the same command resumes.")
            return 130


def _take(options: Options, names: Sequence[str]) -> Options:
    return {name: options.pop(name) for name in names if name in options}


def _tabulate(compute: Callable[..., pd.DataFrame], options: Options) -> int:
    source, csv = options.pop("source"), options.pop("csv", None if compute is score else "-")
    models = [model for text in options.pop("model") for model in as_list(text)]
    if csv not in (None, "-"):
        outputs.check(Path(csv), source, [models, options.get("candidates")])
    encoding = options.get("encoding", "utf-8")
    relations = load_relations(source, **_take(options, READER))
    relations = relations.select(options.pop("relation", []))
    if "sample" in options:
        relations = relations.sample(options.pop("sample"))
    for name in ["measure", "control", "layer"]:
        if name in options:
            options[f"{name}s"] = [item for text in options.pop(name) for item in as_list(text)]
    if options.get("controls") == ["none"]:
        options["controls"] = []
    if compute is sweep and "seed" in options:
        options["seeds"] = options.pop("seed")
    if "candidates" in options:
        lines = read_text(Path(options["candidates"]).expanduser(), encoding).split("\n")
        options["candidates"] = [line.strip() for line in lines if line.strip()]
    try:
        table, failures = compute(relations, models, **options), []
    except SweepError as error:
        table, failures = error.table, error.failures
    if csv == "-":
        sys.stdout.write(export.to_csv(table))
    elif compute is score and len(table):
        print(export.to_text(table))
    if csv not in (None, "-") and len(table):
        export.to_csv(table, csv)
    for failure in failures:
        say(f"error: {failure}")
    return 1 if failures else 0


def _parameters(options: Options) -> Options:
    values = dict(options["parameter"])
    if options["model"]:
        values["models"] = [
            m for text in [values.get("models"), *options["model"]] for m in as_list(text)
        ]
    if reading := _take(options, [*READER, "sample"]):
        values["options"] = as_options(values.get("options")) | reading
    return values


def _run(options: Options) -> None:
    from relin.book import kernels, shown
    from relin.book.notebooks import Notebook

    notebook = Notebook.find(options["notebook"])
    values = notebook.typed(_parameters(options))
    study = notebook.check(values)
    missing = [model for model in values.get("models", []) if study and model in study.not_run]
    if missing:
        raise RelinError(f"{missing[0]} was asked for by name, and cannot be had.")
    folder, name = Path(options["output"]).expanduser(), notebook.path.stem
    notebook.check_output(values, folder, name)
    if study:
        study.prefetch()
    with kernels.lanes(1) as pool:
        executed = pool.submit(notebook.run, values, study, folder / f"{name}.ipynb").result()
    print(shown.summary(executed))
    for message in shown.warnings_of(executed):
        warn(message)
    say(f"wrote {folder / name}.ipynb")
    for file, content in shown.files_of(executed, name).items():
        outputs.write(folder / file, content)
        say(f"wrote {folder / file}")


def _book(options: Options) -> None:
    from relin.book.build import build

    folder, values = Path(options["folder"]), _parameters(options)
    print(
        f"The book is at {build(folder, values, strict=options['strict'], usage=arguments.usage())}"
    )


def _init(options: Options) -> None:
    from relin.book.build import copy_project

    copy_project(Path(options["folder"]))
    print(f"Copied the notebooks and the book. Run `relin book` in {options['folder']}.")


def _check(options: Options) -> int:
    problems = check_extension(options["extension"], options["base"], **_take(options, READER))
    print(problems.to_string(index=False) if len(problems) else "No problems found.")
    return 1 if len(problems) else 0


COMMANDS: dict[str, Callable[[Options], int | None]] = {
    "score": partial(_tabulate, score),
    "sweep": partial(_tabulate, sweep),
    "run": _run,
    "book": _book,
    "init": _init,
    "check": _check,
}
