import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

import relin
from helpers import OFFLINE, THREE, run, tiny_model
from relin.embeddings import load_layers
from relin.embeddings.cache import VectorCache
from relin.embeddings.network import Network

TEXTS = ["cat", "dog", "a much longer text", "é", "cat"]


def states(folder, text, special=True):
    """Every hidden state of one text alone, straight from transformers."""
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    ids = transformers.AutoTokenizer.from_pretrained(folder)(
        text, add_special_tokens=special
    ).input_ids
    with torch.no_grad():
        output = model(torch.tensor([ids]), output_hidden_states=True)
    return [state[0].numpy() for state in [*output.hidden_states[:-1], output.last_hidden_state]]


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("roberta", "float32"), ("bert", "float16"), ("modernbert", "float32"), ("gpt2", "float32")]
    + [("llama", "bfloat16"), ("t5", "float32"), ("bart", "float32")],
)
def test_a_batch_gives_each_texts_own_vector(tmp_path, kind, dtype):
    folder = tiny_model(tmp_path / kind, kind, dtype)
    own = slice(None) if kind in ("gpt2", "llama") else slice(1, -1)
    for layer in (-1, 1):
        found = relin.load_embedder(folder, layer=layer).embed(TEXTS)
        assert found.dtype == np.float32
        expected = [states(folder, text)[layer][own].mean(axis=0) for text in TEXTS]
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
    (tokens,) = embedder.checkpoint.network.tokenize(["</s>{}"], embedder.extraction)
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
    command = ["relin", "score", "sentences", "--relation", "negation", "-m", folder, "-j", "1"]
    env = {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    assert "trust_remote_code" in run(*command, env=env, check=False).stderr
    assert not mark.exists()
    run(*command, "--trust-remote-code", env=env)
    assert mark.exists()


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


def test_the_cache_survives_damage_interruption_and_many_writers(cache, monkeypatch):
    def write(n):
        VectorCache("key").write([f"w{n}", "shared"], np.array([[n], [-1.0]]))
        return VectorCache("key").read([f"w{n}", "shared"])

    with ThreadPoolExecutor(8) as pool:
        assert [(f[f"w{n}"], f["shared"]) for n, f in enumerate(pool.map(write, range(32)))] == [
            (n, -1) for n in range(32)
        ]
    shards = list(cache.rglob("*.npz"))
    assert all(np.load(shard, allow_pickle=False)["texts"].size for shard in shards)
    shards[0].write_bytes(shards[0].read_bytes()[:50])

    def interrupted(file, **_):
        file.write(b"PK")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(99)
    assert sorted(path for path in cache.rglob("*") if path.is_file()) == sorted(shards)
    assert len(VectorCache("key").read([f"w{n}" for n in range(100)])) == 31


@pytest.mark.slow
def test_a_template_pools_the_words_own_tokens_in_roberta(hub):
    found = hub("roberta", template="The word {}.").embed(["cat"])[0]
    expected = states("FacebookAI/roberta-base", "The word cat.")[-1][3]  # <s> The word cat
    np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(relin.RelinError, match="Did you mean 'roberta'"):
        relin.load_embedder("robert a")
