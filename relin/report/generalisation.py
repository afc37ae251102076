"""Held-out scores: against chance and the baselines, between models, and beside other measures."""

from itertools import combinations

import pandas as pd

from relin.report import measures as catalogue
from relin.report import series
from relin.report.page import Finding
from relin.report.series import count, join, span
from relin.scoring.sweeps import difference

TOO_SMALL = Finding("No held-out score", "The relations are too small to split into folds.")


def finding(cells: pd.DataFrame) -> Finding:
    scored = cells[cells["measure"] == "heldout"].dropna(subset="value")
    if scored.empty:
        return TOO_SMALL
    groups, noise = series.means(series.own(scored)), series.means(scored[scored["is_control"]])
    grid = series.wide(groups)
    ranges = join(f"{span(row)} on {group.lower()}" for group, row in grid.iterrows())
    text = (
        f"On heads it has not seen, a fitted linear operator reaches an AUC of {ranges} relations"
    )
    text += f" in {join(grid.columns)}"
    text += f", where noise gets {span(noise['value'])}." if len(noise) else "."
    if set(series.GROUPS) <= set(grid.index):
        bounds = groups.set_index("group")
        morphology, meaning = (
            bounds.loc[series.GROUPS[n : n + 2]].groupby("series") for n in (0, 2)
        )
        if (morphology["low"].min() > meaning["high"].max()).all():
            return Finding("On unseen words, morphology is more linear than meaning", text)
    return Finding("How linear each relation is on unseen words", text)


def above_chance(cells: pd.DataFrame) -> str:
    own = series.own(cells, "heldout")
    scored = own.dropna(subset="value").groupby("series", sort=False)["low"]
    counts = [f"{(low > 0.5).sum()} of {len(low)} relations in {name}" for name, low in scored]
    text = f"The interval lies wholly above chance for {join(counts)}." if counts else ""
    noise = cells[(cells["control"] == "noise") & (cells["measure"] == "heldout")].dropna(
        subset="low"
    )
    if len(noise):
        covered = ((noise["low"] <= 0.5) & (noise["high"] >= 0.5)).mean()
        text += f" On noise, {covered:.0%} of {len(noise)} intervals contain 0.5; 95% should."
    for note, part in own[own["value"].isna()].groupby("note"):
        text += f" No value for {join(part['relation'].unique())}: {note}."
    return text


def with_baselines(cells: pd.DataFrame) -> pd.DataFrame:
    return series.by_measure(series.means(series.own(cells)))


def by_measure(cells: pd.DataFrame) -> pd.DataFrame:
    """Each measure's mean over all relations, in each series."""
    summary = series.means(cells.assign(group="all"))
    return series.spelled(summary, "measure").rename(catalogue.TITLES)


def scores_finding(cells: pd.DataFrame) -> Finding:
    """Each measure's range in the models and in the controls."""
    table, clauses = series.by_relation(cells).dropna(subset="value"), []
    for measure, part in table.groupby("measure", sort=False):
        models, controls = (part["value"][part["is_control"] == flag] for flag in (False, True))
        beside = f" (controls: {span(controls)})" if len(controls) else ""
        clauses.append(f"{catalogue.TITLES[measure]} {span(models)}{beside}")
    models = join(series.own(cells)["series"].unique())
    relations = count(cells["relation"].nunique(), "relation")
    text = f"On {relations}, the scores of {models} are: {'; '.join(clauses) or 'none'}."
    low = series.own(cells, "heldout")["low"]
    if len(low) and (low > 0.5).all():
        return Finding("These relations carry over to unseen pairs", text)
    return Finding("Scores beside their controls", text)


def contrasts(cells: pd.DataFrame) -> pd.DataFrame:
    """Paired differences of group means: each model's gain over its cosine, and model by model."""
    fitted = dict(list(series.own(cells, "heldout").groupby("series", sort=False)))
    cosine = dict(list(series.own(cells, "cosine").groupby("series", sort=False)))
    found = {f"{name}: fitted − cosine": difference(fitted[name], cosine[name]) for name in fitted}
    found |= {f"{a} − {b}": difference(fitted[a], fitted[b]) for a, b in combinations(fitted, 2)}
    table = pd.concat(found, names=["contrast", None]).reset_index("contrast")
    return table[table["relation"] == ""].drop(columns=["relation", "note"])


def spelled(contrasts: pd.DataFrame) -> pd.DataFrame:
    texts = [
        "–" if pd.isna(row.low) else f"{row.difference:+.3f} [{row.low:+.2f}, {row.high:+.2f}]"
        for row in contrasts.itertuples()
    ]
    return series.wide(contrasts.assign(value=texts), "contrast", "group")


def verdicts(contrasts: pd.DataFrame) -> str:
    sentences = []
    for name, part in contrasts.dropna().groupby("contrast", sort=False):
        sides = {"above 0": part["low"] > 0, "below 0": part["high"] < 0}
        sides["not told apart from 0"] = ~(sides["above 0"] | sides["below 0"])
        clauses = [
            f"{verdict} on {join(part['group'][where].str.lower())} relations"
            for verdict, where in sides.items()
            if where.any()
        ]
        sentences.append(f"‘{name}’ is {', and '.join(clauses)}.")
    return " ".join(sentences)


def agreement(cells: pd.DataFrame) -> pd.DataFrame:
    """Rank correlations between measures over the relations, averaged over the models.

    The error is negated, so that a positive value always means agreement on what is more linear.
    """
    own = series.own(cells)
    own = own.assign(value=own["value"].mask(own["measure"].isin(catalogue.ERRORS), -own["value"]))
    matrices = [
        series.wide(part, "relation", "measure").corr(method="spearman", min_periods=3)
        for _, part in own.groupby("series")
    ]
    names = {m: f"−{t}" if m in catalogue.ERRORS else t for m, t in catalogue.TITLES.items()}
    mean = pd.concat(matrices).groupby(level=0, sort=False).mean()
    return mean.rename(index=names, columns=names)


def agreement_finding(cells: pd.DataFrame) -> Finding:
    column = agreement(cells).get(catalogue.TITLES["heldout"], pd.Series())
    others = column.drop(catalogue.TITLES["heldout"], errors="ignore").dropna()
    if others.empty:
        return Finding("Too few relations to compare the measures", "It takes three with scores.")
    field = others.drop(["Cosine AUC", "Offset AUC"], errors="ignore").sort_values(ascending=False)
    field = others if field.empty else field
    scores = join(
        f"{value:.2f} with {name.replace('−', 'the negated ')}" for name, value in field.items()
    )
    return Finding(
        f"Its own baselines aside, the held-out AUC agrees best with {field.index[0].lstrip('−')}"
        if field.iloc[0] > 0 and "AUC" not in field.index[0]
        else "How far the measures agree",
        f"Across {count(cells['relation'].nunique(), 'relation')}, the held-out AUC has a rank "
        f"correlation of {scores}.",
    )


def error_in_noise(cells: pd.DataFrame) -> str:
    """Whether noise ranks the relations as the models do, measure by measure."""
    table = series.by_relation(cells)
    mean = table.groupby(["measure", "is_control", "relation"], sort=False)["value"].mean()
    found = {
        catalogue.TITLES[m]: mean[m].unstack(0).corr(method="spearman", min_periods=3).iloc[0, -1]
        for m in table.loc[table["is_control"], "measure"].unique()
    }
    listed = [f"{value:.2f} for {name}" for name, value in found.items() if not pd.isna(value)]
    if not listed:
        return ""
    return f"The rank correlation between the models’ mean and noise is {join(listed)}."
