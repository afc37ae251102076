"""Turn whatever names a model into an `Embedder`."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from relin.embeddings import vector_files, word_tables
from relin.embeddings.base import Embedder, label_of
from relin.embeddings.checkpoint import ALIASES, Checkpoint, identify
from relin.embeddings.extraction import Extraction, Layer, parse_layer
from relin.embeddings.noise import Noise
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError

Model = str | os.PathLike | Embedder | Mapping[str, Any]

MAX_NOISE_DIM = 65_536


def load_embedder(
    model: Model,
    *,
    layer: Layer = -1,
    pooling: str = "mean",
    leading_space: bool = False,
    special_tokens: str = "input",
    template: str = "{}",
    revision: str | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    seed: int = 0,
    name: str = "vectors",
) -> Embedder:
    """Load a source of vectors. All options but the last two are for transformers.

    Args:
        model: "glove", "roberta", "modernbert", "random:DIM", a hub name, a model folder, a
            vector file, or a mapping from text to vector.
        layer: An index into the hidden states, or "input" for the token embedding table.
        pooling: The "mean", "first", "last" or "max" of the text's tokens, or "cls" for the
            model's opening token.
        leading_space: Put a space before the text, as it has inside a sentence.
        special_tokens: "input" feeds them to the model, "pooled" also pools over them, and
            "none" leaves them out.
        template: A context such as "The word {}.". Only the text's own tokens are pooled.
        revision: A branch, tag or commit on the hub.
        device: A torch device. By default a GPU, if there is one.
        trust_remote_code: Run the Python code that a checkpoint ships.
        seed: The seed of "random:DIM".
        name: What results call a mapping.
    """
    extraction = Extraction(
        pooling=pooling,
        leading_space=leading_space,
        special_tokens=special_tokens,
        template=template,
    )
    layer = parse_layer(layer)
    if is_transformer(model):
        checkpoint = Checkpoint(*identify(_spelling(model), revision), device, trust_remote_code)
        return Transformer(checkpoint, extraction, layer, kept=[])
    if layer != -1 or extraction != Extraction() or revision:
        what = repr(str(model)) if isinstance(model, str | os.PathLike) else "this embedder"
        raise RelinError(
            f"A layer, pooling, leading space, template or revision cannot be set on {what}. "
            "They apply to a transformer that is given by its name or folder."
        )
    if isinstance(model, str | os.PathLike):
        return _static(_spelling(model), seed)
    if isinstance(model, Embedder):
        return model
    if word_tables.is_table(model):
        return word_tables.from_object(model, name)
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
        chosen += range(base.checkpoint.depth) if layer == "all" else [parse_layer(layer)]
    chosen = list(dict.fromkeys(chosen))
    return [Transformer(base.checkpoint, base.extraction, layer, chosen) for layer in chosen]


def is_transformer(model: Model) -> bool:
    """Whether `model` is the name or folder of a transformer, if it is anything."""
    if not isinstance(model, str | os.PathLike):
        return False
    name, is_file = _spelling(model), word_tables.names_file(str(model))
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
    return word_tables.from_file(name)
