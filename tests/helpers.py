"""Small inputs and independent oracles that several test modules share."""

import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import relin

ROOT = Path(__file__).parents[1]
THREE = relin.Relation("three", [("a", "x"), ("b", "x"), ("b", "y")])
HOSTILE = '</script><img src=x onerror="alert(1)"> $a$ {raw}`b` *c*'
#: With these, every download fails at once: nothing listens on the proxy's port.
OFFLINE = dict.fromkeys(["https_proxy", "HTTPS_PROXY"], "http://127.0.0.1:1") | {
    "no_proxy": "127.0.0.1",
    "NO_PROXY": "127.0.0.1",
    "RELIN_BATS": "",
}


def lacking(reason):
    """Skip for a user who lacks something. In CI nothing may be lacking."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def random_relation(seed, heads=8, tails=6, density=0.3):
    rng = np.random.default_rng(seed)
    related = rng.random((heads, tails)) < density
    related[np.arange(heads), rng.integers(1, tails, size=heads)] = True
    related[0, 0], related[1, 0] = True, False
    return relin.Relation(f"r{seed}", [(f"h{i}", f"t{j}") for i, j in np.argwhere(related)])


def one_to_one(size, name="one-to-one"):
    return relin.Relation(name, [(f"h{n}", f"t{n}") for n in range(size)])


def random_vectors(relation, dim, seed=0):
    rng = np.random.default_rng(seed)
    return {word: rng.standard_normal(dim) for word in relation.words}


def stack(pairs, vectors):
    return np.array([np.concatenate([vectors[h], vectors[t]]) for h, t in pairs], dtype=float)


def assert_attained(fit, relation, vectors):
    """The operator itself meets the constraints, and has the errors that are reported."""
    related, unrelated = (
        ((stack(pairs, vectors) @ fit.operator.T) ** 2).sum(axis=1)
        for pairs in (relation.pairs, relation.unrelated())
    )
    assert unrelated.min() >= 1 - 1e-7
    np.testing.assert_allclose(fit.pair_errors["error"], related, rtol=1e-6, atol=1e-6)
    assert fit.error == pytest.approx(related.mean(), rel=1e-6, abs=1e-6)
    assert fit.lower_bound <= fit.error


def assert_same_table(rows, download):
    """A CSV holds just what these rows show. Each is its name and then its cells' texts."""
    number = r"[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?%?"
    saved = pd.read_csv(download, dtype=str, keep_default_na=False)
    assert len(saved) == len(rows), download
    for (name, *cells), (_, record) in zip(rows, saved.iterrows(), strict=True):
        values, names = [value.removeprefix("'") for value in record if value], []
        while ": ".join(names).split() != name.split():
            names.append(values.pop(0))
        if "not run" in cells and "not run" not in values:
            assert values.pop().startswith("not run: "), download
        for text in cells:
            if values and values[0].split() == text.replace("\\n", " ").split():
                assert not re.fullmatch(rf"{number} [±\[].*|\d+,\d+", text), download
                values.pop(0)
            elif text not in ("", "–", "not run"):
                assert (parts := re.findall(number, text)), (download, text)
                assert len(values) >= len(parts), (download, text)
                for part in parts:
                    expected = float(part.rstrip("%").replace(",", ""))
                    expected /= 100 if part.endswith("%") else 1
                    assert float(values.pop(0)) == pytest.approx(expected), download
        assert not values, download


@contextmanager
def serving(folder):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def run(*command, env=None, check=True, **options):
    """Run a program of this environment."""
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | path | (env or {}),
        capture_output=True,
        text=True,
        **options,
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def tiny_model(folder, kind="roberta", dtype="float32", seed=0):
    """Save a small model with random weights, and a tokenizer of single bytes."""
    import tokenizers
    import torch
    import transformers

    alphabet = ["<s>", "<pad>", "</s>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    core = tokenizers.Tokenizer(tokenizers.models.BPE({t: n for n, t in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    if kind not in ("gpt2", "llama"):
        core.post_processor = tokenizers.processors.TemplateProcessing(
            single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
        )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>"
    ).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": len(alphabet), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    sizes |= {} if kind == "t5" else {"max_position_embeddings": 128}
    sizes |= {
        "t5": {"d_kv": 8, "d_ff": 32},
        "bart": {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 32},
        "gpt2": {},
        "modernbert": {"intermediate_size": 32, "cls_token_id": 0, "sep_token_id": 2},
    }.get(kind, {"intermediate_size": 32})
    torch.manual_seed(seed)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    model.to(getattr(torch, dtype)).save_pretrained(folder)
    return folder
