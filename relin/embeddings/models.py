"""Turn whatever names a model into an `Embedder`."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from relin.embeddings import static, vector_files
from relin.embeddings.checkpoint import Checkpoint, Loading
from relin.embeddings.embedder import Embedder, Noise, label_of
from relin.embeddings.extraction import Extraction, Layer, OneLayer, parse_layer
from relin.embeddings.hub import ALIASES
from relin.embeddings.transformer import Transformer, Weights
from relin.errors import RelinError
from relin.options import is_table, takes

Model = str | os.PathLike | Embedder | Mapping[str, Any]

MAX_NOISE_DIM = 65_536


#: The options that say how a transformer is loaded and read.
READING = (*OneLayer.declared(), *Extraction.declared(), *Loading.declared())


@takes(READING)
def load_embedder(
    model: Model, *, seed: int = 0, name: str = "vectors", **options: Any
) -> Embedder:
    """Load a source of vectors. All options but `seed` and `name` are for transformers.

    A sentence-transformers model, CLIP, SigLIP and DPR give their own embedding of a text, unless
    a pooling is given, or a layer, leading space, special tokens or template other than the
    default. Then their token states are pooled, as any other model's are.

    Args:
        model: "glove", "roberta", "modernbert", "random:DIM", a hub name, a model folder, a
            vector file, or a mapping from text to vector.
        seed: The seed of "random:DIM".
        name: What results call a mapping.

    Example:
        >>> relin.load_embedder({"bee": [1, 0], "hive": [0, 2]}).embed(["hive"]).tolist()
        [[0.0, 2.0]]
    """
    extraction, loading = Extraction.of(options), Loading.of(options)
    layer = parse_layer(OneLayer.of(options).layer)
    if is_transformer(model):
        weights = Weights(Checkpoint(_spelling(model), loading))
        return Transformer(weights, extraction, layer, kept=[])
    plain = extraction in (Extraction(), Extraction(pooling="mean"))
    if layer != -1 or not plain or loading.revision or loading.dtype != "float32":
        what = repr(str(model)) if isinstance(model, str | os.PathLike) else "this embedder"
        raise RelinError(
            "A layer, pooling, leading space, template, revision or dtype cannot be set on "
            f"{what}. They apply to a transformer that is given by its name or folder."
        )
    if isinstance(model, str | os.PathLike):
        return _static(_spelling(model), seed)
    if isinstance(model, Embedder):
        return model
    if is_table(model):
        return static.from_object(model, name)
    raise RelinError(f"Expected a model's name, a mapping or an embedder, got {model!r:.80}.")


def load_layers(model: Model, layers: Sequence[Layer], **options: Any) -> list[Embedder]:
    """An embedder for each layer, all fed by one forward pass. "all" is every hidden state."""
    base = load_embedder(model, **options)
    if not layers:
        return [base]
    if not isinstance(base, Transformer):
        raise RelinError(f"Layers can be chosen for a transformer by name, not {label_of(base)}.")
    chosen: list[Layer] = []
    for layer in layers:
        chosen += range(base.weights.traits.depth) if layer == "all" else [parse_layer(layer)]
    chosen = list(dict.fromkeys(chosen))
    return [Transformer(base.weights, base.extraction, layer, chosen) for layer in chosen]


def is_transformer(model: Model) -> bool:
    """Whether `model` is the name or folder of a transformer, if it is anything."""
    if not isinstance(model, str | os.PathLike):
        return False
    name, is_file = _spelling(model), vector_files.names_file(str(model))
    return name in ALIASES or not (name == "glove" or re.match(r"random(:|$)", name) or is_file)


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
