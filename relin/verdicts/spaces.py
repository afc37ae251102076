"""A model as a verdict reads it: in many layers, and perhaps with heads and tails apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from relin.embeddings import Embedder, Label, Noise, is_transformer, label_of, load_layers
from relin.embeddings.checkpoint import Loading
from relin.embeddings.embedder import identities_of, key_of
from relin.embeddings.models import READING, options_for, weights_of, with_own_options
from relin.embeddings.reading import TABLES, TEXT, Reading
from relin.embeddings.static import Static
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError, UnknownName
from relin.options import Options, listed, option

OWN_PROMPT = "prompt"  #: As a template, it stands for each relation's own.
IRRELEVANT_PROMPT = "My favourite word is {} and also"  #: the control of any other prompt
SIDE_OPTIONS = ["model", "layers", *(each.name for each in READING)]


@dataclass(frozen=True, kw_only=True)
class Sides(Options):
    """Head and tail apart."""

    head: Mapping[str, Any] | None = option(
        None,
        "How heads alone are read: a model, a layer and any option of reading a transformer, such "
        "as {template: prompt, pooling: prompt_end}. That template is each relation's own.",
        flags=(),
    )
    tail: Mapping[str, Any] | None = option(
        None, "Likewise for tails and candidates, such as {layer: output}.", flags=()
    )

    def __post_init__(self) -> None:
        for side in ("head", "tail"):
            given = getattr(self, side) or {}
            if not isinstance(given, Mapping):
                raise RelinError(f"Expected options for {side}, as in {{'layer': 0}}: {given!r}.")
            if unknown := [name for name in given if name not in SIDE_OPTIONS]:
                raise UnknownName(f"option of the {side}", unknown[0], SIDE_OPTIONS)
        if (self.tail or {}).get("template") == OWN_PROMPT:
            raise RelinError("A relation's prompt leads up to its tail. Give it to the head alone.")

    @property
    def models(self) -> list[Any]:
        """Those that a side has of its own."""
        return [side["model"] for side in (self.head, self.tail) if side and "model" in side]


@dataclass(frozen=True, eq=False)
class Space:
    """The embedders of heads and of tails, for each layer among which a verdict may choose."""

    tails: Sequence[Embedder]  #: They read the candidates too.
    #: The same objects as `tails`, unless heads are read apart. A side with fewer layers repeats.
    heads: Sequence[Embedder]
    layers: Sequence[Any]  #: the name of each: the head's, unless tails have more
    two_spaces: bool = False  #: whether the two sides share no axes
    awaits_prompt: bool = False  #: whether heads stand in each relation's own prompt

    @classmethod
    def of(cls, tails: Sequence[Embedder], heads: Sequence[Embedder] = (), **more: bool) -> "Space":
        """Pair the layers of two sides by their share of each side's depth."""
        layers = [label_of(each).layer for each in max(heads, tails, key=len)]
        tails, heads = (
            [side[round(place)] for place in np.linspace(0, len(side) - 1, len(layers))]
            for side in (tails, heads or tails)
        )
        return cls(tails, heads, layers, **more)

    @property
    def is_apart(self) -> bool:
        return self.two_spaces or self.heads[0] is not self.tails[0]

    @property
    def has_prompt(self) -> bool:
        """Whether heads stand in a template that the tails do not."""
        head, tail = (
            [each.reading.context for each in transformers(side[:1])]
            for side in (self.heads, self.tails)
        )
        return bool(head) and head != tail and any(map(str.strip, head[0]))

    @property
    def label(self) -> Label:
        """Its layer is left open."""
        head, tail = label_of(self.heads[0]), label_of(self.tails[0])
        if not self.is_apart:
            return replace(tail, layer=None)
        described = []
        for side, label, embedders in [("head", head, self.heads), ("tail", tail, self.tails)]:
            is_fixed = embedders[0] is embedders[-1] and label.layer is not None
            if text := ", ".join(filter(None, [f"layer={label.layer}" * is_fixed, label.options])):
                described.append(f"{side}: {text}")
        if not self.two_spaces:
            return Label(head.model, head.revision, None, "; ".join(described))
        revision = f"{head.revision} → {tail.revision}" if head.revision or tail.revision else ""
        return Label(f"{head.model} → {tail.model}", revision, None, "; ".join(described))

    @property
    def key(self) -> list[Any] | None:
        """All that decides its vectors, or None if one of its models has no name that lasts."""
        keys = [key_of(each) for each in (*self.heads, *self.tails)]
        return [keys, self.two_spaces] if all(keys) else None

    def with_prompt(self, prompt: str) -> "Space":
        """The same space, with heads read in this prompt."""
        heads = transformers(self.heads)
        return self._replacing({id(each): each.with_template(prompt) for each in heads})

    def with_irrelevant_prompt(self) -> "Space":
        """The same, with no words after the head if a decoder would not read them."""
        (reader, *_) = transformers(self.heads)
        is_unread = reader.weights.traits.causal and reader.reading.pooler.reads != "template"
        before, slot, after = IRRELEVANT_PROMPT.partition("{}")
        return self.with_prompt(before + slot + after * (not is_unread))

    def keeping(self, positions: Sequence[int]) -> "Space":
        """The same space, whose forward passes for candidates cache only the layers at these."""
        chosen = transformers([self.tails[position] for position in positions])
        layers = [each.layer for each in chosen]
        return self._replacing({id(each): each.keeping(layers) for each in chosen})

    def redrawn(self, seed: int) -> "Space":
        """The same, with any noise drawn anew for a seed."""
        noise = [each for each in (*self.heads, *self.tails) if isinstance(each, Noise)]
        return self._replacing({id(each): Noise(each.dim, each.seed + seed) for each in noise})

    def untrained(self) -> "Space | None":
        """The same with random weights, if a side has a network. One without stays as it is."""
        both = transformers([*self.heads, *self.tails])
        others = {id(each): own for each in both if (own := each.untrained())}
        return self._replacing(others) if others else None

    def release(self) -> None:
        """Free the memory of its models."""
        for each in transformers([*self.heads, *self.tails]):
            each.weights.release()

    def _replacing(self, others: Mapping[int, Embedder]) -> "Space":
        tails, heads = ([others.get(id(e), e) for e in side] for side in (self.tails, self.heads))
        return replace(self, tails=tails, heads=heads)


def most_telling(embedders: Sequence[Embedder]) -> Embedder:
    """The layer of a side whose tokens and vocabulary a verdict uses.

    A table of tokens, or a layer of one's own activations, may give many words one vector.
    """
    first = embedders[0]
    if isinstance(first, Transformer):
        return min(transformers(embedders), key=lambda e: (e.layer == "output", e.layer == "input"))
    if isinstance(first, Static) and len(embedders) > 1:
        return max(embedders, key=lambda each: len(set(identities_of(each, first.examples()))))
    return first


def transformers(embedders: Sequence[Embedder]) -> list[Transformer]:
    return [each for each in embedders if isinstance(each, Transformer)]


def read_spaces(models: Sequence[Any], options: Mapping[str, Any], sides: Sides) -> list[Space]:
    """Read each model as words stand in text, as far as the options leave that open.

    `options` are those of `load_embedder`, and may hold `layers`.
    """
    if not models:
        raise RelinError("Expected at least one model.")
    given = [dict(sides.head or {}), dict(sides.tail or {})]
    everyone = [side.get("model", model) for model in models for side in given]
    both = ([_side(model, options, side, everyone) for side in given] for model in models)
    return [_space(head, tail, sides) for head, tail in both]


def _side(
    model: Any, common: Mapping[str, Any], given: Mapping[str, Any], everyone: Sequence[Any]
) -> dict[str, Any]:
    """One side's model and options, as the arguments of `load_layers`."""
    model = given.get("model", model)
    options = options_for(model, common, everyone)
    if isinstance(model, Transformer):  # Its own options count as common ones, as a name's would.
        options = with_own_options(model, options)
        model = Transformer(model.weights, model.reading, model.layer, given=Reading())
    if given.keys() & {"layer", "layers"}:
        options.pop("layer", None)
        options["layers"] = listed(given.get("layers", given.get("layer")))
    own = {name: value for name, value in given.items() if name not in ("layer", "layers")}
    return options | own | {"model": model}


def _space(head: dict[str, Any], tail: dict[str, Any], sides: Sides) -> Space:
    awaits_prompt = head.get("template") == OWN_PROMPT
    if not (sides.head or sides.tail or awaits_prompt):
        return Space.of(load_layers(preset=TEXT, **head))
    if _is_bare(tail, sides.tail or {}):
        del tail["template"]
        if tail.get("pooling") == "prompt_end" and "pooling" not in (sides.tail or {}):
            del tail["pooling"]
    if awaits_prompt:
        if not is_transformer(head["model"]):
            raise RelinError("Only a transformer can read a head in its prompt.")
        head["template"] = f"{OWN_PROMPT}: {{}}"  # until `with_prompt` replaces it

    is_same = _is_same(head["model"], tail["model"])
    is_unloaded = is_transformer(head["model"]) and not isinstance(head["model"], Transformer)
    if is_same and is_unloaded and Loading.of(head) == Loading.of(tail):
        head["model"] = tail["model"] = weights_of(head["model"], Loading.of(head))  # loaded once
    heads, tails = (load_layers(preset=TEXT, **side) for side in (head, tail))
    two_spaces = not _share_axes(heads[0], tails[0], is_same)
    if not two_spaces and list(map(label_of, heads)) == list(map(label_of, tails)):
        return Space.of(tails)
    return Space.of(tails, heads, two_spaces=two_spaces, awaits_prompt=awaits_prompt)


def _is_bare(tail: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Whether the tails go without the common template: it is a prompt, or they are table rows."""
    if "template" not in tail or "template" in given:
        return False
    layers = tail.get("layers") or [tail.get("layer")]
    return tail["template"] == OWN_PROMPT or all(layer in TABLES for layer in layers)


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, Transformer) and isinstance(other, Transformer):
        return one.weights is other.weights
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return list(map(id, one)) == list(map(id, other))
    return one is other or (isinstance(one, str) and isinstance(other, str) and one == other)


def _share_axes(head: Embedder, tail: Embedder, is_same: bool) -> bool:
    revisions = label_of(head).revision, label_of(tail).revision
    if revisions[0] != revisions[1] or not (is_same or revisions[0]):
        return False
    if (
        isinstance(head, Transformer)
        and isinstance(tail, Transformer)
        and head.is_own != tail.is_own
    ):
        return False
    # Some networks narrow their states before the unembedding.
    return not isinstance(head, Transformer) or head.embed(["a"]).size == tail.embed(["a"]).size
