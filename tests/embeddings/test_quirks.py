"""Checkpoints that a plain reading gets wrong give transformers' own states, or a clear word."""

import gzip
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from tiny_models import BYTES, SIZES, edit_json, saved, states_of

import relin
from helpers import one_to_one
from relin.decoding.maps import LanguageModel
from relin.embeddings import architectures

CAT = [0, 69, 67, 86]  #: after the start token, in the tokenizer of `tiny`
TEXT = SIZES | BYTES | {"num_key_value_heads": 2, "initializer_range": 0.3}
VISION = SIZES | {"image_size": 8, "patch_size": 4}
PAIRS = one_to_one(12)


def decoder(folder, tiny, kind, auto=transformers.AutoModelForCausalLM, **settings):
    """Save it with a tokenizer that adds no token of its own."""
    config = transformers.AutoConfig.for_model(kind, **settings)
    model = saved(folder, auto.from_config, config, tiny)
    edit_json(folder / "tokenizer.json", post_processor=None)
    return model


def logits_in_lre(folder, template="{}"):
    found = LanguageModel.named(folder).decoder
    return next(found._logits(found.read(template, ["cat"], []).final))[0]


def adapted(folder, config):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder / "base")
    model = peft.get_peft_model(model, config)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.3 * torch.randn_like(weight) * weight.requires_grad
    model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    return model.eval().requires_grad_(False)


@pytest.mark.parametrize("kind", ["mamba", "falcon_mamba", "mamba2", "rwkv"])
def test_a_layer_of_a_recurrent_model_is_what_enters_that_block(tmp_path, tiny, kind):
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_heads": 4, "head_dim": 8}
    model = decoder(tmp_path, tiny, kind, **sizes, **BYTES, n_groups=1, chunk_size=8).base_model
    entering = []
    for block in getattr(model, "layers", None) or model.blocks:
        block.register_forward_pre_hook(lambda _, given: entering.append(given[0][0].numpy()))
    last = states_of(model, CAT, use_cache=False)[-1]
    for layer, expected in enumerate([*entering, last]):
        found = relin.load_embedder(tmp_path, layer=layer).embed(["cat"])[0]
        np.testing.assert_allclose(found, expected[1:].mean(0), atol=1e-4)


def test_longrope_scales_by_the_length_of_the_whole_text(tmp_path, tiny):
    rope = {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
    lengths = {"max_position_embeddings": 64, "original_max_position_embeddings": 10}
    model = decoder(tmp_path, tiny, "phi3", **TEXT, **lengths, rope_scaling=rope)
    ids = [0, *[70] * 8, *CAT[1:], 70, 70]
    found = relin.load_embedder(tmp_path, template="dddddddd{}dd")
    with pytest.warns(relin.RelinWarning, match="changes nothing"):
        vector = found.embed(["cat"])[0]
    np.testing.assert_allclose(vector, states_of(model.model, ids)[-1][9:12].mean(0), atol=1e-4)
    expected = model(torch.tensor([ids])).logits[0, -1].detach()
    np.testing.assert_allclose(logits_in_lre(tmp_path, "dddddddd{}dd"), expected, atol=1e-4)


def test_the_start_token_is_that_of_the_text_model(tmp_path, tiny):
    text = TEXT | {"rope_scaling": {"rope_type": "default", "mrope_section": [1, 1, 2]}}
    vision = {"depth": 1, "embed_dim": 16, "hidden_size": 16, "num_heads": 2}
    auto = transformers.AutoModelForImageTextToText
    model = decoder(tmp_path, tiny, "qwen2_vl", auto, text_config=text, vision_config=vision)
    edit_json(tmp_path / "tokenizer_config.json", bos_token=None, additional_special_tokens=["<s>"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert architectures.start_token(tokenizer, model.config, tokenizer.added_tokens_decoder) == 0
    expected = states_of(model.model, CAT)[-1][1:].mean(0)
    np.testing.assert_allclose(relin.load_embedder(tmp_path).embed(["cat"])[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "text", "vision"),
    [
        ("llava", {"model_type": "llama"}, {"model_type": "clip_vision_model"}),
        ("mistral3", {"model_type": "mistral"}, {"model_type": "pixtral", "head_dim": 8}),
        (
            "llama4",
            {"head_dim": 8, "intermediate_size_mlp": 32, "num_local_experts": 2},
            {"vision_output_dim": 16, "projector_input_dim": 16, "projector_output_dim": 16},
        ),
    ],
)
def test_lre_reads_the_decoder_of_a_model_that_sees(tmp_path, tiny, kind, text, vision):
    parts = {"text_config": TEXT | text, "vision_config": VISION | vision}
    model = decoder(tmp_path, tiny, kind, transformers.AutoModelForImageTextToText, **parts)
    expected = model(torch.tensor([CAT])).logits[0, -1].detach()
    np.testing.assert_allclose(logits_in_lre(tmp_path), expected, atol=1e-4)
    tangent = LanguageModel.named(tmp_path).decoder.mean_tangent([("{} is", "cat")], [1])
    assert tangent.jacobians.any()


def test_lre_says_why_it_cannot_read_gemma_3n(tmp_path, tiny):
    sizes = {"vocab_size_per_layer_input": 259, "hidden_size_per_layer_input": 4, "head_dim": 8}
    sizes |= {"num_kv_shared_layers": 0, "laurel_rank": 2, "activation_sparsity_pattern": [0.0] * 2}
    decoder(tmp_path, tiny, "gemma3n_text", **TEXT, **sizes)
    with pytest.raises(relin.RelinError, match="Expected one state for each token"):
        logits_in_lre(tmp_path)


@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
@pytest.mark.parametrize(
    ("kind", "settings", "config"),
    [
        ("llama", {"tie_word_embeddings": True}, peft.LoraConfig(target_modules=["embed_tokens"])),
        (
            "mixtral",
            {"num_local_experts": 2},
            peft.LoraConfig(target_modules=["v_proj"], target_parameters=["experts.down_proj"]),
        ),
        ("mixtral", {"num_local_experts": 2}, peft.LoraConfig(target_modules=["v_proj"])),
    ],
    ids=["tied", "experts", "beside experts"],
)
def test_an_adapter_gives_what_peft_gives(tmp_path, tiny, kind, settings, config):
    decoder(tmp_path / "base", tiny, kind, **TEXT, **settings)
    output = adapted(tmp_path, config)(torch.tensor([CAT]), output_hidden_states=True)
    np.testing.assert_allclose(logits_in_lre(tmp_path / "adapter"), output.logits[0, -1], atol=1e-3)
    found = relin.load_embedder(tmp_path / "adapter").embed(["cat"])[0]
    np.testing.assert_allclose(found, output.hidden_states[-1][0, 1:].mean(0), atol=1e-3)


def test_vera_is_refused_by_name_and_read_in_memory(tmp_path, tiny):
    decoder(tmp_path / "base", tiny, "llama", **TEXT)
    model = adapted(tmp_path, peft.VeraConfig(r=4, target_modules=["v_proj"]))
    with pytest.raises(relin.RelinError, match=r"VERA.*give it as \(model, tokenizer\)"):
        logits_in_lre(tmp_path / "adapter")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "base")
    expected = model(torch.tensor([CAT])).logits[0, -1]
    np.testing.assert_allclose(logits_in_lre((model, tokenizer)), expected, atol=1e-3)


def test_quantised_weights_are_not_loaded_without_their_scales(tmp_path, tiny):
    decoder(tmp_path, tiny, "llama", **TEXT)
    edit_json(tmp_path / "config.json", quantization_config={"quant_method": "modelopt"})
    for read in [logits_in_lre, lambda folder: relin.load_embedder(folder).embed(["cat"])]:
        with pytest.raises(relin.RelinError, match="quantised by 'modelopt'"):
            read(tmp_path)


@pytest.mark.parametrize("compute", [relin.score, relin.diagnose])
def test_two_names_for_the_same_weights(tmp_path, tiny, compute, recwarn):
    shutil.copytree(tiny, tmp_path / "copy")
    edit_json(tmp_path / "copy/config.json", step=1000)
    decoder(tmp_path / "other", tiny, "llama", **TEXT)
    compute(PAIRS, [tiny, tmp_path / "other", tmp_path / "copy"])
    (said,) = (str(each.message) for each in recwarn if "same weights" in str(each.message))
    assert said.startswith("copy") and "as tiny" in said


def test_layers_of_two_widths(tmp_path, tiny):
    sizes = {"ffn_dim": 32, "word_embed_proj_dim": 8, "do_layer_norm_before": False}
    model = decoder(tmp_path, tiny, "opt", **SIZES, **BYTES, **sizes).model
    found = relin.diagnose(PAIRS, tmp_path, leading_space=False, details=True).iloc[0]
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    last = {w: states_of(model, [0, *tokenizer(w).input_ids])[-1][1:].mean(0) for w in PAIRS.words}
    expected = relin.diagnose(PAIRS, last).iloc[0]
    for rule in ["similarity", "offset", "linear"]:
        assert found["hits_by_layer"][rule][2] == pytest.approx(expected[f"{rule}_hits"], abs=1e-6)


@pytest.mark.parametrize("name", ["v.bin.gz", "v.bin"])
def test_a_link_to_a_file_with_another_name(tmp_path, name):
    vector = np.array([0.1, -2e-9], dtype="f4")
    content = b"1 2\ncat " + vector.tobytes()
    (tmp_path / "3fa9").write_bytes(gzip.compress(content) if ".gz" in name else content)
    (tmp_path / name).symlink_to(tmp_path / "3fa9")
    np.testing.assert_array_equal(relin.load_embedder(tmp_path / name).embed(["cat"])[0], vector)
