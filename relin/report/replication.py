"""The paper's table and its claim about structure, beside what a study finds."""

import pandas as pd

from relin.relations.relation import SHAPES
from relin.report import series
from relin.report.page import Finding
from relin.report.series import count, join, span
from relin.report.study import Study
from relin.storage import DATA

MORPHOLOGY, SEMANTICS = series.GROUPS[:2], series.GROUPS[2:]


def paper() -> pd.DataFrame:
    """The figures that the paper prints, by group or relation."""
    return pd.read_csv(DATA / "paper.csv").pivot(index="subject", columns="figure", values="value")


def errors(cells: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Macro errors: a row for each model, then the paper's figures for it, then the controls."""
    ours = series.spelled(series.means(cells)).T
    groups = [group for group in ours if group in series.GROUPS]
    controls = cells.loc[cells["is_control"], "series"].unique()
    rows = {}
    for key, name in series.NAMES.items():
        if name in ours.index:
            rows[name] = ours.loc[name]
        elif key in study.not_run:
            rows[name] = pd.Series("not run", ours.columns)
        if groups:
            rows[f"{name}, quoted from the paper"] = paper().loc[groups, name].map(_printed)
    rows |= {name: ours.loc[name] for name in ours.index if name not in controls}
    rows |= {name: ours.loc[name] for name in controls}
    return pd.DataFrame(rows).T[ours.columns].fillna("–").rename_axis("vectors")


def _printed(error: float) -> str:
    return f"{error:.4f}" if error else "0"


def counts(cells: pd.DataFrame) -> pd.DataFrame:
    """The least, greatest and mean number of pairs in a relation, beside the paper's."""
    rows = {}
    for group, part in cells.drop_duplicates("relation").groupby("group", sort=False):
        figures = part[["related", "unrelated"]].agg(["min", "max", "mean"]).unstack()
        rows[group] = figures.set_axis([" ".join(key) for key in figures.index])
        if group in series.GROUPS:
            rows[f"{group}, quoted from the paper"] = paper().loc[group, rows[group].index]
    table = pd.DataFrame(rows).T.rename_axis("group")
    return table.apply(lambda c: c.map(("{:,.1f}" if "mean" in c.name else "{:,.0f}").format))


def table_finding(cells: pd.DataFrame) -> Finding:
    grid = series.wide(series.means(series.own(cells)))
    models = join(grid.columns)
    if set(series.GROUPS) <= set(grid.index) and set(grid) & set(series.NAMES.values()):
        zero, positive = (grid.loc[MORPHOLOGY] == 0), (grid.loc[SEMANTICS] > 0)
        if zero.all(axis=None) and positive.all(axis=None):
            text = (
                f"As in the paper, the error is 0 on all morphology and above 0 on meaning: in "
                f"{models} it averages {span(grid.loc['Encyclopedic'])} on encyclopedic relations "
                f"and {span(grid.loc['Lexicographic'])} on lexicographic ones."
            )
            return Finding("The paper’s pattern reproduces", text)
    means = join(f"{span(row)} ({group})" for group, row in grid.iterrows())
    return Finding("The paper’s error, on these relations", f"In {models} it averages {means}.")


def differences(cells: pd.DataFrame) -> str:
    """How far each model lies from its printed figures, and whether their order is the paper's."""
    grid = series.wide(series.means(series.own(cells)))
    shared = [name for name in series.NAMES.values() if name in grid]
    sentences = []
    for group in [group for group in SEMANTICS if group in grid.index and shared]:
        ours, printed = grid.loc[group, shared], paper().loc[group, shared]
        gaps = join(f"{ours[name] - printed[name]:+.3f} for {name}" for name in shared)
        sentences.append(f"On {group.lower()} relations our mean less the paper’s is {gaps}.")
        if len(shared) > 1:
            verdict = "as" if ours.idxmin() == printed.idxmin() else "which it is not"
            margin = ours.nsmallest(2).diff().iloc[1]
            sentences.append(f"{ours.idxmin()} is lowest, by {margin:.3f}, {verdict} in the paper.")
    return " ".join(sentences)


def unknown_words(cells: pd.DataFrame) -> str:
    shares = series.own(cells).groupby("series", sort=False)["unknown"].mean()
    return " ".join(
        f"{name} does not know {share:.1%} of a relation’s words on average; each of those has "
        "its own random vector."
        for name, share in shares[shares > 0].items()
    )


def with_shapes(cells: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Add each relation's `shape`, and the percentage of its unrelated pairs that is entangled."""
    shapes = cells["relation"].map(lambda name: study.relations[name].shape)
    cells = cells.assign(shape=shapes, tangle=100 * cells["entangled"] / cells["unrelated"])
    return cells.sort_values("shape", key=lambda s: s.map(SHAPES.index), kind="stable")


def shape_table(cells: pd.DataFrame) -> pd.DataFrame:
    relations = cells.drop_duplicates("relation").groupby("shape", sort=False)
    about = relations.agg(relations=("relation", "size"), entangled=("entangled", "sum"))
    about = about.rename(columns={"entangled": "entangled pairs"})
    return about.join(series.spelled(series.means(cells, "shape"), "shape"))


def shape_finding(cells: pd.DataFrame) -> Finding:
    own = series.own(cells)
    means = own.groupby("shape", sort=False)["value"].mean()
    relations = own.groupby("relation").agg(worst=("value", "max"), tangle=("tangle", "first"))
    erring, tangled = relations["worst"] > 0, relations["tangle"] > 0
    by_shape = join(f"{value:.2f} for {shape} relations" for shape, value in means.items())
    text = (
        f"The mean error is {by_shape}. "
        f"It is above 0 in {erring.sum()} of {count(len(relations), 'relation')}"
    )
    if erring.any() and (erring == tangled).all():
        text += ": exactly those that have an entangled pair, a matter of the word list alone."
        return Finding("Error appears exactly where pairs are entangled", text)
    return Finding("Error by the shape of the relation", f"{text}; {tangled.sum()} are entangled.")
