"""A transformer as an embedder. It loads the model only for texts that are not in the cache."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from relin import progress
from relin.costs import pace_of
from relin.embeddings.architectures import Traits
from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.embedder import Label, checked_texts
from relin.embeddings.extraction import Extraction, Layer
from relin.embeddings.hub import Repository
from relin.embeddings.shards import VectorCache
from relin.errors import RelinError, warn
from relin.storage import cache_folder, digest, recall, remember

if TYPE_CHECKING:
    from relin.embeddings.network import Network, SentenceModel

SHARD_BYTES = 2**27  #: Vectors are written once so many are held, or so many texts'.
SHARD_TEXTS = 4096
TIMED_TOKENS = (128, 512, 4096)  #: A model is timed on the first of these that takes long enough.
COUNTED_TEXTS = 500  #: of which the mean number of tokens is taken


class Pace(NamedTuple):
    """What it takes to read with a model."""

    seconds: float  #: for each token
    bytes: int  #: for each text


class Weights:
    """A checkpoint's model, which is loaded when it is first needed. Its layers share one."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.paces: dict[tuple[Layer, ...], Pace] = {}  #: by the layers that are read
        self._caches: dict[Path, VectorCache] = {}

    def cache(self, key: object) -> VectorCache:
        """The cache for `key`, a JSON value with all but text and layer that decides a vector."""
        if self.checkpoint.cacheable:
            folder = cache_folder("vectors", digest(key)[:32], owner=self.checkpoint.owner)
        else:
            folder = Path(self._scratch.name, digest(key)[:32])
        return self._caches.setdefault(folder, VectorCache(folder))

    def release(self) -> None:
        """Free the model's memory. It is loaded again if it is needed."""
        for name in ("network", "sentence_model", "untrained"):
            vars(self).pop(name, None)

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        """For the vectors of a model in memory. The folder goes when this object does."""
        return TemporaryDirectory(prefix="relin-")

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
        self._layers = list(dict.fromkeys([layer, *alike]))
        # Of a model in memory, layers that are read together last for one call. An embedder that
        # the user holds may outlast a change of the weights.
        self.rereads = checkpoint.cacheable or bool(kept)
        key = [checkpoint.key, asdict(self._settled)]
        self._cache = weights.cache(key) if self.rereads else None

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        texts = checked_texts(texts)
        if not texts:
            return self.embed(["a"])[:0]
        self._warn_of_unread_context()
        found = self._cache.read(texts, self.layer) if self._cache else {}
        if missing := [text for text in dict.fromkeys(texts) if text not in found]:
            self._compute(missing, self._layers, found.update)
        return np.array([found[text] for text in texts])

    def prefetch(self, texts: Sequence[str], alone: bool = False) -> None:
        """Bring texts into the cache in large batches, and hold none of their vectors.

        With `alone`, the other layers are not kept.
        """
        if self._cache and (missing := self._cache.lacks(checked_texts(texts), self.layer)):
            self._compute(missing, [self.layer] if alone else self._layers, lambda _: None)

    def cost(self, texts: Sequence[str], alone: bool = False) -> tuple[float, float]:
        """The seconds and the bytes of disk that `prefetch` would take, from a short timing."""
        missing = self._cache.lacks(texts, self.layer) if self._cache else texts
        if not missing:
            return 0, 0
        counted = missing[:: -(-len(missing) // COUNTED_TEXTS)]
        lengths = self._model.lengths(counted, self._settled)
        layers = (self.layer,) if alone else tuple(self._layers)
        if layers not in self.weights.paces:
            tokens, typical = sorted(zip(lengths, counted, strict=True))[len(counted) // 2]
            self.weights.paces[layers] = self._timed(typical, max(tokens, 1), layers)
        pace = self.weights.paces[layers]
        seconds = pace.seconds * float(np.mean(lengths)) * len(missing)
        return seconds, (pace.bytes * len(missing) if self._cache else 0)

    def tokens(self, texts: Sequence[str]) -> Sequence[Sequence[int | str]]:
        """The text's own tokens, as far as they are pooled. A rerun loads no model for them."""
        if self.checkpoint.is_static:
            return self.checkpoint.remembered(
                "tokens", list(texts), lambda: self.weights.sentence_model.pieces(texts)
            )
        reading = replace(self._settled, pooling="mean", special_tokens="input")
        key = [self.checkpoint.key, asdict(reading)]
        known = recall("tokens", key, self.checkpoint.owner) or {}
        if missing := [text for text in texts if text not in known]:
            for item in self.weights.network.tokenize(missing, reading):
                known[item.text] = list(compress(item.ids, item.pooled))
            if self.checkpoint.cacheable:
                remember("tokens", key, known, self.checkpoint.owner)
        return [known[text][self._settled.pooler.tokens] for text in texts]

    def vocabulary(self) -> list[str]:
        """The words that are one token. A rerun loads no model for them."""
        if self.checkpoint.is_static:
            return []
        return self.checkpoint.remembered(
            "vocabularies", None, lambda: self.weights.network.reader.whole_words()
        )

    def nearest(
        self, vectors: np.ndarray, table: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """On the model's device: each vector's largest products with a table, and their rows."""
        import torch

        device = self.weights.network.device
        one, other = (torch.from_numpy(each).to(device) for each in (vectors, table))
        products, rows = (one @ other.T).topk(count)
        return products.cpu().numpy(), rows.cpu().numpy()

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
        kept = [layer] if self.rereads else []
        return Transformer(self.weights, Extraction(leading_space=True), layer, kept)

    @property
    def _model(self) -> "Network | SentenceModel":
        encodes = self._settled.pooling == "own" and self.checkpoint.is_sentence_model
        return self.weights.sentence_model if encodes else self.weights.network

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

    def _compute(
        self, texts: list[str], layers: Sequence[Layer], keep: Callable[[Any], object]
    ) -> None:
        """Give `keep` each text with its vector. All `layers` go to the cache, in shards."""
        checkpoint, left = self.checkpoint, len(texts)
        done: list[str] = []
        arrays: list[list[np.ndarray]] = []
        with progress.bar(total=len(texts), desc=str(self.label), unit=" texts", delay=1) as bar:
            for batch, vectors in self._model.run(texts, self._settled, layers):
                if checkpoint.loading.dtype == "float16" and not np.isfinite(vectors[0]).all():
                    raise checkpoint.not_finite()
                keep(zip(batch, vectors[0], strict=True))
                done += batch
                arrays.append(vectors)
                left -= len(batch)
                bar.update(len(batch))
                held = len(done) * sum(each[0].nbytes for each in vectors)
                if held >= SHARD_BYTES or len(done) >= SHARD_TEXTS or not left:
                    if self._cache:
                        joined = map(np.concatenate, zip(*arrays, strict=True))
                        self._cache.write(done, dict(zip(layers, joined, strict=True)))
                    done, arrays = [], []

    def _timed(self, text: str, tokens: int, layers: Sequence[Layer]) -> Pace:
        def run(count: int) -> int:
            batches = self._model.run([text] * count, self._settled, layers)
            return max(sum(each[0].nbytes for each in vectors) for _, vectors in batches)

        written = run(1)  # the first pass also tries the shortcuts
        return Pace(pace_of(run, (-(-total // tokens) for total in TIMED_TOKENS)) / tokens, written)
