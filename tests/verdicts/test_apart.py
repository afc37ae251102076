"""Heads and tails that are read apart: in two spaces, in a prompt, and from layers of one's own."""

import io
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from decoders import LIKES, PROMPT, WORDS, random_decoder, trained_decoder
from sklearn.linear_model import Ridge

import relin
from helpers import one_to_one, random_vectors
from notebook_runner import run_notebook
from planted import SHAPES, planted
from relin.cli import main
from relin.kit import Study, draw_ladder
from relin.measures.embedded import unit
from relin.measures.heldout import splits
from relin.measures.ridge import Variant
from relin.verdicts import ladder
from relin.verdicts.spaces import Sides, read_spaces

GPT2 = "openai-community/gpt2"
AT_THE_END = {"head": {"template": "prompt", "pooling": "prompt_end"}, "tail": {"layer": "output"}}
END = {"pooling": "prompt_end"}
EMPTY = ["similarity_hits", "offset_hits", "explained"]


def two_spaces(seed, widths=(32, 48), noise=0.3, size=100):
    rng, relation = np.random.default_rng(seed), one_to_one(size)
    heads = rng.standard_normal((size, widths[0]))
    tails = heads @ rng.standard_normal(widths) / np.sqrt(widths[0])
    tails += noise * rng.standard_normal(tails.shape)
    return relation, (list(relation.heads), heads), (list(relation.tails), tails)


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apart") / "decoder"
    random_decoder(folder, tie_word_embeddings=False)
    return folder


@pytest.mark.parametrize("widths", [(32, 48), (48, 32), (32, 32)])
def test_a_planted_map_between_two_spaces_is_linear(widths):
    relation, heads, tails = two_spaces(0, widths)
    table = relin.diagnose(relation, heads, tail={"model": tails}, details=True)
    row = table.iloc[0]
    assert (row["verdict"], row["model"], row["unknown"]) == ("linear", "vectors → vectors", 0)
    assert row["hits"] > 0.9 and row["tokens_hits"] < 0.1
    assert row[EMPTY].isna().all() and row["candidates"] == 100
    assert "nearest word" not in relin.describe(table)[0] and "nan" not in relin.describe(table)[0]
    assert len(draw_ladder(table, "hits").axes) == 1


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["planted", *SHAPES])
def test_two_spaces_over_many_seeds(shape):
    found = Counter()
    for seed in range(40):
        relation, heads, tails = two_spaces(seed)
        if shape != "planted":
            relation = relin.Relation("r", SHAPES[shape](100))
            heads, tails = (random_vectors(relation, dim, [seed, dim]) for dim in (32, 48))
        found.update(relin.diagnose(relation, heads, tail={"model": tails})["verdict"])
    print(shape, found)
    assert found["linear" if shape == "planted" else "undetected"] >= 38


def test_noise_in_two_spaces_is_undetected():
    table = relin.diagnose(one_to_one(100), "random:32", tail={"model": "random:48"})
    assert table[["verdict", "model"]].values.tolist() == [["undetected", "random:32 → random:48"]]


def test_each_side_is_centred_and_scaled_by_itself():
    relation, (heads, x), (tails, y) = two_spaces(1, noise=1.5)
    rng = np.random.default_rng(0)
    moved = [
        (words, 50 + v * rng.uniform(0.1, 10, v.shape[1])) for words, v in [(heads, x), (tails, y)]
    ]
    one = relin.diagnose(relation, (heads, x), tail={"model": (tails, y)})
    other = relin.diagnose(relation, moved[0], tail={"model": moved[1]})
    assert 0.2 < one["hits"][0] < 0.9
    np.testing.assert_allclose(
        one[["hits", "linear_hits", "stability"]],
        other[["hits", "linear_hits", "stability"]],
        atol=1e-6,
    )


@pytest.mark.parametrize("is_across", [True, False])
def test_the_hits_of_sides_apart_are_a_plain_ridges(is_across, monkeypatch):
    """Some heads are tails too, and some have two tails."""
    variants = (Variant(0.0 if is_across else 1.0, 1),)
    rules = ladder.ladder(is_across) | {"linear": variants}
    rules["classifier"] = ladder.Classifier((None, 1)), ladder.Classifier(None)
    monkeypatch.setattr("relin.verdicts.evaluation.ladder", lambda *_: rules)
    rng, words = np.random.default_rng(0), [f"w{n:02}" for n in range(80)]
    pairs = np.array([(n, 30 + n) for n in range(40)] + [(n, 69 - n) for n in range(5)])
    as_tails = rng.normal(3, 2, (80, 9))
    as_heads = rng.normal(-1, 1, (80, 9))
    as_heads[:40] += as_tails[30:70] @ rng.standard_normal((9, 9)) if is_across else as_tails[30:70]
    relation = relin.Relation("r", [(words[head], words[tail]) for head, tail in pairs])
    if is_across:
        model, sides = (words, as_heads), {"tail": {"model": (words, as_tails)}}
    else:
        model = words, np.stack([as_heads, as_tails], axis=1)
        sides = {"head": {"layer": 0}, "tail": {"layer": 1}}
    found = relin.diagnose(relation, model, **sides)["linear_hits"][0]

    x = unit((as_heads - as_heads[:40].mean(0)) / as_heads[:40].std(0))
    first = 30 if is_across else 0  # In two spaces, a head is no candidate.
    y, right = unit((as_tails - as_tails[first:].mean(0)) / as_tails[first:].std(0)), []
    for training, held in (split for turn in (0, 1) for split in splits(pairs, 5, turn)):
        seen = np.unique(pairs[training, 0])
        targets = np.array([y[pairs[training & (pairs[:, 0] == h), 1]].mean(0) for h in seen])
        fit = Ridge(1).fit(x[seen], targets - (0 if is_across else x[seen]))
        for head in set(pairs[held, 0]):
            cosines = y @ (fit.predict(x[[head]])[0] + (0 if is_across else x[head]))
            cosines[[*range(first), head]] = -np.inf
            right.append(cosines.argmax() in pairs[pairs[:, 0] == head, 1])
    assert 0.2 < found == pytest.approx(np.mean(right))


@pytest.mark.parametrize("container", ["mapping", "pair", "npz"])
def test_the_layer_of_ones_own_activations_is_chosen(container, tmp_path):
    relation, vectors = planted("linear")
    words, stack = list(vectors), np.random.default_rng(0).standard_normal((200, 4, 24))
    stack[:, 2] = list(vectors.values())
    np.savez(path := tmp_path / "states.npz", words=words, states=stack)
    model = {"mapping": dict(zip(words, stack, strict=True)), "pair": (words, stack), "npz": path}
    row = relin.diagnose(relation, [model[container]], details=True).iloc[0]
    assert (row["verdict"], row["layer"]) == ("linear", 2)
    assert row["hits_by_layer"]["linear"][2] == relin.diagnose(relation, vectors)["hits"][0]
    assert relin.diagnose(relation, [model[container]], layer=1)["verdict"][0] == "undetected"


def test_a_head_at_one_layer_meets_a_tail_at_another(tmp_path):
    relation, vectors = planted("linear")
    stack = np.random.default_rng(0).standard_normal((200, 4, 24))
    stack[::2, 1], stack[1::2, 3] = (list(vectors.values())[side::2] for side in (0, 1))
    model = (list(vectors), stack)
    assert relin.diagnose(relation, model)["verdict"][0] == "undetected"
    row = relin.diagnose(relation, model, tail={"layer": 3}).iloc[0]
    assert (row["verdict"], row["layer"], row["options"]) == ("linear", 1, "tail: layer=3")
    assert row["similarity_hits"] < 0.1
    relin.Ranker(relation, model, tail={"layer": 3}).save(tmp_path / "r")
    loaded = relin.Ranker.load(tmp_path / "r", model)
    assert loaded.options == {"head": {"layer": 1}, "tail": {"layer": 3}}


def test_a_prompts_last_state_and_the_unembedding_are_the_models_own(decoder):
    model = transformers.AutoModelForCausalLM.from_pretrained(decoder).requires_grad_(False)
    (space,) = read_spaces([decoder], {}, Sides(**AT_THE_END))
    assert space.layers == [0, 1, 2, 3] and not space.two_spaces
    heads, tails = space.with_prompt(PROMPT).heads[2], space.tails[2]
    for head, tail in LIKES.pairs:
        ids = [WORDS.index(word) for word in f"<s> {PROMPT.format(head)}".split()]
        state = model(torch.tensor([ids]), output_hidden_states=True).hidden_states[2][0, -1]
        np.testing.assert_allclose(heads.embed([head])[0], state, atol=1e-4)
        row = model.lm_head.weight[WORDS.index(tail)]
        np.testing.assert_array_equal(tails.embed([tail])[0], row)
    assert not torch.equal(model.lm_head.weight, model.transformer.wte.weight)


def test_the_same_reading_in_python_a_command_and_a_notebook(decoder, tmp_path, capsys):
    expected = relin.diagnose(LIKES, decoder, **AT_THE_END)
    assert (
        f"head: pooling=prompt_end, template={PROMPT}; tail: layer=output" in expected["options"][0]
    )
    pd.DataFrame(LIKES.pairs, columns=["head", "tail"]).to_csv(tmp_path / "p.csv", index=False)
    flags = "--head-template prompt --head-pooling prompt_end --tail-layer output --csv - --jobs 1"
    command = ["diagnose", str(tmp_path / "p.csv"), "-m", str(decoder), "--prompt", PROMPT]
    assert main([*command, *flags.split()]) == 0
    written = AT_THE_END | {"head": {"template": PROMPT, "pooling": "prompt_end"}}
    for table in [
        pd.read_csv(io.StringIO(capsys.readouterr().out)),
        Study(LIKES, decoder, options=AT_THE_END).diagnose(jobs=1),
        relin.diagnose(LIKES, decoder, **written),
        relin.diagnose(
            LIKES, decoder, template=PROMPT, pooling="prompt_end", tail={"layer": "output"}
        ),
    ]:
        np.testing.assert_allclose(table[["hits", "explained"]], expected[["hits", "explained"]])
    assert expected["explained"][0] != relin.diagnose(LIKES, decoder)["explained"][0]


def test_a_prompt_has_an_irrelevant_one_as_its_control(tmp_path):
    folder = trained_decoder(tmp_path / "m")
    tails = {"model": random_vectors(LIKES, 32)}

    def read(template):
        return relin.diagnose(LIKES, folder, head={"template": template, **END}, tail=tails)

    own, irrelevant = read(PROMPT), read("My favourite word is {} and also")
    assert own["irrelevant_hits"][0] == irrelevant[f"{own['verdict'][0]}_hits"][0]
    assert irrelevant["irrelevant_hits"][0] == irrelevant["hits"][0] != own["hits"][0]
    assert "irrelevant prompt" in relin.describe(own)[0]
    assert "not shown to matter" in relin.describe(irrelevant)[0]
    assert "irrelevant_hits" not in relin.diagnose(LIKES, folder, template=PROMPT, **END)


def test_two_sides_that_are_read_alike_are_not_apart(decoder):
    both = relin.diagnose(LIKES, decoder, head={"layer": 1}, tail={"layer": 1})
    pd.testing.assert_frame_equal(both, relin.diagnose(LIKES, decoder, layers=1))


def test_a_tail_with_the_heads_first_token_asks_nothing(tmp_path):
    random_decoder(tmp_path / "m")
    relation = replace(LIKES, pairs=(*LIKES.pairs[4:], *((f"h{n}", f"h{n} big") for n in range(4))))
    row = relin.diagnose(relation, tmp_path / "m", **AT_THE_END).iloc[0]
    assert row["heads_asked"] == 26 and "for 4 heads a tail has the head's own" in row["note"]


def test_bad_sides_are_explained(decoder):
    for options, message in [
        ({"head": "prompt"}, "Expected options for head"),
        ({"tail": {"layr": 1}}, "option of the tail 'layr'"),
        ({"tail": {"template": "prompt"}}, "to the head alone"),
        ({"tail": {"model": "random:4", "pooling": "last"}}, "cannot be set"),
        ({"head": {"model": "random:4", "template": "prompt"}}, "Only a transformer"),
    ]:
        with pytest.raises(relin.RelinError, match=message):
            relin.diagnose(LIKES, decoder, **options)
    with pytest.raises(relin.RelinError, match="cannot be set"):
        relin.diagnose(LIKES, "random:4", pooling="last", tail={"model": "random:6"})
    with pytest.raises(relin.SweepError, match="'bare' has no prompt") as raised:
        relin.diagnose([LIKES, relin.Relation("bare", LIKES.pairs)], decoder, **AT_THE_END)
    assert list(raised.value.table["relation"]) == ["likes"]


@pytest.mark.parametrize("name", ["verdicts", "explorer"])
@pytest.mark.filterwarnings("ignore:Only verdicts read")
def test_a_notebook_shows_two_spaces(name):
    options = {"tail": {"model": "random:6"}, "jobs": 1, "control_seeds": 1}
    ran = run_notebook(name, source=one_to_one(20), models="random:4", options=options)
    shown = " ".join(output.plain for output in ran.outputs)
    assert "random:4 → random:6" in shown and not re.search(r"\bnan\b", shown, re.I)


def test_a_ranker_between_two_spaces(tmp_path):
    relation, heads, tails = two_spaces(0, size=140)
    seen, new = (relin.Relation("r", part) for part in (relation.pairs[:100], relation.pairs[100:]))
    ranker = relin.Ranker(seen, heads, tail={"model": tails})
    assert (ranker.form, ranker.operator.shape) == ("linear", (48, 32 + 48))
    ranker.save(tmp_path / "r")
    for each in [ranker, relin.Ranker.load(tmp_path / "r", heads, tail=tails)]:
        best = each.nearest(new.heads, 1)
        assert (
            list(best["head"]) == list(new.heads) and (best["tail"] == list(new.tails)).mean() > 0.9
        )
        assert each.score(new).set_index("rule")["hits"]["ranker"] == pytest.approx(
            (best["tail"] == list(new.tails)).mean()
        )
    h = unit((heads[1][100] - ranker.head_centre) / ranker.head_scale)
    t = unit((tails[1][7] - ranker.centre) / ranker.scale)
    distance = np.linalg.norm(ranker.operator @ np.append(h, t) + ranker.bias)
    assert ranker.rank("h100", ["t7"])["distance"][0] == pytest.approx(distance)


@pytest.mark.parametrize("options", [{"layer": 1, "leading_space": True}, AT_THE_END])
def test_a_loaded_ranker_knows_its_options(decoder, tmp_path, options):
    ranker = relin.Ranker(replace(LIKES, pairs=LIKES.pairs[:24]), decoder, **options)
    ranker.save(tmp_path / "r")
    for model in (None, decoder):
        loaded = relin.Ranker.load(tmp_path / "r", model)
        assert loaded.options == ranker.options
        pd.testing.assert_frame_equal(
            loaded.nearest(["h27", "h28"]), ranker.nearest(["h27", "h28"])
        )
    assert loaded.options.get("head", {"template": PROMPT})["template"] == PROMPT


@pytest.mark.slow
def test_gpt2_moves_a_country_to_the_prompts_end_at_a_late_layer(bats, hub):
    hub(GPT2)
    table = relin.diagnose(relin.load_relations().select("E01"), GPT2, details=True, **AT_THE_END)
    hits = table["hits_by_layer"][0]["linear"]
    assert hits[8] < 0.3 and hits[10] > 0.55
