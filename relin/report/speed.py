"""The recorded benchmarks, as ratios beside their targets."""

from collections.abc import Iterator

import pandas as pd

from relin.relations import bats
from relin.report import series
from relin.report.page import Finding
from relin.storage import DATA

Row = tuple[str, str, str, bool]  #: work, measured, target, met


def _vectors(model: str) -> str:
    return series.NAMES.get(model, f"{model.removeprefix('random:')}-d noise")


class Recorded:
    def __init__(self, path: str = "") -> None:
        self.table = pd.read_csv(path or DATA / "benchmarks.csv")

    def _of(self, work: str) -> pd.DataFrame:
        return self.table[self.table["work"] == work].set_index("case")

    def _speed_up(self, work: str) -> tuple[float, pd.DataFrame]:
        """In total, over the cases that the baseline finished."""
        finished = self._of(work).dropna(subset="baseline_seconds")
        return finished["baseline_seconds"].sum() / finished["seconds"].sum(), finished

    def _solver_rows(self) -> Iterator[Row]:
        ratio, done = self._speed_up("dense")
        apart = max((done["value"] - done["baseline_value"]).abs().max(), 1e-7)  # as recorded
        yield (
            f"LP against dense linprog, on the {len(done)} BATS relations that it finishes",
            f"{ratio:,.0f} times faster; values within {apart:.0e}",
            "100 times, the same values",
            ratio >= 100 and apart < 1e-6,
        )
        ratio = done["baseline_seconds"]["L10"] / done["seconds"]["L10"]
        yield "The same, on L10 alone", f"{ratio:,.0f} times faster", "100 times", ratio >= 100
        for model, row in self._of("merged").iterrows():
            stopped = pd.isna(row["baseline_seconds"])
            ratio = (
                row["baseline_stopped_after" if stopped else "baseline_seconds"] / row["seconds"]
            )
            wanted = 1 if model == "roberta" else 7
            yield (
                f"LP against plain constraint generation, L03 and L06 merged, {_vectors(model)}",
                f"{'over ' * stopped}{ratio:.1f} times faster; {row['peak_mb']:.0f} MB",
                f"{'no slower' if wanted == 1 else '7 times'}, under 1 GB",
                ratio >= wanted and row["peak_mb"] < 1000,
            )
        for model, row in self._of("tenfold").iterrows():
            ratio = row["seconds"] / row["baseline_seconds"]
            yield (
                f"LP on {row['size']:,.0f} unrelated pairs against the merged, {_vectors(model)}",
                f"{ratio:.1f} times the time; {row['peak_mb']:,.0f} MB",
                "12 times at most, under 2 GB",
                ratio <= 12 and row["peak_mb"] < 2000,
            )
        ratio, done = self._speed_up("scs")
        work = f"Exact optimum to 1% against SCS, on the {len(done)} relations that it finishes"
        yield work, f"{ratio:.0f} times faster", "20 times", ratio >= 20

    def _embedding_rows(self) -> Iterator[Row]:
        for work, baseline, measured, target, least in [
            ("encode", "sentence-transformers", "{:.2f} times as fast", "no slower", 1),
            ("multiply", "matrix products alone", "{:.0%} of their rate", "90%", 0.9),
        ]:
            for model, row in self._of(work).iterrows():
                ratio = row["baseline_seconds"] / row["seconds"]
                name = f"Extraction against {baseline}, {_vectors(model)}"
                yield name, measured.format(ratio), target, ratio >= least
        for model, row in self._of("layers").iterrows():
            ratio = row["seconds"] / row["baseline_seconds"]
            name = f"All layers against one, {_vectors(model)}"
            yield name, f"{ratio:.2f} times the time", "1.3 times at most", ratio <= 1.3
        ratio = self._speed_up("vector file")[0]
        name = "A second use of a 400,000 × 300 vector file against the first"
        yield name, f"{ratio:.0f} times faster", "20 times", ratio >= 20
        modules = self._of("torch")["value"].iloc[0]
        yield "relin score on cached vectors", f"{modules:.0f} torch modules", "none", modules == 0

    def targets(self) -> pd.DataFrame:
        rows = [*self._solver_rows(), *self._embedding_rows()]
        table = pd.DataFrame(rows, columns=["work", "measured", "target", "met"]).set_index("work")
        return table.assign(met=table["met"].map({True: "yes", False: "no"}))

    def finding(self) -> Finding:
        ratio, done = self._speed_up("dense")
        ours, dense = done[["seconds", "baseline_seconds"]].sum()
        met = self.targets()["met"] == "yes"
        return Finding(
            f"The LP solves {ratio:,.0f} times faster than its dense form",
            f"That is {ours:.1f} seconds against {dense:.0f}, on the {len(done)} BATS relations "
            f"that the dense form finishes. relin meets {met.sum()} of its {len(met)} speed "
            f"targets, as recorded on {self.table['machine'].iloc[0]}.",
        )

    def profile(self) -> str:
        shares = self._of("multiply")["value"].items()
        return (
            "In torch’s profile of extraction, the weights’ matrix products take "
            f"{series.join(f'{share:.0%} for {_vectors(model)}' for model, share in shares)}. The "
            "rest is attention, norms, activations and copies, in transformers’ own model code."
        )

    def scaling(self) -> pd.DataFrame:
        table = self._of("scaling").reset_index()
        seconds = dict.fromkeys(["value", "low", "high"], table["seconds"])
        names = table["case"].map(_vectors)
        return table.assign(series=names, is_control=table["case"] != "roberta", **seconds)

    def minute(self) -> pd.DataFrame:
        table = self._of("minute")
        titles = {code: row["title"] for code, row in bats.index().items()}
        shown = {
            "exact error": table["value"],
            "gap": table["gap"].map("{:.1%}".format),
            "seconds": table["seconds"].map("{:.1f}".format),
        }
        return pd.DataFrame(shown).rename(lambda code: series.name_of(code, titles[code]))
