"""Read and change the states inside a decoder. Every quirk of an architecture is in this module.

No architecture is named. The blocks are the list of modules that is as long as the model is deep,
and whatever follows them (a norm, a projection, the unembedding, a cap on the logits) is run by the
model itself. There are two shortcuts: running a shared prefix once, and skipping the blocks before
an edit. They are tried on a test text, and a model whose states they change runs without them.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from relin.embeddings.architectures import Hook, before, device_of, find_blocks
from relin.embeddings.in_memory import has_hooks
from relin.embeddings.prefixes import Prefix, alike, configured, window
from relin.errors import RelinError


def not_a_decoder(name: str) -> RelinError:
    return RelinError(
        f"{name!r} is not a decoder. Expected a causal language model, which predicts the next "
        "token, such as openai-community/gpt2. For any other model, use `relin score`."
    )


def overflows(name: str, dtype: str) -> RelinError:
    return RelinError(f"{name} overflows in {dtype}. Try a dtype with a wider range.")


class Stack:
    """A causal language model as a stack of blocks. Layer n is the state that enters block n."""

    def __init__(self, model: Any, name: str) -> None:
        self.model, self.device = model, device_of(model)
        config = model.config.get_text_config()
        self.blocks = find_blocks(model, name)
        self._window = window(config)
        # The eager code keeps its scores in the model's precision, and only it can cap them.
        is_half = torch.finfo(model.dtype).bits < 32
        is_capped = getattr(config, "attn_logit_softcapping", None)
        self._attention = "sdpa" if is_half and model._supports_sdpa and not is_capped else "eager"
        self._extras: int | None = None  #: how much else a block returns, if it returns a tuple

        ids = torch.linspace(config.vocab_size // 4, 3 * config.vocab_size // 4, 16)
        ids = ids.long().view(2, 8).to(self.device)
        ids[1, :4] = ids[0, :4]
        with torch.no_grad():
            states = self.run(ids, Prefix())
            self.width, is_plain = states.shape[-1], states.shape[:-1] == ids.shape
            if not states.isfinite().all():
                raise overflows(name, str(model.dtype).removeprefix("torch."))
            if is_plain and not alike(states[0, :4], states[1, :4]):
                raise not_a_decoder(name)
            with self._plain_attention():
                logits = model(input_ids=ids, use_cache=False).logits
            if not is_plain or not alike(self.logits(states[1]), logits[1]):
                raise RelinError(
                    f"relin cannot read the blocks of {name!r}. Expected one state for each token, "
                    "with the last block's alone deciding the next token."
                )
            self.has_shortcuts = not has_hooks(model) and self._shortcuts_keep(ids, states)

    def prefix(self, ids: Sequence[int], longest: int) -> Prefix:
        """Run the start of some texts once. It is empty if the model must read them whole."""
        if not ids or not self.has_shortcuts or longest > self._window:
            return Prefix()
        return Prefix.of(self.model.base_model, torch.tensor([ids], device=self.device))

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
                undo.enter_context(before(self.blocks[layer], hook))
            if prefix.length:
                undo.enter_context(self._skipping(start))
                prefix.run(self.model.base_model, ids)
            else:
                undo.enter_context(self._plain_attention())
                self.model.base_model(input_ids=ids, use_cache=False)
        return final[0]

    def continued(self, ids: torch.Tensor, prefix: Prefix) -> torch.Tensor:
        """As `run`, for texts that may have outgrown the window in which a prefix can be shared."""
        if prefix.ids is None or prefix.length + ids.shape[1] <= self._window:
            return self.run(ids, prefix)
        return self.run(torch.cat([prefix.ids.expand(len(ids), -1), ids], dim=1), Prefix())

    def logits(self, final: torch.Tensor) -> torch.Tensor:
        """The next token's logits, from (n, d) states after the last block."""
        ids = torch.zeros(len(final), 1, dtype=torch.long, device=self.device)

        def insert(_: Any, __: Any, output: Any) -> Any:
            if self._extras is None:
                return final[:, None].to(output)
            return (final[:, None].to(output[0]), *output[1:])

        # After any hook of the user's, which has already had its effect on `final`.
        with self._skipping(len(self.blocks)), self.blocks[-1].register_forward_hook(insert):
            return self.model(input_ids=ids, use_cache=False).logits[:, 0]

    @contextmanager
    def _plain_attention(self) -> Iterator[None]:
        """The fused kinds have no batched backward pass. Torch's plain one computes in float32."""
        with (
            configured(self.model.config, "_attn_implementation", self._attention),
            sdpa_kernel(SDPBackend.MATH),
        ):
            yield

    def _shortcuts_keep(self, ids: torch.Tensor, expected: torch.Tensor) -> bool:
        """Whether a shared prefix, and then resuming at the last block, give the same states."""
        last, entering = len(self.blocks) - 1, []

        def keep(states: torch.Tensor) -> torch.Tensor:
            entering.append(states)
            return states

        try:
            prefix = Prefix.of(self.model.base_model, ids[:1, :4])
            shared = self.run(ids[:, 4:], prefix, {last: keep})
            resumed = self.run(ids[:, 4:], prefix, {last: lambda _: entering[0]}, start=last)
        except Exception:  # a model with its own kind of attention fails in its own way
            return False
        all_attend = len(prefix.seen) == len(self.blocks)
        return all_attend and alike(shared, expected[:, 4:]) and alike(resumed, shared)

    @contextmanager
    def _skipping(self, count: int) -> Iterator[None]:
        """Make the first blocks pass their states on unchanged."""

        def unchanged(hidden_states: torch.Tensor, *_: Any, **__: Any) -> Any:
            return (
                hidden_states if self._extras is None else (hidden_states, *[None] * self._extras)
            )

        # A device map, or a user, may have given a block a `forward` of its own.
        skipped = {block: vars(block).get("forward") for block in list(self.blocks)[:count]}
        for block in skipped:
            block.forward = unchanged
        try:
            yield
        finally:
            for block, own in skipped.items():
                del block.forward
                if own:
                    block.forward = own
