"""Read and change the states inside a decoder. Every quirk of an architecture is in this module.

No architecture is named. The blocks are the list of modules that is as long as the model is deep,
and whatever follows them (a norm, a projection, the unembedding, a cap on the logits) is run by the
model itself. There are two shortcuts: running a shared prefix once, and skipping the blocks before
an edit. They are tried on a test text, and a model whose states they change runs without them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AttentionInterface

from relin.errors import RelinError

#: Given the states (texts, tokens, d) that enter a block, it returns those that the block gets.
Hook = Callable[[torch.Tensor], torch.Tensor]

#: A smaller relative change in a float32 state is rounding.
ROUNDING = 1e-4
#: Settings that limit how far back a token sees, which the shared prefix does not do.
WINDOWS = ("sliding_window", "attention_chunk_size", "window_size")
ATTENTION = "relin_prefix"  #: of this attention in transformers, and of the keyword that it reads


def not_a_decoder(name: str) -> RelinError:
    return RelinError(
        f"{name!r} is not a decoder. Expected a causal language model, which predicts the next "
        "token, such as openai-community/gpt2. For any other model, use `relin score`."
    )


@dataclass
class Prefix:
    """The tokens that some texts start with, and what each attention module made of them."""

    length: int = 0
    #: Keys and values, each (heads, length, width), by module. The first run fills it.
    seen: dict[Any, tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict)


class Stack:
    """A causal language model as a stack of blocks. Layer n is the state that enters block n."""

    def __init__(self, model: Any, name: str) -> None:
        self.model, self.device = model.requires_grad_(False), model.device
        config = model.config.get_text_config()
        self.blocks = _find_blocks(model, getattr(config, "num_hidden_layers", None), name)
        self._window = min((getattr(config, key, None) or torch.inf) for key in WINDOWS)
        self._extras: int | None = None  #: how much else a block returns, if it returns a tuple

        ids = torch.linspace(config.vocab_size // 4, 3 * config.vocab_size // 4, 16)
        ids = ids.long().view(2, 8).to(self.device)
        ids[1, :4] = ids[0, :4]
        with torch.no_grad():
            states = self.run(ids, Prefix())
            self.width = states.shape[-1]
            if not _same(states[0, :4], states[1, :4]):
                raise not_a_decoder(name)
            logits = model(input_ids=ids, use_cache=False).logits
            if states.shape[:-1] != ids.shape or not _same(self.logits(states[1]), logits[1]):
                raise RelinError(
                    f"relin cannot read the blocks of {name!r}. Expected one state for each token, "
                    "with the last block's alone deciding the next token."
                )
            self.has_shortcuts = self._shortcuts_keep(ids, states)

    def prefix(self, ids: Sequence[int], longest: int) -> Prefix:
        """Run the start of some texts once. It is empty if the model must read them whole."""
        if not ids or not self.has_shortcuts or longest > self._window:
            return Prefix()
        return self._run_prefix(torch.tensor([ids], device=self.device))

    def run(
        self, ids: torch.Tensor, prefix: Prefix, hooks: Mapping[int, Hook] = {}, start: int = 0
    ) -> torch.Tensor:
        """The states after the last block, of tokens that follow the prefix.

        The hook of layer `start` must supply that layer's states, since the blocks before it may
        be skipped.
        """
        final: list[torch.Tensor] = []

        def keep(_: Any, __: Any, output: Any) -> None:
            self._extras = len(output) - 1 if isinstance(output, tuple | list) else None
            final.append(output if self._extras is None else output[0])

        with ExitStack() as undo:
            undo.enter_context(self.blocks[-1].register_forward_hook(keep))
            for layer, hook in hooks.items():
                undo.enter_context(_before(self.blocks[layer], hook))
            if prefix.length:
                undo.enter_context(self._skipping(start))
                self._with_prefix(ids, prefix, prefix.length)
            else:
                self.model.base_model(input_ids=ids, use_cache=False)
        return final[0]

    def logits(self, final: torch.Tensor) -> torch.Tensor:
        """The next token's logits, from (n, d) states after the last block."""
        ids = torch.zeros(len(final), 1, dtype=torch.long, device=self.device)
        with (
            self._skipping(len(self.blocks)),
            _before(self.blocks[-1], lambda states: final[:, None].to(states)),
        ):
            return self.model(input_ids=ids, use_cache=False).logits[:, 0]

    def _run_prefix(self, ids: torch.Tensor) -> Prefix:
        prefix = Prefix(ids.shape[1])
        with torch.no_grad():
            self._with_prefix(ids, prefix, 0)
        return prefix

    def _with_prefix(self, ids: torch.Tensor, prefix: Prefix, first: int) -> None:
        positions = torch.arange(first, first + ids.shape[1], device=self.device)[None]
        config = self.model.config
        own, config._attn_implementation = config._attn_implementation, ATTENTION
        try:
            self.model.base_model(
                input_ids=ids, position_ids=positions, use_cache=False, **{ATTENTION: prefix}
            )
        finally:
            config._attn_implementation = own

    def _shortcuts_keep(self, ids: torch.Tensor, expected: torch.Tensor) -> bool:
        """Whether a shared prefix, and then resuming at the last block, give the same states."""
        last, entering = len(self.blocks) - 1, []

        def keep(states: torch.Tensor) -> torch.Tensor:
            entering.append(states)
            return states

        try:
            prefix = self._run_prefix(ids[:1, :4])
            shared = self.run(ids[:, 4:], prefix, {last: keep})
            resumed = self.run(ids[:, 4:], prefix, {last: lambda _: entering[0]}, start=last)
        except Exception:  # a model with its own kind of attention fails in its own way
            return False
        all_attend = len(prefix.seen) == len(self.blocks)
        return all_attend and _same(shared, expected[:, 4:]) and _same(resumed, shared)

    @contextmanager
    def _skipping(self, count: int) -> Iterator[None]:
        """Make the first blocks pass their states on unchanged."""

        def unchanged(hidden_states: torch.Tensor, *_: Any, **__: Any) -> Any:
            return (
                hidden_states if self._extras is None else (hidden_states, *[None] * self._extras)
            )

        skipped = list(self.blocks)[:count]
        for block in skipped:
            block.forward = unchanged
        try:
            yield
        finally:
            for block in skipped:
                del block.forward


def _find_blocks(model: Any, depth: int | None, name: str) -> Any:
    lists = [m for m in model.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == depth]
    if not lists:
        raise RelinError(f"relin cannot find the blocks of {name!r}. Expected a list of {depth}.")
    return max(lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()))


def _before(block: Any, hook: Hook) -> Any:
    """Hook the states that enter a block, whether they come by position or by keyword."""

    def apply(_: Any, arguments: tuple, keywords: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        if arguments:
            return (hook(arguments[0]), *arguments[1:]), keywords
        return arguments, keywords | {"hidden_states": hook(keywords["hidden_states"])}

    return block.register_forward_pre_hook(apply, with_kwargs=True)


def _same(one: torch.Tensor, other: torch.Tensor) -> bool:
    rounding = max(ROUNDING, 4 * torch.finfo(one.dtype).eps)
    return bool((one.float() - other.float()).norm() <= rounding * other.float().norm())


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
    key, value = (part.repeat_interleave(heads // part.shape[1], dim=1) for part in (key, value))
    if module not in prefix.seen:
        prefix.seen[module] = (key[0], value[0])
        old_key, old_value = key[0, :, :0], value[0, :, :0]
    else:
        old_key, old_value = prefix.seen[module]
    old = old_key.shape[1]

    query = query * (width**-0.5 if scaling is None else scaling)
    scores = torch.cat([_TimesShared.apply(query, old_key.mT), query @ key.mT], dim=-1)
    if softcap:
        scores = torch.tanh(scores / softcap) * softcap
    ahead = torch.full(scores.shape[-2:], -torch.inf, device=scores.device).triu(old + 1)
    weights = (scores + ahead).softmax(dim=-1).to(query.dtype)
    to_old, to_new = weights.split([old, tokens], dim=-1)
    mixed = _TimesShared.apply(to_old, old_value) + to_new @ value
    return mixed.transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, attend)
