"""A model that the user holds in memory. It is run as it stands, and left as it was.

Its weights, hooks and adapters can change between two calls, so nothing that it computes is kept
on disk under its name.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from relin.embeddings.architectures import WITH_OWN_EMBEDDING
from relin.embeddings.checkpoint import Checkpoint, Loading
from relin.errors import RelinError

#: transformers adds its own hooks when hidden states are first asked for, and marks the model so.
RECORDING = "_output_capturing_hooks_installed"


class InMemory(Checkpoint):
    """A transformers model with its tokenizer, in a checkpoint's place."""

    cacheable = False

    def __init__(self, model: Any, tokenizer: Any, loading: Loading, name: str = "") -> None:
        if changed := loading.changed():
            raise RelinError(
                f"Cannot set {next(iter(changed))} on a model in memory, which is run as it is."
            )
        if hasattr(model, "get_base_model"):  # PEFT's wrapper. The adapters are inside the base.
            adapter = model.active_peft_config
            if adapter.is_prompt_learning or getattr(adapter, "alora_invocation_tokens", None):
                raise RelinError(
                    "The model's adapter adds tokens or waits for some. Expected one like LoRA."
                )
            model = model.get_base_model()
        self.model, self.tokenizer = model, tokenizer
        origin = Path(model.config.name_or_path).name or type(model).__name__
        self.name = name or f"{origin} in memory"
        self.location = self.revision = ""
        self.loading = Loading(dtype=model.dtype)
        self.is_sentence_model = self.has_adapter = False
        self.has_own_embedding = model.config.model_type in WITH_OWN_EMBEDDING
        self._id = uuid.uuid4().hex

    @property
    def key(self) -> list[Any]:
        return [self._id, self.is_untrained]

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Run it without dropout or gradients, and then put back all that was changed."""
        modules = [
            (module, module.training, module._forward_hooks.copy(), hasattr(module, RECORDING))
            for module in self.model.modules()
        ]
        learning = [weight for weight in self.model.parameters() if weight.requires_grad]
        try:
            for module, _, hooks, _ in modules:
                module.training = False
                # A state is recorded after the user's hooks, as the next block gets it.
                for number, hook in hooks.items():
                    if _is_transformers(hook):
                        module._forward_hooks.move_to_end(number)
            for weight in learning:
                weight.requires_grad = False
            yield
        finally:
            for weight in learning:
                weight.requires_grad = True
            for module, training, hooks, recording in modules:
                module.training = training
                module._forward_hooks.clear()
                module._forward_hooks.update(hooks)
                if not recording:
                    vars(module).pop(RECORDING, None)


def has_hooks(model: Any) -> bool:
    """Whether the user has hooked the model. A hook may count positions, so it gets whole texts."""
    return any(
        not _is_transformers(hook)
        for module in model.modules()
        for hook in [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    )


def _is_transformers(hook: Any) -> bool:
    return str(getattr(hook, "__module__", "")).startswith("transformers.")
