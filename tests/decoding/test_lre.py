"""The table, on a decoder that has learnt a relation."""

import io
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from decoders import EXAMPLES, LIKES, PAIRS, PROMPT, WORDS, Plain, random_decoder
from scipy.stats import binomtest
from tiny_models import edit_json

import relin
from helpers import tiny_model
from relin.cli import main
from relin.decoding import decoder, trials
from relin.decoding.maps import Affine
from relin.scoring.columns import COLUMNS

lre = partial(relin.lre, draws=1)  # the decoder learnt the relation after the first draw
TESTED = [pair for pair in PAIRS if pair not in EXAMPLES]


def values(table, layer=0):
    return table[table["layer"] == layer].set_index(["measure", "control"])["value"]


def test_the_table_is_a_sweeps_with_every_control(trained):
    table = lre(LIKES, trained)
    assert list(table)[: len(COLUMNS)] == COLUMNS
    assert table["layer"].tolist() == [0] * 8 + [1] * 8
    assert (table["low"] <= table["value"]).all() and (table["value"] <= table["high"]).all()
    assert set(table["heads"]) == set(table["known"]) == {25} and set(table["note"]) == {""}
    found = values(table)
    assert found["accuracy", ""] == found["causality", "swap"] == 1
    assert found["accuracy", "majority"] == pd.Series(dict(TESTED)).value_counts().max() / 25


@pytest.mark.parametrize("beta", [1, 30])
def test_faithfulness_is_that_of_plain_runs(trained, beta):
    plain = Plain(trained)
    weight, bias = plain.affine(EXAMPLES, 0)
    states = np.array([plain.run(EXAMPLES, head, 0)[0].numpy() for head, _ in TESTED])
    answers = np.array([WORDS.index(tail) for _, tail in TESTED])
    found = values(lre(LIKES, trained, layers=0, beta=beta))
    for control, final in [
        ("", beta * states @ weight.T + bias),
        ("bias", bias),
        ("identity", states),
    ]:
        expected = (plain.decode(final).argmax(-1).numpy() == answers).mean()
        assert found["faithfulness", control] == expected


def test_causality_is_that_of_plain_runs(trained, cache, monkeypatch):
    """Only the draw of the targets is taken from the code under test."""
    drawn, edits = {}, trials.after_edits

    def spy(*arguments):
        drawn.update(targets=arguments[4], directions=arguments[6])
        return edits(*arguments)

    monkeypatch.setattr(trials, "after_edits", spy)
    found = values(lre(LIKES, trained, layers=0, rank=4))
    plain, pairs = Plain(trained), sorted(TESTED)
    left, singular, right = np.linalg.svd(plain.affine(EXAMPLES, 0)[0])
    inverse = (right[:4].T / singular[:4]) @ left[:, :4].T
    hits = {"": 0, "random": 0}
    for (head, own), target, direction in zip(pairs, *drawn.values(), strict=True):
        other, wanted = pairs[target]
        assert wanted != own
        (s, z, _), (_, other_z, _) = (plain.run(EXAMPLES, word, 0) for word in (head, other))
        step = inverse @ (other_z - z).numpy()
        aside = direction * np.linalg.norm(step) / np.linalg.norm(direction)
        for control, change in [("", step), ("random", aside)]:
            hits[control] += (
                WORDS[plain.run(EXAMPLES, head, 0, s.numpy() + change)[2].argmax()] == wanted
            )
    assert found["causality", ""] == hits[""] / 25 > found["causality", "random"]
    assert found["causality", "random"] == hits["random"] / 25


def test_an_edit_inverts_only_what_the_map_has():
    weight = np.diag([2, 0.5, 0]).astype(np.float32)
    affine, change = Affine(weight, np.zeros(3)), np.ones((1, 3))
    np.testing.assert_allclose(affine.steps(change, 1), [[0.5, 0, 0]])
    np.testing.assert_allclose(affine.steps(change, 100), [[0.5, 2, 0]])
    assert not Affine(0 * weight, np.zeros(3)).steps(change, 2).any()


@pytest.mark.parametrize("hits", [0, 3, 16])
def test_the_interval_is_wilsons(hits):
    found = trials.share([n < hits for n in range(16)])
    expected = binomtest(hits, 16).proportion_ci(method="wilson")
    assert (found["low"], found["high"]) == pytest.approx(expected)


def test_the_best_layer_is_chosen_on_other_heads():
    rng = np.random.default_rng(0)
    honest, highest = [], []
    for seed in range(100):
        coins = rng.random((12, 20)) < 0.5
        outcomes, _ = trials.at_best_layer({str(n): {"": c} for n, c in enumerate(coins)}, seed)
        honest.append(np.mean(outcomes[""]))
        highest.append(coins.mean(axis=1).max())
    assert np.mean(honest) == pytest.approx(0.5, abs=0.04) and np.mean(highest) > 0.65
    planted = {
        "2": {"": [False] * 9, "bias": [True] * 9},
        "10": {"": [True] * 9, "bias": [False] * 9},
    }
    assert trials.at_best_layer(planted, 0) == (planted["10"], "at layer 10, chosen on other heads")


def test_any_tail_makes_a_head_known_and_shared_first_tokens_are_noted(trained):
    wrong = [(head, "big") for head, _ in TESTED]
    changed = next(head for head, tail in TESTED if tail == "t1")
    longer = [(head, "t1 big" if head == changed else tail) for head, tail in PAIRS]
    relation = relin.Relation("r", wrong + longer, prompts=[PROMPT])
    assert values(lre(relation, trained, layers=0))["accuracy", ""] == 24 / 25
    table = lre(relation, trained, layers=0, first_token=True)
    sharing = sum(tail == "t1" for _, tail in TESTED)
    assert values(table)["accuracy", ""] == 1 and set(table["ambiguous"]) == {sharing / 25}
    assert table["note"].str.contains(f"for {sharing} of 25 known heads.*'t1 big'").all()


@pytest.mark.parametrize(
    ("pairs", "options", "note", "measured"),
    [
        ([(h, "big") for h, _ in PAIRS], {}, "too few known heads: 0 of 25", {"accuracy"}),
        (PAIRS, {"min_known": 26}, "25 of 25, and 26 are needed", {"accuracy"}),
        (PAIRS[:5], {}, "no head is left", set()),
        ([*EXAMPLES, *PAIRS[::6]], {"min_known": 2}, "same answer", {"accuracy", "faithfulness"}),
    ],
)
def test_what_cannot_be_measured_has_a_note(trained, monkeypatch, pairs, options, note, measured):
    if "faithfulness" not in measured:
        monkeypatch.delattr(decoder.Decoder, "mean_tangent")
    table = lre(relin.Relation("r", pairs), trained, prompt=PROMPT, best=True, **options)
    assert set(table.dropna(subset="value")["measure"]) == measured
    assert table.loc[table["value"].isna(), "note"].str.contains(note).all()


def test_a_stopped_run_resumes_and_a_finished_one_loads_no_model(trained, cache, monkeypatch):
    fewer = relin.Relation("fewer", PAIRS[:24], prompts=[PROMPT])
    both, run, calls = relin.RelationSet([LIKES, fewer]), trials.try_maps, []

    def stop_once(task):
        calls.append(task.relation.name)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return run(task)

    monkeypatch.setattr(trials, "try_maps", stop_once)
    with pytest.raises(KeyboardInterrupt):
        lre(both, trained)
    table = lre(both, trained)
    assert calls == ["likes", "fewer", "fewer"]
    for path in [*cache.glob("decoding/*/*/*"), *cache.glob("scores/*/*/*")]:
        path.write_bytes(path.read_bytes().replace(pickle.NEWTRUE, pickle.NEWFALSE))
    pd.testing.assert_frame_equal(lre(both, trained), table)
    monkeypatch.delattr(
        decoder.Decoder, "mean_tangent"
    )  # the maps are kept apart from their scores
    assert set(lre(both, trained, beta=1, layers=-2)["settings"]) == {"beta=1.0"}
    monkeypatch.delattr(decoder, "Decoder")
    pd.testing.assert_frame_equal(lre(both, trained), table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"relations": relin.Relation("bare", PAIRS)}, "'bare' has no prompt"),
        ({"prompt": "the likes"}, "one {} for the head.*got 'the likes'"),
        ({"models": "random:16"}, "causal language model"),
        ({"layers": -1}, "no map at layer -1. Expected 0 to 1"),
        ({"layers": "input"}, "no map at layer 'input'"),
        ({"rank": 0}, "rank of 1 or more"),
        ({"beta": float("nan")}, "above 0 for beta"),
        ({"seeds": []}, "at least one seed"),
        ({"layer": 1}, "Did you mean 'layers'"),
        ({"device": "abacus"}, "device 'abacus'"),
    ],
)
def test_bad_input_is_explained(trained, cache, arguments, message):
    with pytest.raises(relin.RelinError, match=message):
        lre(**{"relations": LIKES, "models": trained} | arguments)


@pytest.mark.parametrize("kind", ["roberta", "modernbert", "t5", "bart"])
def test_only_a_decoder_is_taken(tmp_path, kind):
    with pytest.raises(relin.RelinError, match="is not a decoder"):
        lre(LIKES, tiny_model(tmp_path, kind))


def test_a_decoder_without_its_unembedding_is_refused(tmp_path):
    random_decoder(tmp_path, "llama").model.save_pretrained(tmp_path)
    with pytest.raises(relin.RelinError, match="lacks weights, such as lm_head"):
        lre(LIKES, tmp_path)


@pytest.mark.parametrize("first_token", [False, True])
def test_pairs_that_the_tokenizer_cannot_spell_are_left_out(trained, first_token):
    """The model reads all such heads as one, and its guess for that would count as knowledge."""
    unspelt = [(f"x{n}", f"t{n % 6}") for n in range(30)] + [("big", "y")]
    more = relin.Relation("more", PAIRS + unspelt, prompts=[PROMPT])
    none = relin.Relation("none", unspelt, prompts=[PROMPT])
    table = lre(relin.RelationSet([more, none]), trained, first_token=first_token)
    found, empty = (table[table["relation"] == name] for name in ("more", "none"))
    expected = lre(LIKES, trained, first_token=first_token)
    numbers = ["value", "low", "high", "heads", "known"]
    np.testing.assert_array_equal(found[numbers], expected[numbers])
    assert found["note"].str.contains("left out 31 of its 61 pairs").all()
    assert empty["value"].isna().all() and empty["note"].str.contains("31 of its 31").all()


def test_no_head_stands_first_in_a_decoder_with_no_start_token(tmp_path):
    random_decoder(tmp_path, bos_token_id=None, eos_token_id=None)
    edit_json(tmp_path / "tokenizer_config.json", bos_token=None)
    assert relin.LinearMap.fit(LIKES, tmp_path, layer=1, examples=1).weight.any()
    with pytest.raises(relin.RelinError, match="a prompt with a word before"):
        relin.LinearMap.fit(LIKES, tmp_path, layer=1, examples=1, prompt="{} likes a")


def test_a_prompt_that_is_too_long_fails_only_its_relation(trained):
    long = relin.Relation("long", PAIRS, prompts=["big " * 20 + PROMPT])
    with pytest.raises(relin.SweepError, match="long in trained") as caught:
        lre(relin.RelationSet([long, LIKES]), trained)
    assert set(caught.value.table["relation"]) == {"likes"}


def test_the_command(trained, tmp_path, capsys):
    pairs, csv = tmp_path / "likes.csv", tmp_path / "out.csv"
    pairs.write_text("head,tail\n" + "".join(f"{head},{tail}\n" for head, tail in PAIRS))
    command = ["lre", str(pairs), "-m", str(trained), "--prompt", PROMPT, "--draws", "1"]
    assert main([*command, "--layer", "0,1", "--rank", "4", "--best", "--csv", str(csv)]) == 0
    expected = lre(LIKES, trained, rank=4, best=True)
    np.testing.assert_allclose(pd.read_csv(csv)["value"], expected["value"])
    text = capsys.readouterr().out
    assert "accuracy 1.00 [0.87, 1.00] on 25 heads" in text and "best causality: at layer" in text
    assert main([*command, "--csv", str(pairs)]) == 1
    assert "is the input itself" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "source", "word"),
    [([], "extension, as written", str.title), (["--no-as-written"], "extension", str.lower)],
)
def test_the_table_says_how_the_words_were_read(
    trained, cache, monkeypatch, capsys, flags, source, word
):
    read = []

    def spy(task):
        read.append(task.relation)
        return trials.Trial(accuracy={}, faithfulness={}, causality={}, ambiguous=[])

    monkeypatch.setattr(trials, "try_maps", spy)
    command = [
        "lre",
        "extension",
        "--relation",
        "E02",
        "-m",
        str(trained),
        "--csv",
        "-",
        "--draws",
        "1",
    ]
    assert main([*command, *flags]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert set(table["source"]) == {source}
    assert set(table["checksum"]) == {relin.RelationSet(read).checksum[:12]}
    assert word("Dutch") in read[0].tails


@pytest.mark.slow
def test_workers_and_a_cluster_give_the_same_table(trained, tmp_path, monkeypatch):
    from distributed import LocalCluster

    long = relin.Relation("long", PAIRS, prompts=["big " * 20 + PROMPT])

    def afresh(name, **options):
        monkeypatch.setenv("RELIN_CACHE", str(tmp_path / name))
        with pytest.raises(relin.SweepError, match="long in trained") as caught:
            lre([LIKES, long], trained, seeds=[0, 1], **options)
        return caught.value.table

    here = afresh("here")
    assert here["value"].notna().any()
    monkeypatch.delattr(decoder.Decoder, "mean_tangent")  # so the maps must come from the workers
    pd.testing.assert_frame_equal(afresh("cores", jobs=2), here)
    with LocalCluster(1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1") as cluster:
        pd.testing.assert_frame_equal(afresh("cluster", scheduler=cluster.scheduler_address), here)


@pytest.mark.slow
def test_gpt2_decodes_a_countrys_language_linearly(hub, reference):
    """An independent prototype found 0.94, 0.19 and 0.19, and 0.44, 0.12 and 0.81, on its split."""
    hub(model := "openai-community/gpt2")
    source = reference / "lre/country_language.json"
    # After some examples GPT-2 answers "English" for most countries, and so knows only six.
    table = lre(source, model, layers=[7, 11], seeds=[0, 1, 2], min_known=5)
    assert table["value"].notna().all()
    # The tolerance is the spread of splits: over 16, causality at layer 7 is 0.62 with sd 0.19.
    means = table.groupby(["layer", "measure", "control"])["value"].mean()
    assert means[7, "faithfulness"][["", "bias"]].tolist() == pytest.approx([0.94, 0.19], abs=0.2)
    assert means[11, "faithfulness", ""] == pytest.approx(0.19, abs=0.2)
    assert means[7, "causality"].tolist() == pytest.approx([0.44, 0.12, 0.81], abs=0.2)


def test_another_relations_map_is_that_of_plain_runs(trained):
    other = relin.Relation("other", PAIRS[::2], prompts=["the big {} is a"])
    table = lre([LIKES, other], trained, layers=0, beta=1, other_map=True)
    own = table[table["relation"] == "likes"]
    without = lre(LIKES, trained, layers=0, beta=1)
    assert list(own.loc[own["control"] != "other", "value"]) == list(without["value"])
    assert set(own.loc[own["control"] == "other", "note"]) == {"other is the map of other"}

    plain, weight = Plain(trained), relin.LinearMap.fit(other, trained, layer=0).weight
    runs = [plain.run([e for e in EXAMPLES if e[0] != head], head, 0) for head, _ in EXAMPLES]
    bias = np.mean([z.numpy() - weight @ s.numpy() for s, z, _ in runs], axis=0)
    states = np.array([plain.run(EXAMPLES, head, 0)[0].numpy() for head, _ in TESTED])
    answers = plain.decode(states @ weight.T + bias).argmax(-1).numpy()
    expected = (answers == [WORDS.index(tail) for _, tail in TESTED]).mean()
    assert values(own)["faithfulness", "other"] == expected
    assert "other map" in trials.to_text(table) and "other edit" in trials.to_text(table)
    with pytest.raises(relin.RelinError, match="at least two relations"):
        lre(LIKES, trained, other_map=True)


def test_the_interval_over_draws_allows_for_the_examples(trained):
    asked = {"layers": 0, "rank": 2, "min_known": 2}
    each = lre(LIKES, trained, seeds=range(4), **asked).groupby(["measure", "control"])["value"]
    table = lre(LIKES, trained, draws=4, **asked).set_index(["measure", "control"])
    assert set(relin.lre(LIKES, trained, **asked)["draws"]) == {3}
    for column, expected in [("value", each.mean()), ("least", each.min()), ("most", each.max())]:
        np.testing.assert_allclose(table.loc[expected.index, column], expected)
    row, spread = table.loc["causality", ""], each.std()["causality", ""]
    heads_alone = trials.wilson(row["value"], row["heads"])[0]
    assert spread > 0 and set(table["draws"]) == {4} and set(table["seed"]) == {0}
    half = np.hypot(row["value"] - heads_alone, 3.1824 * spread / 2)
    assert row["low"] == pytest.approx(max(row["value"] - half, 0), abs=0.005)


def test_every_relations_map_and_their_mean_are_those_of_plain_runs(trained):
    prompts = {"big": "the big {} is a", "is": "a {} is the"}
    others = [relin.Relation(name, PAIRS[::2], prompts=[own]) for name, own in prompts.items()]
    table = lre([LIKES, *others], trained, layers=0, beta=1, all_maps=True)
    found = table.query("relation == 'likes' and measure == 'faithfulness'")
    found = found.set_index(["control", "map"])["value"]

    weights = {r.name: relin.LinearMap.fit(r, trained, layer=0).weight for r in [LIKES, *others]}
    tried = {("other", name): weights[name] for name in prompts}
    tried["pooled", ""] = np.mean(list(weights.values()), axis=0)
    plain = Plain(trained)
    runs = [plain.run([e for e in EXAMPLES if e[0] != head], head, 0) for head, _ in EXAMPLES]
    states = np.array([plain.run(EXAMPLES, head, 0)[0].numpy() for head, _ in TESTED])
    for control, weight in tried.items():
        bias = np.mean([z.numpy() - weight @ s.numpy() for s, z, _ in runs], axis=0)
        answers = plain.decode(states @ weight.T + bias).argmax(-1).numpy()
        assert found[control] == (answers == [WORDS.index(tail) for _, tail in TESTED]).mean()
    assert found[list(tried)].nunique() > 1 and "pooled edit" in trials.to_text(table)
