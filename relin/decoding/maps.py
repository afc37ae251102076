"""A decoder's linear maps: their prompts, their estimate and cache, and one map as an object."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from functools import cached_property, lru_cache, partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import eigh

from relin import outputs, progress
from relin.embeddings import is_transformer, load_embedder
from relin.embeddings.checkpoint import Checkpoint, Loading
from relin.embeddings.embedder import checked_texts
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError
from relin.options import Options, among, option, takes
from relin.relations import Relation, RelationSet, Source, load_relations
from relin.relations.relation import checked_prompts
from relin.relations.sources import AS_WRITTEN
from relin.runner import OneSeed
from relin.storage import atomic, cache_folder, caching, code_digest, digest, remembered

if TYPE_CHECKING:
    from relin.decoding.decoder import Decoder

#: A singular value under this share of the largest is rounding in float32, and is never inverted.
NEGLIGIBLE = 1e-6

#: What reading a NumPy archive raises if the file is cut short, or is something else.
DAMAGED = (ValueError, TypeError, EOFError, KeyError, zipfile.BadZipFile)
FORMAT = "relin linear map 1"
#: The fields that a file holds as JSON, beside the two arrays.
DESCRIBED = ("model", "revision", "dtype", "layer", "prompt", "examples", "beta", "rank")
#: The options with which a decoder is loaded.
LOADING = Loading.declared("revision", "dtype", "device", "trust_remote_code")
#: The digest of the code that computes a map and its outcomes.
code = partial(code_digest, "decoding/*.py", "embeddings/*.py")


@dataclass(frozen=True, kw_only=True)
class Prompting(Options):
    """Prompts."""

    prompt: str | None = option(
        None,
        "A text with one {} for the head, which ends where the tail comes next. By default each "
        "relation's first.",
    )
    as_written: bool = option(True, AS_WRITTEN)

    def relations(self, source: Source) -> RelationSet:
        """The relations, spelt as the decoder is to read them."""
        found = load_relations(source)
        return found.as_written() if self.as_written else found


@dataclass(frozen=True, kw_only=True)
class MapSettings(Options):
    """Maps."""

    examples: int = option(
        5,
        "The number of training pairs. They are also the prompt's examples.",
        least=1,
        metavar="N",
    )
    beta: float = option(2.25, "The factor β in the prediction βWs + b.")
    rank: int = option(
        100, "The rank of the pseudo-inverse that makes an edit.", least=1, metavar="N"
    )
    min_known: int = option(
        10,
        "With fewer known heads than this, faithfulness and causality have no value.",
        least=2,
        metavar="N",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.beta, Real) or not 0 < float(self.beta) < np.inf:
            raise RelinError(f"Expected a number above 0 for beta, got {self.beta!r}.")
        vars(self)["beta"] = float(self.beta)


class Affine(NamedTuple):
    """A map's two arrays. In what it is given and returns, each row is one head's."""

    weight: np.ndarray  #: W
    bias: np.ndarray  #: b

    def predict(self, states: np.ndarray, beta: float) -> np.ndarray:
        """βWs + b."""
        return beta * states @ self.weight.T + self.bias

    def steps(self, changes: np.ndarray, rank: int) -> np.ndarray:
        """W⁺Δz: the change of s for each change of z, within W's leading singular directions."""
        weight = self.weight.astype(np.float64)
        width = len(weight)
        # With WᵀW = VΣ²Vᵀ, W⁺ = VΣ⁻²VᵀWᵀ, which needs only the leading columns of V.
        squares, right = eigh(weight.T @ weight, subset_by_index=(max(0, width - rank), width - 1))
        kept = squares > NEGLIGIBLE**2 * squares[-1]
        squares, right = squares[kept], right[:, kept]
        return ((changes @ weight @ right / squares) @ right.T).astype(np.float32)


@dataclass(frozen=True)
class Frame:
    """The text that a decoder reads: some examples of a relation, and then one head's prompt."""

    prompt: str  #: with one {} for the head
    examples: tuple[tuple[str, str], ...]  #: the training pairs

    @property
    def template(self) -> str:
        """A line for each example, and then the prompt."""
        lines = [f"{self.prompt.replace('{}', head)} {tail}" for head, tail in self.examples]
        return "\n".join([*lines, self.prompt])

    def without(self, head: str) -> "Frame":
        return Frame(self.prompt, tuple(pair for pair in self.examples if pair[0] != head))


def prompt_of(relation: Relation, prompt: str | None) -> str:
    """The prompt that is given, or else the relation's first."""
    if prompt is None and not relation.prompts:
        raise RelinError(
            f"Relation {relation.name!r} has no prompt. Expected a text that ends where the tail "
            "comes next: --prompt 'The capital of {} is', or prompt= in Python."
        )
    chosen = relation.prompts[0] if prompt is None else prompt
    checked_prompts([chosen], "The option 'prompt'")
    return chosen.rstrip(" ")  # the space is part of the tail's first token


def frame_of(relation: Relation, prompt: str | None, examples: int, seed: int) -> Frame:
    """Draw the training pairs: heads with their main tails.

    Each head draws its own lot, so the same ones come up whatever the order of the relation's
    pairs, and mostly after others are added or removed.
    """
    heads = sorted(relation.heads, key=lambda head: digest([seed, head]))[:examples]
    main = dict(reversed(relation.pairs))
    return Frame(prompt_of(relation, prompt), tuple((head, main[head]) for head in heads))


class LanguageModel:
    """A decoder by name, and its cached work. The model is loaded only for what the cache lacks."""

    def __init__(self, location: str, loading: Loading, revision: str) -> None:
        """Use `named`. This reads nothing yet, so that a worker fails within its task."""
        self._location, self._loading, self._revision = location, loading, revision

    @classmethod
    def named(cls, model: str | os.PathLike, **options: Any) -> "LanguageModel":
        """The decoder with this name or in this folder."""
        embedder = load_embedder(model, **options) if is_transformer(model) else None
        if not isinstance(embedder, Transformer):
            raise RelinError(
                "Expected the name or folder of a causal language model, such as "
                f"openai-community/gpt2, got {model!r:.80}. Vectors alone predict no token."
            )
        checkpoint = embedder.checkpoint
        found = cls(checkpoint.location, checkpoint.loading, checkpoint.revision)
        found.checkpoint = checkpoint
        return found

    def __reduce__(self) -> tuple[Any, tuple]:
        """A worker gets the name and not the weights, and keeps the model between its tasks."""
        return _in_worker, (self._location, self._loading, self._revision)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        found = Checkpoint(self._location, self._loading)
        if found.revision != self._revision:
            raise RelinError(f"A worker has another revision of {self._location}.")
        return found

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
        return remembered("decoding", [code(), self.checkpoint.key, what], compute)

    def affines(self, frame: Frame, layers: Sequence[int]) -> dict[int, Affine]:
        """The map at each layer: the mean tangent over the training pairs."""
        paths = {layer: self._path(["map", astuple(frame), layer]) for layer in layers}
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
            jacobians, states, final = self.decoder.tangent(
                frame.without(head).template, head, layers
            )
            weights += jacobians
            biases += final - np.einsum("lij,lj->li", jacobians, states)
        weights /= count
        return list(map(Affine, weights, biases / count))

    def _path(self, what: Any) -> Path:
        return cache_folder("decoding") / f"{digest([code(), self.checkpoint.key, what])}.npz"


@lru_cache(1)
def _in_worker(location: str, loading: Loading, revision: str) -> LanguageModel:
    return LanguageModel(location, loading, revision)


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
    options: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        MapSettings(beta=self.beta, rank=self.rank)  # which refuses a wrong one

    @classmethod
    @takes(Prompting, MapSettings.declared("examples", "beta", "rank"), OneSeed, LOADING)
    def fit(
        cls, relation: Source, model: str | os.PathLike, *, layer: int, **options: Any
    ) -> "LinearMap":
        """Fit the map of one relation: the one that `relin.lre` tests, given the same arguments.

        Args:
            relation: One relation, in any form that `load_relations` takes.
            model: The name or folder of a causal language model.
            layer: The hidden state that the map reads.
        """
        prompting, settings = Prompting.of(options), MapSettings.of(options)
        relations = list(prompting.relations(relation).values())
        if len(relations) != 1:
            raise RelinError(f"Expected one relation, got {len(relations)}. Select one.")
        frame = frame_of(
            relations[0], prompting.prompt, settings.examples, OneSeed.of(options).seed
        )
        options = among(options, LOADING)
        decoder = LanguageModel.named(model, **options)
        layers = decoder.layers([layer])
        if len(layers) != 1:
            raise RelinError(f"Expected one layer for a map, got {layer!r}.")
        weight, bias = decoder.affines(frame, layers)[layers[0]]
        checkpoint = decoder.checkpoint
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
        vars(fitted)["_model"] = decoder  # which may have the model loaded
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
    @takes(LOADING)
    def load(
        cls, path: str | os.PathLike, model: str | os.PathLike | None = None, **options: Any
    ) -> "LinearMap":
        """Read a saved map. Its decoder is not loaded until it is needed.

        Args:
            path: What `save` wrote.
            model: Where the decoder is now, if its folder has moved.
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
    def _model(self) -> LanguageModel:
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

    def _next_tokens(self, names: list[str], heads: list[str], top: int) -> pd.DataFrame:
        if not isinstance(top, int) or top < 1:
            raise RelinError(f"Expected top of 1 or more, a whole number: {top!r}.")
        frame, heads = Frame(self.prompt, self.examples), checked_texts(heads)
        arrays = hashlib.sha256(self.weight.tobytes() + self.bias.tobytes()).hexdigest()
        what = ["tokens", arrays, astuple(frame), self.layer, self.beta, self.rank, heads, top]
        found = self._model.remembered(what, lambda: self._run(frame, heads, top))
        parts = [
            pd.DataFrame(tokens, columns=[name, f"{name}_probability"])
            for name, tokens in zip(names, found, strict=True)
        ]
        return pd.concat(parts, axis=1).rename(index=lambda row: row + 1)

    def _run(self, frame: Frame, heads: list[str], top: int) -> list[list[tuple[str, float]]]:
        """The model's own tokens, and the map's, or with a second head those after the edit."""
        decoder, affine = self._model.decoder, Affine(self.weight, self.bias)
        reading = decoder.read(frame.template, heads, [self.layer])
        own, state = reading.final[:1], reading.states(self.layer)[:1]
        if len(heads) == 1:
            other = affine.predict(state, self.beta)
        else:
            step = affine.steps(reading.final[1:] - own, self.rank)
            other = decoder.resume(reading, self.layer, [0], state + step)
        return [decoder.likeliest(final[0], top) for final in (own, other)]
