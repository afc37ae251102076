"""Jacobians, states and edits on each architecture, against plain runs of the whole text."""

import numpy as np
import pytest
import torch
from decoders import PAIRS, PROMPT, SIZES, WORDS, Plain, random_decoder

from relin.decoding.maps import Frame, LanguageModel

FRAME, LAYERS = Frame(PROMPT, tuple(PAIRS[:3])), [0, 1, 2]
HEADS = ["h7", "big h8", "h9", "big big h10"]


@pytest.fixture(scope="module", params=SIZES)
def models(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    random_decoder(folder, request.param)
    return request.param, LanguageModel.named(folder).decoder, Plain(folder)


def assert_close(found, expected, tolerance=1e-4):
    expected = np.asarray(expected)
    assert abs(found - expected).max() <= tolerance * abs(expected).max()


def test_jacobians_are_torchs_own(models, monkeypatch):
    _, decoder, plain = models
    monkeypatch.setattr("relin.decoding.decoder.CPU_CHUNK", 300)  # several chunks, of unequal sizes
    found = decoder.mean_tangent([(FRAME.template, "big h8")], LAYERS)
    for layer in LAYERS:
        state, final, _ = plain.run(FRAME.examples, "big h8", layer)
        assert_close(found.jacobians[layer], plain.jacobian(FRAME.examples, "big h8", layer))
        assert_close(found.states[layer], state)
        assert_close(found.final, final)


def test_jacobians_agree_with_finite_differences(models):
    _, decoder, plain = models
    found = decoder.mean_tangent([(FRAME.template, "h7")], [1])
    state = found.states[0]
    step = np.random.default_rng(0).standard_normal(len(state)) * 2e-3 * state.std()
    up, down = (plain.run(FRAME.examples, "h7", 1, state + sign * step)[1] for sign in (1, -1))
    assert_close(found.jacobians[0] @ step, (up - down) / 2, tolerance=1e-2)


def test_batched_edits_are_those_of_whole_runs(models):
    _, decoder, plain = models
    reading = decoder.read(FRAME.template, HEADS, [1])
    rows = [3, 0, 1, 0, 2]
    states = reading.states(1)[[0, 1, 2, 3, 3]]
    edited = decoder.resume(reading, 1, rows, states)
    for row, state, final in zip(rows, states, edited, strict=True):
        own_state, own_final, _ = plain.run(FRAME.examples, HEADS[row], 1)
        assert_close(reading.states(1)[row], own_state)
        assert_close(reading.final[row], own_final)
        _, expected, logits = plain.run(FRAME.examples, HEADS[row], 1, state)
        assert_close(final, expected)
        ((token, chance),) = decoder.likeliest(final, 1)
        assert token == WORDS[logits.argmax()] == WORDS[decoder.answers(final[None])[0]]
        assert chance == pytest.approx(logits.softmax(-1).max().item(), rel=1e-3)


def test_the_prefix_is_shared_where_that_changes_nothing(models):
    kind, decoder, _ = models
    shared = decoder.read(FRAME.template, HEADS, [1]).prefix.length
    assert shared == (0 if kind in ("bloom", "gemma3_text") else 17)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_bfloat16(tmp_path, kind):
    random_decoder(tmp_path, kind, initializer_range=0.1)
    decoder = LanguageModel.named(tmp_path, dtype="bfloat16", device="cpu").decoder
    assert decoder.whole.dtype == torch.bfloat16 and decoder.shares_prefix
    found, expected = (
        d.mean_tangent([(FRAME.template, "h7")], [1])
        for d in (decoder, LanguageModel.named(tmp_path).decoder)
    )
    assert_close(found.jacobians, expected.jacobians, tolerance=0.1)
    assert not np.allclose(found.jacobians, expected.jacobians, rtol=1e-4)


def test_an_adapter_is_applied(tmp_path):
    import peft

    model = random_decoder(tmp_path / "base", "llama")
    config = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(model, config)
    adapted.peft_config["default"].base_model_name_or_path = str(tmp_path / "base")
    adapted.save_pretrained(tmp_path / "adapter")
    adapted.merge_and_unload().save_pretrained(tmp_path / "merged")
    decoder = LanguageModel.named(tmp_path / "adapter").decoder
    found = decoder.mean_tangent([(FRAME.template, "h7")], [1])
    assert_close(found.jacobians[0], Plain(tmp_path / "merged").jacobian(FRAME.examples, "h7", 1))
