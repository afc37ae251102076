"""Run a transformer and pool its states, or run a sentence-transformers model by that library."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from relin.embeddings import architectures, loading
from relin.embeddings.architectures import Traits
from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.hub import read_settings
from relin.embeddings.in_memory import has_hooks
from relin.embeddings.prefixes import ROUNDING, Prefix, alike, configured, window
from relin.embeddings.reading import (
    TABLES,
    Layer,
    Pooling,
    Reading,
    TextReader,
    Tokens,
    batches,
    too_long,
)
from relin.errors import RelinError

WORTH_SHARING = 10  #: A prefix is shared by texts of up to this many times its length.
SENTENCE_SETTINGS = "config_sentence_transformers.json"
STATES_PER_BATCH = 2**26  #: numbers in all the layers that are read


class _FarEnough(Exception):
    """Ends a forward pass at the highest layer that is wanted."""


class Network:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.name = checkpoint, checkpoint.name
        whole, missing = loading.load_model(checkpoint, architectures.model_class)
        loading.refuse_missing(missing, whole, checkpoint)
        self.tokenizer = loading.load_tokenizer(checkpoint)
        with loading.running(checkpoint):
            self.model, self._own_embedding, self._padded = architectures.text_side(whole)
            self.device = architectures.device_of(whole)
            self.max_tokens = architectures.max_tokens(self.model, self.tokenizer)
            loading.refuse_rounded_attention(self.model, checkpoint)
            self.traits = self._probe()
            self.reader = TextReader(self.tokenizer, self.name, self.max_tokens)
        if self.traits.causal:
            self.reader.start_decoder(self.model.config)

    @property
    def depth(self) -> int:
        return self.traits.depth

    def run(
        self, texts: Sequence[str], reading: Reading, layers: Sequence[Layer]
    ) -> Iterator[tuple[list[str], list[np.ndarray]]]:
        """Yield batches of texts with an (n, d) array for each layer, from one forward pass."""
        for layer in layers:
            if isinstance(layer, int) and not -self.depth <= layer < self.depth:
                raise RelinError(
                    f"The model {self.name!r} has no layer {layer}. Expected 0 to "
                    f"{self.depth - 1}, a negative number to count from the end, 'input' or "
                    "'output'."
                )
        tokens, prefix = self.tokenize(texts, reading), Prefix()
        if set(layers) - set(TABLES):
            shared, tokens = self._shortened(tokens, reading.pooler)
            if shared:
                with loading.running(self.checkpoint):
                    prefix = Prefix.of(self.model, torch.tensor([shared], device=self.device))
        width = getattr(self.model.config.get_text_config(), "hidden_size", 1)
        most = STATES_PER_BATCH // (width * len(layers))
        for batch in batches(tokens, lambda item: len(item.ids), self.device, most):
            with loading.running(self.checkpoint):
                vectors = self._vectors(batch, prefix, reading.pooler, layers)
            yield [item.text for item in batch], [each.float().cpu().numpy() for each in vectors]

    def tokenize(self, texts: Sequence[str], reading: Reading) -> list[Tokens]:
        return self.reader.read(texts, reading)

    def lengths(self, texts: Sequence[str], reading: Reading) -> list[int]:
        """How many tokens are run for each text."""
        _, tokens = self._shortened(self.tokenize(texts, reading), reading.pooler)
        return [len(item.ids) for item in tokens]

    def _has_shortcuts(self) -> bool:
        can_share = self.traits.causal and window(self.model.config) > 0
        return can_share and not has_hooks(self.model) and self._prefix_keeps_states

    @cached_property
    def _prefix_keeps_states(self) -> bool:
        ids = self._test_texts()
        with torch.inference_mode(), loading.running(self.checkpoint):
            whole = self._states(ids, every=True)
            try:
                prefix = Prefix.of(self.model, ids[:1, :2])
                rest = self._states(ids[:, 2:], True, prefix)
                same = all(alike(a, b[:, 2:]) for a, b in zip(rest, whole, strict=True))
            except Exception:  # a model with its own kind of attention fails in its own way
                return False
        return same and len(prefix.seen) == self.depth - 1

    def _shortened(self, texts: list[Tokens], pooling: Pooling) -> tuple[list[int], list[Tokens]]:
        """In a decoder, a start that the texts share, and each from there to its pooled tokens."""
        if not pooling.pool or not self._has_shortcuts():
            return [], texts
        ends = [len(item.ids) - item.pooled[::-1].index(True) for item in texts]
        firsts = [item.pooled.index(True) for item in texts]
        unread = min(ends) - 1 if pooling.reads == "template" else min(firsts)
        shared = commonprefix([item.ids[:unread] for item in texts])
        if max(ends) > min(window(self.model.config), WORTH_SHARING * len(shared)):
            shared = []
        kept = [slice(len(shared), end) for end in ends]
        pairs = zip(texts, kept, strict=True)
        return list(shared), [Tokens(t.text, t.ids[own], t.pooled[own]) for t, own in pairs]

    def _test_texts(self) -> torch.Tensor:
        """Two texts with the same first two tokens."""
        size = min(len(self.tokenizer), getattr(self.model.config, "vocab_size", None) or 10**9)
        ids = torch.linspace(size // 4, 3 * size // 4, 12, device=self.device).long().view(2, 6)
        ids[1, :2] = ids[0, :2]
        return ids

    @torch.inference_mode()
    def _probe(self) -> Traits:
        """Tell a decoder from an encoder by running two texts that start alike. No setting does."""
        ids = self._test_texts()
        states = self._states(ids, every=True)
        one, other = self._of_tokens(states[-1], ids, -1)[:, 1]
        if not one.isfinite().all() or not other.isfinite().all():
            raise self.checkpoint.not_finite()
        rounding = ROUNDING
        if any(getattr(module, "is_causal", False) for module in self.model.modules()):
            rounding = max(ROUNDING, 2 * torch.finfo(states[-1].dtype).eps)  # in half precision
        return Traits(len(states), bool((one - other).norm() <= rounding * one.norm()))

    def _states(self, ids: torch.Tensor, every: bool, prefix: Prefix | None = None) -> list[Any]:
        return architectures.hidden_states(self._forward(ids, every, prefix), self.model, ids)

    def _states_at(self, ids: torch.Tensor, layers: set[int], prefix: Prefix) -> Any:
        """The states of at least these layers. If it can be helped, no block above them is run."""
        places = {layer: layer % self.depth for layer in layers}
        if max(places.values()) == self.depth - 1 or has_hooks(self.model) or not self._blocks:
            return self._states(ids, layers != {-1}, prefix)
        entering = self._entering(ids, self._blocks, set(places.values()), prefix)
        return {layer: entering[place] for layer, place in places.items()}

    def _entering(
        self, ids: torch.Tensor, blocks: Any, places: set[int], prefix: Prefix | None = None
    ) -> dict[int, torch.Tensor]:
        """The states that enter some blocks. The pass ends before the last of those."""
        found = {}

        def keep(place: int, states: torch.Tensor) -> torch.Tensor:
            found[place] = states
            if place == max(places):
                raise _FarEnough
            return states

        with ExitStack() as hooks, suppress(_FarEnough):
            for place in places:
                hooks.enter_context(architectures.before(blocks[place], partial(keep, place)))
            self._forward(ids, False, prefix)
        return found

    @cached_property
    def _blocks(self) -> Any:
        """The model's blocks, if on a test text the states that enter them are its layers."""
        ids = self._test_texts()
        with suppress(Exception):  # a model that is built otherwise fails in its own way
            blocks = architectures.find_blocks(self.model, self.name)
            entering = self._entering(ids, blocks, set(range(len(blocks))))
            pairs = zip(entering.values(), self._states(ids, every=True)[:-1], strict=True)
            if all(one.shape == other.shape and alike(one, other) for one, other in pairs):
                return blocks
        return None

    def _forward(self, ids: torch.Tensor, every: bool, prefix: Prefix | None = None) -> Any:
        if prefix and prefix.length:
            return prefix.run(self.model, ids, output_hidden_states=every)
        mask = torch.ones_like(ids)
        if self._padded:
            gap = (0, self.max_tokens - ids.shape[1])
            ids = torch.nn.functional.pad(ids, gap, value=self.tokenizer.pad_token_id)
            sees_padding = "attention_mask" not in self.tokenizer.model_input_names
            mask = torch.nn.functional.pad(mask, gap, value=int(sees_padding))
        with configured(self.model.config, "use_cache", False):
            return self.model(input_ids=ids, attention_mask=mask, output_hidden_states=every)

    @torch.inference_mode()
    def _vectors(
        self, batch: list[Tokens], prefix: Prefix, pooling: Pooling, layers: Sequence[Layer]
    ) -> list[torch.Tensor]:
        ids = torch.tensor([item.ids for item in batch], device=self.device)
        if pooling.pool is None:
            assert self._own_embedding, "`Transformer` refuses this pooling for any other model"
            return [self._own_embedding(self._forward(ids, every=False))]
        mask = torch.tensor([item.pooled for item in batch], device=self.device)
        states = []
        if hidden := {layer for layer in layers if isinstance(layer, int)}:
            states = self._states_at(ids, hidden, prefix)
        if hidden - {-1} and self.depth == 1:  # layer 0 would pass for the last
            raise RelinError(f"The model {self.name!r} reports only its last layer. Expected -1.")
        vectors = []
        for layer in layers:
            state = states[layer] if isinstance(layer, int) else self._look_up(layer, ids)
            vectors.append(pooling.pool(self._of_tokens(state, ids, layer), mask))
        return vectors

    def _look_up(self, layer: str, ids: torch.Tensor) -> torch.Tensor:
        """Rows of a table of tokens, without the scaling that some models apply to them."""
        table = self.model.get_input_embeddings() if layer == "input" else self._unembedding
        if getattr(table, "lora_embedding_A", None) and not table.merged:  # a model in memory
            return table(ids.to(table.weight.device))
        if table.weight.is_meta:
            from accelerate.utils import align_module_device

            with align_module_device(table, self.device):
                return table.weight[ids]
        return table.weight[ids.to(table.weight.device)]

    @cached_property
    def _unembedding(self) -> Any:
        """The module whose row for a token gives that token's logit."""
        choose = partial(architectures.predicting_class, causal=self.traits.causal)
        with torch.inference_mode(False):
            model, missing = loading.load_model(self.checkpoint, choose)
        table = model.get_output_embeddings()
        lacks_head = any(not architectures.is_unused(weight, model) for weight in missing)
        if table is None or lacks_head or loading.was_saved_headless(model, self.checkpoint):
            raise architectures.no_unembedding(self.name)
        if type(table) is not torch.nn.Linear:
            raise RelinError(
                f"The unembedding of {self.name!r} is a {type(table).__module__} layer, whose rows "
                "relin cannot read. If an adapter changes it, merge that adapter first."
            )
        if self.checkpoint.is_untrained and architectures.is_tied(model):
            return self.model.get_input_embeddings()  # under a head, other weights were drawn
        return table

    def _of_tokens(self, state: torch.Tensor, ids: torch.Tensor, layer: Layer) -> torch.Tensor:
        """A layer's state of each token, in float32."""
        if self._padded:
            state = state[:, : ids.shape[1]]
        if state.shape[:-1] != ids.shape:
            raise RelinError(
                f"relin cannot read layer {layer} of {self.name!r}. Expected a state for each of "
                f"{tuple(ids.shape)} tokens, got the shape {tuple(state.shape)}."
            )
        return state.to(self.device, torch.float32)


class SentenceModel:
    def __init__(self, checkpoint: Checkpoint) -> None:
        from sentence_transformers import SentenceTransformer  # which takes seconds

        self.checkpoint = checkpoint
        _refuse_other_kinds(checkpoint)
        options, device = loading.weight_options(checkpoint), loading.chosen_device(checkpoint)
        origin = checkpoint.origin
        with loading.from_origin(checkpoint, origin) as where, loading.sound_vocabulary(checkpoint):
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
                loading.mend_tokenizer(self.tokenizer, checkpoint, origin, where)
            # The library hides which weights it made up, so they are read once more.
            body = getattr(first, "auto_model", None)
            if isinstance(body, PreTrainedModel):
                loading.refuse_unapplied_quantisation(body.config, checkpoint)
                _, report = type(body).from_pretrained(
                    checkpoint.location, config=body.config, output_loading_info=True, **where
                )
                loading.refuse_missing(report["missing_keys"], body, checkpoint)
                loading.refuse_rounded_attention(body, checkpoint)

    def run(
        self, texts: Sequence[str], reading: Reading, layers: Sequence[Layer]
    ) -> Iterator[tuple[list[str], list[np.ndarray]]]:
        """As `Network.run`, for the one layer that such a model has."""
        before, after = reading.context
        filled = {text: before + text + after for text in texts}
        lengths = dict(zip(texts, self.lengths(texts, reading), strict=True))
        for text, length in lengths.items():
            if self.tokenizer is not None and length > self.model.max_seq_length:
                raise too_long(text, length, self.checkpoint.name, self.model.max_seq_length)
        for batch in batches(texts, lambda text: max(1, lengths[text]), self.model.device):
            with loading.running(self.checkpoint):
                vectors = self.model.encode(
                    [filled[text] for text in batch], batch_size=len(batch), show_progress_bar=False
                )
            yield batch, [vectors.astype(np.float32)]

    def pieces(self, texts: Sequence[str]) -> tuple[list[list[Any]], int | None]:
        """Each text's tokens, or with no tokenizer its words; and the token for the unknown."""
        if self.tokenizer is not None:
            encoded = self.tokenizer(list(texts), add_special_tokens=False, verbose=False)
            found, unknown = encoded["input_ids"], self.tokenizer.unk_token_id
        elif isinstance(tokenizer := getattr(self.model[0], "tokenizer", None), Tokenizer):
            found = [own.ids for own in tokenizer.encode_batch(texts, add_special_tokens=False)]
            unknown = tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or "<unk>")
        else:
            found, unknown = [text.split() for text in texts], None
        return [own or [text] for own, text in zip(found, texts, strict=True)], unknown

    def lengths(self, texts: Sequence[str], reading: Reading) -> list[int]:
        """In tokens, with the prompt. For a model that is no transformer, in words."""
        texts = [text.join(reading.context) for text in texts]
        if self.tokenizer is None:
            return [len(text.split()) for text in texts]
        prompt = self.model.prompts.get(self.model.default_prompt_name) or ""
        encoded = self.tokenizer([prompt + text for text in texts], truncation=False, verbose=False)
        return [len(ids) for ids in encoded["input_ids"]]


def _refuse_other_kinds(checkpoint: Checkpoint) -> None:
    """Refuse a sparse encoder or a reranker, whose modules the library would swap for a mean."""
    if not checkpoint.origin.has(SENTENCE_SETTINGS):
        return
    kind = read_settings(checkpoint.origin.path / SENTENCE_SETTINGS).get("model_type")
    if kind not in (None, "SentenceTransformer"):
        raise RelinError(
            f"{checkpoint.name!r} is a {kind}, which has no dense vector for a text. To score its "
            "token states, give a pooling, such as mean."
        )
