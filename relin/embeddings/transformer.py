"""A transformer as an embedder. It loads the model only for texts that are not in the cache."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from relin import progress
from relin.embeddings.architectures import Traits
from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.embedder import Label, checked_texts
from relin.embeddings.extraction import Extraction, Layer
from relin.embeddings.hub import Repository
from relin.errors import RelinError, warn
from relin.storage import (
    atomic,
    cache_folder,
    caching,
    digest,
    read_arrays,
    recall,
    remember,
)

TEXTS_PER_SHARD = 2048


if TYPE_CHECKING:
    from relin.embeddings.network import Network, SentenceModel


class VectorCache:
    """Vectors by text, on disk.

    A folder holds shards: `.npz` files, without pickles, that are written whole and never changed.
    So neither an interrupted run nor two runs at once can corrupt it, and no file is locked. A
    shard that was damaged from outside is passed over, and its texts are computed again.
    """

    def __init__(self, key: object, unsaved: dict[str, np.ndarray] | None = None) -> None:
        """Open the cache for `key`, a JSON value with all but the text that decides a vector.

        Vectors that the disk will not take are kept in `unsaved`, which caches may share.
        """
        self.folder = cache_folder("vectors", digest(key)[:32])
        self._unsaved = {} if unsaved is None else unsaved
        self._texts: dict[Path, list[str]] = {}

    def read(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The vectors of those texts that are cached."""
        found = {text: self._unsaved[text] for text in texts if text in self._unsaved}
        wanted = set(texts) - found.keys()
        for path in sorted(self.folder.glob("*.npz")):
            if path in self._texts and wanted.isdisjoint(self._texts[path]):
                continue
            try:
                held = self._read_shard(path, wanted)
            except (OSError, ValueError, TypeError):
                continue
            found |= held
            wanted -= held.keys()
        return found

    def write(self, texts: Sequence[str], vectors: np.ndarray) -> None:
        encoded = np.frombuffer(json.dumps(list(texts)).encode(), dtype=np.uint8)
        with caching():
            self.folder.mkdir(parents=True, exist_ok=True)
            path = self.folder / f"{uuid.uuid4().hex}.npz"
            with atomic(path) as scratch, scratch.open("wb") as file:
                np.savez(file, texts=encoded, vectors=vectors, seal=self._seal(texts, vectors))
            return
        self._unsaved.update(zip(texts, vectors, strict=True))

    def _read_shard(self, path: Path, wanted: set[str]) -> dict[str, np.ndarray]:
        texts = [str(text) for text in json.loads(read_arrays(path, ["texts"])["texts"].tobytes())]
        self._texts[path] = texts
        rows = [row for row, text in enumerate(texts) if text in wanted]
        if not rows:
            return {}
        vectors, seal = read_arrays(path, ["vectors", "seal"]).values()
        if seal.item() != self._seal(texts, vectors):
            return {}
        return dict(zip([texts[row] for row in rows], vectors[rows], strict=True))

    def _seal(self, texts: Sequence[str], vectors: np.ndarray) -> str:
        """What a shard must still match. Nothing else knows the right width without the model."""
        return digest([self.folder.name, list(texts), vectors.shape, vectors.dtype.str])


class Unsaved:
    """Stands in for a `VectorCache`, for vectors that must not reach the disk."""

    def __init__(self, vectors: dict[str, np.ndarray] | None) -> None:
        """With no dictionary to keep them in, none is kept."""
        self._vectors = vectors

    def read(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        held = self._vectors or {}
        return {text: held[text] for text in texts if text in held}

    def write(self, texts: Sequence[str], vectors: np.ndarray) -> None:
        if self._vectors is not None:
            self._vectors.update(zip(texts, vectors, strict=True))


class Weights:
    """A checkpoint's model, which is loaded when it is first needed. Its layers share one."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        #: By cache key and text, the vectors that the disk would not take.
        self.unsaved: dict[str, dict[str, np.ndarray]] = {}

    @cached_property
    def network(self) -> "Network":
        from relin.embeddings.network import Network

        return Network(self.checkpoint)

    @cached_property
    def sentence_model(self) -> "SentenceModel":
        from relin.embeddings.network import SentenceModel

        return SentenceModel(self.checkpoint)

    @cached_property
    def traits(self) -> Traits:
        """The model's depth and kind. They are remembered, so that a rerun loads no model."""
        return Traits(*self.checkpoint.remembered("traits", None, lambda: self.network.traits))

    @cached_property
    def untrained(self) -> "Weights":
        return Weights(self.checkpoint.untrained())


class Transformer:
    def __init__(
        self, weights: Weights, extraction: Extraction, layer: Layer, kept: Sequence[Layer]
    ) -> None:
        """Read one layer. Every forward pass also caches those in `kept`, for their embedders."""
        self.weights, self.extraction, self.layer, self._kept = weights, extraction, layer, kept
        self.checkpoint = checkpoint = weights.checkpoint
        has_own = checkpoint.has_own_embedding
        self._settled = extraction.settled(layer, has_own)
        if self._settled.pooling == "own":
            self._check_own()
        options = [*self._settled.changes(has_own), *checkpoint.changes]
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

    def tokens(self, texts: Sequence[str]) -> Sequence[Sequence[int | str]]:
        """The text's own tokens, as far as they are pooled. A rerun loads no model for them."""
        if self.checkpoint.is_static:
            return self.checkpoint.remembered(
                "tokens", list(texts), lambda: self.weights.sentence_model.pieces(texts)
            )
        reading = replace(self._settled, pooling="mean", special_tokens="input")
        key = [self.checkpoint.key, asdict(reading)]
        known = recall("tokens", key) or {}
        if missing := [text for text in texts if text not in known]:
            for item in self.weights.network.tokenize(missing, reading):
                known[item.text] = list(compress(item.ids, item.pooled))
            if self.checkpoint.cacheable:
                remember("tokens", key, known)
        return [known[text][self._settled.pooler.tokens] for text in texts]

    def vocabulary(self) -> list[str]:
        """The words that are one token. A rerun loads no model for them."""
        if self.checkpoint.is_static:
            return []
        return self.checkpoint.remembered(
            "vocabularies", None, lambda: self.weights.network.reader.whole_words()
        )

    def untrained(self) -> "Transformer | None":
        """The same reading of the same architecture with random weights, if relin can build it."""
        if self._settled.pooling == "own" and self.checkpoint.is_sentence_model:
            return None
        return Transformer(self.weights.untrained, self.extraction, self.layer, self._kept)

    def with_template(self, template: str) -> "Transformer":
        extraction = replace(self.extraction, template=template)
        return Transformer(self.weights, extraction, self.layer, self._kept)

    @property
    def arguments(self) -> dict[str, Any]:
        """Those with which `load_embedder` gives these vectors again, as JSON values."""
        checkpoint, found = self.checkpoint, {"layer": self.layer, **self.extraction.changed()}
        if checkpoint.location:
            found |= {"model": checkpoint.location, **checkpoint.loading.changed(["dtype"])}
            if isinstance(checkpoint.origin, Repository):
                found["revision"] = checkpoint.origin.revision
        return found

    @property
    def is_last_layer(self) -> bool:
        """Whether it reads the last hidden state, or the unembedding that follows it."""
        return self.layer in (-1, "output") or self.layer == self.weights.traits.depth - 1

    @property
    def token_table(self) -> "Transformer":
        """The same model, read from its table of token vectors, or from its unembedding."""
        layer = "output" if self.layer == "output" else "input"
        return Transformer(self.weights, Extraction(leading_space=True), layer, [])

    def _cache(self, layer: Layer) -> VectorCache | Unsaved:
        key = [self.checkpoint.key, asdict(self._settled), layer]
        unsaved = self.weights.unsaved.setdefault(digest(key), {})
        if self.checkpoint.cacheable:
            return VectorCache(key, unsaved)
        # Layers that are read together last for one call. An embedder that the user holds may
        # outlast a change of the weights.
        return Unsaved(unsaved if self._kept else None)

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
        reads_to_the_end = self._settled.pooler.reads == "template"
        if after.strip() and not reads_to_the_end and self.weights.traits.causal:
            warn(
                f"{self.checkpoint.name} is a decoder, so the template's {after!r} after {{}} "
                "changes nothing: a token sees only what comes before it. To take the state at "
                "the template's last token, use the pooling prompt_end."
            )

    def _compute(self, texts: list[str]) -> dict[str, np.ndarray]:
        """This layer's vectors. Those of every kept layer go to the cache, a shard at a time."""
        checkpoint = self.checkpoint
        encodes = self._settled.pooling == "own" and checkpoint.is_sentence_model
        model = self.weights.sentence_model if encodes else self.weights.network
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
