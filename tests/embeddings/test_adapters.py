"""A PEFT adapter gives the vectors that peft gives, or is refused."""

import copy
import shutil
import sys

import numpy as np
import peft
import pytest
import safetensors.torch
import torch
import transformers
from tiny_models import BYTES, SIZES, edit_json, saved, states_of

import relin
from helpers import tiny_model

QUERY = {"target_modules": ["query"]}
ADAPTERS = {
    "bare": ("RobertaModel", peft.LoraConfig(**QUERY)),
    "classifier": ("RobertaForSequenceClassification", peft.LoraConfig(task_type="SEQ_CLS")),
    "decoder": ("LlamaForCausalLM", peft.LoraConfig(task_type="CAUSAL_LM", use_dora=True)),
    "table": ("LlamaForCausalLM", peft.LoraConfig(target_modules=["embed_tokens", "lm_head"])),
    "whole table": ("LlamaForCausalLM", peft.LoraConfig(modules_to_save=["embed_tokens"])),
    "new tokens": ("LlamaForCausalLM", peft.LoraConfig(trainable_token_indices=[67, 69])),
    "biases": ("RobertaForMaskedLM", peft.LoraConfig(bias="all", **QUERY)),
    "pattern": ("LlamaForCausalLM", peft.LoraConfig(target_modules=r"model\.layers\.0\..*v_proj")),
    "scales": ("LlamaForCausalLM", peft.LoraConfig(alpha_pattern={"^model.*v_proj": 64})),
    "ia3": ("RobertaModel", peft.IA3Config()),
}
CAT = [69, 67, 86]


def adapted(folder, tiny, kind="bare"):
    """Save a base and a trained adapter beside it. Give the adapted model without its head."""
    name, config = ADAPTERS[kind]
    model_class = getattr(transformers, name)
    saved(folder / "base", model_class, model_class.config_class(**SIZES, **BYTES), tiny)
    model = peft.get_peft_model(model_class.from_pretrained(folder / "base"), copy.deepcopy(config))
    with torch.no_grad():
        for weight in model.parameters():
            if weight.requires_grad:
                weight += 0.3 * torch.randn_like(weight)
    model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    edit_json(folder / "adapter/adapter_config.json", base_model_name_or_path=str(folder / "base"))
    return model.merge_and_unload().base_model


def cat(folder, **options):
    return relin.load_embedder(folder, **options).embed(["cat"])[0]


@pytest.mark.parametrize("kind", ADAPTERS)
def test_an_adapter_alone_in_its_folder(tmp_path, tiny, kind):
    model = adapted(tmp_path, tiny, kind)
    expected = states_of(model, [0, *CAT, 2])[-1][1:-1].mean(0)
    np.testing.assert_allclose(cat(tmp_path / "adapter"), expected, atol=1e-4)
    assert not np.allclose(cat(tmp_path / "base"), expected, atol=1e-4)
    table = model.get_input_embeddings().weight.detach()
    found = cat(tmp_path / "adapter", layer="input")
    np.testing.assert_allclose(found, table[CAT].mean(0), atol=1e-5)


def test_an_adapter_beside_the_weights_is_applied_or_refused(tmp_path, tiny, monkeypatch):
    model = adapted(tmp_path, tiny)
    both = shutil.copytree(tmp_path / "base", tmp_path / "adapter", dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "base")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "peft", None)
        with pytest.raises(relin.RelinError, match=r"pip install .*\[adapters\]"):
            cat(both)
    expected = states_of(model, [0, *CAT, 2])[-1][1:-1].mean(0)
    np.testing.assert_allclose(cat(both), expected, atol=1e-4)


def test_a_new_base_gives_a_new_revision_and_new_vectors(tmp_path, tiny):
    adapted(tmp_path, tiny)
    old = relin.load_embedder(tmp_path / "adapter")
    vector = old.embed(["cat"])[0]
    base = tmp_path / "base"
    saved(base, transformers.RobertaModel, transformers.RobertaConfig(**SIZES, **BYTES))
    edit_json(base / "config.json", layer_norm_eps=0.1)
    assert relin.load_embedder(tmp_path / "adapter").label.revision != old.label.revision
    assert not np.allclose(cat(tmp_path / "adapter"), vector)


def test_an_adapter_that_lacks_weights_is_refused(tmp_path, tiny):
    adapted(tmp_path, tiny)
    file = tmp_path / "adapter/adapter_model.safetensors"
    weights = safetensors.torch.load_file(file)
    safetensors.torch.save_file({k: v.clone() for k, v in weights.items() if ".0." in k}, file)
    with pytest.raises(relin.RelinError, match="lacks weights"):
        cat(tmp_path / "adapter")


def test_an_adapter_of_virtual_tokens_is_refused(tmp_path):
    base = transformers.AutoModel.from_pretrained(tiny_model(tmp_path / "base"))
    config = peft.PromptTuningConfig(task_type="FEATURE_EXTRACTION", num_virtual_tokens=2)
    peft.get_peft_model(base, config).save_pretrained(tmp_path / "adapter")
    with pytest.raises(relin.RelinError, match="adds tokens"):
        cat(tmp_path / "adapter")


@pytest.mark.parametrize(
    ("base", "message"), [(None, "names no base model"), ("/no/such/base", "needs its base model")]
)
def test_an_adapter_without_its_base(tmp_path, base, message):
    peft.LoraConfig(base_model_name_or_path=base).save_pretrained(tmp_path)
    with pytest.raises(relin.RelinError, match=message):
        relin.load_embedder(tmp_path)
