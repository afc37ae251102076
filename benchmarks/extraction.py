"""Computing vectors, beside other ways to do it and beside the matrix products alone.

All sides of a case take turns, so that a change in the machine's load meets each. The best counts.
"""

import os
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

import relin
from benchmarks.cases import Result, timed
from relin.embeddings import load_layers

REPEATS, PLAIN_BATCH = 5, 256


def encoder(model: str) -> Result:
    import torch
    from sentence_transformers import SentenceTransformer

    relations = relin.load_relations("extension").values()
    words = sorted({word for relation in relations for word in relation.words})[::3]
    first: Any = relin.load_embedder(model)
    network, checkpoint = first.weights.network, first.checkpoint
    other = SentenceTransformer(
        checkpoint.location,
        revision=checkpoint.revision,
        device=str(network.device),
        model_kwargs={"dtype": torch.float32},
    )
    tokens = sum(len(each.ids) for each in network.tokenize(words, first.reading))
    weights = [
        layer.weight
        for name, layer in network.model.named_modules()
        if isinstance(layer, torch.nn.Linear) and "pooler" not in name
    ]
    inputs = {w.shape[1]: torch.randn(1024, w.shape[1], device=network.device) for w in weights}

    @torch.inference_mode()
    def multiply() -> None:
        """The model's own weight matrices and nothing else, on as many rows as there are tokens."""
        for start in range(0, tokens, 1024):
            for weight in weights:
                float((inputs[weight.shape[1]][: tokens - start] @ weight.T)[0, 0])

    return _best_of(
        {
            "one layer": lambda: _cold(first.weights, words, [-1]),
            "all layers": lambda: _cold(first.weights, words, ["all"]),
            "first third": lambda: _cold(first.weights, words, [network.depth // 3]),
            "encode": lambda: other.encode(words),
            "multiply": multiply,
        }
    )


def decoder(model: str) -> Result:
    """Words of one token. The value is the largest difference of the vectors, relative to them."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    first: Any = relin.load_embedder(model)
    words, location = first.vocabulary()[::8][:4096], first.checkpoint.location
    tokenizer = AutoTokenizer.from_pretrained(location)
    network = AutoModel.from_pretrained(location, dtype=torch.float32)
    start = tokenizer.decode(first.weights.network.reader.opening)

    @torch.inference_mode()
    def plain() -> np.ndarray:
        found = []
        for number in range(0, len(words), PLAIN_BATCH):
            texts = [f"{start} {word}" for word in words[number : number + PLAIN_BATCH]]
            batch = tokenizer(texts, return_tensors="pt")
            found.append(network(**batch).last_hidden_state[:, -1].numpy())
        return np.concatenate(found)

    def ours() -> np.ndarray:
        return _cold(first.weights, words, [-1], leading_space=True)

    expected = plain()
    apart = np.linalg.norm(ours() - expected, axis=1) / np.linalg.norm(expected, axis=1)
    return _best_of({"ours": ours, "plain": plain}) | {"value": float(apart.max())}


def _cold(weights: Any, words: list[str], layers: list[Any], **options: Any) -> np.ndarray:
    """Tokenising, the forward pass and writing an empty cache."""
    with tempfile.TemporaryDirectory() as os.environ["RELIN_CACHE"]:
        return load_layers(weights, layers, **options)[0].embed(words)


def _best_of(sides: dict[str, Callable[[], Any]]) -> Result:
    runs = [{name: timed(side)["seconds"] for name, side in sides.items()} for _ in range(REPEATS)]
    return {name: min(run[name] for run in runs) for name in sides}
