"""Lists that look like a relation and are none get no rule, and real relations do."""

from collections import Counter

import pandas as pd
import pytest

import relin
from tools.draw_decoys import drawn

RULES = ["offset", "linear", "nonlinear"]


def test_the_shipped_decoys():
    decoys = relin.decoys()
    assert decoys.checksum == relin.load_relations("decoys").checksum
    assert len({decoy.group for decoy in decoys.values()}) >= 10
    assert min(len(decoy.heads) for decoy in decoys.values()) >= 40
    for kind, lists in drawn().items():
        assert [list(decoy.pairs) for decoy in decoys.select(kind).values()] == lists


@pytest.mark.slow
def test_decoys_that_others_made_get_no_rule(reference, hub):
    """The book checks relin's own, in all three models."""
    hub("roberta")
    verdicts = relin.diagnose(reference / "decoys", "roberta")
    assert len(verdicts) == 12 and not verdicts["verdict"].isin(RULES).any()


@pytest.mark.slow
def test_robertas_hits_meet_an_independent_prototypes(reference, bats, hub):
    hub("roberta")
    expected = pd.read_csv(reference / "hits_reference.csv", index_col="relation")
    relations = relin.load_relations().select(["I07", "D03", "E01", "E02", "E09", "L01", "L10"])
    found = relin.diagnose(relations, "roberta", layer="input").set_index("relation")
    for name in ["similarity", "offset"]:
        assert (found[f"{name}_hits"] - expected[name]).abs().max() < 0.08, name
    # The prototype counts tails in training alone, so its blind guess is the weaker.
    for name, relation in relations.as_written().items():
        commonest = Counter(tail for _, tail in relation.pairs).most_common(1)[0][1]
        share = commonest / len(relation.heads) if commonest > 1 else 0
        assert found.loc[name, "blind_hits"] == pytest.approx(share, abs=0.021), name
        assert found.loc[name, "blind_hits"] >= expected.loc[name, "blind"]
