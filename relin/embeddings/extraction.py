"""The choices that turn a transformer's token states into one vector for a text."""

from dataclasses import dataclass, fields

from relin.errors import RelinError, one_of

Layer = int | str

POOLINGS = ("mean", "first", "last", "max", "cls")
SPECIAL_TOKENS = ("input", "pooled", "none")


@dataclass(frozen=True, kw_only=True)
class Extraction:
    """See `load_embedder` for the meaning of each field."""

    pooling: str = "mean"
    leading_space: bool = False
    special_tokens: str = "input"
    template: str = "{}"

    def __post_init__(self) -> None:
        vars(self).update(
            pooling=one_of("pooling", self.pooling, POOLINGS),
            special_tokens=one_of("special_tokens", self.special_tokens, SPECIAL_TOKENS),
        )
        if not isinstance(self.leading_space, bool):
            raise RelinError(f"Expected True or False for leading_space: {self.leading_space!r}.")
        if str(self.template).count("{}") != 1:
            raise RelinError(f"Expected one {{}} in the template, got {self.template!r}.")

    def __str__(self) -> str:
        changed = (f for f in fields(self) if getattr(self, f.name) != f.default)
        return ", ".join(f"{field.name}={getattr(self, field.name)}" for field in changed)

    def frame(self, text: str) -> tuple[str, int, int]:
        """What the model reads, and where the text starts and ends in it."""
        before, after = self.template.split("{}")
        if self.leading_space and not before.endswith(" "):
            before += " "
        return before + text + after, len(before), len(before) + len(text)


def parse_layer(layer: Layer) -> Layer:
    if str(layer).strip().lower() == "input":
        return "input"
    try:
        return int(str(layer))
    except ValueError:
        raise RelinError(f"Expected a whole number or 'input' for a layer: {layer!r}.") from None
