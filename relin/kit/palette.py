"""The book's look. A model has one colour throughout, and controls are grey."""

import warnings
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
import seaborn.objects as so
from matplotlib.figure import Figure

from relin.kit.saved import as_study_table

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = {"GloVe": "#009E73", "RoBERTa": "#0072B2", "ModernBERT": "#D55E00", "GPT-2": "#CC79A7"}
SPARE, GREY = ["#E69F00", "#56B4E9", "#000000"], "#808080"
MODEL_MARKERS, CONTROL_MARKERS = "osD^vP", "X<>*hp"
#: The verdicts that name a rule have a colour, and the others a grey or a beige.
VERDICTS = {
    "too few": "#FFFFFF",
    "undetected": "#E8E8E8",
    "tokens": "#B8B8B8",
    "associated": "#D9CBA3",
    "classifier": "#7E57C2",
    "similarity": "#E69F00",
    "offset": "#56B4E9",
    "linear": "#009E73",
    "nonlinear": "#CC79A7",
}
WIDTH = 7.2  #: of a figure, in inches
#: For `axhline` and `axvline`.
CHANCE: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1}
THEME = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("notebook", font_scale=0.92),
    "figure.figsize": (WIDTH, 3.4),
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # a $ in a user's text is text
}

# Neither is for a reader to act on: seaborn lays out its own grids, and a text bar will do.
warnings.filterwarnings("ignore", "The figure layout has changed to tight")
warnings.filterwarnings("ignore", "IProgress not found")


def use() -> None:
    """Give this notebook's figures the book's style.

    Example:
        >>> import matplotlib.pyplot as plt
        >>> palette.use()
        >>> plt.rcParams["figure.figsize"]
        [7.2, 3.4]
    """
    plt.rcParams.update(THEME)


def colours(table: pd.DataFrame) -> dict[str, str]:
    """The colour of each series of a table, for seaborn's `palette`.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"series": ["RoBERTa", "Noise"], "is_control": [False, True]})
        >>> palette.colours(table)
        {'RoBERTa': '#0072B2', 'Noise': '#808080'}
    """
    spare, found = cycle(SPARE), {}
    for name, is_control in _series(table):
        model = name.split(" (")[0]
        if is_control or model.startswith("random:"):
            found[name] = GREY
        else:
            found[name] = COLOURS.get(model) or next(spare)
    return found


def markers(table: pd.DataFrame) -> dict[str, str]:
    """The marker of each series of a table, for seaborn's `markers`.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"series": ["RoBERTa", "Noise"], "is_control": [False, True]})
        >>> palette.markers(table)
        {'RoBERTa': 'o', 'Noise': 'X'}
    """
    shapes = {False: cycle(MODEL_MARKERS), True: cycle(CONTROL_MARKERS)}
    return {name: next(shapes[is_control]) for name, is_control in _series(table)}


def draw(plot: so.Plot, table: pd.DataFrame, height: float = 3.4) -> Figure:
    """Draw a `seaborn.objects` plot of `table` as a figure, with these colours and markers.

    Example:
        >>> import seaborn.objects as so
        >>> table = relin.kit.Study("extension", "random:8", "E01").sweep("ocs", jobs=1)
        >>> plot = so.Plot(table, x="value", y="name", color="series").add(so.Dot())
        >>> len(palette.draw(plot, table).legends)
        1
    """
    use()
    fig = plt.figure(figsize=(WIDTH, height), layout="constrained")
    looks: dict[str, Any] = {"color": colours(table), "marker": markers(table)}
    theme = {key: value for key, value in THEME.items() if key != "text.parse_math"}
    with warnings.catch_warnings():  # seaborn 0.13 passes pandas 3 a keyword that it ignores
        warnings.filterwarnings("ignore", "The copy keyword is deprecated")
        plot.scale(**looks).theme(theme).layout(engine="constrained").on(fig).plot()
    if fig.legends:
        old = fig.legends.pop()
        legend_above(fig, old.legend_handles, [text.get_text() for text in old.get_texts()])
    return fig


def legend_above(fig: Figure, handles: list[Any], labels: list[str]) -> None:
    """Put a legend above a figure's panels.

    Example:
        >>> import matplotlib.pyplot as plt
        >>> fig, ax = plt.subplots(layout="constrained")
        >>> palette.legend_above(fig, ax.plot([0, 1]), ["A line"])
        >>> len(fig.legends)
        1
    """
    columns = 4 if max(map(len, labels), default=0) < 16 else 2
    fig.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)


def _series(table: pd.DataFrame) -> list[tuple[str, bool]]:
    distinct = as_study_table(table).drop_duplicates("series")
    return list(zip(distinct["series"], distinct["is_control"], strict=True))
