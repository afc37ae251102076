"""The package's own rules: no import circles, and one declaration of each thing."""

import ast
import inspect
from collections import Counter
from graphlib import TopologicalSorter

import pytest

import relin
from helpers import ROOT
from relin.book.build import option_table
from relin.cli import parsers
from relin.options import options_of
from relin.study import NOTEBOOK_OPTIONS, as_options

TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in ROOT.glob("relin/**/*.py")
}


def imported(tree):
    """The modules of relin that a module imports, also inside a function."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module in TREES:
            for name in node.names:
                module = f"{node.module}.{name.name}"
                yield module if module in TREES else node.module


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(imported(tree)) for module, tree in TREES.items()}
    order = list(TopologicalSorter(graph).static_order())  # which raises at a circle
    assert order.index("relin.parallel") < order.index("relin.scoring.sweeps")


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for module, tree in TREES.items()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("command", ["score", "sweep", "diagnose", "lre"])
def test_an_option_is_a_keyword_a_flag_and_a_line_of_the_docstring(command):
    function = getattr(relin, command)
    parameters, usage = inspect.signature(function).parameters, parsers()[command].format_help()
    assert {"jobs", "scheduler"} < set(parameters)
    for option in options_of(function):
        assert parameters[option.name].default == option.default
        assert f"\n    {option.name}: " in function.__doc__
        assert all(flag in usage for flag in option.flag_names)


@pytest.mark.parametrize(
    "function",
    [
        *[relin.score, relin.sweep, relin.compare, relin.fit, relin.lre, relin.LinearMap.fit],
        *[relin.load_relations, relin.check_extension],
    ],
)
def test_a_function_lists_its_options_as_keywords_with_their_defaults(function):
    parameters = inspect.signature(function).parameters
    assert all(each.kind is not each.VAR_KEYWORD for each in parameters.values())
    for option in options_of(function):
        assert parameters[option.name].default == option.default, option.name


def test_the_manual_lists_just_the_options_that_a_notebook_takes():
    rows = option_table(NOTEBOOK_OPTIONS, flags=False).splitlines()[2:]
    names = [row.split("`")[1] for row in rows]
    assert {"header", "sample", "pooling", "folds", "jobs"} < set(names)
    assert list(as_options(dict.fromkeys(names))) == names
    assert all(row.count("|") == 3 for row in rows)


@pytest.mark.parametrize(
    "call",
    [
        lambda: relin.load_embedder("random:4", pooling="median"),
        lambda: relin.load_relations(ROOT / "book/capitals.csv", format="median"),
    ],
)
def test_a_name_that_is_in_no_table_is_an_error(call):
    with pytest.raises(relin.RelinError, match="Unknown (pooling|format) 'median'.*Choose from"):
        call()
