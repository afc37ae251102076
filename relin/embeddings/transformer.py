"""A transformer as an embedding. It loads the model only for texts that are not cached."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress

import numpy as np

from relin import progress
from relin.embeddings.base import Label, checked_texts
from relin.embeddings.cache import VERSION, VectorCache
from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.extraction import Extraction, Layer
from relin.errors import RelinError, warn
from relin.storage import cache_folder, digest, read_json, write_json

TEXTS_PER_SHARD = 2048


class Transformer:
    def __init__(
        self, checkpoint: Checkpoint, extraction: Extraction, layer: Layer, kept: Sequence[Layer]
    ) -> None:
        """Every forward pass also caches the layers in `kept`, for the embedders that read them."""
        self.checkpoint, self.extraction, self.layer = checkpoint, extraction, layer
        has_own = checkpoint.has_own_embedding
        self._settled = extraction.settled(layer, has_own)
        if self._settled.pooling == "own":
            self._check_own()
        options = self._settled.changes(has_own)
        if checkpoint.loading.dtype != "float32":
            options.append(f"dtype={checkpoint.loading.dtype}")
        self.label = Label(checkpoint.name, checkpoint.revision, layer, ", ".join(options))
        alike = [each for each in kept if extraction.settled(each, has_own) == self._settled]
        self._caches = {each: self._cache(each) for each in [layer, *alike]}

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        texts = checked_texts(texts)
        if not texts:
            return self.embed(["a"])[:0]
        self._warn_of_unread_context()
        found = self._caches[self.layer].read(texts)
        if missing := [text for text in dict.fromkeys(texts) if text not in found]:
            found |= self._compute(missing)
        return np.array([found[text] for text in texts])

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """The text's own tokens, as far as they are pooled. A rerun loads no model for them."""
        reading = replace(self._settled, pooling="mean", special_tokens="input")
        key = [VERSION, self.checkpoint.key, asdict(reading)]
        memo = cache_folder("tokens") / f"{digest(key)}.json"
        match read_json(memo):
            case [dict(known), seal] if seal == digest([key, known]):
                pass
            case _:
                known = {}
        if missing := [text for text in texts if text not in known]:
            for item in self.checkpoint.network.tokenize(missing, reading):
                known[item.text] = list(compress(item.ids, item.pooled))
            write_json(memo, [known, digest([key, known])])
        part = {"first": slice(1), "last": slice(-1, None)}.get(
            str(self._settled.pooling), slice(None)
        )
        return [known[text][part] for text in texts]

    def _cache(self, layer: Layer) -> VectorCache:
        key = [self.checkpoint.key, asdict(self._settled), layer]
        return VectorCache(key, self.checkpoint.unsaved.setdefault(digest(key), {}))

    def _check_own(self) -> None:
        if not self.checkpoint.has_own_embedding:
            raise RelinError(
                f"Cannot pool by 'own': {self.checkpoint.name} has no embedding of its own. "
                "Expected a sentence-transformers model, CLIP, SigLIP or DPR."
            )
        if self.layer != -1 or self.extraction.special_tokens != "input":
            raise RelinError(
                "The pooling 'own' takes no layer and no special_tokens, got "
                f"{self.layer!r} and {self.extraction.special_tokens!r}."
            )

    def _warn_of_unread_context(self) -> None:
        _, after = self._settled.context
        reads_to_the_end = self._settled.pooling in ("prompt_end", "own")
        if after.strip() and not reads_to_the_end and self.checkpoint.traits.causal:
            warn(
                f"{self.checkpoint.name} is a decoder, so the template's {after!r} after {{}} "
                "changes nothing: a token sees only what comes before it. To take the state at "
                "the template's last token, use the pooling prompt_end."
            )

    def _compute(self, texts: list[str]) -> dict[str, np.ndarray]:
        """This layer's vectors. Those of every kept layer go to the cache, a shard at a time."""
        checkpoint = self.checkpoint
        encodes = self._settled.pooling == "own" and checkpoint.is_sentence_model
        model = checkpoint.sentence_model if encodes else checkpoint.network
        found: dict[str, np.ndarray] = {}
        done: list[str] = []
        arrays: list[list[np.ndarray]] = []
        with progress.bar(total=len(texts), desc=str(self.label), unit=" texts", delay=1) as bar:
            for batch, vectors in model.run(texts, self._settled, list(self._caches)):
                if checkpoint.loading.dtype == "float16" and not np.isfinite(vectors[0]).all():
                    raise checkpoint.not_finite()
                found.update(zip(batch, vectors[0], strict=True))
                done += batch
                arrays.append(vectors)
                bar.update(len(batch))
                if len(done) >= TEXTS_PER_SHARD or len(found) == len(texts):
                    for n, cache in enumerate(self._caches.values()):
                        cache.write(done, np.concatenate([layers[n] for layers in arrays]))
                    done, arrays = [], []
        return found
