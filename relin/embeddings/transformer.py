"""A transformer as an embedder. It loads the model only for texts that are not in the cache."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from relin import progress
from relin.embeddings.architectures import Traits
from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.embedder import Label, checked_texts
from relin.embeddings.hub import Repository
from relin.embeddings.reading import PAPER, TABLES, Layer, Reading
from relin.embeddings.shards import VectorCache
from relin.errors import RelinError, TextRefused, warn
from relin.storage import cache_folder, digest, recall, remember

if TYPE_CHECKING:
    from relin.embeddings.network import Network, SentenceModel

SHARD_BYTES = 2**27  #: Vectors are written once so many are held, or so many texts'.
SHARD_TEXTS = 4096
UNKNOWN = -1  #: stands for the token that a tokenizer gives to what it cannot spell

Pieces = tuple[int | str, ...]


class Weights:
    """A checkpoint's model, which is loaded when it is first needed. Its layers share one."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.tokens: dict[Reading, dict[str, Pieces]] = {}  #: by reading, and then by text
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
        self,
        weights: Weights,
        reading: Reading,
        layer: Layer,
        kept: Sequence[Layer] = (),
        given: Reading | None = None,
    ) -> None:
        """Read one layer. Every forward pass also caches those in `kept`, for their embedders."""
        self.weights, self.reading, self.layer, self._kept = weights, reading, layer, kept
        #: The options that the user gave. A function that is handed the embedder fills in the rest.
        self.given = given or replace(reading, layer=layer)
        self.checkpoint = checkpoint = weights.checkpoint
        has_own = checkpoint.has_own_embedding
        self._settled = reading.settled(layer, has_own)
        if self._settled.pooling == "own":
            self._check_own()
        if self._settled.pooling == "start" and layer not in TABLES:
            raise RelinError(
                f"The pooling 'start' is for the layers input and output, not {layer}."
            )
        options = [*self._settled.changes(has_own), *checkpoint.changes]
        self.label = Label(checkpoint.name, checkpoint.revision, layer, ", ".join(options))
        alike = [each for each in kept if reading.settled(each, has_own) == self._settled]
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
        vectors, is_found = np.empty((len(texts), 0), np.float32), np.zeros(len(texts), bool)
        if self._cache:
            vectors, is_found = self._cache.read(texts, self.layer)
        if missing := list(compress(texts, ~is_found)):
            computed: dict[str, np.ndarray] = {}
            self._compute(list(dict.fromkeys(missing)), self._layers, computed.update)
            if not is_found.any():
                return np.array([computed[text] for text in texts])
            vectors[~is_found] = [computed[text] for text in missing]
        return vectors

    def keeping(self, layers: Sequence[Layer]) -> "Transformer":
        """The same embedder, whose forward passes cache these layers beside its own."""
        return Transformer(self.weights, self.reading, self.layer, layers)

    def prefetch(self, texts: Sequence[str]) -> None:
        """Bring texts into the cache in large batches, and hold none of their vectors."""
        if self._cache and (missing := self._cache.lacks(checked_texts(texts), self.layer)):
            self._compute(missing, self._layers, lambda _: None)

    def disk_for(self, texts: Sequence[str]) -> int:
        """The bytes that `prefetch` would add to the cache."""
        if not self._cache or not (missing := self._cache.lacks(texts, self.layer)):
            return 0
        try:
            ((_, vectors),) = self._model.run(["a"], self._settled, self._layers)
        except TextRefused:  # for its template. The run reports that, relation by relation.
            return 0
        return len(missing) * sum(each.nbytes for each in vectors)

    def pieces(self, texts: Sequence[str]) -> list[Pieces]:
        """All of each text's own tokens. A rerun loads no model for them."""
        pooling = self._settled.pooling if self._settled.pooling in ("own", "start") else "mean"
        reading = replace(self._settled, pooling=pooling, special_tokens="input")
        key, owner = [self.checkpoint.key, asdict(reading)], self.checkpoint.owner
        if reading not in self.weights.tokens:
            self.weights.tokens[reading] = recall("tokens", key, owner) or {}
        known = self.weights.tokens[reading]
        if missing := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(missing, self._tokenized(missing, reading), strict=True))
            if self.checkpoint.cacheable and len(missing) > 1:  # one word is not worth a file
                remember("tokens", key, known, owner)
        return [tuple(known[text]) for text in texts]

    def tokens(self, texts: Sequence[str]) -> list[list[int | str]]:
        """Each text's own tokens, as far as they are pooled."""
        return [list(own[self._settled.pooler.tokens]) for own in self.pieces(texts)]

    def knows(self, text: str) -> bool:
        """Whether the tokenizer can spell the text."""
        return bool(self.spellable([text]))

    def spellable(self, texts: Sequence[str]) -> list[str]:
        """Those of the texts that the tokenizer can spell."""
        return list(compress(texts, (UNKNOWN not in own for own in self.pieces(texts))))

    def identities(self, texts: Sequence[str]) -> list[Hashable]:
        """The tokens that decide each text's vector.

        Texts with the same are one word to the model, though the batch may round their vectors
        differently.
        """
        is_first = self._settled.pooler.tokens == slice(1)
        if self.layer in TABLES or (is_first and self.weights.traits.causal):
            return [tuple(own) for own in self.tokens(texts)]
        return list(self.pieces(texts))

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
        return Transformer(self.weights.untrained, self.reading, self.layer, self._kept)

    def with_template(self, template: str) -> "Transformer":
        reading = replace(self.reading, template=template)
        return Transformer(self.weights, reading, self.layer, self._kept)

    @property
    def cache_key(self) -> list[Any] | None:
        return [self.checkpoint.key, repr(self.label)] if self.checkpoint.cacheable else None

    @property
    def arguments(self) -> dict[str, Any]:
        """Those with which `load_embedder` gives these vectors again, as JSON values."""
        checkpoint, found = self.checkpoint, self.reading.beside(PAPER) | {"layer": self.layer}
        if self.layer == "output":
            found["pooling"] = self._settled.pooling
        if checkpoint.location:
            found |= {"model": checkpoint.location, **checkpoint.loading.changed(["dtype"])}
            if isinstance(checkpoint.origin, Repository):
                found["revision"] = checkpoint.origin.revision
        return found

    @property
    def is_own(self) -> bool:
        """Whether it gives the model's own embedding of a text, and not its token states."""
        return self._settled.pooling == "own"

    @property
    def share_of_depth(self) -> float:
        """How far into the network it reads: from 0 at the input to 1 at the last layer."""
        if isinstance(self.layer, str) or self.layer == -1:
            return float(self.layer != "input")
        depth = self.weights.traits.depth
        return self.layer % depth / max(depth - 1, 1)

    @property
    def token_table(self) -> "Transformer":
        """The same model, read from its table of token vectors, or from its unembedding."""
        layer = "output" if self.layer == "output" else "input"
        kept = [layer] if self.rereads else []
        reading = replace(PAPER, leading_space=True, special_tokens="none")
        return Transformer(self.weights, reading, layer, kept)

    @property
    def _model(self) -> "Network | SentenceModel":
        encodes = self._settled.pooling == "own" and self.checkpoint.is_sentence_model
        return self.weights.sentence_model if encodes else self.weights.network

    def _tokenized(self, texts: list[str], reading: Reading) -> list[Pieces]:
        if reading.pooling == "own" and self.checkpoint.is_sentence_model:
            found, unknown = self.weights.sentence_model.pieces(texts)
        else:
            network = self.weights.network
            plain = replace(reading, pooling="mean") if reading.pooling == "own" else reading
            items = network.tokenize(texts, plain)
            found = [list(compress(item.ids, item.pooled)) for item in items]
            unknown = network.tokenizer.unk_token_id
        return [tuple(UNKNOWN if token == unknown else token for token in own) for own in found]

    def _check_own(self) -> None:
        if not self.checkpoint.has_own_embedding:
            raise RelinError(
                f"Cannot pool by 'own': {self.checkpoint.name} has no embedding of its own. "
                "Expected a sentence-transformers model, CLIP, SigLIP or DPR."
            )
        if self.layer != -1 or self.reading.special_tokens != "input":
            raise RelinError(
                "The pooling 'own' takes no layer and no special_tokens, got "
                f"{self.layer!r} and {self.reading.special_tokens!r}."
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
        if self._settled.pooling != "own" and set(layers) - set(TABLES):
            self.weights.network.reader.require_start(self._settled)
        is_half = checkpoint.loading.dtype == "float16"
        done: list[str] = []
        arrays: list[list[np.ndarray]] = []
        with progress.bar(total=len(texts), desc=str(self.label), unit=" texts", delay=1) as bar:
            for batch, vectors in self._model.run(texts, self._settled, layers):
                if is_half and not all(np.isfinite(each).all() for each in vectors):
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
