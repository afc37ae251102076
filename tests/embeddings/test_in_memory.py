"""A model that the user holds, and the same architecture with random weights."""

import numpy as np
import pytest
import torch
import transformers
from decoders import LIKES, WORDS, random_decoder

import relin
from relin.kit import draw_ladder

NUMBERS = ["hits", "linear_hits", "similarity_hits", "tokens_hits", "explained"]
AT_THE_END = {"head": {"template": "prompt", "pooling": "prompt_end"}, "tail": {"layer": "output"}}


@pytest.fixture
def folder(tmp_path):
    random_decoder(tmp_path / "decoder", resid_pdrop=0.5)
    return tmp_path / "decoder"


@pytest.fixture
def held(folder):
    """As in the middle of training: with dropout on, and gradients."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).train()
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def state_of(model):
    modules = [
        (m.training, list(m._forward_hooks), list(m._forward_pre_hooks), sorted(vars(m)))
        for m in model.modules()
    ]
    weights = [(w.requires_grad, w.grad, w.detach().numpy().tobytes()) for w in model.parameters()]
    return modules, weights, model.config.to_dict(), model.config._attn_implementation


@pytest.mark.parametrize("options", [{}, AT_THE_END])
def test_it_gives_the_numbers_of_its_folder_and_is_left_as_it_was(folder, held, options, cache):
    before = state_of(held[0])
    found = relin.diagnose(LIKES, [held], **options)
    assert not list(cache.glob("vectors/*")) and state_of(held[0]) == before
    np.testing.assert_allclose(
        found[NUMBERS], relin.diagnose(LIKES, folder, **options)[NUMBERS], atol=1e-6
    )
    assert found["model"][0] == "decoder in memory"


def test_a_changed_weight_gives_new_numbers(held):
    embedder = relin.load_embedder(held)

    def numbers():
        fitted = relin.LinearMap.fit(LIKES, held, layer=0)
        scores = relin.score(LIKES, held, "ocs", controls=[])["value"]
        return (
            embedder.embed(["h1"]),
            relin.diagnose(LIKES, held)["explained"],
            scores,
            fitted.weight,
        )

    before = numbers()
    assert all(map(np.array_equal, before, numbers()))
    with torch.no_grad():
        held[0].transformer.wpe.weight[1:3, 3] += 5
    assert not any(map(np.array_equal, before, numbers()))


def test_hooks_take_effect_and_stay(held):
    model, _ = held
    model.transformer.h[0].mlp.register_forward_hook(lambda _, __, output: 9 * output.flip(-1))
    before = state_of(model)
    found = relin.load_embedder(held, layer=2, template="the big {}").embed(["h1", "h2"])
    assert state_of(model) == before
    ids = torch.tensor([[WORDS.index(w) for w in f"<s> the big {h}".split()] for h in ("h1", "h2")])
    expected = model.eval()(ids, output_hidden_states=True).hidden_states[2][:, -1]
    np.testing.assert_allclose(found, expected.detach(), atol=1e-5)


def test_an_adapter_takes_effect_while_it_is_on(held):
    import peft

    plain = relin.load_embedder(held).embed(["h1"])
    config = peft.LoraConfig(
        target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False
    )
    adapted = peft.get_peft_model(held[0], config)
    embedder = relin.load_embedder((adapted, held[1]))
    assert abs(embedder.embed(["h1"]) - plain).max() > 0.01
    with adapted.disable_adapter():
        np.testing.assert_allclose(embedder.embed(["h1"]), plain, atol=1e-6)


def test_what_cannot_be_done_in_memory_is_explained(held):
    for call, message in [
        (lambda: relin.diagnose(LIKES, held[0]), r"\(model, tokenizer\)"),
        (lambda: relin.diagnose(LIKES, held, dtype="bfloat16"), "Cannot set dtype"),
        (lambda: relin.lre(LIKES, held, jobs=2), "cannot be sent to workers"),
        (lambda: relin.lre(LIKES, (held[0].transformer, held[1])), "predicts no token"),
    ]:
        with pytest.raises(relin.RelinError, match=message):
            call()


@pytest.mark.parametrize("options", [{}, AT_THE_END])
def test_the_untrained_control_is_the_architecture_with_new_weights(folder, held, options):
    torch.manual_seed(0)
    fresh = transformers.AutoModelForCausalLM.from_config(held[0].config)
    torch.manual_seed(1)
    for weight in held[0].parameters():
        torch.nn.init.normal_(weight, std=0.3)
    state = torch.get_rng_state()
    table = relin.diagnose(LIKES, held, controls="untrained", details=True, **options)
    assert torch.equal(state, torch.get_rng_state())
    expected = relin.diagnose(LIKES, (fresh, held[1]), **options).iloc[0]
    row = table.iloc[0]
    assert row["untrained_hits"] == pytest.approx(expected["linear_hits"])
    control = relin.score(LIKES, held, "ocs", controls="untrained")["untrained"][0]
    assert control == pytest.approx(relin.score(LIKES, (fresh, held[1]), "ocs")["value"][0])
    assert row["over_untrained_hits_low"] < row["hits"] - row["untrained_hits"]
    assert "untrained" in relin.describe(table)[0]
    assert "untrained" in draw_ladder(table).axes[0].get_legend_handles_labels()[1]


def test_only_a_network_can_be_untrained(tiny):
    with pytest.warns(relin.RelinWarning, match="untrained is not run"):
        table = relin.score(LIKES, [tiny, "random:8"], "ocs", controls="untrained")
    assert list(table["untrained"].notna()) == [True, False]
    with pytest.warns(relin.RelinWarning, match="untrained is not run"):
        table = relin.diagnose(LIKES, [tiny, "random:8"], controls=["untrained", "shuffled"])
    assert list(table["untrained_hits"].notna()) == [True, False]
    assert table["shuffled_hits"].max() < 0.3
