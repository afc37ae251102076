"""The commands of `relin`. Results go to standard output, and all else to standard error.

Most flags follow from the options of the function that a command calls.
"""

import io
import sys
import warnings
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, HelpFormatter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from relin import __version__, cache, costs, outputs
from relin.decoding import lre, trials
from relin.embeddings.models import READING
from relin.errors import RelinError, RelinWarning, SweepError, one_of, require_extra, warn
from relin.measures.measure import MEASURES
from relin.options import Option, among, as_list, listed, options_of
from relin.progress import say
from relin.relations import RelationSet, check_extension, load_relations
from relin.relations.formats import FileOptions
from relin.relations.sources import DEFAULT, NAMED
from relin.scoring import score, sweep, tables
from relin.storage import read_text
from relin.study import StudyOptions, as_options
from relin.verdicts import compare_hits, comparison, diagnose, sentences
from relin.verdicts.diagnosis import UNREAD_PROMPT
from relin.verdicts.spaces import OWN_PROMPT, Sides
from relin.verdicts.table import VERDICT_DETAILS

SOURCE = f"{', '.join(NAMED)}, or a file, folder or zip"
MODEL = "glove, roberta, modernbert, random:DIM, a hub name, a model folder or a vector file"

#: The options of every command that reads relations.
RELATIONS = (*options_of(load_relations), *StudyOptions.declared())

#: Those of one side, which follow --head- and --tail-.
SIDE = (
    Option(name="model", default=None, about=""),
    Option(name="layers", default=(), about="", flags=("--layer",), repeatable=True, commas=True),
    *(each for each in READING if each.name not in ("layer", "trust_remote_code")),
)

#: The options that a book of one's own gives to all its notebooks.
OWN_BOOK = (*RELATIONS, *(each for each in READING if each.name != "layer"))

#: The options that `relin compare` takes only for both of its verdicts, with their flags.
FOR_BOTH = {"as_written": "--as-written or --no-as-written", "dry_run": "--dry-run"}

Arguments = dict[str, Any]  #: what was given on the command line, by its name in Python


class TableCommand(NamedTuple):
    """A command that makes a table."""

    about: str
    compute: Callable[..., pd.DataFrame]
    to_text: Callable[[pd.DataFrame], str] | None  #: Without it, the command prints CSV.
    jobs: int = -1  #: its default
    model: str = MODEL


TABLE_COMMANDS = {
    "diagnose": TableCommand(
        "say in what form a model holds each relation", diagnose, sentences.to_text
    ),
    "score": TableCommand("print scores with their controls", score, tables.to_text),
    "sweep": TableCommand("write a row for each layer and seed", sweep, None),
    "lre": TableCommand(
        "test whether a decoder uses a linear map",
        lre,
        trials.to_text,
        jobs=1,  # each would hold a copy of the model
        model="a decoder's hub name or folder",
    ),
}

# An option that is not given stays out of the namespace, so Python's default is the only one.
Parser = partial(
    ArgumentParser, argument_default=SUPPRESS, formatter_class=partial(HelpFormatter, width=72)
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    given = vars(parsers()["relin"].parse_args(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    say_once = lru_cache(None)(say)
    with warnings.catch_warnings():
        warnings.simplefilter("always", RelinWarning)
        warnings.showwarning = lambda message, *_, **__: say_once(f"warning: {message}")
        try:
            return given["run"](given) or 0
        except (RelinError, OSError) as error:
            say(f"error: {error}")
            return 1
        except KeyboardInterrupt:
            say("Interrupted. What was finished is cached, so the same command resumes.")
            return 130


def parsers() -> dict[str, ArgumentParser]:
    """The main parser, under "relin", and that of each command."""
    main = Parser(prog="relin", description="How linearly does an embedding encode a relation?")
    main.add_argument("--version", action="version", version=f"relin {__version__}")
    commands = main.add_subparsers(dest="command", required=True, parser_class=Parser)  # type: ignore[call-overload]
    found = {"relin": main}

    def command(name: str, about: str, run: Callable[[Arguments], int | None]) -> ArgumentParser:
        found[name] = commands.add_parser(name, help=about, description=about)
        found[name].set_defaults(run=run)
        return found[name]

    for name, each in TABLE_COMMANDS.items():
        _add_table_arguments(command(name, each.about, partial(_tabulate, each)), each)

    compare = command("compare", "compare the hits of two models or readings", _compare)
    _add_table_arguments(compare, TABLE_COMMANDS["diagnose"], figure=False)
    for name in ("first", "second"):
        about = f"options of diagnose for the {name} alone, such as '{{layer: 8}}'; repeatable"
        compare.add_argument(f"--{name}", action="append", metavar="YAML", help=about)

    run = command("run", "run one notebook; save its tables and plots", _run)
    run.add_argument("notebook", help="a run of book/runs.yml, a name such as score, or a path")
    run.add_argument(
        "-o", "--output", default="relin-output", help="a folder (default relin-output)"
    )
    run.add_argument("--width", type=float, metavar="INCHES", help="of every figure, such as 3.25")
    _add_parameters(run)
    _add_flags(run, RELATIONS)

    book = command("book", "run all notebooks and render _build/html", _book)
    book.add_argument("folder", nargs="?", default=".", help="the one that holds book/")
    book.add_argument("--strict", action="store_true", help="fail if a download cannot be had")
    book.add_argument("--rerun", action="store_true", help="run unchanged notebooks too")
    _add_parameters(book)

    init = command("init", "copy out relin's book, or start one about your own pairs", _init)
    add = init.add_argument
    add("folder", help="where to put notebooks/, book/ and _config.yml")
    add("--source", help=f"the pairs of a book of your own: {SOURCE}")
    add("-m", "--model", action="append", help="one of its models; repeatable")
    add("--relation", action="append", help="a name, title or group to keep; repeatable")
    add("--title", help="by default it names the source")
    add("--author", help="by default none")
    add("--update", action="store_true", help="bring its copies of relin's files up to date")
    _add_flags(init, OWN_BOOK)

    check = command("check", "check an extension against its base", _check)
    check.add_argument("extension", help=SOURCE)
    check.add_argument("--base", default=None, help="the set that it extends, such as bats")
    _add_flags(check, FileOptions.declared())

    add = command("cache", "list the cache by model and kind, or trim it", _cache).add_argument
    add("action", nargs="?", default="list", choices=["list", "trim"], help="(default list)")
    add("-m", "--model", action="append", help="only this model's files; repeatable")
    add("--older-than", type=float, metavar="DAYS", help="trim what was not used for so long")
    add("--max-size", metavar="SIZE", help="trim the least recently used, down to a size: 20GB")
    return found


def usage() -> str:
    """Markdown: every command's arguments. Each is explained once, where the search finds it."""
    from relin.kit.page import escape

    parts, explained = [], dict[tuple[str, str | None], str]()
    for name, parser in list(parsers().items())[1:]:
        parts.append(f"```{{index}} ! relin {name}\n```\n## `relin {name}`")
        parts.append(f"Use it to {escape(str(parser.description))}.")
        repeated: dict[str, list[str]] = {}
        for action in parser._actions[1:]:
            flags = action.option_strings
            shown = ", ".join(f"`{flag}`" for flag in flags) or f"`{action.dest.upper()}`"
            is_new = all(shown != other for other, _ in explained)
            if (first := explained.setdefault((shown, action.help), name)) != name and flags:
                repeated.setdefault(first, []).append(shown)
                continue
            if flags and is_new:
                parts.append(f"```{{index}} {', '.join(f'! {flag}' for flag in flags)}\n```")
            value = action.metavar or action.dest.upper()
            value = "" if action.nargs == 0 or not flags else f" `{' '.join(listed(value))}`"
            parts.append(f"{shown}{value}: {escape(str(action.help))}")
        parts += (f"As for `relin {first}`: {', '.join(own)}." for first, own in repeated.items())
    return "\n\n".join(parts) + "\n"


def _add_flags(parser: ArgumentParser, options: Iterable[Option], once: Sequence[str] = ()) -> None:
    """Add a flag for each option that has one. The command refuses a repeat of those in `once`."""
    group = lru_cache(None)(parser.add_argument_group)
    for each in options:
        if not (flags := each.flag_names):
            continue
        remarks = ["repeatable"] if each.repeatable and each.name not in once else []
        remarks += (
            [f"default {each.default_text}"] if each.default_text not in ("", "False") else []
        )
        about = f"{each.help} ({'; '.join(remarks)})" if remarks else each.help
        add = partial(group(each.group.lower()).add_argument, *flags, dest=each.name)
        if each.kind is bool:
            add(action=BooleanOptionalAction, help=about)
        else:
            action, metavar = "append" if each.repeatable else "store", flags[-1][2:].upper()
            add(action=action, type=each.kind, metavar=each.metavar or metavar, help=about)


def _add_table_arguments(
    parser: ArgumentParser, command: TableCommand, figure: bool = True
) -> None:
    add, repeated = parser.add_argument, partial(parser.add_argument, action="append")
    add("source", nargs="?", default=DEFAULT, help=f"{SOURCE} (default {DEFAULT})")
    repeated("-m", "--model", required=True, help=f"{command.model}; repeatable")
    repeated("--relation", help="a name, title or group to keep; repeatable")
    add("--csv", metavar="PATH", help="write the tidy table; - is standard output")
    if command.compute in (score, sweep):
        repeated("--measure", help=f"{', '.join(MEASURES)} or all; repeatable (default error)")
    if command.compute is diagnose and figure:
        add("--figure", metavar="PATH", help="draw the hits by layer, as .png or .pdf")
        add("--width", type=float, metavar="INCHES", help="of that figure, such as 3.25")
    options = {each.name: each for each in (*RELATIONS, *options_of(command.compute))}
    options["jobs"] = replace(options["jobs"], default=command.jobs)
    options["prompt"] = replace(options["prompt"], repeatable=True)  # it is read with the relations
    is_comparison = command.compute is diagnose and not figure
    _add_flags(parser, options.values(), ["prompt"] * (command.compute is lre or is_comparison))
    if command.compute is diagnose:
        _add_flags(parser, (each for side in Sides.declared() for each in _of_side(side)))


def _of_side(side: Option) -> list[Option]:
    """The flags that make up the option `head`, or `tail`."""
    return [
        replace(
            each,
            name=f"{side.name}.{each.name}",
            flags=(each.flag_names[0].replace("--", f"--{side.name}-"),),
            about=f"As {each.flag_names[0]}, for {side.name}s alone.",
            metavar=each.metavar or each.flag_names[0][2:].upper(),
            group=side.group,
            default=None,
            choices=(),
        )
        for each in SIDE
    ]


def _add_parameters(parser: ArgumentParser) -> None:
    add = partial(parser.add_argument, action="append", default=[])
    add("-p", "--parameter", nargs=2, metavar=("NAME", "VALUE"), help="repeatable")
    add("-m", "--model", help="sets the parameter models; repeatable")


def _tabulate(command: TableCommand, given: Arguments) -> int:
    """Compute a table, and print or save it. What failed is said after what did not."""
    csv, figure = given.get("csv", None if command.to_text else "-"), given.get("figure")
    models = _split(given["model"])
    _check_targets([csv, figure], given["source"])
    keywords = _keywords(command, given)
    if command.compute is lre:
        _require_one_prompt(given)
    if figure:
        one_of("kind of figure", Path(figure).suffix.removeprefix("."), ["png", "pdf"])
    elif "width" in given:
        raise RelinError("--width is that of a figure. Name its file too, as in --figure hits.pdf.")
    _check_width(given)
    if command.compute is diagnose:
        keywords |= {"details": True, "by_layer": bool(figure)}  # for its guesses and its figure
        keywords["prompt"] = given.get("prompt")
    if command.compute is score and "controls" not in given:
        keywords["held_out_controls"] = ["spelling", "tokens"]
    try:
        table, failures = command.compute(_relations(command, given), models, **keywords), []
    except SweepError as error:
        table, failures = error.table, error.failures
    if given.get("dry_run"):
        print(costs.to_text(table))
        return 0
    plain = table.drop(columns=VERDICT_DETAILS, errors="ignore")
    if csv == "-":
        sys.stdout.write(outputs.to_csv(plain))
    elif command.to_text and len(table):
        print(command.to_text(table))
    if csv not in (None, "-") and len(table):
        outputs.save(Path(csv), outputs.to_csv(plain).encode())
    for failure in failures:
        say(f"error: {failure}")
    if figure and len(table):
        from relin.kit import draw_ladder, formats

        formats.save(draw_ladder(table), Path(figure), given.get("width"))
    return 1 if failures else 0


def _check_targets(names: list[str | None], source: str) -> None:
    """Refuse outputs that would replace an input, a file of the user's, or each other."""
    targets = [Path(name).expanduser() for name in names if name and name != "-"]
    # Some file systems take two names for one if they differ only in case.
    if len({str(target.resolve()).casefold() for target in targets}) < len(targets):
        raise RelinError(f"--csv and --figure both name {targets[0]}. Expected two files.")
    for target in targets:
        outputs.check(target, source)


def _require_one_prompt(given: Arguments) -> None:
    if len(given.get("prompt", [])) > 1:
        raise RelinError(
            f"{given['command']} takes one --prompt, got {given['prompt']!r}. Run it once for each."
        )


def _check_width(given: Arguments) -> None:
    if "width" in given:
        from relin.kit import sizing

        sizing.check(given["width"])


def _compare(given: Arguments) -> int:
    command, models, csv = TABLE_COMMANDS["diagnose"], _split(given["model"]), given.get("csv")
    _require_one_prompt(given)
    common = _keywords(command, given)
    sides = [_with_own(common, name, given.get(name, [])) for name in ("first", "second")]
    templates = [own.get("template") for side in sides for own in (side, side.get("head") or {})]
    if "prompt" in given and OWN_PROMPT not in templates:
        raise RelinError(UNREAD_PROMPT)
    if len(models) > 2 or (len(set(models)) == 1 and sides[0] == sides[1]):
        raise RelinError("Expected two models, or one that --first and --second read in two ways.")
    _check_targets([csv], given["source"])
    relations, verdicts, failures = _relations(command, given), [], []
    for model, keywords in zip([models[0], models[-1]], sides, strict=True):
        try:
            verdicts.append(diagnose(relations, model, details=True, by_layer=False, **keywords))
        except SweepError as error:
            verdicts.append(error.table)
            failures += error.failures
    for failure in failures:
        say(f"error: {failure}")
    if given.get("dry_run"):
        print(costs.to_text(pd.concat(verdicts)))
        return 0
    table = compare_hits(*verdicts)
    sys.stdout.write(outputs.to_csv(table) if csv == "-" else comparison.to_text(table) + "\n")
    if csv not in (None, "-"):
        outputs.save(Path(csv), outputs.to_csv(table).encode())
    return 1 if failures else 0


def _with_own(common: Arguments, name: str, texts: list[str]) -> Arguments:
    """The options of --first or --second, over those that are common to both."""
    keywords = dict(common)
    for own in (as_options(text, options_of(diagnose)) for text in texts):
        if for_both := [option for option in FOR_BOTH if option in own]:
            raise RelinError(
                f"--{name} cannot set {for_both[0]}, since both must answer the same questions. "
                f"Set it for both, with {FOR_BOTH[for_both[0]]}."
            )
        own = _with_layers(own)
        for side in ("head", "tail"):
            if isinstance(own.get(side), dict):
                own[side] = (keywords.get(side) or {}) | _with_layers(own[side])
        keywords |= own
    return keywords


def _with_layers(options: Arguments) -> Arguments:
    """With a `layer` given as `layers`, so that it overrides a common --layer."""
    given = [options[name] for name in ("layer", "layers") if name in options]
    if len(given) > 1:
        raise RelinError(f"Expected layer or layers, got both: {options!r}.")
    others = {name: value for name, value in options.items() if name != "layer"}
    return others | {"layers": as_list(given[0])} if given else others


def _relations(command: TableCommand, given: Arguments) -> RelationSet:
    # The spelling decides which heads a sample holds, so `diagnose` settles it first.
    reading: Arguments = {"as_written": command.compute is diagnose}
    reading |= among(given, options_of(load_relations))
    relations = load_relations(given["source"], **reading).select(given.get("relation", []))
    return relations.sample(given["sample"]) if "sample" in given else relations


def _keywords(command: TableCommand, given: Arguments) -> Arguments:
    """The arguments of the command's function, in the form that it takes."""
    options = [each for each in options_of(command.compute) if each.name != "prompt"]
    keywords: Arguments = {"jobs": command.jobs} | among(given, options)
    keywords |= {o.name: _split(given[o.name]) for o in options if o.commas and o.name in given}
    for name in (name for name in given if "." in name):
        side, option = name.split(".")
        value = _split(given[name]) if option == "layers" else given[name]
        keywords.setdefault(side, {})[option] = value
    if "measure" in given:
        keywords["measures"] = _split(given["measure"])
    if keywords.get("controls") == ["none"]:
        keywords["controls"] = []
    if "candidates" in given:
        text = read_text(Path(given["candidates"]).expanduser(), given.get("encoding", "utf-8"))
        keywords["candidates"] = [line.strip() for line in text.split("\n") if line.strip()]
    return keywords


def _split(texts: Iterable[str | None]) -> list[str]:
    """The items of a flag that was given several times, each time perhaps as "a,b"."""
    return [item for text in texts for item in as_list(text)]


def _parameters(given: Arguments) -> Arguments:
    """A notebook's parameters, from -p, -m and the flags that read relations."""
    values = dict(given["parameter"])
    if given["model"]:
        values["models"] = _split([values.get("models"), *given["model"]])
    if reading := among(given, RELATIONS):
        values["options"] = as_options(values.get("options")) | reading
    return values


def _run(given: Arguments) -> None:
    require_extra("book", "Running a notebook", "papermill", "ipykernel")
    from relin.book import notebooks, runs
    from relin.kit import page

    name, notebook, own = runs.find_run(given["notebook"])
    values = notebook.typed(runs.overridden(own, _parameters(given)))
    study = notebook.check(values)
    missing = [model for model in values.get("models", []) if study and model in study.not_run]
    if missing:
        raise RelinError(f"{missing[0]} was asked for by name, and cannot be had.")
    folder = Path(given["output"]).expanduser()
    notebook.check_output(values, folder, name, outputs.record_of(name))
    outputs.check(folder / f"{name}.ipynb")
    _check_width(given)
    with notebooks.with_variables({page.WIDTH: given.get("width")}), notebooks.lanes(1) as pool:
        executed = pool.submit(notebook.run, values, study, folder / f"{name}.ipynb").result()
    print(notebooks.summary(executed))
    for message in notebooks.warnings_of(executed):
        warn(message)
    pages = notebooks.by_page(executed.cells)
    files = notebooks.files_of(pages.pop(""), name)
    written = [*files, *[f"each page's own files in {name}/"] * bool(pages)]
    for slug, cells in pages.items():
        files |= notebooks.files_of(cells, f"{name}/{slug}")
    outputs.refill(folder, files, outputs.record_of(name))
    say(f"wrote {folder / name}.ipynb, and beside it {', '.join(written) or 'no table or figure'}")


def _book(given: Arguments) -> None:
    require_extra("book", "Building a book", "papermill", "itables", "jupyter_book", "plotly")
    from relin.book.build import build

    folder, values = Path(given["folder"]), _parameters(given)
    front = build(folder, values, strict="strict" in given, usage=usage(), rerun="rerun" in given)
    print(f"The book is at {front}")


def _init(given: Arguments) -> None:
    from relin.book import projects

    folder = Path(given["folder"]).expanduser()
    flags = given.keys() - {"command", "run", "folder"}
    if "update" in flags:
        if len(flags) > 1:
            raise RelinError("--update takes no other flag. Edit book/runs.yml to change a book.")
        if moved := projects.update_project(folder):
            print("These files were replaced, and are kept with any edits that you made to them:")
            print(*(f"  {path}" for path in moved), sep="\n")
        print(f"The notebooks and the manual are up to date. Run `relin book` in {folder}.")
        return
    if not flags:
        projects.copy_project(folder)
        print(f"Copied the notebooks and the book. Run `relin book` in {folder}.")
        return
    if not {"source", "model"} <= given.keys():
        raise RelinError("A book of your own needs both --source and at least one model, with -m.")
    chapters = projects.start_project(
        folder,
        given["source"],
        list(dict.fromkeys(_split(given["model"]))),
        given.get("relation", []),
        among(given, OWN_BOOK),
        given.get("title", ""),
        given.get("author", ""),
    )
    print(f"Made a book with the chapters {', '.join(chapters)}. Run `relin book` in {folder}.")
    print(f"{folder / 'book/runs.yml'} names its models, and the copy of the pairs that it reads.")


def _cache(given: Arguments) -> None:
    models = _split(given.get("model", []))
    limits = [given.get("older_than"), given.get("max_size")]
    if given["action"] == "list":
        if limits != [None, None]:
            raise RelinError("--older-than and --max-size remove files. Run `relin cache trim`.")
        print(cache.to_text(cache.of_models(cache.contents(), models)))
        return
    if not models and limits == [None, None]:
        raise RelinError(
            "Say what to trim: --model, --older-than or --max-size. A size of 0 is all."
        )
    removed = cache.trim(models, *limits)
    freed, left = (costs.size(files["bytes"].sum()) for files in (removed, cache.contents()))
    print(f"Removed {len(removed):,} files, {freed}. The cache now holds {left}.")


def _check(given: Arguments) -> int:
    problems = check_extension(
        given["extension"], given["base"], **among(given, FileOptions.declared())
    )
    print(problems.to_string(index=False) if len(problems) else "No problems found.")
    return 1 if len(problems) else 0
