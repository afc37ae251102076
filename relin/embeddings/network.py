"""Run a transformer. Every use of torch and every quirk of an architecture is in this module."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.extraction import Extraction, Layer
from relin.errors import RelinError, TextRefused

TOKENS_PER_CPU_BATCH, TOKENS_PER_GPU_BATCH = 1024, 8192


class Tokens(NamedTuple):
    text: str
    ids: list[int]
    pooled: list[bool]


class Network:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name = checkpoint.name
        where = {"revision": checkpoint.revision, "trust_remote_code": checkpoint.trust_remote_code}
        try:
            best = torch.accelerator.current_accelerator(check_available=True) or "cpu"
            self.device = torch.empty(0, device=checkpoint.device or best).device
        except (RuntimeError, AssertionError, ImportError) as error:
            raise RelinError(f"Cannot use the device {checkpoint.device!r}: {error}") from None
        try:
            with _quiet():
                model, report = AutoModel.from_pretrained(
                    checkpoint.location, dtype=torch.float32, output_loading_info=True, **where
                )
                self.tokenizer = AutoTokenizer.from_pretrained(checkpoint.location, **where)
        except Exception as error:  # each file format and backend raises its own kind
            raise RelinError(f"Cannot load the model {self.name!r}: {error}") from None
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids) + 1:
            raise RelinError(f"The model {self.name!r} has no tokenizer files.")
        # transformers fills what a checkpoint lacks with random weights.
        if missing := [k for k in report["missing_keys"] if not _is_unused(k, model)]:
            raise RelinError(f"The checkpoint {self.name!r} lacks weights, such as {missing[0]}.")
        model = model.encoder if _is_encoder_decoder(model) else model
        model.config.use_cache = False
        self.model = model.to(self.device).eval()

    @cached_property
    def depth(self) -> int:
        return len(self._states(torch.zeros((1, 2), dtype=torch.long, device=self.device)))

    @cached_property
    def max_tokens(self) -> int:
        limit = getattr(self.model.config, "max_position_embeddings", None) or 0
        positions = getattr(getattr(self.model, "embeddings", None), "position_embeddings", None)
        if getattr(positions, "padding_idx", None) is not None:  # RoBERTa counts on from there
            limit -= positions.padding_idx + 1  # type: ignore[union-attr]
        return min(self.tokenizer.model_max_length, limit if limit > 0 else 10**9)

    def run(
        self, texts: Sequence[str], extraction: Extraction, layers: Sequence[Layer]
    ) -> Iterator[tuple[list[str], list[np.ndarray]]]:
        """Yield batches of texts with an (n, d) array for each layer, from one forward pass.

        The texts of a batch have equal length. With no padding, none affects another's vector.
        """
        for layer in layers:
            if isinstance(layer, int) and not -self.depth <= layer < self.depth:
                raise RelinError(
                    f"The model {self.name!r} has no layer {layer}. Expected 0 to "
                    f"{self.depth - 1}, a negative number to count from the end, or 'input'."
                )
        budget = TOKENS_PER_CPU_BATCH if self.device.type == "cpu" else TOKENS_PER_GPU_BATCH
        tokens = sorted(self.tokenize(texts, extraction), key=lambda item: len(item.ids))
        for length, group in groupby(tokens, key=lambda item: len(item.ids)):
            same, size = list(group), max(1, budget // length)
            for start in range(0, len(same), size):
                batch = same[start : start + size]
                yield [item.text for item in batch], self._pool(batch, extraction.pooling, layers)

    def tokenize(self, texts: Sequence[str], extraction: Extraction) -> list[Tokens]:
        frames = [extraction.frame(text) for text in texts]
        in_context = extraction.template != "{}"
        if in_context and not self.tokenizer.is_fast:
            raise RelinError(f"The tokenizer of {self.name!r} cannot find a word in a template.")
        encoded = self.tokenizer(
            [frame for frame, _, _ in frames],
            add_special_tokens=extraction.special_tokens != "none",
            split_special_tokens=True,  # "<mask>" in a user's text is text
            return_special_tokens_mask=True,
            return_offsets_mapping=in_context,
            truncation=False,
            verbose=False,
        )
        result = []
        for n, (text, (_, start, end)) in enumerate(zip(texts, frames, strict=True)):
            ids, special = encoded["input_ids"][n], np.array(encoded["special_tokens_mask"][n]) > 0
            own = ~special
            if in_context:
                own &= [
                    first < end and last > start for first, last in encoded["offset_mapping"][n]
                ]
            if len(ids) > self.max_tokens or not own.any():
                raise TextRefused(
                    f"The text {text[:60]!r} has {len(ids) if own.any() else 0:,} tokens, and "
                    f"{self.name} takes 1 to {self.max_tokens:,}. relin never cuts a text: "
                    "shorten or remove it."
                )
            if extraction.pooling == "cls" and not special[0]:
                raise RelinError(f"Cannot pool by 'cls': {self.name} reads no opening token here.")
            pooled = own | special if extraction.special_tokens == "pooled" else own
            result.append(Tokens(text, ids, pooled.tolist()))
        return result

    @torch.inference_mode()
    def _states(self, ids: torch.Tensor, every: bool = True) -> list[torch.Tensor]:
        mask = torch.ones_like(ids)
        output = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=every)
        # Some architectures report their last state before the final norm.
        return [*(output.hidden_states[:-1] if every else []), output.last_hidden_state]

    @torch.inference_mode()
    def _pool(self, batch: list[Tokens], pooling: str, layers: Sequence[Layer]) -> list[np.ndarray]:
        ids = torch.tensor([item.ids for item in batch], device=self.device)
        mask = torch.tensor([item.pooled for item in batch], device=self.device)
        hidden = set(layers) - {"input"}
        states = self._states(ids, every=hidden != {-1}) if hidden else []
        count = mask.cumsum(1)
        weights = {
            "first": mask & (count == 1),
            "last": mask & (count == count[:, -1:]),
            "cls": torch.arange(ids.shape[1], device=self.device).expand_as(mask) == 0,
        }.get(pooling, mask).float()
        weights /= weights.sum(1, keepdim=True)
        pooled = []
        for layer in layers:
            table = self.model.get_input_embeddings().weight
            state = states[layer] if isinstance(layer, int) else table[ids]
            if pooling == "max":
                pooled.append(state.masked_fill(~mask[..., None], -torch.inf).amax(1))
            else:
                pooled.append((weights[:, None] @ state)[:, 0])
        return [vectors.cpu().numpy() for vectors in pooled]


def _is_encoder_decoder(model: Any) -> bool:
    return hasattr(model, "encoder") and hasattr(model, "decoder")


def _is_unused(weight: str, model: Any) -> bool:
    return "pooler" in weight or (_is_encoder_decoder(model) and weight.startswith("decoder."))


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the report of unused task heads that comes with every base model."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
