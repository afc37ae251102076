"""A decoder by name, and its cached work. The model is loaded only for what the cache lacks."""

import os
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from relin import progress
from relin.decoding.algebra import Affine
from relin.decoding.prompts import Frame
from relin.embeddings import is_transformer, load_embedder
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError, UnknownName
from relin.storage import atomic, cache_folder, caching, digest, read_json, write_json

if TYPE_CHECKING:
    from relin.decoding.decoder import Decoder

#: Raise it with any change to how a map or an outcome is computed.
VERSION = 1
OPTIONS = ("revision", "dtype", "device", "trust_remote_code")
#: What reading a NumPy archive raises if the file is cut short, or is something else.
DAMAGED = (ValueError, TypeError, EOFError, KeyError, zipfile.BadZipFile)


class Source:
    def __init__(self, model: str | os.PathLike, **options: Any) -> None:
        if unknown := [name for name in options if name not in OPTIONS]:
            raise UnknownName("option", unknown[0], OPTIONS)
        embedder = load_embedder(model, **options) if is_transformer(model) else None
        if not isinstance(embedder, Transformer):
            raise RelinError(
                "Expected the name or folder of a causal language model, such as "
                f"openai-community/gpt2, got {model!r:.80}. Vectors alone predict no token."
            )
        self.checkpoint = embedder.checkpoint

    @cached_property
    def decoder(self) -> "Decoder":
        from relin.decoding.decoder import Decoder

        return Decoder(self.checkpoint)

    @cached_property
    def shape(self) -> list[int]:
        """The number of blocks, and their width."""
        return self.remembered(
            "shape", lambda: [len(self.decoder.stack.blocks), self.decoder.stack.width]
        )

    def layers(self, asked: Sequence[int | str]) -> list[int]:
        """Indices into the hidden states, from 0 and in order."""
        blocks, chosen = self.shape[0], set[int]()
        for layer in asked:
            text = str(layer).strip().lower()
            if text == "all":
                chosen.update(range(blocks))
            elif text in map(str, [*range(-blocks - 1, -1), *range(blocks)]):
                chosen.add(int(text) % (blocks + 1))
            else:
                raise RelinError(
                    f"{self.checkpoint.name} has no map at layer {layer!r}. Expected 0 to "
                    f"{blocks - 1} or 'all'. No block reads the last layer, {blocks} or -1."
                )
        return sorted(chosen)

    def remembered(self, what: Any, compute: Callable[[], Any]) -> Any:
        """A JSON value that this model and `what` decide."""
        path = self._path(what, "json")
        match read_json(path):
            case {"value": value, "seal": seal} if seal == digest([path.name, value]):
                return value
        value = compute()
        write_json(path, {"value": value, "seal": digest([path.name, value])})
        return value

    def affines(self, frame: Frame, layers: Sequence[int]) -> dict[int, Affine]:
        """The map at each layer: the mean tangent over the training pairs."""
        paths = {layer: self._path(["map", astuple(frame), layer], "npz") for layer in layers}
        found = {}
        for layer, path in paths.items():
            with suppress(OSError, *DAMAGED), path.open("rb") as file, np.load(file) as arrays:
                found[layer] = Affine(arrays["weight"], arrays["bias"])
        if missing := [layer for layer in layers if layer not in found]:
            for layer, affine in zip(missing, self._estimate(frame, missing), strict=True):
                found[layer] = affine
                with caching(), atomic(paths[layer]) as scratch, scratch.open("wb") as saved:
                    np.savez(saved, weight=affine.weight, bias=affine.bias)
        return found

    def _estimate(self, frame: Frame, layers: list[int]) -> list[Affine]:
        width, count = self.shape[1], len(frame.examples)
        weights = np.zeros((len(layers), width, width), dtype=np.float32)
        biases = np.zeros((len(layers), width), dtype=np.float32)
        for head, _ in progress.bar(frame.examples, "Jacobians", leave=False, delay=1):
            jacobians, states, final = self.decoder.tangent(frame.without(head), head, layers)
            weights += jacobians
            biases += final - np.einsum("lij,lj->li", jacobians, states)
        weights /= count
        return list(map(Affine, weights, biases / count))

    def _path(self, what: Any, suffix: str) -> Path:
        return cache_folder("decoding") / f"{digest([VERSION, self.checkpoint.key, what])}.{suffix}"
