"""Turn whatever names a model into an `Embedder`."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from relin.embeddings import static, vector_files
from relin.embeddings.checkpoint import Checkpoint, Loading
from relin.embeddings.embedder import Embedder, Noise, label_of
from relin.embeddings.extraction import Extraction, Layer, OneLayer, parse_layer
from relin.embeddings.hub import ALIASES
from relin.embeddings.in_memory import InMemory
from relin.embeddings.transformer import Transformer, Weights
from relin.errors import RelinError
from relin.options import is_in_memory, is_table, takes

Model = str | os.PathLike | Embedder | Mapping[str, Any] | tuple[Any, Any] | Weights

MAX_NOISE_DIM = 65_536


#: The options that say how a transformer is loaded and read.
READING = (*OneLayer.declared(), *Extraction.declared(), *Loading.declared())


@takes(READING)
def load_embedder(
    model: Model, *, seed: int = 0, name: str = "vectors", **options: Any
) -> Embedder:
    """Load a source of vectors. All options but `seed`, `name` and `layer` are for transformers.

    A sentence-transformers model, CLIP, SigLIP and DPR give their own embedding of a text, unless
    a pooling is given, or a layer, leading space, special tokens or template other than the
    default. Then their token states are pooled, as any other model's are.

    Args:
        model: "glove", "roberta", "modernbert", "random:DIM", a hub name, a model folder, a
            vector file, a transformers model with its tokenizer as `(model, tokenizer)`, or a
            mapping from text to a vector or to an array of shape (layers, d).
        seed: The seed of "random:DIM".
        name: What results call a mapping, or a model in memory.

    Example:
        >>> relin.load_embedder({"bee": [1, 0], "hive": [0, 2]}).embed(["hive"]).tolist()
        [[0.0, 2.0]]
    """
    extraction, loading = Extraction.of(options), Loading.of(options)
    layer = parse_layer(OneLayer.of(options).layer)
    if is_transformer(model):
        return Transformer(weights_of(model, loading, name), extraction, layer, kept=[])
    plain = extraction in (Extraction(), Extraction(pooling="mean"))
    if plain and not loading.revision and loading.dtype == "float32":
        embedder = _as_it_is(model, seed, name)
        if layer == -1:
            return embedder
        if isinstance(embedder, static.Static) and embedder.depth:
            return embedder.at(layer)
    what = repr(str(model)) if isinstance(model, str | os.PathLike) else "this embedder"
    raise RelinError(
        "A layer, pooling, leading space, template, revision or dtype cannot be set on "
        f"{what}. They apply to a transformer that is given by its name or folder, or with its "
        "tokenizer."
    )


def weights_of(model: Any, loading: Loading, name: str = "vectors") -> Weights:
    """A transformer's weights, which several readings can share. Nothing is loaded yet."""
    if isinstance(model, Weights):
        return model
    if is_in_memory(model):
        return Weights(InMemory(model[0], model[1], loading, "" if name == "vectors" else name))
    return Weights(Checkpoint(_spelling(model), loading))


def load_layers(model: Model, layers: Sequence[Layer], **options: Any) -> list[Embedder]:
    """An embedder for each layer, all fed by one forward pass. "all" is every hidden state."""
    base = load_embedder(model, **options)
    if not layers:
        return [base]
    if isinstance(base, Transformer):
        chosen = _chosen(layers, lambda: base.weights.traits.depth)
        return [Transformer(base.weights, base.extraction, layer, chosen) for layer in chosen]
    if isinstance(base, static.Static) and base.depth:
        return [base.at(layer) for layer in _chosen(layers, lambda: base.depth)]
    raise RelinError(f"Layers can be chosen for a transformer by name, not {label_of(base)}.")


def is_transformer(model: Model) -> bool:
    """Whether `model` is a transformer's name or folder, if it is anything, or one in memory."""
    if not isinstance(model, str | os.PathLike):
        return isinstance(model, Weights) or is_in_memory(model)
    name, is_file = _spelling(model), vector_files.names_file(str(model))
    return name in ALIASES or not (name == "glove" or re.match(r"random(:|$)", name) or is_file)


def _chosen(layers: Sequence[Layer], depth: Callable[[], int]) -> list[Layer]:
    chosen: list[Layer] = []
    for layer in layers:
        chosen += range(depth()) if layer == "all" else [parse_layer(layer)]
    return list(dict.fromkeys(chosen))


def _as_it_is(model: Any, seed: int, name: str) -> Embedder:
    if isinstance(model, str | os.PathLike):
        return _static(_spelling(model), seed)
    if isinstance(model, Embedder):
        return model
    if is_table(model):
        return static.from_object(model, name)
    if hasattr(model, "get_input_embeddings"):
        raise RelinError("Expected a model in memory with its tokenizer: (model, tokenizer).")
    raise RelinError(f"Expected a model's name, a mapping or an embedder, got {model!r:.80}.")


def _spelling(model: object) -> str:
    name = str(model).strip()
    return name.lower() if name.lower().split(":")[0] in (*ALIASES, "glove", "random") else name


def _static(name: str, seed: int) -> Embedder:
    if name == "glove":
        return vector_files.load_glove()
    if re.match(r"random(:|$)", name):
        dim = name.partition(":")[2]
        if not dim.isdecimal() or not 0 < int(dim) <= MAX_NOISE_DIM:
            raise RelinError(f"Expected random:DIM, DIM from 1 to {MAX_NOISE_DIM}, got {name!r}.")
        return Noise(int(dim), seed)
    return vector_files.from_file(name)
