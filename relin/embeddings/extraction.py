"""The choices that turn a transformer's token states into one vector for a text."""

from dataclasses import dataclass, fields, replace

from relin.errors import RelinError, one_of

Layer = int | str

POOLINGS = ("mean", "first", "last", "max", "cls", "prompt_end", "own")
SPECIAL_TOKENS = ("input", "pooled", "none")


@dataclass(frozen=True, kw_only=True)
class Extraction:
    """See `load_embedder` for the meaning of each field."""

    pooling: str | None = None
    leading_space: bool = False
    special_tokens: str = "input"
    template: str = "{}"

    def __post_init__(self) -> None:
        if self.pooling is not None:
            vars(self).update(pooling=one_of("pooling", self.pooling, POOLINGS))
        vars(self).update(
            special_tokens=one_of("special_tokens", self.special_tokens, SPECIAL_TOKENS)
        )
        if not isinstance(self.leading_space, bool):
            raise RelinError(f"Expected True or False for leading_space: {self.leading_space!r}.")
        if str(self.template).count("{}") != 1:
            raise RelinError(f"Expected one {{}} in the template, got {self.template!r}.")

    @property
    def context(self) -> tuple[str, str]:
        """What the model reads before a text, and after it."""
        before, after = self.template.split("{}")
        if self.leading_space and not before.endswith(" "):
            before += " "
        return before, after

    def settled(self, layer: Layer, has_own_embedding: bool) -> "Extraction":
        """With the pooling decided: a model's own if it has one and no option is given."""
        if self.pooling is not None:
            return self
        own = has_own_embedding and layer == -1 and self == Extraction()
        return replace(self, pooling="own" if own else "mean")

    def changes(self, has_own_embedding: bool) -> list[str]:
        """How a label tells these settled choices from the model's default."""
        default = Extraction().settled(-1, has_own_embedding)
        changed = [
            f"{field.name}={getattr(self, field.name)}"
            for field in fields(self)
            if getattr(self, field.name) != getattr(default, field.name)
        ]
        if not has_own_embedding:
            return changed
        if self.pooling != "own":
            return ["raw token states", *changed]
        return ["pooling=own", *changed] if changed else []


def parse_layer(layer: Layer) -> Layer:
    if str(layer).strip().lower() == "input":
        return "input"
    try:
        return int(str(layer))
    except ValueError:
        raise RelinError(f"Expected a whole number or 'input' for a layer: {layer!r}.") from None
