"""Turn whatever names a model into an `Embedder`."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from relin.embeddings import static, vector_files
from relin.embeddings.checkpoint import Checkpoint, DeviceMap, Loading
from relin.embeddings.embedder import Embedder, Noise, label_of
from relin.embeddings.hub import ALIASES
from relin.embeddings.in_memory import InMemory
from relin.embeddings.reading import PAPER, Layer, Reading, parse_layer
from relin.embeddings.transformer import Transformer, Weights
from relin.errors import RelinError
from relin.options import is_in_memory, is_table, listed, takes

Model = str | os.PathLike | Embedder | Mapping[str, Any] | tuple[Any, Any] | Weights

MAX_NOISE_DIM = 65_536


#: The options that say how a transformer is loaded and read.
READING = (*Reading.declared(), *Loading.declared())


@takes(READING)
def load_embedder(
    model: Model,
    *,
    seed: int = 0,
    name: str = "vectors",
    layer: Layer | None = None,
    pooling: str | None = None,
    leading_space: bool | None = None,
    special_tokens: str | None = None,
    template: str | None = None,
    revision: str | None = None,
    dtype: str = "float32",
    device: str | None = None,
    device_map: DeviceMap | None = None,
    trust_remote_code: bool = False,
) -> Embedder:
    """Load a source of vectors. All options but `seed`, `name` and `layer` are for transformers.

    Its `embed` reads as the paper does. An option that you do not give stays open, so a verdict
    reads the embedder just as it would read the model's name with these options.

    A sentence-transformers model, CLIP, SigLIP and DPR give their own embedding of a text, unless
    an option says how to read it. Then their token states are pooled, as any other model's are.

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
    reading, loading = Reading.of(locals()), Loading.of(locals())
    if layer is not None:
        reading = replace(reading, layer=parse_layer(layer))
    if isinstance(model, Transformer):
        reading = Reading(**with_own_options(model, reading.changed()))
    if is_transformer(model):
        weights = weights_of(model, loading, name)
        filled = reading.filled(PAPER, weights.checkpoint.has_own_embedding)
        return Transformer(weights, filled, parse_layer(filled.layer), given=reading)
    plain = replace(reading.filled(PAPER, False), layer=-1) in (
        PAPER,
        replace(PAPER, pooling="mean"),
    )
    if plain and not loading.revision and loading.dtype == "float32":
        embedder = _as_it_is(model, seed, name)
        if isinstance(embedder, static.Static) and embedder.depth and layer is not None:
            return embedder.at(parse_layer(layer))
        if reading.layer in (None, -1):
            return embedder
    what = repr(str(model)) if isinstance(model, str | os.PathLike) else "this embedder"
    raise RelinError(
        "A layer, pooling, leading space, template, revision or dtype cannot be set on "
        f"{what}. They apply to a transformer."
    )


def load_layers(
    model: Model, layers: Sequence[Layer] = (), preset: Reading = PAPER, **options: Any
) -> list[Embedder]:
    """Load an embedder for each layer, all fed by one forward pass. "all" is every hidden state.

    The preset fills in whatever neither the options nor an embedder's own options say.
    """
    base = load_embedder(model, **options)
    has_layer = (
        base.given.layer is not None
        if isinstance(base, Transformer)
        else getattr(base, "has_chosen_layer", False)
    )
    if layers and has_layer and list(map(str, layers)) != [str(label_of(base).layer)]:
        raise RelinError(
            f"Expected a layer or layers, got both: {label_of(base).layer!r} and {list(layers)!r}."
        )
    if isinstance(base, Transformer):
        given = replace(base.given, layer=tuple(layers)) if layers else base.given
        reading, weights = given.filled(preset, base.checkpoint.has_own_embedding), base.weights
        if isinstance(model, Transformer) and not weights.checkpoint.cacheable:
            weights = Weights(weights.checkpoint)  # a model in memory may have changed since
        chosen = _chosen(listed(reading.layer), lambda: weights.traits.depth)
        return [Transformer(weights, reading, layer, chosen) for layer in chosen]
    if isinstance(base, static.Static) and base.depth:
        layers = layers or listed(base.layer if base.has_chosen_layer else preset.layer)
        return [base.at(layer) for layer in _chosen(layers, lambda: base.depth)]
    if set(layers) - {-1, "-1"}:
        raise RelinError(f"Layers can be chosen for a transformer, not {label_of(base)}.")
    return [base]


def load_models(models: Any, layers: Any = (), **options: Any) -> list[Embedder]:
    """Load an embedder for each model and layer, read as the paper reads."""
    models, given = listed(models), options | {"layers": listed(layers)}
    if not models:
        raise RelinError("Expected at least one model.")
    own = (load_layers(model, **options_for(model, given, models)) for model in models)
    return [embedder for embedders in own for embedder in embedders]


def options_for(model: Any, options: Mapping[str, Any], models: Sequence[Any]) -> dict[str, Any]:
    """Pick those of a run's options that are for one of its models.

    An option that none of them takes is a mistake, which loading then reports.
    """
    return {
        name: value
        for name, value in options.items()
        if value is not None and (name != "layers" or value)
        if _takes(model, name) or not any(_takes(each, name) for each in models)
    }


def weights_of(model: Any, loading: Loading, name: str = "vectors") -> Weights:
    """A transformer's weights, which several readings can share. Nothing is loaded yet."""
    if isinstance(model, Transformer):
        for option, value in loading.changed().items():
            if value != getattr(model.checkpoint.loading, option):
                raise RelinError(f"Cannot set {option} on an embedder. Give it to load_embedder.")
        return model.weights
    if isinstance(model, Weights):
        return model
    if is_in_memory(model):
        return Weights(InMemory(model[0], model[1], loading, "" if name == "vectors" else name))
    return Weights(Checkpoint(_spelling(model), loading))


def is_transformer(model: Model) -> bool:
    """Whether `model` is a transformer: loaded, in memory, or by any name that is no other kind."""
    if not isinstance(model, str | os.PathLike):
        return isinstance(model, Transformer | Weights) or is_in_memory(model)
    name, is_file = _spelling(model), vector_files.names_file(str(model))
    return name in ALIASES or not (name == "glove" or re.match(r"random(:|$)", name) or is_file)


def with_own_options(embedder: Transformer, options: Mapping[str, Any]) -> dict[str, Any]:
    """Join some options to those that an embedder was loaded with."""
    own = embedder.given.changed()
    for option in own.keys() & options.keys():
        if own[option] != options[option]:
            raise RelinError(
                f"Cannot set {option}={options[option]!r} on an embedder that was loaded with "
                f"{option}={own[option]!r}. Give the option in one place."
            )
    return {**options, **own}


def _takes(model: Any, option: str) -> bool:
    """Whether an option is open in a model. Activations with an array for each word have layers."""
    option = "layer" if option == "layers" else option
    if isinstance(model, Transformer):
        return hasattr(model.given, option) and getattr(model.given, option) is None
    if is_transformer(model):
        return True
    is_glove = isinstance(model, str) and _spelling(model) == "glove"  # which may be out of reach
    table = load_embedder(model) if option == "layer" and not is_glove else None
    return isinstance(table, static.Static) and table.depth > 0 and not table.has_chosen_layer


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
