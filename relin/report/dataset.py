"""The extension as a data set: what it holds, how it was checked, and how it scores."""

import pandas as pd

from relin.relations import load_relations
from relin.report import series
from relin.report.page import Finding
from relin.report.study import Study
from relin.storage import DATA


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(DATA / name, keep_default_na=False, na_values={"confirmed": [""]})


def catalogue() -> pd.DataFrame:
    """Each relation's size, fan-out, examples, source and share confirmed."""
    checked = _read("extension-confirmed.csv").groupby("relation")
    sources = _read("extension-sources.csv").set_index("relation")["source"]
    rows = {}
    for code, relation in load_relations("extension").items():
        own, main = checked.get_group(code), dict(reversed(relation.pairs))
        chief, *others = own["resource"].value_counts().index
        resources = f"{chief}; other checks" if others else chief
        rows[series.name_of(code, relation.title)] = {
            "pairs": len(relation.pairs),
            "tails a head": f"{len(relation.pairs) / len(relation.heads):.1f}",
            "examples": "; ".join(f"{head} – {main[head]}" for head in relation.heads[10::25]),
            "drawn from": sources[code],
            "confirmed": f"{own['confirmed'].mean():.0%} by {resources}" if resources else "–",
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("relation")


def audit() -> pd.DataFrame:
    """How often a blind judge disagreed with a listed pair and with an unlisted one."""
    from scipy.stats import binomtest

    rows = {}
    for listed, part in _read("extension-audit.csv").groupby("listed"):
        wrong = part[part["holds"] != listed]
        low, high = binomtest(len(wrong), len(part)).proportion_ci()
        rows["Listed, judged false" if listed else "Not listed, judged true"] = {
            "sample": len(part),
            "found": len(wrong),
            "rate": f"{len(wrong) / len(part):.1%}",
            "95% interval": f"{low:.1%} to {high:.1%}",
            "pairs": "; ".join(
                wrong["head"] + " – " + wrong["tail"] + " (" + wrong["relation"] + ")"
            ),
        }
    return pd.DataFrame.from_dict(rows, orient="index").sort_index().rename_axis("pairs that are")


def finding() -> Finding:
    relations, listed = load_relations("extension"), audit().iloc[0]
    pairs, heads = (
        sum(len(getattr(r, side)) for r in relations.values()) for side in ("pairs", "heads")
    )
    confirmed = _read("extension-confirmed.csv")["independent"].mean()
    return Finding(
        f"The extension adds {heads:,} entries to BATS",
        f"It has {pairs:,} model-labelled pairs in {len(relations)} relations. An independent "
        f"resource confirms {confirmed:.0%} of them, and a blind pass by a model judged "
        f"{listed['found']} of a random {listed['sample']} wrong.",
    )


def side_by_side(study: Study) -> pd.DataFrame:
    """Group means of the error on BATS, on the extension and on both."""
    columns = {}
    for source in ["bats", "extension", "extended-bats"]:
        if source != "extension" and "bats" in study.not_run:
            columns[source] = pd.Series(dtype=str)
            continue
        relations = study.load(source)
        summary = series.means(study.run(relations=relations, control_seeds=1))
        columns[source] = series.spelled(summary).stack()
    order = columns["extension"].index
    table = pd.DataFrame({name: column.reindex(order) for name, column in columns.items()})
    return table.fillna("not run").set_axis(order.map(", ".join)).rename_axis("group and vectors")
