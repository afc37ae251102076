import os
import pickle
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest

import relin
from helpers import THREE, one_to_one, random_relation, random_vectors
from relin import parallel
from relin.measures import heldout, lp

RELATIONS = [random_relation(seed, 14, 10) for seed in range(4)]
FULL = relin.Relation("full", [("a", "x"), ("b", "x")])


def test_score_has_one_row_for_each_relation_model_and_measure():
    table = relin.score(RELATIONS, ["random:8", "random:20", "random:8"], "all", control_seeds=1)
    assert len(table) == len(table.drop_duplicates(["relation", "model", "measure"])) == 4 * 2 * 9
    first = table.iloc[0]
    assert first["value"] == pytest.approx(relin.fit(RELATIONS[0], "random:8").error)
    assert (first["group"], first["related"]) == ("Other", len(RELATIONS[0].pairs))


def test_the_noise_control_has_the_models_width_and_its_spread():
    relation = RELATIONS[0]
    row = relin.score(relation, random_vectors(relation, 7)).iloc[0]
    draws = [relin.fit(relation, relin.load_embedder("random:7", seed=s)).error for s in range(3)]
    assert [row["noise"], row["noise_sd"]] == pytest.approx([np.mean(draws), np.std(draws, ddof=1)])


def test_the_shuffled_control_keeps_the_vectors_and_loses_the_relation():
    relation = one_to_one(60)
    vectors = random_vectors(relation, 8)
    vectors |= {tail: vectors[head] + 0.1 for head, tail in relation.pairs}
    row = relin.score(relation, vectors, "heldout", controls="shuffled", control_seeds=8).iloc[0]
    assert (row["value"], row["shuffled"]) == pytest.approx((1, 0.5), abs=0.06)
    assert row["shuffled_sd"] > 0


def test_different_models_never_share_a_label():
    table = relin.score(THREE, [random_vectors(THREE, 4, seed) for seed in range(2)])
    assert list(table["model"]) == ["vectors", "vectors #2"]
    assert table["value"].nunique() == 2


def test_layers_and_options_reach_only_the_transformers(tiny):
    table = relin.score(THREE, [tiny, "random:4"], layers=[0, "input"], pooling="last")
    assert list(table["layer"]) == [0, "input", None]
    assert list(table["options"]) == ["pooling=last", "pooling=last", ""]
    assert table["noise"].notna().all()


def test_an_interrupted_sweep_resumes(cache, monkeypatch):
    compute, calls = lp.solve, []

    def counting(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return compute(*arguments)

    monkeypatch.setattr(lp, "solve", counting)
    with pytest.raises(KeyboardInterrupt):
        relin.sweep(RELATIONS, "random:8", controls=())
    resumed = relin.sweep(RELATIONS, "random:8", controls=())
    assert len(calls) == 3 + 2
    pd.testing.assert_frame_equal(relin.sweep(RELATIONS, "random:8", controls=()), resumed)
    assert len(calls) == 5
    relin.sweep(RELATIONS, "random:8", controls=(), directions="leading")
    assert len(calls) == 9
    monkeypatch.setattr(heldout, "RESAMPLES", 10)  # other code
    relin.sweep(RELATIONS, "random:8", controls=())
    assert len(calls) == 13


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_failing_task_loses_no_other(cache, jobs):
    with pytest.raises(relin.SweepError) as caught:
        relin.score([FULL, *RELATIONS], "random:8", jobs=jobs)
    (failure,) = caught.value.failures
    assert "'full'" in failure
    assert list(caught.value.table["relation"]) == [relation.name for relation in RELATIONS]
    sent = pickle.loads(pickle.dumps(caught.value))  # as from another process
    assert (sent.failures, str(sent)) == ([failure], failure)
    pd.testing.assert_frame_equal(sent.table, caught.value.table)


def sweep_afresh(monkeypatch, folder, **options):
    monkeypatch.setenv("RELIN_CACHE", str(folder))
    measures = ["error", "heldout", "pcs", "lrcos"]
    return relin.sweep(RELATIONS, ["random:8", "random:200"], measures, seeds=range(5), **options)


def test_results_do_not_depend_on_the_number_of_workers(tmp_path, monkeypatch):
    one, two = (sweep_afresh(monkeypatch, tmp_path / str(jobs), jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert one[(one["control"] == "") & (one["measure"] == "error")]["value"].nunique() == 4 * 2 * 5


@pytest.mark.slow
def test_a_cluster_survives_a_killed_worker(tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    def finished():
        return len(list(tmp_path.glob("cluster/scores/*/output.pkl")))

    killed_at = []
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        victim = next(iter(client.run(os.getpid).values()))

        def kill_midway():
            deadline = time.monotonic() + 120
            while finished() < 20 and time.monotonic() < deadline:
                time.sleep(0.005)
            os.kill(victim, signal.SIGKILL)
            killed_at.append(finished())

        threading.Thread(target=kill_midway, daemon=True).start()
        found = sweep_afresh(monkeypatch, tmp_path / "cluster", scheduler=cluster.scheduler_address)
    assert 20 <= killed_at[0] < finished()
    pd.testing.assert_frame_equal(
        found, sweep_afresh(monkeypatch, tmp_path / "here"), check_exact=True
    )


def test_a_shuffle_does_not_depend_on_the_vectors():
    plurals = relin.load_relations("extension").select("Inflectional")
    table = relin.score(plurals, "random:4", "cosine", controls="shuffled", control_seeds=1)
    assert table["shuffled"].mean() == pytest.approx(0.5, abs=0.05)


def test_a_misnamed_option_is_not_ignored():
    with pytest.raises(relin.RelinError, match="Did you mean 'seeds'"):
        relin.sweep(THREE, "random:4", seed=3)
    for name in ["seeds", "controls", "details"]:
        with pytest.raises(relin.RelinError, match=f"Unknown option '{name}'"):
            relin.compare(THREE, "random:4", "random:5", **{name: [0, 1]})
    assert list(relin.sweep(THREE, "random:4", seeds=np.arange(2), controls=())["seed"]) == [0, 1]


def test_a_control_that_ran_out_of_time_is_marked():
    (note,) = relin.score(RELATIONS[0], "random:20", "exact", time_limit=0)["note"]
    assert note.endswith("time limit was reached; a control is only an upper bound")
    assert list(relin.score(RELATIONS[0], "random:20", "exact")["note"]) == [""]


@pytest.mark.slow
def test_a_cluster_whose_workers_all_died_says_so(cache, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(parallel, "WORKER_SECONDS", 1)
    monkeypatch.setattr(parallel, "POLL_SECONDS", 0.2)
    with LocalCluster(1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster:

        def last_straw(data):
            cluster.scale(0)
            return data.vectors

        def endless(data):
            time.sleep(60)

        with (
            pytest.warns(relin.RelinWarning, match="has no workers"),
            pytest.raises(relin.SweepError, match="no workers; rerun to resume"),
        ):
            address = cluster.scheduler_address
            relin.sweep(THREE, "random:4", endless, controls=last_straw, scheduler=address)
