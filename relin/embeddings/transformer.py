"""A transformer as an embedding. It loads the model only for texts that are not cached."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from tqdm import tqdm

from relin.embeddings.base import Label, checked_texts
from relin.embeddings.cache import VectorCache
from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.extraction import Extraction, Layer

TEXTS_PER_SHARD = 2048


class Transformer:
    def __init__(
        self, checkpoint: Checkpoint, extraction: Extraction, layer: Layer, kept: Sequence[Layer]
    ) -> None:
        """Every forward pass also caches the layers in `kept`, for the embedders that read them."""
        self.checkpoint, self.extraction, self.layer = checkpoint, extraction, layer
        self.label = Label(checkpoint.name, checkpoint.revision, layer, str(extraction))
        key = [checkpoint.revision, checkpoint.trust_remote_code, asdict(extraction)]
        self._caches = {each: VectorCache([*key, each]) for each in [layer, *kept]}

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        texts = checked_texts(texts)
        if not texts:
            return self.embed(["a"])[:0]
        found = self._caches[self.layer].read(texts)
        if missing := [text for text in dict.fromkeys(texts) if text not in found]:
            self._compute(missing)
            found |= self._caches[self.layer].read(missing)
        return np.array([found[text] for text in texts])

    def _compute(self, texts: list[str]) -> None:
        batches = self.checkpoint.network.run(texts, self.extraction, list(self._caches))
        done: list[str] = []
        arrays: list[list[np.ndarray]] = []
        with tqdm(total=len(texts), desc=str(self.label), unit=" texts", delay=1) as bar:
            left = len(texts)
            for batch, vectors in batches:
                done += batch
                arrays.append(vectors)
                bar.update(len(batch))
                left -= len(batch)
                if len(done) >= TEXTS_PER_SHARD or not left:
                    for n, cache in enumerate(self._caches.values()):
                        cache.write(done, np.concatenate([layers[n] for layers in arrays]))
                    done, arrays = [], []
