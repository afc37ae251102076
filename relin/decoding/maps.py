"""One relation's map as an object, which can be applied to a head, used for an edit, and saved."""

import hashlib
import io
import json
import os
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relin import outputs
from relin.decoding.algebra import Affine, Settings
from relin.decoding.prompts import Frame, frame_of
from relin.decoding.source import DAMAGED, Source
from relin.embeddings.base import checked_texts
from relin.errors import RelinError
from relin.relations import Source as Relations
from relin.relations import load_relations

FORMAT = "relin linear map 1"
#: The fields that a file holds as JSON, beside the two arrays.
DESCRIBED = ("model", "revision", "dtype", "layer", "prompt", "examples", "beta", "rank")


@dataclass(frozen=True, kw_only=True, eq=False)
class LinearMap:
    """The map βWs + b from a head's state s to the state from which a decoder predicts its tail.

    Make one with `fit` or `load`. `dataclasses.replace` gives it another `beta` or `rank`.
    """

    weight: np.ndarray = field(repr=False)  #: W, of shape (d, d).
    bias: np.ndarray = field(repr=False)  #: b, of shape (d,).
    model: str  #: The decoder's hub name or folder.
    revision: str  #: Its commit, or the SHA-256 of its files.
    dtype: str  #: The precision in which it runs.
    layer: int  #: The hidden state that s is taken from.
    prompt: str  #: With one {} for the head.
    examples: tuple[tuple[str, str], ...]  #: The training pairs, which precede the prompt.
    beta: float  #: β.
    rank: int  #: The rank of the pseudo-inverse that makes an edit.
    options: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        Settings(beta=self.beta, rank=self.rank)  # which refuses a wrong one

    @classmethod
    def fit(
        cls,
        relation: Relations,
        model: str | os.PathLike,
        *,
        layer: int,
        prompt: str | None = None,
        examples: int = Settings.examples,
        beta: float = Settings.beta,
        rank: int = Settings.rank,
        seed: int = Settings.seed,
        **options: Any,
    ) -> "LinearMap":
        """The map of one relation that `relin.lre` tests, given the same arguments."""
        settings = Settings(examples=examples, beta=beta, rank=rank, seed=seed)
        relations = list(load_relations(relation).as_written().values())
        if len(relations) != 1:
            raise RelinError(f"Expected one relation, got {len(relations)}. Select one.")
        frame = frame_of(relations[0], prompt, settings.examples, settings.seed)
        source = Source(model, **options)
        layers = source.layers([layer])
        if len(layers) != 1:
            raise RelinError(f"Expected one layer for a map, got {layer!r}.")
        weight, bias = source.affines(frame, layers)[layers[0]]
        checkpoint = source.checkpoint
        fitted = cls(
            weight=weight,
            bias=bias,
            model=checkpoint.location,
            revision=checkpoint.revision,
            dtype=checkpoint.loading.dtype,
            layer=layers[0],
            prompt=frame.prompt,
            examples=frame.examples,
            beta=settings.beta,
            rank=settings.rank,
            options=options,
        )
        vars(fitted)["_source"] = source  # which may have the model loaded
        return fitted

    def predict(self, head: str, top: int = 5) -> pd.DataFrame:
        """The `top` likeliest next tokens after a head's prompt, by the `model` and by the `map`.

        The columns `model_probability` and `map_probability` hold their probabilities.
        """
        return self._next_tokens(["model", "map"], [head], top)

    def edit(self, head: str, target: str, top: int = 5) -> pd.DataFrame:
        """The model's next tokens for `head`, `before` and `after` an edit towards `target`.

        The edit moves the head's state so that, by the map, it has the answer of the head `target`.
        The columns `before_probability` and `after_probability` hold the probabilities.
        """
        return self._next_tokens(["before", "after"], [head, target], top)

    def save(self, path: str | os.PathLike) -> None:
        """Write a NumPy archive (.npz) of plain arrays, with no pickle."""
        about = {"format": FORMAT} | {name: getattr(self, name) for name in DESCRIBED}
        archive = io.BytesIO()
        np.savez(archive, weight=self.weight, bias=self.bias, about=json.dumps(about))
        outputs.write(Path(path), archive.getvalue())

    @classmethod
    def load(
        cls, path: str | os.PathLike, model: str | os.PathLike | None = None, **options: Any
    ) -> "LinearMap":
        """Read a saved map. Its decoder is not loaded until it is needed.

        Args:
            path: What `save` wrote.
            model: Where the decoder is now, if its folder has moved.
            options: dtype, device and trust_remote_code, as in `load_embedder`.
        """
        try:
            with Path(path).expanduser().open("rb") as file, np.load(file) as arrays:
                weight, bias = arrays["weight"], arrays["bias"]
                about = json.loads(str(arrays["about"]))
            if about["format"] != FORMAT or weight.shape != (len(bias), len(bias)):
                raise ValueError(path)
            fields = {name: about[name] for name in DESCRIBED}
            fields["examples"] = tuple((head, tail) for head, tail in about["examples"])
        except OSError as error:
            raise RelinError(f"Cannot read {path}: {error.strerror or error}.") from None
        except DAMAGED:
            raise RelinError(f"{path} is not a map. Expected what LinearMap.save wrote.") from None
        if model is not None:
            fields["model"] = str(model)
        return cls(weight=weight, bias=bias, options=options, **fields)

    @cached_property
    def _source(self) -> Source:
        options = {"dtype": self.dtype} | self.options
        if not Path(self.model).expanduser().is_dir():
            if Path(self.model).is_absolute():
                raise RelinError(
                    f"The map's decoder is no longer at {self.model}. Say where it is: "
                    "LinearMap.load(path, model=...)."
                )
            options["revision"] = self.revision.partition("+")[0]  # an adapter's base follows
        source = Source(self.model, **options)
        if source.checkpoint.revision != self.revision:
            raise RelinError(
                f"The map was fitted to revision {self.revision[:12]} of its decoder, and "
                f"{self.model} is {source.checkpoint.revision[:12]}. Fit it again."
            )
        return source

    def _next_tokens(self, names: list[str], heads: list[str], top: int) -> pd.DataFrame:
        if not isinstance(top, int) or top < 1:
            raise RelinError(f"Expected top of 1 or more, a whole number: {top!r}.")
        frame, heads = Frame(self.prompt, self.examples), checked_texts(heads)
        arrays = hashlib.sha256(self.weight.tobytes() + self.bias.tobytes()).hexdigest()
        what = ["tokens", arrays, astuple(frame), self.layer, self.beta, self.rank, heads, top]
        found = self._source.remembered(what, lambda: self._run(frame, heads, top))
        parts = [
            pd.DataFrame(tokens, columns=[name, f"{name}_probability"])
            for name, tokens in zip(names, found, strict=True)
        ]
        return pd.concat(parts, axis=1).rename(index=lambda row: row + 1)

    def _run(self, frame: Frame, heads: list[str], top: int) -> list[list[tuple[str, float]]]:
        """The model's own tokens, and the map's, or with a second head those after the edit."""
        decoder, affine = self._source.decoder, Affine(self.weight, self.bias)
        reading = decoder.read(frame, heads, [self.layer])
        own, state = reading.final[:1], reading.states(self.layer)[:1]
        if len(heads) == 1:
            other = affine.predict(state, self.beta)
        else:
            step = affine.steps(reading.final[1:] - own, self.rank)
            other = decoder.resume(reading, self.layer, [0], state + step)
        return [decoder.likeliest(final[0], top) for final in (own, other)]
