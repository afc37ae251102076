"""How a verdict reads a model: fairly by default, in many layers, and with head and tail apart."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from relin.embeddings import (
    Embedder,
    Label,
    Noise,
    is_transformer,
    label_of,
    load_embedder,
    load_layers,
)
from relin.embeddings.checkpoint import Loading
from relin.embeddings.extraction import TABLES
from relin.embeddings.models import READING, weights_of
from relin.embeddings.static import Static
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError, TextRefused, UnknownName
from relin.measures.ladder import paired_layers
from relin.options import Options, listed, option
from relin.relations import Relation
from relin.relations.relation import prompt_of
from relin.scoring.subjects import Apart, Lookup, Subject

OWN_PROMPT = "prompt"  #: As a template, it stands for each relation's own.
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
class Reading:
    """A model as a verdict reads it, with an embedder for each layer that it may choose."""

    tails: Sequence[Embedder]  #: They read the heads too, unless those have their own.
    heads: Sequence[Embedder] = ()
    own_prompt: bool = False  #: whether each relation's heads stand in its own prompt
    two_spaces: bool = False

    @property
    def label(self) -> Label:
        """Its layer is left open."""
        if not self.heads:
            return replace(label_of(self.tails[0]), layer=None)
        head, tail = label_of(self.heads[0]), label_of(self.tails[0])
        described = []
        for side, embedders in [("head", self.heads), ("tail", self.tails)]:
            label = label_of(embedders[0])
            parts = [f"layer={label.layer}"] * (len(embedders) == 1 and label.layer is not None)
            parts += [f"template={OWN_PROMPT}"] * (side == "head" and self.own_prompt)
            if text := ", ".join(filter(None, [*parts, label.options])):
                described.append(f"{side}: {text}")
        if not self.two_spaces:
            return Label(head.model, head.revision, None, "; ".join(described))
        revision = f"{head.revision} → {tail.revision}" if head.revision or tail.revision else ""
        return Label(f"{head.model} → {tail.model}", revision, None, "; ".join(described))

    @property
    def layers(self) -> list[Any]:
        """Those among which it chooses. Where both sides have as many, they are the head's."""
        return [label_of(each).layer for each in max(self.heads, self.tails, key=len)]

    def each_layer(self) -> list["Reading"]:
        if not self.heads:
            return [Reading([each]) for each in self.tails]
        return [
            replace(self, heads=[self.heads[one]], tails=[self.tails[other]])
            for one, other in paired_layers(len(self.heads), len(self.tails))
        ]

    def redrawn(self, seed: int) -> "Reading":
        """With any noise drawn anew for a seed."""
        tails, heads = (
            [
                Noise(each.dim, each.seed + seed) if isinstance(each, Noise) else each
                for each in side
            ]
            for side in (self.tails, self.heads)
        )
        return replace(self, tails=tails, heads=heads)

    def release(self) -> None:
        """Free the memory of its models."""
        for each in (*self.heads, *self.tails):
            if isinstance(each, Transformer):
                each.weights.release()

    def heads_for(self, relation: Relation) -> Sequence[Embedder]:
        """The embedders of one relation's heads."""
        if not self.own_prompt:
            return self.heads
        prompt = prompt_of(relation)
        return [each.with_template(prompt) for each in self.heads if isinstance(each, Transformer)]

    def tail_side(self, relation: Relation) -> Relation:
        """A relation with just the words that the tails' side reads."""
        return alone(relation, relation.tails) if self.two_spaces else relation


def alone(relation: Relation, words: Iterable[str]) -> Relation:
    """A relation of that name with just these words, each paired with itself."""
    return replace(relation, pairs=tuple((word, word) for word in words))


def read_all(models: Sequence[Any], common: Mapping[str, Any], sides: Sides) -> list[Reading]:
    """Read each model fairly, as far as the options leave it open. `common` may hold `layers`."""
    if not models:
        raise RelinError("Expected at least one model.")
    given = [dict(sides.head or {}), dict(sides.tail or {})]
    everyone = [side.get("model", model) for model in models for side in given]
    both = ([_side(model, common, side, everyone) for side in given] for model in models)
    return [_read(head, tail, sides) for head, tail in both]


def _read(head: dict[str, Any], tail: dict[str, Any], sides: Sides) -> Reading:
    if not (sides.head or sides.tail or head.get("template") == OWN_PROMPT):
        return Reading(_fairly(head.pop("model"), head))
    if _is_bare(tail, sides.tail or {}):
        del tail["template"]
        if tail.get("pooling") == "prompt_end" and "pooling" not in (sides.tail or {}):
            del tail["pooling"]
    if own_prompt := head.get("template") == OWN_PROMPT:
        if not is_transformer(head["model"]):
            raise RelinError("Only a transformer can read a head in its prompt.")
        head["template"] = "{}"

    one, other = head.pop("model"), tail.pop("model")
    is_same = _is_same(one, other)
    if is_same and is_transformer(one) and Loading.of(head) == Loading.of(tail):
        one = other = weights_of(one, Loading.of(head))  # so that it is loaded once
    heads, tails = _fairly(one, head), _fairly(other, tail)
    two_spaces = not _share_axes(heads[0], tails[0], is_same)
    if not (two_spaces or own_prompt) and list(map(label_of, heads)) == list(map(label_of, tails)):
        return Reading(tails)
    return Reading(tails, heads, own_prompt, two_spaces)


def _side(
    model: Any, common: Mapping[str, Any], given: Mapping[str, Any], everyone: Sequence[Any]
) -> dict[str, Any]:
    """One side's model and options. A common one that only other models take is not for it.

    One that no model takes is a mistake, which loading reports.
    """
    model = given.get("model", model)
    options = {
        name: value
        for name, value in common.items()
        if _takes(model, name) or not any(_takes(each, name) for each in everyone)
    }
    if given.keys() & {"layer", "layers"}:
        options.pop("layer", None)
        options["layers"] = given.get("layers", given.get("layer"))
    own = {name: value for name, value in given.items() if name not in ("layer", "layers")}
    return options | own | {"model": model}


def _takes(model: Any, name: str) -> bool:
    """Whether an option applies. Activations with an array for each word have layers too."""
    if is_transformer(model):
        return True
    return name in ("layer", "layers") and bool(getattr(load_embedder(model), "depth", 0))


def _is_bare(tail: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Whether the tails go without the common template: it is a prompt, or they are table rows."""
    if "template" not in tail or "template" in given:
        return False
    layers = listed(tail.get("layers") or tail.get("layer", -1))
    return tail["template"] == OWN_PROMPT or all(layer in TABLES for layer in layers)


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return list(map(id, one)) == list(map(id, other))
    return one is other or (isinstance(one, str) and isinstance(other, str) and one == other)


def _share_axes(head: Embedder, tail: Embedder, is_same: bool) -> bool:
    revisions = label_of(head).revision, label_of(tail).revision
    if revisions[0] != revisions[1] or not (is_same or revisions[0]):
        return False
    # Some networks narrow their states before the unembedding.
    return not isinstance(head, Transformer) or head.embed(["a"]).size == tail.embed(["a"]).size


def _fairly(model: Any, options: dict[str, Any]) -> list[Embedder]:
    """The embedders among which to choose. Whatever the user gives overrides the fair reading."""
    layers = listed(options.pop("layers", ()))
    every = [] if "layer" in options else ["all"]
    as_given = load_embedder(model, **options)
    if not isinstance(as_given, Transformer) or not is_transformer(model):
        is_open = isinstance(as_given, Static) and as_given.depth and as_given.layer == -1
        return load_layers(as_given, layers or (every if is_open else []))
    chose = layers or {"layer", "pooling", "leading_space", "template"} & set(options)
    if options.get("pooling") == "own" or (as_given.checkpoint.has_own_embedding and not chose):
        return [as_given]  # a sentence model's makers have said how to read it
    if "template" not in options:
        options = {"leading_space": True} | options
    return load_layers(as_given.weights, layers or every, **options)


class Vectors:
    """The vectors of a reading that has one layer."""

    def __init__(
        self, reading: Reading, label: Label, earlier: "Vectors | None" = None, room: int = 0
    ) -> None:
        """A side that it has in common with an `earlier` one is not read again.

        The tails' vectors stay in memory if they fit in `room` bytes.
        """
        self.reading, self.label = reading, label
        self.tails = Lookup(reading.tails[0], label, room)
        self._heads: dict[str, Lookup] = {}
        self._tail_sides: dict[tuple[Relation, tuple[str, ...]], Subject] = {}
        if earlier and earlier.reading.tails == reading.tails:
            self.tails, self._tail_sides = earlier.tails, earlier._tail_sides
        if earlier and earlier.reading.heads == reading.heads:
            self._heads = earlier._heads

    def heads(self, relation: Relation) -> Lookup:
        """Where a relation's heads are looked up."""
        if not self.reading.heads:
            return self.tails
        prompt = prompt_of(relation) if self.reading.own_prompt else ""
        if prompt not in self._heads:
            self._heads[prompt] = Lookup(self.reading.heads_for(relation)[0], self.label)
        return self._heads[prompt]

    def fetch(self, relations: Sequence[Relation], more: Iterable[str], tokens: bool) -> None:
        """Read these relations and more candidates in large batches, with their tokens if asked."""
        words = [word for each in relations for word in self.reading.tail_side(each).words]
        batches = [(self.tails, [*words, *more])]
        if relations and self.reading.heads and not self.reading.own_prompt:
            batches.append((self.heads(relations[0]), [h for r in relations for h in r.heads]))
        for lookup, texts in batches:
            with suppress(TextRefused):  # `subject` raises it again, for its own relation alone
                lookup.fetch(texts)
                if tokens:
                    lookup.tokens(texts)

    def subject(self, relation: Relation, candidates: Sequence[str] = ()) -> Subject:
        if not self.reading.heads:
            return Subject(relation, self.tails, candidates)
        key = self.reading.tail_side(relation), tuple(candidates)
        if key not in self._tail_sides:
            self._tail_sides[key] = Subject(key[0], self.tails, candidates)
        heads = Subject(alone(relation, relation.heads), self.heads(relation))
        return Apart(relation, heads, self._tail_sides[key], self.reading.two_spaces)
