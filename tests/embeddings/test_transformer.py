import json
import re
import shutil
import sys

import numpy as np
import pytest
import torch
import transformers
from tiny_models import TEXTS, states

import relin
from helpers import OFFLINE, THREE, run, tiny_model
from relin.cli import main
from relin.embeddings import load_layers
from relin.embeddings.network import Network


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("roberta", "float32"), ("bert", "float16"), ("modernbert", "float32"), ("gpt2", "float32")]
    + [("llama", "bfloat16"), ("t5", "float32"), ("bart", "float32")],
)
def test_a_batch_gives_each_texts_own_vector(tmp_path, kind, dtype):
    folder = tiny_model(tmp_path / kind, kind, dtype)
    start, own = ("<s>", slice(1, None)) if kind in ("gpt2", "llama") else ("", slice(1, -1))
    for layer in (-1, 1):
        found = relin.load_embedder(folder, layer=layer).embed(TEXTS)
        assert found.dtype == np.float32
        expected = [states(folder, start + text)[layer][own].mean(axis=0) for text in TEXTS]
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_every_option_changes_the_vector_as_it_says(tiny):
    """They share one cache, so this also shows that each is part of its key."""
    last = states(tiny, "cat")[-1]
    ids = transformers.AutoTokenizer.from_pretrained(tiny)("cat").input_ids[1:-1]
    table = transformers.AutoModel.from_pretrained(tiny).get_input_embeddings().weight.detach()
    for options, expected in [
        ({}, last[1:-1].mean(axis=0)),
        ({"layer": 0}, states(tiny, "cat")[0][1:-1].mean(axis=0)),
        ({"layer": "input"}, table[ids].mean(axis=0)),
        ({"pooling": "first"}, last[1]),
        ({"pooling": "last"}, last[3]),
        ({"pooling": "max"}, last[1:-1].max(axis=0)),
        ({"pooling": "cls"}, last[0]),
        ({"special_tokens": "pooled"}, last.mean(axis=0)),
        ({"special_tokens": "none"}, states(tiny, "cat", special=False)[-1].mean(axis=0)),
        ({"leading_space": True}, states(tiny, " cat")[-1][1:-1].mean(axis=0)),
        ({"template": "A cat {}."}, states(tiny, "A cat cat.")[-1][7:10].mean(axis=0)),
    ]:
        found = relin.load_embedder(tiny, **options).embed(["cat"])[0]
        np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=str(options))


def test_special_tokens_and_braces_in_a_text_are_text(tiny):
    embedder = relin.load_embedder(tiny, template="{a} {}")
    (tokens,) = embedder.weights.network.tokenize(["</s>{}"], embedder.reading)
    assert sum(tokens.pooled) == len("</s>{}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 3}, "no layer 3. Expected 0 to 2"),
        ({"layer": "top"}, "whole number"),
        ({"pooling": "maen"}, "Did you mean 'mean'"),
        ({"template": "no slot"}, "Expected one {}"),
        ({"leading_space": "false"}, "True or False"),
        ({"device": "abacus"}, "device 'abacus'"),
        ({"pooling": "own"}, "no embedding of its own"),
        ({"dtype": "bf16"}, "Choose from: float32, bfloat16, float16"),
        ({"device": "cpu", "device_map": "auto"}, "got both"),
        ({"device_map": "abacus"}, "device_map.*abacus"),
        ({"revision": "v1"}, "is a folder"),
    ],
)
def test_bad_options(tiny, cache, options, message):
    with pytest.raises(relin.RelinError, match=message):
        relin.load_embedder(tiny, **options).embed(["cat"])


def test_a_long_text_is_never_cut_and_fails_only_its_relation(tiny):
    assert relin.load_embedder(tiny).embed(["a" * 124]).shape == (1, 16)
    long = relin.Relation("long", [("a" * 125, "x"), ("b", "y")])
    with pytest.raises(relin.SweepError, match="'long'.*127 tokens") as caught:
        relin.score([long, THREE], tiny)
    assert list(caught.value.table["relation"]) == ["three"]


def test_all_layers_come_from_one_forward_pass(tiny, cache, monkeypatch):
    first, *others = load_layers(tiny, ["all"])
    first.embed(TEXTS)
    monkeypatch.setattr(Network, "run", None)
    for embedder, expected in zip([first, *others], states(tiny, "dog"), strict=True):
        np.testing.assert_allclose(embedder.embed(["dog"])[0], expected[1:-1].mean(0), atol=1e-5)


def test_new_weights_in_the_same_folder_give_new_vectors(tmp_path):
    old, new = (relin.load_embedder(tiny_model(tmp_path, seed=s)).embed(["cat"]) for s in (0, 1))
    assert not np.allclose(old, new)


def test_a_checkpoint_that_lacks_weights_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "short")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(relin.RelinError, match="lacks weights"):
        relin.load_embedder(folder).embed(["cat"])


def test_a_checkpoints_code_runs_only_when_asked(tiny, tmp_path):
    folder, mark = shutil.copytree(tiny, tmp_path / "custom"), tmp_path / "ran"
    (folder / "own.py").write_text(
        f"import transformers\nopen({str(mark)!r}, 'w').close()\n"
        "class Config(transformers.RobertaConfig):\n    model_type = 'own'\n"
        "class Model(transformers.RobertaModel):\n    config_class = Config\n"
    )
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own"}
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps(config))
    code = (  # in one process, since importing torch takes long
        "import os, sys, relin.cli\n"
        "for more in [[], ['--trust-remote-code']]:\n"
        f"    print('ran:', relin.cli.main(sys.argv[1:] + more), os.path.exists({str(mark)!r}))"
    )
    command = ["score", "sentences", "--relation", "negation", "-m", folder, "-j", "1"]
    done = run(sys.executable, "-c", code, *command, env={"HF_MODULES_CACHE": str(tmp_path / "m")})
    assert "trust_remote_code" in done.stderr
    assert re.findall("ran: (.*)", done.stdout) == ["1 False", "0 True"]


def test_a_rerun_imports_no_torch(tiny):
    code = "import relin.cli, sys; relin.cli.main(sys.argv[1:]); print('torch' in sys.modules)"
    command = [sys.executable, "-c", code, "score", "extension", "--relation", "E02", "-m", tiny]
    first, second = (run(*command, "--layer", "all", "--pooling", "max").stdout for _ in range(2))
    assert first.endswith("True\n")
    assert second == first.replace("True\n", "False\n")


def test_an_unreachable_hub_is_a_clear_error(tmp_path):
    env = OFFLINE | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    done = run("relin", "score", "sentences", "-m", "roberta", env=env, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "cannot be reached" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("dtype", ["bfloat16", torch.float16])
def test_the_precision_is_in_the_label_and_the_cache_key(tiny, dtype):
    full = relin.load_embedder(tiny).embed(["cat"])[0]
    half, name = relin.load_embedder(tiny, dtype=dtype), str(dtype).removeprefix("torch.")
    assert str(half.label) == f"tiny (dtype={name})"
    found = half.embed(["cat"])[0]
    expected = states(tiny, "cat", dtype=getattr(torch, name))[-1][1:-1].mean(0)
    np.testing.assert_allclose(found, expected, atol=1e-6, strict=True)
    assert 1e-5 < np.abs(found - full).max() < 0.1


def test_an_overflow_in_float16_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "large")
    model = transformers.AutoModel.from_pretrained(tiny)
    model.get_input_embeddings().weight.data *= 1e8
    model.save_pretrained(folder)
    with pytest.raises(relin.RelinError, match="overflows in float16"):
        relin.load_embedder(folder, dtype="float16").embed(["cat"])


@pytest.mark.parametrize(
    "device_map", ["auto", {"embeddings": "disk", "encoder": "cpu", "pooler": "cpu"}]
)
def test_a_device_map_changes_no_vector(tiny, cache, device_map):
    table, last = load_layers(tiny, ["input", -1], device_map=device_map)
    assert last.label.options == ""
    expected = states(tiny, "cat")[-1][1:-1].mean(0)
    np.testing.assert_allclose(last.embed(["cat"])[0], expected, atol=1e-5)
    found = table.embed(["cat"])
    shutil.rmtree(cache)
    np.testing.assert_allclose(found, relin.load_embedder(tiny, layer="input").embed(["cat"]))


def test_the_flags_reach_the_model_and_a_log_gets_no_progress_bar(tiny, cache, capfd):
    command = f"score sentences --relation negation --sample 5 -j 1 --csv - -m {tiny}"
    assert main([*command.split(), "--dtype", "bfloat16", "--device-map", "cpu"]) == 0
    printed = capfd.readouterr()
    assert "dtype=bfloat16" in printed.out
    assert "%|" not in printed.err
    assert transformers.logging.is_progress_bar_enabled()


@pytest.mark.slow
def test_a_template_pools_the_words_own_tokens_in_roberta(hub):
    found = hub("roberta", template="The word {}.").embed(["cat"])[0]
    expected = states("FacebookAI/roberta-base", "The word cat.")[-1][3]  # <s> The word cat
    np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(relin.RelinError, match="Did you mean 'roberta'"):
        relin.load_embedder("robert a")
