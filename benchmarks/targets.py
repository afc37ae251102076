"""Set the recorded benchmarks against `targets.csv`: python -m benchmarks.targets"""

from pathlib import Path

import pandas as pd

from relin.storage import DATA


def measured(target: pd.Series, recorded: pd.DataFrame) -> pd.Series:
    """A target without a case is for the total of the cases that the baseline finished."""
    rows = recorded[recorded["work"] == target["work"]]
    if pd.notna(target["case"]):
        rows = rows[rows["case"] == target["case"]]
    elif target["kind"] != "peak":
        rows = rows.dropna(subset="baseline_seconds")
    ratio, peak = ratio_of(rows, target["kind"]), rows["peak_mb"].max()
    is_speed_up = target["kind"] == "times as fast"
    too_slow = ratio < target["limit"] if is_speed_up else ratio > target["limit"]
    outcome = "missed" if too_slow or peak > target["limit_mb"] else "met"
    was_run = pd.notna(peak if target["kind"] == "peak" else ratio)
    return pd.Series(
        {"ratio": ratio, "peak_mb": peak, "outcome": outcome if was_run else "not run"}
    )


def ratio_of(rows: pd.DataFrame, kind: str) -> float:
    baseline = rows["baseline_seconds"].fillna(rows["baseline_stopped_after"]).sum(min_count=1)
    speed_up = baseline / rows["seconds"].sum(min_count=1)
    return speed_up if kind == "times as fast" else 1 / speed_up


def main() -> None:
    targets = pd.read_csv(Path(__file__).with_name("targets.csv"), index_col="description")
    found = targets.apply(measured, axis=1, recorded=pd.read_csv(DATA / "benchmarks.csv"))
    columns = ["ratio", "kind", "limit", "peak_mb", "limit_mb", "outcome"]
    print(targets.join(found)[columns].round(2).to_string(na_rep="–", index_names=False))


if __name__ == "__main__":
    main()
