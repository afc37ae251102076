"""A checkpoint gives the vectors that its makers mean, under its own revision, or is refused."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from decoders import LIKES, random_decoder
from tiny_models import BYTES, SIZES, edit_json, mistral, saved

import relin
from helpers import tiny_model
from relin import storage
from relin.decoding.maps import LanguageModel
from relin.embeddings.network import Network

CHANGED = "has changed since relin was given its folder"


def as_sentence_model(folder):
    modules = [("", "Transformer"), ("pool", "Pooling")]
    listed = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (path, kind) in enumerate(modules)
    ]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "pool").mkdir()
    (folder / "pool/config.json").write_text('{"word_embedding_dimension": 16}')
    return folder


def with_large_scores(folder):
    """As Pythia's are: a large part of each attention score is the same for all keys."""
    model = random_decoder(folder, "gpt_neox", rotary_pct=0.0)
    with torch.no_grad():
        for block in model.gpt_neox.layers:
            block.attention.query_key_value.bias.view(4, 3, 4)[:, :2, 3] = 512
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_precision_that_scrambles_the_attention_is_refused(tmp_path, dtype):
    model = with_large_scores(tmp_path)
    held = model.to(getattr(torch, dtype)), transformers.AutoTokenizer.from_pretrained(tmp_path)
    for compute in (relin.score, relin.diagnose):
        with pytest.raises(relin.RelinError, match=f"rounding to {dtype}.*--dtype float32"):
            compute(LIKES, tmp_path, dtype=dtype)
    for compute in (relin.score, relin.lre):
        with pytest.raises(relin.RelinError, match=f"rounding to {dtype}.*dtype=torch.float32"):
            compute(LIKES, held)
    with pytest.raises(relin.RelinError, match=f"rounding to {dtype}"):
        relin.load_embedder(as_sentence_model(tmp_path), dtype=dtype).embed(["h1"])


@pytest.mark.slow
def test_pythia_is_refused_in_bfloat16_and_right_in_float16(hub):
    pythia, words = "EleutherAI/pythia-160m", ["cat", "dog", "Paris", "seven", "red", "walked"]
    with pytest.raises(relin.RelinError, match="rounding to bfloat16"):
        hub(pythia, dtype="bfloat16").embed(words)
    full, half = (hub(pythia, dtype=dtype).embed(words) for dtype in ("float32", "float16"))
    assert np.linalg.norm(half - full) < 0.05 * np.linalg.norm(full - full.mean(axis=0))


def test_a_tokenizer_that_transformers_calls_wrong_is_mended(tmp_path, tiny):
    wrong, right = mistral(tmp_path / "wrong", tiny), mistral(tmp_path / "right", tiny, merges=[])
    held = [
        kind.from_pretrained(wrong) for kind in (transformers.AutoModel, transformers.AutoTokenizer)
    ]
    assert held[1].tokenize("aB") == ["aB"]
    expected = relin.load_embedder(right).embed(["aB"])
    for _ in ("computed", "cached"):
        np.testing.assert_array_equal(relin.load_embedder(wrong).embed(["aB"]), expected)
    assert LanguageModel.named(wrong).decoder.tokenizer.tokenize("aB") == ["a", "B"]
    with pytest.raises(relin.RelinError, match="fix_mistral_regex=True"):
        relin.load_embedder(tuple(held)).embed(["aB"])
    own = [relin.load_embedder(as_sentence_model(each)).embed(["aB"]) for each in (wrong, right)]
    np.testing.assert_array_equal(*own)


@pytest.mark.parametrize(
    ("file", "classes"),
    [
        ("config.json", {"AutoModel": "own.Model"}),
        ("config.json", {"AutoModel": "modeling_roberta.RobertaModel"}),
        ("config.json", {"AutoConfig": "own.Config"}),
        ("tokenizer_config.json", {"AutoTokenizer": ["own.Tokenizer", None]}),
    ],
)
def test_a_checkpoints_own_code_is_not_skipped(tmp_path, tiny, file, classes):
    edit_json(shutil.copytree(tiny, folder := tmp_path / "own") / file, auto_map=classes)
    for use in (relin.load_embedder, lambda model: relin.lre(LIKES, model)):
        with pytest.raises(relin.RelinError, match=r"ships its own code.*--trust-remote-code"):
            use(folder)
    trusted = relin.load_embedder(folder, trust_remote_code=True)
    assert trusted.label.options == "trust_remote_code=True"


def test_own_code_runs_though_it_has_the_model_only_under_a_head(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "m"))
    monkeypatch.syspath_prepend(tmp_path)  # so that the path that transformers adds is undone
    random_decoder(folder := tmp_path / "own", "llama")
    plain = relin.load_embedder(folder).embed(["h1"])
    (folder / "own.py").write_text(
        "import transformers\nclass Model(transformers.LlamaForCausalLM):\n"
        "    def __init__(self, config):\n        super().__init__(config)\n"
        "        self.model.norm.register_forward_hook(lambda _, __, state: -state)\n"
    )
    edit_json(folder / "config.json", auto_map={"AutoModelForCausalLM": "own.Model"})
    found = relin.load_embedder(folder, trust_remote_code=True).embed(["h1"])
    np.testing.assert_allclose(found, -plain, atol=1e-5)


@pytest.mark.filterwarnings("error::relin.errors.RelinWarning")
def test_code_that_its_makers_moved_into_transformers_needs_no_flag(tmp_path, tiny):
    saved(tmp_path, transformers.Phi3ForCausalLM, transformers.Phi3Config(**SIZES, **BYTES), tiny)
    expected = relin.load_embedder(tmp_path).embed(["cat"])
    classes = {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"}
    edit_json(tmp_path / "config.json", auto_map=classes)
    np.testing.assert_array_equal(relin.load_embedder(tmp_path).embed(["cat"]), expected)


def test_a_folder_that_is_saved_over_does_not_poison_the_cache(tmp_path, cache):
    folder = tiny_model(tmp_path / "model")
    copy, held = shutil.copytree(folder, tmp_path / "copy"), relin.load_embedder(folder)
    (folder / "training.log").write_text("no part of the model")
    held.embed(["dog"])
    unloaded = relin.load_embedder(folder)
    new = tiny_model(tmp_path / "new", seed=1)
    shutil.copyfile(new / "model.safetensors", folder / "model.safetensors")
    for embedder in (unloaded, held):
        with pytest.raises(relin.RelinError, match=f"model.safetensors {CHANGED}"):
            embedder.embed(["cat"])
    old, now, expected = (relin.load_embedder(each).embed(["cat"]) for each in (copy, folder, new))
    assert not np.allclose(old, now)
    np.testing.assert_array_equal(now, expected)


@pytest.mark.parametrize("part", ["tokenizer", "unembedding", "sentence", "adapter", "base", "lre"])
def test_no_part_of_a_model_is_loaded_from_a_folder_that_was_saved_over(tmp_path, cache, part):
    model = random_decoder(base := tmp_path / "base")
    config = peft.LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True)
    if part in ("adapter", "base"):
        adapted = peft.get_peft_model(transformers.AutoModel.from_pretrained(base), config)
        adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
        use = relin.load_embedder(tmp_path / "adapter").embed
    elif part == "lre":
        relin.LinearMap.fit(LIKES, base, layer=1)
        use = relin.LinearMap.fit(LIKES, base, layer=1).predict  # from the cache, with no model
    elif part == "sentence":
        use = relin.load_embedder(as_sentence_model(base)).embed
    else:
        embedder = relin.load_embedder(base, layer="output")
        embedder.tokens(["h2"] if part == "unembedding" else [])
        use = embedder.tokens if part == "tokenizer" else embedder.embed

    if part == "adapter":
        edit_json(tmp_path / "adapter/adapter_config.json", lora_alpha=99)
    elif part == "tokenizer":
        edit_json(base / "tokenizer.json", normalizer={"type": "Lowercase"})
    else:
        torch.nn.init.normal_(model.lm_head.weight)
        model.save_pretrained(base)
    with pytest.raises(relin.RelinError, match=CHANGED):
        use(["h1"])


@pytest.mark.parametrize("library", ["transformers", "tokenizers", "torch"])
def test_another_version_of_a_library_computes_again(tmp_path, tiny, cache, monkeypatch, library):
    def runs():
        for each in vars(storage).values():  # as in a new process
            getattr(each, "cache_clear", bool)()
        relin.load_embedder(tiny).embed(["cat"])
        return len(calls)

    calls, run = [], Network.run
    monkeypatch.setattr(Network, "run", lambda *given: calls.append(1) or run(*given))
    assert [runs(), runs()] == [1, 1]
    (installed := tmp_path / f"{library}-99.dist-info").mkdir()
    (installed / "METADATA").write_text(f"Name: {library}\nVersion: 99\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        upgraded = runs()
    assert [upgraded, runs()] == [2, 2]


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2"])
def test_a_tied_checkpoint_with_no_head_has_no_unembedding(tmp_path, kind):
    folder = tiny_model(tmp_path / "model", kind)
    with pytest.raises(relin.RelinError, match="has no unembedding"):
        relin.load_embedder(folder, layer="output").embed(["cat"])
    if kind == "gpt2":
        with pytest.raises(relin.RelinError, match="predicts no token"):
            relin.lre(LIKES, folder, layers=1)


@pytest.mark.parametrize("tied", [True, False])
def test_the_untrained_control_is_tied_as_the_model_is(tmp_path, tiny, tied):
    config = transformers.BertConfig(**SIZES, **BYTES, tie_word_embeddings=tied)
    saved(tmp_path, transformers.BertForMaskedLM, config, tiny)
    tables = [relin.load_embedder(tmp_path, layer=layer) for layer in ("input", "output")]
    assert np.array_equal(*(each.embed(["c"]) for each in tables)) == tied
    assert np.array_equal(*(each.untrained().embed(["c"]) for each in tables)) == tied
