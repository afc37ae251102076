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
from relin.decoding import command as decoding
from relin.errors import RelinError, RelinWarning, one_of, warn
from relin.options import READER, as_options
from relin.parsing import as_list
from relin.progress import say
from relin.relations import RelationSet, check_extension, load_relations
from relin.relations.files import read_text
from relin.scoring import SweepError, score, sweep
from relin.verdicts import diagnose, wording
from relin.verdicts.rows import DETAILS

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


def _tabulate(
    compute: Callable[..., pd.DataFrame],
    to_text: Callable[[pd.DataFrame], str] | None,
    options: Options,
) -> int:
    """A command that makes a table. Without `to_text`, it prints CSV."""
    source, csv = options.pop("source"), options.pop("csv", None if to_text else "-")
    models = [model for text in options.pop("model") for model in as_list(text)]
    figure = options.pop("figure", None)
    for target in {csv, figure} - {None, "-"}:
        outputs.check(Path(target), source, [models, options.get("candidates")])
    if figure:
        one_of("kind of figure", Path(figure).suffix.removeprefix("."), ["png", "pdf"])
        options["details"] = True
    if compute is score and csv is None and "control" not in options:  # a CSV keeps its columns
        options["held_out_controls"] = ["spelling", "tokens"]
    relations = _relations(source, options, as_written=compute is diagnose)
    try:
        table, failures = compute(relations, models, **_keywords(compute, options)), []
    except SweepError as error:
        table, failures = error.table, error.failures
    plain = table.drop(columns=DETAILS, errors="ignore")
    if csv == "-":
        sys.stdout.write(export.to_csv(plain))
    elif to_text and len(table):
        print(to_text(table))
    if csv not in (None, "-") and len(table):
        export.to_csv(plain, csv)
    for failure in failures:
        say(f"error: {failure}")
    if figure and len(table):
        from relin.kit import draw_ladder, formats

        formats.save(draw_ladder(table), Path(figure))
    return 1 if failures else 0


def _relations(source: str, options: Options, as_written: bool) -> RelationSet:
    reading: Options = {"as_written": as_written} | {n: options[n] for n in READER if n in options}
    relations = load_relations(source, **reading).select(options.pop("relation", []))
    return relations.sample(options.pop("sample")) if "sample" in options else relations


def _keywords(compute: Callable[..., pd.DataFrame], options: Options) -> Options:
    """The options that are left, under their names in Python."""
    encoding = _take(options, READER).get("encoding", "utf-8")
    for name in ["measure", "control", "layer"]:
        if name in options:
            options[f"{name}s"] = [item for text in options.pop(name) for item in as_list(text)]
    if options.get("controls") == ["none"]:
        options["controls"] = []
    if compute is sweep and "seed" in options:
        options["seeds"] = options.pop("seed")
    if compute is diagnose:
        options["as_written"] = False  # they were read that way already, or the user said not to
    if "candidates" in options:
        lines = read_text(Path(options["candidates"]).expanduser(), encoding).split("\n")
        options["candidates"] = [line.strip() for line in lines if line.strip()]
    return options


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
    from relin.book import folders, kernels, shown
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
    files = shown.files_of(shown.by_page(executed.cells)[""], name)
    folders.refill(folder, files, f".relin-{name}.json")
    say(f"wrote {folder / name}.ipynb, and beside it {', '.join(files) or 'no table or figure'}")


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
    "diagnose": partial(_tabulate, diagnose, wording.to_text),
    "score": partial(_tabulate, score, export.to_text),
    "sweep": partial(_tabulate, sweep, None),
    "lre": decoding.run,
    "run": _run,
    "book": _book,
    "init": _init,
    "check": _check,
}
