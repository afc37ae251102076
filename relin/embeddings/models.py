"""Turn whatever names a model into an `Embedder`."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from relin.embeddings import vector_files, word_tables
from relin.embeddings.base import Embedder, label_of
from relin.embeddings.checkpoint import Checkpoint, DeviceMap, Loading
from relin.embeddings.extraction import Extraction, Layer, parse_layer
from relin.embeddings.hub import ALIASES
from relin.embeddings.noise import Noise
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError

Model = str | os.PathLike | Embedder | Mapping[str, Any]

MAX_NOISE_DIM = 65_536


def load_embedder(
    model: Model,
    *,
    layer: Layer = -1,
    pooling: str | None = None,
    leading_space: bool = False,
    special_tokens: str = "input",
    template: str = "{}",
    revision: str | None = None,
    dtype: str = "float32",
    device: str | None = None,
    device_map: DeviceMap | None = None,
    trust_remote_code: bool = False,
    seed: int = 0,
    name: str = "vectors",
) -> Embedder:
    """Load a source of vectors. All options but the last two are for transformers.

    A sentence-transformers model, CLIP, SigLIP and DPR give their own embedding of a text, unless
    a pooling is given, or a layer, leading space, special tokens or template other than the
    default. Then their token states are pooled, as any other model's are.

    Args:
        model: "glove", "roberta", "modernbert", "random:DIM", a hub name, a model folder, a
            vector file, or a mapping from text to vector.
        layer: An index into the hidden states, or "input" for the token embedding table.
        pooling: The "mean", "first", "last" or "max" of the text's tokens, "cls" for the model's
            opening token, "prompt_end" for the last token of the filled template, or "own" for
            the model's own embedding of the filled template. By default "own" or "mean".
        leading_space: Put a space before the text, as it has inside a sentence.
        special_tokens: "input" feeds them to the model, "pooled" also pools over them, and
            "none" leaves them out. A decoder's start token is one of them.
        template: A context such as "The word {}.". Only the text's own tokens are pooled.
        revision: A branch, tag or commit on the hub.
        dtype: The precision of the weights: "float32", "bfloat16" or "float16".
        device: A torch device. By default a GPU, if there is one.
        device_map: In place of a device, "auto" or another device map of transformers.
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
    loading = Loading(
        dtype=dtype, device=device, device_map=device_map, trust_remote_code=trust_remote_code
    )
    if is_transformer(model):
        checkpoint = Checkpoint(_spelling(model), revision, loading)
        return Transformer(checkpoint, extraction, layer, kept=[])
    plain = extraction in (Extraction(), Extraction(pooling="mean"))
    if layer != -1 or not plain or revision or loading.dtype != "float32":
        what = repr(str(model)) if isinstance(model, str | os.PathLike) else "this embedder"
        raise RelinError(
            "A layer, pooling, leading space, template, revision or dtype cannot be set on "
            f"{what}. They apply to a transformer that is given by its name or folder."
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
