"""A sentence-transformers model, run by that library with its own pooling, layers and prompt."""

from collections.abc import Iterator, Sequence

import numpy as np
from sentence_transformers import SentenceTransformer
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from relin.embeddings import loading
from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.extraction import Extraction, Layer
from relin.embeddings.folder import read_settings
from relin.embeddings.tokens import batches, too_long
from relin.errors import RelinError

SETTINGS = "config_sentence_transformers.json"


class SentenceModel:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        _refuse_other_kinds(checkpoint)
        options, device = loading.weight_options(checkpoint), loading.chosen_device(checkpoint)
        with loading.reading(checkpoint, checkpoint.source) as where:
            checkpoint.has("tokenizer.json")  # so that one that fails to arrive is noticed
            self.model = SentenceTransformer(
                checkpoint.location,
                device=None if device is None else str(device),
                model_kwargs=options,
                **{name: value for name, value in where.items() if name != "subfolder"},
            )
            first = self.model[0]
            tokenizer = getattr(first, "tokenizer", None)
            self.tokenizer = tokenizer if isinstance(tokenizer, PreTrainedTokenizerBase) else None
            if self.tokenizer is not None:
                loading.require_vocabulary(self.tokenizer)
            # The library hides which weights it made up, so they are read once more.
            body = getattr(first, "auto_model", None)
            if isinstance(body, PreTrainedModel):
                _, report = type(body).from_pretrained(
                    checkpoint.location, config=body.config, output_loading_info=True, **where
                )
                loading.refuse_missing(report["missing_keys"], body, checkpoint)

    def run(
        self, texts: Sequence[str], extraction: Extraction, layers: Sequence[Layer]
    ) -> Iterator[tuple[list[str], list[np.ndarray]]]:
        """As `Network.run`, for the one layer that such a model has."""
        before, after = extraction.context
        filled = {text: before + text + after for text in texts}
        lengths = dict(zip(texts, self._lengths(list(filled.values())), strict=True))
        for text, length in lengths.items():
            if self.tokenizer is not None and length > self.model.max_seq_length:
                raise too_long(text, length, self.checkpoint.name, self.model.max_seq_length)
        for batch in batches(texts, lambda text: max(1, lengths[text]), self.model.device):
            with loading.running(self.checkpoint):
                vectors = self.model.encode(
                    [filled[text] for text in batch], batch_size=len(batch), show_progress_bar=False
                )
            yield batch, [vectors.astype(np.float32)]

    def _lengths(self, texts: list[str]) -> list[int]:
        """In tokens, with the prompt. For a model that is no transformer, in words."""
        if self.tokenizer is None:
            return [len(text.split()) for text in texts]
        prompt = self.model.prompts.get(self.model.default_prompt_name) or ""
        encoded = self.tokenizer([prompt + text for text in texts], truncation=False, verbose=False)
        return [len(ids) for ids in encoded["input_ids"]]


def _refuse_other_kinds(checkpoint: Checkpoint) -> None:
    """The library would swap the modules of a sparse encoder or a reranker for a plain mean."""
    if not checkpoint.source.has(SETTINGS):
        return
    kind = read_settings(checkpoint.source.path / SETTINGS).get("model_type")
    if kind not in (None, "SentenceTransformer"):
        raise RelinError(
            f"{checkpoint.name!r} is a {kind}, which has no dense vector for a text. To score its "
            "token states, give a pooling, such as mean."
        )
