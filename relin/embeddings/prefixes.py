"""Run the tokens that some texts start with once, in a decoder.

It takes an attention function of relin's own. `Network` tries it on test texts, and runs a model
whose states it changes without it.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AttentionInterface

ATTENTION = "relin_prefix"  #: of this attention in transformers, and of the keyword that it reads


@dataclass
class Prefix:
    """The tokens that some texts start with, and what each attention module made of them."""

    ids: torch.Tensor | None = None  #: (1, length)
    #: Keys and values, each (heads, length, width), by module. The first run fills it.
    seen: dict[Any, tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict)

    #: In the head where it is largest, the size of the terms that an attention score adds up.
    magnitude: float = 0

    @property
    def length(self) -> int:
        return 0 if self.ids is None else self.ids.shape[1]

    @classmethod
    def of(cls, model: Any, ids: torch.Tensor) -> "Prefix":
        """Run one text, of shape (1, tokens), through a model without its head."""
        prefix = cls()
        with torch.no_grad():
            prefix.run(model, ids)
        prefix.ids = ids
        return prefix

    def run(self, model: Any, ids: torch.Tensor, **options: Any) -> Any:
        """The model's output for texts that follow the prefix."""
        positions = torch.arange(self.length, self.length + ids.shape[1], device=ids.device)[None]
        options |= {"position_ids": positions, "use_cache": False, ATTENTION: self}
        with configured(model.config, "_attn_implementation", ATTENTION):
            return model(input_ids=ids, **options)


def score_rounding(model: Any, ids: torch.Tensor) -> float:
    """How far the model's precision can move an attention score of a text, or 0 if unknown."""
    with suppress(Exception):  # a model with its own kind of attention fails in its own way
        return Prefix.of(model, ids).magnitude * torch.finfo(model.dtype).eps
    return 0


@contextmanager
def configured(config: Any, setting: str, value: Any) -> Iterator[None]:
    """Change a setting for a while, if the model has it."""
    if not hasattr(config, setting):
        yield
        return
    own = getattr(config, setting)
    setattr(config, setting, value)
    try:
        yield
    finally:
        setattr(config, setting, own)


class _TimesShared(torch.autograd.Function):
    """(..., heads, t, m) @ (heads, m, n). Under vmap, a plain product would copy the second."""

    @staticmethod
    def forward(rows: torch.Tensor, shared: torch.Tensor) -> torch.Tensor:
        return torch.einsum("...htm,hmn->...htn", rows, shared)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: torch.Tensor) -> None:
        ctx.shared = inputs[1]

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _TimesShared.apply(gradient, ctx.shared.mT), None

    @staticmethod
    def vmap(_: Any, dims: tuple, rows: torch.Tensor, shared: torch.Tensor) -> tuple[Any, int]:
        return _TimesShared.apply(rows.movedim(dims[0], 0), shared), 0


def attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    scaling: float | None = None,
    softcap: float | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    """Causal attention over the prefix and then the new tokens, which are not padded.

    The cache of transformers joins the prefix's keys to the new ones. A batch then holds a copy of
    the prefix for each row, and a backward pass computes a gradient for it that nothing reads. Here
    the two stay apart.
    """
    prefix: Prefix = others[ATTENTION]
    _, heads, tokens, width = query.shape
    dtype = query.dtype  # in half precision, Pythia's scores would overflow or lose all detail
    query, key, value = query.float(), key.float(), value.float()
    if (group := heads // key.shape[1]) > 1:
        key, value = (part.repeat_interleave(group, dim=1) for part in (key, value))
    query = query * (width**-0.5 if scaling is None else scaling)
    if module not in prefix.seen:
        prefix.seen[module] = (key[0], value[0])
        terms = (query.square() @ key.square().mT).sqrt().mean(dim=(0, 2, 3))
        prefix.magnitude = max(prefix.magnitude, float(terms.max()))
        old_key, old_value = key[0, :, :0], value[0, :, :0]
    else:
        old_key, old_value = prefix.seen[module]
    old = old_key.shape[1]

    # For one token, a stack of matrix products would be far slower.
    own = torch.linalg.vecdot(query, key)[..., None] if tokens == 1 else query @ key.mT
    scores = torch.cat([_TimesShared.apply(query, old_key.mT), own], dim=-1)
    if softcap:
        scores = torch.tanh(scores / softcap) * softcap
    ahead = torch.full(scores.shape[-2:], -torch.inf, device=scores.device).triu(old + 1)
    weights = (scores + ahead).softmax(dim=-1)
    to_old, to_new = weights.split([old, tokens], dim=-1)
    mixed = _TimesShared.apply(to_old, old_value)
    mixed = mixed.addcmul(to_new, value) if tokens == 1 else mixed + to_new @ value
    return mixed.transpose(1, 2).contiguous().to(dtype), None


AttentionInterface.register(ATTENTION, attend)
