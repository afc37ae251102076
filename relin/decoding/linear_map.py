"""One relation's map as an object: to predict with, to steer with, and to save."""

import hashlib
import io
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from relin import outputs
from relin.decoding.maps import (
    LOADING,
    Affine,
    CausalModel,
    Frame,
    LanguageModel,
    MapSettings,
    Prompting,
    frame_of,
)
from relin.decoding.side_effects import side_effects
from relin.embeddings.checkpoint import DeviceMap, Loading
from relin.embeddings.embedder import checked_texts
from relin.errors import RelinError
from relin.options import OneSeed, among, takes
from relin.relations import Source
from relin.relations.relation import checked_prompts
from relin.storage import read_arrays

FORMAT = "relin linear map 1"
#: The fields that a file holds as JSON, beside the two arrays.
DESCRIBED = (
    "model",
    "revision",
    "dtype",
    "layer",
    "prompt",
    "examples",
    "beta",
    "rank",
    "first_token",
    "checksum",
)
IN_MEMORY = " in memory"  #: ends the name of a model that cannot be loaded by it


@dataclass(frozen=True, kw_only=True, eq=False)
class LinearMap:
    """The map βWs + b from a head's state s to the state from which a decoder predicts its tail.

    Make one with `fit` or `load`. `dataclasses.replace` gives it another `beta` or `rank`.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> fitted = relin.LinearMap.fit(capitals, "openai-community/gpt2", layer=11, examples=2)
        >>> fitted.weight.shape, list(fitted.predict("Peru"))
        ((768, 768), ['model', 'model_probability', 'map', 'map_probability'])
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
    first_token: bool = True  #: If not, a prompt takes in a space that starts the answer.
    checksum: str = field(default="", repr=False)  #: The SHA-256 of the decoder's weights.
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    #: The model and its tokenizer, if it was given so.
    in_memory: tuple[Any, Any] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        MapSettings(beta=self.beta, rank=self.rank)  # which refuses a wrong one

    @classmethod
    @takes(
        Prompting, MapSettings.declared("examples", "beta", "rank", "first_token"), OneSeed, LOADING
    )
    def fit(
        cls,
        relation: Source,
        model: CausalModel,
        *,
        layer: int,
        prompt: str | None = None,
        as_written: bool = True,
        examples: int = 5,
        beta: float = 2.25,
        rank: int = 100,
        first_token: bool = False,
        seed: int = 0,
        revision: str | None = None,
        dtype: str = "float32",
        device: str | None = None,
        device_map: DeviceMap | None = None,
        trust_remote_code: bool = False,
    ) -> "LinearMap":
        """Fit the map of one relation: the one that `relin.lre` tests with `draws=1`.

        Args:
            relation: One relation, in any form that `load_relations` takes.
            model: The name or folder of a causal language model, or one with its tokenizer.
            layer: The hidden state that the map reads.
        """
        options = dict(locals())
        prompting, settings = Prompting.of(options), MapSettings.of(options)
        relations = list(prompting.relations(relation).values())
        if len(relations) != 1:
            raise RelinError(f"Expected one relation, got {len(relations)}. Select one.")
        seed, options = OneSeed.of(options).seed, Loading.of(options).changed()
        decoder = LanguageModel.named(model, **options)
        lead, unknown = not settings.first_token, decoder.unknown(relations[0].words)
        frame = frame_of(relations[0], prompting.prompt, settings.examples, seed, lead, unknown)
        if not frame.examples:
            raise RelinError(
                f"Each pair of {relations[0].name!r} has a word that {decoder.checkpoint.name} "
                f"cannot spell, such as {min(unknown)!r}."
            )
        layers = decoder.layers([layer])
        if len(layers) != 1:
            raise RelinError(f"Expected one layer for a map, got {layer!r}.")
        weight, bias = decoder.affines(frame, layers)[layers[0]]
        checkpoint, checksum = decoder.checkpoint, decoder.checksum()
        fitted = cls(
            weight=weight,
            bias=bias,
            model=checkpoint.location or checkpoint.name,
            revision=checkpoint.revision or checksum,
            dtype=checkpoint.loading.dtype,
            layer=layers[0],
            prompt=frame.prompt,
            examples=frame.examples,
            beta=settings.beta,
            rank=settings.rank,
            first_token=settings.first_token,
            checksum=checksum,
            options=options,
            in_memory=None if isinstance(model, str | os.PathLike) else model,
        )
        vars(fitted)["_named"] = decoder  # which may have the model loaded
        return fitted

    def predict(self, head: str | Sequence[str], top: int = 5) -> pd.DataFrame:
        """The `top` likeliest next tokens after a head's prompt, by the `model` and by the `map`.

        The columns `model_probability` and `map_probability` hold their probabilities. For several
        heads there is also a column `head`. The map never answers with the head, in any letter
        case.
        """
        return self._next_tokens(["model", "map"], head, None, top)

    def edit(self, head: str | Sequence[str], target: str, top: int = 5) -> pd.DataFrame:
        """The model's next tokens for `head`, `before` and `after` an edit towards `target`.

        The edit moves the head's state so that, by the map, it has the answer of the head `target`.
        The columns `before_probability` and `after_probability` hold the probabilities. For several
        heads there is also a column `head`.
        """
        return self._next_tokens(["before", "after"], head, target, top)

    def steering_vector(self, head: str, target: str) -> np.ndarray:
        """What `edit` adds to the hidden state `layer` at the head's last token: W⁺Δz, (d,)."""
        heads, model = checked_texts([head, target]), self._model

        def compute() -> list[float]:
            own, wanted = model.decoder.read(
                self._frame.template, heads, [], self._frame.lead
            ).final
            affine, device = Affine(self.weight, self.bias), model.decoder.device
            return affine.steps(wanted - own, self.rank, device).tolist()

        return np.array(self._remembered(model, ["vector", heads], compute), dtype=np.float32)

    def steer(
        self, prompt: str, head: str, target: str | ArrayLike | None, tokens: int = 10
    ) -> str:
        """The model's likeliest continuation of any prompt, with its head moved towards `target`.

        The edit may change the head's other facts too, which `side_effects` measures.

        Args:
            prompt: A text with one {} for the head. The map's examples are not put before it.
            head: The word that stands there.
            target: Another head, a vector to add in place of the steering vector, or None for the
                model's own continuation.
            tokens: How many to generate at most.
        """
        checked_prompts([prompt], "The prompt to steer")
        _require_count("tokens", tokens)
        if isinstance(target, str):
            target = self.steering_vector(head, target)
        step = np.zeros_like(self.bias) if target is None else np.array(target, dtype=np.float32)
        if step.shape != self.bias.shape:
            raise RelinError(f"Expected a vector of {len(self.bias)} numbers, got {step.shape}.")
        model, asked = self._model, (prompt.rstrip(" "), *checked_texts([head]), self.layer)
        what = ["steered", asked, step.tolist(), tokens]
        return model.remembered(what, lambda: [model.decoder.generate(*asked, step, tokens)])[0]

    def side_effects(self, relations: Source, *, seed: int = 0) -> pd.DataFrame:
        """Try this map's edits in other relations' prompts, where they should change nothing.

        Each head that the model knows in a relation is edited towards another such head. There is
        a row for each `edit`: "steered" by this map, "random" of the same length, and "swap" for
        the target's whole state. `works` says whether that edit gives the target's answer in the
        map's own prompt, and is missing where both heads have one answer there. `changed` says
        whether the answer in the relation's prompt changes, and `moved` whether it becomes the
        target's.

        Args:
            relations: Relations with prompts, whose heads are of this map's kind.
            seed: It draws their examples, the targets and the random edits.
        """
        affine, model = Affine(self.weight, self.bias), self._model
        tables = [
            side_effects(model, affine, self._frame, self.layer, self.rank, relation, seed)
            for relation in Prompting().relations(relations).values()
        ]
        return pd.concat(tables, ignore_index=True)

    def save(self, path: str | os.PathLike) -> None:
        """Write a NumPy archive (.npz) of plain arrays, with no pickle."""
        about = {"format": FORMAT} | {name: getattr(self, name) for name in DESCRIBED}
        archive = io.BytesIO()
        np.savez(archive, weight=self.weight, bias=self.bias, about=json.dumps(about))
        outputs.write(Path(path), archive.getvalue())

    @classmethod
    @takes(LOADING)
    def load(
        cls,
        path: str | os.PathLike,
        model: CausalModel | None = None,
        *,
        revision: str | None = None,
        dtype: str | None = None,
        device: str | None = None,
        device_map: DeviceMap | None = None,
        trust_remote_code: bool = False,
    ) -> "LinearMap":
        """Read a saved map. Its decoder is not loaded until it is needed.

        Args:
            path: What `save` wrote.
            model: Where the decoder is now, if its folder has moved. Or the decoder in memory, as
                (model, tokenizer), with the very weights that the map was fitted to.
        """
        # Without a dtype, the decoder runs in that of the map.
        options = {name: value for name, value in among(locals(), LOADING).items() if value}
        try:
            weight, bias, text = read_arrays(
                Path(path).expanduser(), ["weight", "bias", "about"]
            ).values()
            # An older file lacks these two.
            about = {"first_token": True, "checksum": ""} | json.loads(str(text))
            if about["format"] != FORMAT or weight.shape != (len(bias), len(bias)):
                raise ValueError(path)
            fields = {name: about[name] for name in DESCRIBED}
            fields["examples"] = tuple((head, tail) for head, tail in about["examples"])
        except OSError as error:
            raise RelinError(f"Cannot read {path}: {error.strerror or error}.") from None
        except (ValueError, TypeError, KeyError):
            raise RelinError(
                f"{path} is not a map, or is damaged. Expected what LinearMap.save wrote."
            ) from None
        if isinstance(model, str | os.PathLike):
            fields["model"] = str(model)
        elif model is not None:
            _require_weights(model, fields["checksum"] or fields["revision"])
            fields["in_memory"] = model
        return cls(weight=weight, bias=bias, options=options, **fields)

    @property
    def _model(self) -> LanguageModel:
        """A model in memory is looked at anew each time, since it may have got hooks."""
        return LanguageModel.named(self.in_memory) if self.in_memory else self._named

    @cached_property
    def _named(self) -> LanguageModel:
        if self.model.endswith(IN_MEMORY):
            raise RelinError("The map's decoder was in memory. Give it to LinearMap.load.")
        options = {"dtype": self.dtype} | self.options
        if not Path(self.model).expanduser().is_dir():
            if Path(self.model).is_absolute():
                raise RelinError(
                    f"The map's decoder is no longer at {self.model}. Say where it is: "
                    "LinearMap.load(path, model=...)."
                )
            options["revision"] = self.revision.partition("+")[0]  # an adapter's base follows
        decoder = LanguageModel.named(self.model, **options)
        if decoder.checkpoint.revision != self.revision:
            raise RelinError(
                f"The map was fitted to revision {self.revision[:12]} of its decoder, and "
                f"{self.model} is {decoder.checkpoint.revision[:12]}. Fit it again."
            )
        return decoder

    @property
    def _frame(self) -> Frame:
        return Frame(self.prompt, self.examples, not self.first_token)

    def _remembered(self, model: LanguageModel, what: Any, compute: Callable[[], Any]) -> Any:
        arrays = hashlib.sha256(self.weight.tobytes() + self.bias.tobytes()).hexdigest()
        key = [what, arrays, astuple(self._frame), self.layer, self.beta, self.rank]
        return model.remembered(key, compute)

    def _next_tokens(
        self, names: list[str], head: Any, target: str | None, top: int
    ) -> pd.DataFrame:
        _require_count("top", top)
        heads, model = checked_texts(head if np.ndim(head) else [head]), self._model
        if not heads:
            raise RelinError("Expected at least one head.")
        asked = (heads, [] if target is None else checked_texts([target]), top)
        found = self._remembered(model, ["tokens", asked], lambda: self._run(model, *asked))
        tables = []
        for own, both in zip(heads, found, strict=True):
            parts = [
                pd.DataFrame(tokens, columns=[name, f"{name}_probability"])
                for name, tokens in zip(names, both, strict=True)
            ]
            tables.append(pd.concat(parts, axis=1).rename(index=lambda row: row + 1))
            if not isinstance(head, str):
                tables[-1].insert(0, "head", own)
        return pd.concat(tables)

    def _run(
        self, model: LanguageModel, heads: list[str], targets: list[str], top: int
    ) -> list[Any]:
        """For each head, the model's own tokens, and the map's or those after an edit."""
        decoder, affine, count = model.decoder, Affine(self.weight, self.bias), len(heads)
        reading = decoder.read(
            self._frame.template, heads + targets, [self.layer], self._frame.lead
        )
        finals, states = reading.final[:count], reading.states(self.layer)[:count]
        if targets:
            steps = affine.steps(reading.final[count:] - finals, self.rank, decoder.device)
            others = decoder.resume(reading, self.layer, range(count), states + steps)
        else:
            others = affine.predict(states, self.beta)
        return [
            [decoder.likeliest(own, top), decoder.likeliest(other, top, "" if targets else head)]
            for head, own, other in zip(heads, finals, others, strict=True)
        ]


def _require_count(name: str, count: Any) -> None:
    if not isinstance(count, int) or count < 1:
        raise RelinError(f"Expected {name} of 1 or more, a whole number: {count!r}.")


def _require_weights(model: Any, checksum: str) -> None:
    """Refuse a model in memory whose weights are others, wherever it was loaded from."""
    held = LanguageModel.named(model)
    if not checksum or checksum != held.checksum():
        raise RelinError(
            f"The map was not fitted to {held.checkpoint.name}, or holds no checksum of its "
            "weights. Expected the same weights in the same precision. Fit it again, or give the "
            "decoder's name or folder."
        )
