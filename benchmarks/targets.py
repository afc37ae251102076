"""Set the recorded benchmarks against `targets.csv`: python -m benchmarks.targets"""

from pathlib import Path

import pandas as pd

from relin.storage import DATA


def measured(target: pd.Series, recorded: pd.DataFrame) -> pd.Series:
    """A target without a case is for the total of the cases that the baseline finished."""
    rows = recorded[recorded["work"] == target["work"]]
    if pd.isna(target["case"]):
        rows = rows.dropna(subset="baseline_seconds")
    else:
        rows = rows[rows["case"] == target["case"]]
    baseline = rows["baseline_seconds"].fillna(rows["baseline_stopped_after"]).sum(min_count=1)
    speed_up = baseline / rows["seconds"].sum(min_count=1)
    is_speed_up = target["kind"] == "times as fast"
    ratio, peak = speed_up if is_speed_up else 1 / speed_up, rows["peak_mb"].max()
    too_slow = ratio < target["limit"] if is_speed_up else ratio > target["limit"]
    outcome = "missed" if too_slow or peak > target["limit_mb"] else "met"
    return pd.Series(
        {"ratio": ratio, "peak_mb": peak, "outcome": "not run" if pd.isna(ratio) else outcome}
    )


def main() -> None:
    targets = pd.read_csv(Path(__file__).with_name("targets.csv"), index_col="description")
    found = targets.apply(measured, axis=1, recorded=pd.read_csv(DATA / "benchmarks.csv"))
    columns = ["ratio", "kind", "limit", "peak_mb", "limit_mb", "outcome"]
    print(targets.join(found)[columns].round(2).to_string(na_rep="–", index_names=False))


if __name__ == "__main__":
    main()
