"""Apply a PEFT adapter with peft itself.

transformers can too, but it loses DoRA's magnitudes, and the settings that an adapter gives by a
module's full name, which starts with the name of a task's head that relin does not load.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from relin.embeddings import architectures
from relin.embeddings.checkpoint import Checkpoint
from relin.errors import RelinError

WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")
PEFT_PREFIX = "base_model.model."


class _WithoutHead(torch.nn.Module):
    """Holds a model under the name that it has inside a model with a task's head."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.add_module(model.base_model_prefix, model)
        self.config, self.get_input_embeddings = model.config, model.get_input_embeddings


def apply(model: Any, checkpoint: Checkpoint) -> None:
    """Change `model` in place."""
    import peft

    refusal = f"Cannot apply the adapter {checkpoint.name!r}:"
    if not any(map(checkpoint.has, WEIGHT_FILES)):
        raise FileNotFoundError(f"the adapter has no {WEIGHT_FILES[0]}.")
    folder = str(checkpoint.source.path / checkpoint.subfolder)
    config = peft.PeftConfig.from_pretrained(folder)
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise RelinError(f"{refusal} it adds tokens or waits for some. Expected one like LoRA.")
    if any(weight.is_meta for weight in model.parameters()):
        raise RelinError(f"{refusal} the device map offloads weights. Merge it into its base.")
    saved = peft.load_peft_weights(folder, device="cpu")
    weights = {name.removeprefix(PEFT_PREFIX): weight for name, weight in saved.items()}
    prefix = model.base_model_prefix
    had_head = not hasattr(model, prefix) and any(name.startswith(f"{prefix}.") for name in weights)
    holder = _WithoutHead(model) if had_head else model
    peft.inject_adapter_in_model(config, holder)
    needed = peft.get_peft_model_state_dict(holder, save_embedding_layers=False)
    lacking = sorted(needed.keys() - weights.keys())
    if missing := [name for name in lacking if not architectures.is_unused(name, model)]:
        raise RelinError(f"{refusal} it lacks weights, such as {missing[0]}.")
    report: Any = peft.set_peft_model_state_dict(holder, weights)
    parts = dict(holder.named_children())  # any other part is a task's head
    if stray := [name for name in report.unexpected_keys if name.partition(".")[0] in parts]:
        raise RelinError(f"{refusal} its base has no place for {stray[0]}.")
    table = architectures.text_side(model).model.get_input_embeddings()
    if hasattr(table, "merge"):  # the layer "input" reads the table's weights directly
        table.merge()


@contextmanager
def bare_base(checkpoint: Checkpoint) -> Iterator[str]:
    """Where the weights can be loaded without transformers finding an adapter beside them."""
    if not checkpoint.has_adapter or checkpoint.base is not checkpoint.source:
        yield checkpoint.base.location
        return
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, checkpoint.subfolder)
        folder.mkdir(parents=True, exist_ok=True)
        for path in Path(checkpoint.location, checkpoint.subfolder).iterdir():
            if path.name != "adapter_config.json":
                (folder / path.name).symlink_to(path)
        yield scratch
