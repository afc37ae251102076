"""The map as an object."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from decoders import LIKES, WORDS, Plain, random_decoder

import relin
from relin import LinearMap


@pytest.fixture(scope="module")
def fitted(trained):
    return LinearMap.fit(LIKES, trained, layer=0, rank=4)


def assert_top(table, column, logits):
    chances, tokens = logits.softmax(-1).topk(len(table))
    assert table[column].tolist() == [WORDS[token] for token in tokens]
    np.testing.assert_allclose(table[f"{column}_probability"], chances, rtol=1e-2)


def test_it_predicts_and_edits_as_plain_runs_do(fitted, trained):
    plain = Plain(trained)
    weight, bias = plain.affine(fitted.examples, 0)
    np.testing.assert_allclose(fitted.weight, weight, atol=1e-4 * abs(weight).max())
    np.testing.assert_allclose(fitted.bias, bias, atol=1e-4 * abs(bias).max())
    s, z, logits = plain.run(fitted.examples, "h1", 0)
    for beta in (2.25, 1):
        predicted = replace(fitted, beta=beta).predict("h1", top=3)
        assert_top(predicted, "model", logits)
        assert_top(predicted, "map", plain.decode(beta * weight @ s.numpy() + bias))

    left, singular, right = np.linalg.svd(weight)
    change = (plain.run(fitted.examples, "h2", 0)[1] - z).numpy()
    state = s.numpy() + (right[:4].T / singular[:4]) @ left[:, :4].T @ change
    edited = fitted.edit("h1", "h2", top=3)
    assert_top(edited, "before", logits)
    assert_top(edited, "after", plain.run(fitted.examples, "h1", 0, state)[2])


def test_a_saved_map_works_as_before(fitted, tmp_path, cache, monkeypatch):
    fitted.save(path := tmp_path / "likes.map")
    with np.load(path, allow_pickle=False) as arrays:
        assert {arrays[name].dtype.kind for name in arrays} == {"f", "U"}
    loaded = LinearMap.load(path)
    assert repr(loaded) == repr(fitted)
    edited = loaded.edit("h1", "h2")
    monkeypatch.setattr("transformers.PreTrainedModel.from_pretrained", None)  # it is cached
    pd.testing.assert_frame_equal(LinearMap.load(path).edit("h1", "h2"), edited)
    np.testing.assert_array_equal(loaded.weight, fitted.weight)


def test_a_map_runs_only_on_its_own_decoder(fitted, trained, tmp_path):
    replace(fitted, model=str(tmp_path / "gone")).save(path := tmp_path / "likes.npz")
    with pytest.raises(relin.RelinError, match="no longer at"):
        LinearMap.load(path).predict("h1")
    moved = shutil.copytree(trained, tmp_path / "moved")
    pd.testing.assert_frame_equal(LinearMap.load(path, moved).predict("h1"), fitted.predict("h1"))
    random_decoder(moved, hidden_size=32)
    with pytest.raises(relin.RelinError, match="fitted to revision"):
        LinearMap.load(path, moved).predict("h1")


def test_another_file_is_refused(fitted, tmp_path):
    np.savez(tmp_path / "pickled.npz", weight=fitted.weight, bias=fitted.bias, about={"a": 1})
    np.save(tmp_path / "array.npy", fitted.weight)
    fitted.save(cut := tmp_path / "cut.npz")
    cut.write_bytes(cut.read_bytes()[:200])
    (tmp_path / "empty").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(relin.RelinError, match="is not a map"):
            LinearMap.load(path)
    with pytest.raises(relin.RelinError, match="Cannot read"):
        LinearMap.load(tmp_path / "absent.npz")


def test_bad_input_is_explained(fitted, trained):
    two = relin.RelationSet([LIKES, replace(LIKES, name="again")])
    for call, message in [
        (lambda: LinearMap.fit(two, trained, layer=0), "one relation, got 2"),
        (lambda: LinearMap.fit(LIKES, trained, layer="all"), "one layer"),
        (lambda: fitted.predict("h1", top=0), "top of 1 or more"),
        (lambda: replace(fitted, rank=0), "rank of 1 or more"),
    ]:
        with pytest.raises(relin.RelinError, match=message):
            call()


def test_it_takes_many_heads_and_never_answers_with_one(fitted, trained):
    for many, alone in [
        (fitted.predict(["h1", "h2"]), fitted.predict("h2")),
        (fitted.edit(["h1", "h2"], "h3"), fitted.edit("h2", "h3")),
    ]:
        own = many[many["head"] == "h2"].drop(columns="head")
        pd.testing.assert_frame_equal(own, alone, rtol=1e-3)
    echo = replace(fitted, weight=np.eye(32, dtype="f4"), bias=np.zeros(32, dtype="f4"))
    plain = Plain(trained)
    logits = plain.decode(fitted.beta * plain.run(fitted.examples, "h1", 0)[0])
    likeliest = [WORDS[token] for token in logits.argsort(descending=True)]
    assert "h1" in likeliest[:5]
    assert list(echo.predict("h1")["map"]) == [word for word in likeliest if word != "h1"][:5]


def test_the_steering_vector_is_the_edit_and_steers_as_a_plain_hook_does(fitted, trained):
    plain, vector = Plain(trained), fitted.steering_vector("h1", "h2")
    state = plain.run(fitted.examples, "h1", 0)[0].numpy() + vector
    assert_top(fitted.edit("h1", "h2"), "after", plain.run(fitted.examples, "h1", 0, state)[2])

    def continuation(step):
        ids = [WORDS.index(word) for word in ["<s>", "big", "h1", "likes", "a"]]
        at_head = torch.from_numpy(step) * (torch.arange(9) == 2)[:, None]
        with plain.blocks[0].register_forward_pre_hook(
            lambda _, given: (given[0] + at_head[: len(ids)], *given[1:])
        ):
            for _ in range(3):
                ids.append(int(plain.model(torch.tensor([ids])).logits[0, -1].argmax()))
        return [WORDS[token] for token in ids[5:]]

    steps = [0 * vector, vector, *np.random.default_rng(0).standard_normal((4, 32), dtype="f4")]
    found = [fitted.steer("big {} likes a", "h1", each, 3) for each in [None, "h2", *steps[2:]]]
    assert [text.split() for text in found] == list(map(continuation, steps))
    assert len(set(found)) > 1


def test_a_decoder_in_memory_gives_the_same_map_and_table(fitted, trained, tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained(trained)
    held = model, transformers.AutoTokenizer.from_pretrained(trained)
    in_memory = LinearMap.fit(LIKES, held, layer=0, rank=4)
    np.testing.assert_allclose(in_memory.weight, fitted.weight, atol=1e-4)
    assert list(relin.lre(LIKES, held)["value"]) == list(relin.lre(LIKES, trained)["value"])
    assert all(w.requires_grad and w.grad is None for w in model.parameters())
    in_memory.save(path := tmp_path / "map.npz")
    for each in [replace(in_memory, rank=4), LinearMap.load(path, held)]:
        pd.testing.assert_frame_equal(each.edit("h1", "h2"), fitted.edit("h1", "h2"), rtol=1e-2)
    with pytest.raises(relin.RelinError, match="was in memory"):
        LinearMap.load(path).predict("h1")
    model.transformer.ln_f.bias.data += 1
    with pytest.raises(relin.RelinError, match="was not fitted to"):
        LinearMap.load(path, held)


def test_a_map_is_refused_a_model_that_was_trained_further(fitted, trained, tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained(trained)
    model.config._commit_hash = fitted.revision  # as if it came from the hub
    held = model, transformers.AutoTokenizer.from_pretrained(trained)
    fitted.save(path := tmp_path / "map.npz")
    found = LinearMap.load(path, held).predict("h1")
    pd.testing.assert_frame_equal(found, fitted.predict("h1"), rtol=1e-2)
    model.transformer.ln_f.bias.data[0] += 1e-3
    with pytest.raises(relin.RelinError, match="was not fitted to"):
        LinearMap.load(path, held)


def test_a_word_that_the_tokenizer_cannot_spell_is_no_example_and_no_head(fitted, trained):
    more = replace(LIKES, pairs=[*LIKES.pairs, *((f"x{n}", "t0") for n in range(30))])
    assert LinearMap.fit(more, trained, layer=0).examples == fitted.examples
    with pytest.raises(relin.RelinError, match="cannot spell the head 'x1'"):
        fitted.predict("x1")
    with pytest.raises(relin.RelinError, match="cannot spell, such as 'x1'"):
        LinearMap.fit(replace(LIKES, pairs=[("x1", "t0")]), trained, layer=0)


@pytest.mark.slow
def test_gpt2_is_steered_in_prompts_that_the_map_was_not_fitted_on(bats, hub):
    hub(gpt2 := "openai-community/gpt2")
    language = LinearMap.fit(relin.load_relations().select("E02"), gpt2, layer=7)
    prompts = ["People in {} speak", "I grew up in {}, so my mother tongue is"]
    prompts += ["Newspapers in {} are written in", "Schools in {} teach in"]
    vector = language.steering_vector("Germany", "Brazil")
    random = np.random.default_rng(0).standard_normal((3, len(vector)))
    random *= np.linalg.norm(vector) / np.linalg.norm(random, axis=1, keepdims=True)
    plain, steered, *others = (
        np.array([language.steer(prompt, "Germany", step, 3) for prompt in prompts])
        for step in [None, vector, *random]
    )
    assert (steered != plain).mean() > (np.array(others) != plain).mean()
    assert "Portuguese" in "".join(steered) and "Portuguese" not in "".join(np.ravel(others))


def test_side_effects_are_those_of_plain_runs(fitted, trained):
    """With another seed the same facts follow other examples, and so stand in another prompt."""
    table, plain = fitted.side_effects(LIKES, seed=1), Plain(trained)
    examples = LinearMap.fit(LIKES, trained, layer=0, seed=1).examples
    assert set(table["edit"]) == {"steered", "random", "swap"}
    assert not set(table["head"]) & {head for head, _ in (*examples, *fitted.examples)}

    def answer(shown, head, state=None):
        return int(plain.run(shown, head, 0, state)[2].argmax())

    for row in table.query("edit != 'random'").itertuples():
        found = []
        for shown in (fitted.examples, examples):
            own, other = (plain.run(shown, head, 0)[0].numpy() for head in (row.head, row.target))
            steered = own + fitted.steering_vector(row.head, row.target)
            after = answer(shown, row.head, other if row.edit == "swap" else steered)
            found.append((after == answer(shown, row.target), after != answer(shown, row.head)))
        assert (row.works, row.moved, row.changed) == (found[0][0], *found[1])
    assert table.query("edit == 'steered'")["moved"].nunique() == 2


def test_a_relation_that_the_model_does_not_know_has_no_side_effects(fitted):
    false = relin.Relation("false", [(f"h{n}", "big") for n in range(20)], prompts=LIKES.prompts)
    assert fitted.side_effects(false).empty
