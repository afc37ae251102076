"""Every public function has an example in its docstring, and every example runs."""

import doctest
import inspect

import matplotlib.pyplot as plt
import pytest

import relin
import relin.kit
from relin.kit import page, palette

plt.switch_backend("agg")

GPT2 = "openai-community/gpt2"
CLASSES = [relin.Relation, relin.RelationSet, relin.Ranker, relin.LinearMap, relin.Measure]
CLASSES += [relin.Measure.from_predictor, relin.Control, relin.kit.Study]


def public():
    found = [getattr(module, name) for module in (relin, relin.kit) for name in module.__all__]
    for module in (page, palette):
        own = (f for f in vars(module).values() if getattr(f, "__module__", "") == module.__name__)
        found += [f for f in own if not f.__name__.startswith("_")]
    for each in [*filter(inspect.isfunction, found), *CLASSES]:
        marks = [pytest.mark.slow] if f'"{GPT2}"' in (each.__doc__ or "") else []
        yield pytest.param(each, marks=marks, id=each.__name__)


@pytest.mark.parametrize("thing", list(public()))
def test_its_example_runs(thing, hub):
    """Outside a notebook, what `page` shows is printed as plain text."""
    text = inspect.getdoc(thing) or ""
    if f'"{GPT2}"' in text:
        hub(GPT2)
    names = {"relin": relin, "page": page, "palette": palette}
    example = doctest.DocTestParser().get_doctest(text, names, thing.__name__, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.DocTestRunner(optionflags=flags).run(example)
    plt.close("all")
    assert attempted and not failed
