"""The command line's arguments. An option is named as its keyword in Python is."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, HelpFormatter
from collections.abc import Callable
from functools import partial

from relin import __version__
from relin.embeddings.extraction import POOLINGS
from relin.measures.catalogue import MEASURES
from relin.relations.sources import DEFAULT, NAMED
from relin.scoring.controls import CONTROLS

SOURCE = f"{', '.join(NAMED)}, or a file, folder or zip"
MODEL = "glove, roberta, modernbert, random:DIM, a hub name, a model folder or a vector file"

# An option that is not given stays out of the namespace, so Python's default is the only one.
Parser = partial(
    ArgumentParser, argument_default=SUPPRESS, formatter_class=partial(HelpFormatter, width=72)
)


def parsers() -> dict[str, ArgumentParser]:
    """The main parser, under "relin", and that of each command."""
    main = Parser(prog="relin", description="How linearly does an embedding encode a relation?")
    main.add_argument("--version", action="version", version=f"relin {__version__}")
    commands = main.add_subparsers(dest="command", required=True, parser_class=Parser)  # type: ignore[call-overload]
    found = {"relin": main}
    for name, description, groups in [
        (
            "diagnose",
            "say in what form a model holds each relation",
            [_grid, _score, _diagnose, _reading, _models],
        ),
        (
            "score",
            "print scores with their controls",
            [_grid, _measures, _score, _reading, _models, _solving],
        ),
        (
            "sweep",
            "write a row for each layer and seed",
            [_grid, _measures, _sweep, _reading, _models, _solving],
        ),
        ("lre", "test whether a decoder uses a linear map", [_inputs, _maps, _reading, _weights]),
        ("run", "run one notebook; save its tables and plots", [_run, _parameters, _reading]),
        ("book", "run all notebooks and render _build/html", [_book, _parameters]),
        ("init", "copy out the notebooks and the book", [_init]),
        ("check", "check an extension against its base", [_check, _reading]),
    ]:
        found[name] = commands.add_parser(name, help=description, description=description)
        for group in groups:
            group(found[name])
    return found


def usage() -> str:
    """Markdown: the help of every command."""
    commands = list(parsers().items())[1:]
    return "\n".join(f"## `relin {n}`\n\n```text\n{p.format_help()}```\n" for n, p in commands)


def _inputs(parser: ArgumentParser) -> None:
    add, repeated = parser.add_argument, partial(parser.add_argument, action="append")
    add("source", nargs="?", default=DEFAULT, help=f"{SOURCE} (default {DEFAULT})")
    model = "a decoder's hub name or folder" if parser.prog.endswith("lre") else MODEL
    repeated("-m", "--model", required=True, help=f"{model}; repeatable")
    repeated("--relation", help="a name, title or group to keep; repeatable")
    add("--csv", metavar="PATH", help="write the tidy table; - is standard output")


def _grid(parser: ArgumentParser) -> None:
    _inputs(parser)
    add = parser.add_argument
    add("-j", "--jobs", type=int, default=-1, help="processes (default one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler instead")


def _measures(parser: ArgumentParser) -> None:
    add, repeated = parser.add_argument, partial(parser.add_argument, action="append")
    repeated("--measure", help=f"{', '.join(MEASURES)} or all; repeatable (default error)")
    also = ", and spelling and tokens beside a printed AUC" if parser.prog.endswith("score") else ""
    repeated("--control", help=f"{', '.join(CONTROLS)} or none; repeatable (default noise{also})")
    add("--control-seeds", type=int, metavar="N", help="draws of noise and shuffled (default 3)")


def _diagnose(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--figure", metavar="PATH", help="draw the ladder by layer, as .png or .pdf"
    )
    parser.add_argument("--control", action="append", help="one more, such as shuffled")
    parser.add_argument(
        "--control-seeds", type=int, metavar="N", help="draws of tokens (default 3)"
    )
    _held_out(parser.add_argument)


def _maps(parser: ArgumentParser) -> None:
    add, repeated = parser.add_argument, partial(parser.add_argument, action="append")
    repeated("--layer", help="a hidden state, or all; repeatable (default all)")
    add("--best", action="store_true", help="also score at the best layer, chosen on other heads")
    add("--examples", type=int, metavar="N", help="training pairs (default 5)")
    add("--beta", type=float, help="scales the map's slope (default 2.25)")
    add("--rank", type=int, metavar="N", help="of the inverse that makes an edit (default 100)")
    add("--min-known", type=int, metavar="N", help="known heads that a score needs (default 10)")
    _sweep(parser)


def _held_out(add: Callable[..., object]) -> None:
    add("--folds", type=int, metavar="N", help="of the held-out measures (default 5)")
    add("--standardise", action="store_true", help="give each dimension mean 0 and spread 1")


def _score(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, help="draws the folds and random:DIM (default 0)")


def _sweep(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, action="append", help="repeatable (default 0)")


def _reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading relations").add_argument
    for role in ("head", "tail", "relation", "group"):
        add(f"--{role}-column", metavar="COLUMN", help="by name, or by number from 1")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--separator", help="one character, or tab (default: comma, semicolon or tab)")
    add("--encoding", help="of the files (default utf-8)")
    add("--format", help="bats, table, jsonl, analogies or lre (default: by suffix)")
    add("--keep-underscores", action="store_true", help="in BATS files, _ is not a space")
    add("--sheet", action="append", help="a workbook's sheet to read; repeatable (default all)")
    add("--max-megabytes", type=float, metavar="MB", help="refuse a larger source (default 100)")
    if not parser.prog.endswith("check"):
        add("--sample", type=int, metavar="N", help="keep at most N heads of each relation")
        as_written = "BATS's words as in running text, such as French (default: only in diagnose)"
        add("--as-written", action=BooleanOptionalAction, help=as_written)
        add("--prompt", action="append", help='such as "The capital of {} is"; repeatable')


def _models(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("transformers").add_argument
    default = "all, to choose from" if parser.prog.endswith("diagnose") else "-1"
    add(
        "--layer",
        action="append",
        help=f"a hidden state, input or all; repeatable (default {default})",
    )
    add("--pooling", help=f"{', '.join(POOLINGS)} (default: the model's own, or else mean)")
    add("--leading-space", action=BooleanOptionalAction, help="put a space before each text")
    add("--special-tokens", metavar="USE", help="input, pooled or none (default input)")
    add("--template", help='a context such as "The word {}."')
    add("--device-map", metavar="MAP", help="such as auto: spread the weights over devices")
    _weights(parser)


def _weights(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("loading a transformer").add_argument
    add("--revision", help="a branch, tag or commit on the hub")
    add("--dtype", help="of the weights: float32, bfloat16 or float16 (default float32)")
    add("--device", help="a torch device (default: a GPU, if there is one)")
    add("--trust-remote-code", action="store_true", help="run the checkpoint's own code")


def _solving(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("measures").add_argument
    add("--directions", help="of the LP: all 2d, or the leading d (default all)")
    add("--gap", type=float, help="relative gap at which exact stops (default 0.005)")
    add("--time-limit", type=float, metavar="S", help="seconds for each exact (default 60)")
    _held_out(add)
    add("--candidates", metavar="FILE", help="more words for 3cosadd and lrcos, one on each line")


def _run(parser: ArgumentParser) -> None:
    parser.add_argument("notebook", help="a name, such as score, or a path")
    parser.add_argument(
        "-o", "--output", default="relin-output", help="a folder (default relin-output)"
    )


def _parameters(parser: ArgumentParser) -> None:
    add = partial(parser.add_argument, action="append", default=[])
    add("-p", "--parameter", nargs=2, metavar=("NAME", "VALUE"), help="repeatable")
    add("-m", "--model", help="adds to the parameter `models`; repeatable")


def _book(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", help="the one that holds book/")
    parser.add_argument(
        "--strict", action="store_true", default=False, help="fail if a download cannot be had"
    )


def _init(parser: ArgumentParser) -> None:
    parser.add_argument("folder", help="where to put notebooks/, book/ and _config.yml")


def _check(parser: ArgumentParser) -> None:
    parser.add_argument("extension", help=SOURCE)
    parser.add_argument("--base", default=None, help="the set that it extends, such as bats")
