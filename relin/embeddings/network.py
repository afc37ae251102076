"""Load a transformer, find out what kind it is, and run it. Decoder maps build on the same class.

Two shortcuts save time: stopping at the highest layer that is wanted, and in a decoder running the
tokens that texts start with only once. Each is tried on test texts, and a model whose states it
changes is run without it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from relin.embeddings import architectures, loading
from relin.embeddings.architectures import Hook, Traits
from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.hub import read_settings
from relin.embeddings.in_memory import has_hooks
from relin.embeddings.prefixes import Prefix, configured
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

ROUNDING = 1e-4  #: A smaller relative change in a float32 state is rounding.
#: The two test texts have so many tokens, and share so many. The less they share, the more an
#: encoder's states differ between them.
TEST_TOKENS, TEST_PREFIX = 6, 2
WORTH_SHARING = 10  #: A prefix is shared by texts of up to this many times its length.
SENTENCE_SETTINGS = "config_sentence_transformers.json"
STATES_PER_BATCH = 2**26  #: numbers in all the layers that are read

#: From tokens and the prefix that they follow, to the states of some layers.
Shortcut = Callable[[torch.Tensor, Prefix], Mapping[int, torch.Tensor]]


class _FarEnough(Exception):
    """Ends a forward pass at the highest layer that is wanted."""


class Network:
    """A loaded transformer with its tokenizer. Layer n is the state that enters block n."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.name = checkpoint, checkpoint.name
        #: All that was loaded, which may have a head or read images too. `model` reads the text.
        self.whole, missing = self._load()
        self.tokenizer = loading.load_tokenizer(checkpoint)
        with loading.running(checkpoint), torch.no_grad():
            self.model, self._own_embedding, self._padded = architectures.text_side(self.whole)
            self.device = architectures.device_of(self.whole)
            self.max_tokens = architectures.max_tokens(self.model, self.tokenizer)
            self.window = architectures.window(self.model.config)
            loading.refuse_rounded_attention(self.model, checkpoint)
            self.traits = self._probe()
            loading.refuse_missing(missing, self.whole, checkpoint)
            self.reader = TextReader(self.tokenizer, self.name, self.max_tokens)
        if self.traits.causal:
            self.reader.start_decoder(self.model.config)

    @property
    def depth(self) -> int:
        return self.traits.depth

    @cached_property
    def blocks(self) -> list[Any]:
        return list(architectures.find_blocks(self.model, self.name))

    @property
    def shares_prefix(self) -> bool:
        """Whether the tokens that texts start with can be run once."""
        can_share = self.traits.causal and self.window > 0
        return can_share and not has_hooks(self.model) and self._sharing_keeps_states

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
            prefix = self._prefix(shared)
        width = getattr(self.model.config.get_text_config(), "hidden_size", 1)
        most = STATES_PER_BATCH // (width * len(layers))
        for batch in batches(tokens, lambda item: len(item.ids), self.device, most):
            with loading.running(self.checkpoint):
                vectors = self._vectors(batch, prefix, reading.pooler, layers)
            yield [item.text for item in batch], [each.float().cpu().numpy() for each in vectors]

    def tokenize(self, texts: Sequence[str], reading: Reading) -> list[Tokens]:
        return self.reader.read(texts, reading)

    def _load(self) -> tuple[Any, list[str]]:
        """Return the model, and the names of the weights that its checkpoint lacks."""
        return loading.load_model(self.checkpoint, architectures.model_class)

    def _forward(
        self, ids: torch.Tensor, prefix: Prefix, hooks: Mapping[int, Hook] = {}, **options: Any
    ) -> Any:
        """Run tokens that follow a prefix. A layer's hook gets its states, and may change them."""
        with ExitStack() as undo:
            for layer, hook in hooks.items():
                undo.enter_context(architectures.before(self.blocks[layer], hook))
            if prefix.length:
                return prefix.run(self.model, ids, **options)
            mask = torch.ones_like(ids)
            if self._padded:
                ids, mask = architectures.padded(ids, self.tokenizer, self.max_tokens)
            with configured(self.model.config, "use_cache", False):
                return self.model(input_ids=ids, attention_mask=mask, **options)

    def _prefix(self, ids: Sequence[int]) -> Prefix:
        """Run the tokens that some texts start with, if there are any."""
        if not ids:
            return Prefix()
        with loading.running(self.checkpoint):
            return Prefix.of(self.model, torch.tensor([ids], device=self.device))

    def _states(self, ids: torch.Tensor, prefix: Prefix, every: bool = True) -> list[Any]:
        """Return the states of every layer, or only those of the last."""
        output = self._forward(ids, prefix, output_hidden_states=every)
        return architectures.hidden_states(output, self.model, ids)

    def _states_at(self, ids: torch.Tensor, prefix: Prefix, layers: set[int]) -> Any:
        """The states of at least these layers. If it can be helped, no block above them is run."""
        places = {layer: layer % self.depth for layer in layers}
        needs_all = max(places.values()) == self.depth - 1
        if needs_all or has_hooks(self.model) or not self._stopping_keeps_states:
            return self._states(ids, prefix, every=layers != {-1})
        entering = self._entering(ids, prefix, set(places.values()))
        return {layer: entering[place] for layer, place in places.items()}

    def _entering(self, ids: torch.Tensor, prefix: Prefix, layers: set[int]) -> dict[int, Any]:
        """The states that enter some blocks. The pass ends before the last of those."""
        found = {}

        def keep(layer: int, states: torch.Tensor) -> torch.Tensor:
            found[layer] = states
            if layer == max(layers):
                raise _FarEnough
            return states

        with suppress(_FarEnough):
            hooks = {layer: partial(keep, layer) for layer in layers}
            self._forward(ids, prefix, hooks, output_hidden_states=False)
        return found

    def _test_texts(self) -> torch.Tensor:
        """Two texts that start alike."""
        size = min(len(self.tokenizer), getattr(self.model.config, "vocab_size", None) or 10**9)
        ids = torch.linspace(size // 4, 3 * size // 4, 2 * TEST_TOKENS).long().view(2, -1)
        ids[1, :TEST_PREFIX] = ids[0, :TEST_PREFIX]
        return ids.to(self.device)

    def _probe(self) -> Traits:
        """Tell a decoder from an encoder by running the test texts. No setting does."""
        ids = self._test_texts()
        states = self._states(ids, Prefix())
        last = self._of_tokens(states[-1], ids, -1)
        if not last.isfinite().all():
            raise self.checkpoint.not_finite()
        rounding = ROUNDING
        if any(getattr(module, "is_causal", False) for module in self.model.modules()):
            rounding = max(ROUNDING, 2 * torch.finfo(states[-1].dtype).eps)  # in half precision
        one, other = last[:, TEST_PREFIX - 1]
        return Traits(len(states), bool((one - other).norm() <= rounding * one.norm()))

    def _keeps_states(self, shortcut: Shortcut, shared: int = 0) -> bool:
        """Whether a shortcut gives the test texts' plain states, after a prefix of this length."""
        ids = self._test_texts()
        with loading.running(self.checkpoint), torch.no_grad():
            plain = self._states(ids, Prefix())
            try:
                found = shortcut(ids[:, shared:], self._prefix(ids[0, :shared].tolist()))
                return all(alike(found[layer], plain[layer][:, shared:]) for layer in found)
            except Exception:  # a model that is built otherwise fails in its own way
                return False

    @cached_property
    def _stopping_keeps_states(self) -> bool:
        def stopped(ids: torch.Tensor, prefix: Prefix) -> dict[int, torch.Tensor]:
            entering = self._entering(ids, prefix, set(range(len(self.blocks))))
            if len(entering) != self.depth - 1:
                raise ValueError("its blocks are not its layers")
            return entering

        return self._keeps_states(stopped)

    @cached_property
    def _sharing_keeps_states(self) -> bool:
        def after_prefix(ids: torch.Tensor, prefix: Prefix) -> dict[int, torch.Tensor]:
            if len(prefix.seen) != self.depth - 1:
                raise ValueError("some block does not attend to the prefix")
            return dict(enumerate(self._states(ids, prefix)))

        return self._keeps_states(after_prefix, TEST_PREFIX)

    def _shortened(self, texts: list[Tokens], pooling: Pooling) -> tuple[list[int], list[Tokens]]:
        """In a decoder, a start that the texts share, and each from there to its pooled tokens."""
        if not pooling.pool or not self.shares_prefix:
            return [], texts
        ends = [len(item.ids) - item.pooled[::-1].index(True) for item in texts]
        firsts = [item.pooled.index(True) for item in texts]
        unread = min(ends) - 1 if pooling.reads == "template" else min(firsts)
        shared = commonprefix([item.ids[:unread] for item in texts])
        if max(ends) > min(self.window, WORTH_SHARING * len(shared)):
            shared = []
        kept = [slice(len(shared), end) for end in ends]
        pairs = zip(texts, kept, strict=True)
        return list(shared), [Tokens(t.text, t.ids[own], t.pooled[own]) for t, own in pairs]

    @torch.inference_mode()
    def _vectors(
        self, batch: list[Tokens], prefix: Prefix, pooling: Pooling, layers: Sequence[Layer]
    ) -> list[torch.Tensor]:
        ids = torch.tensor([item.ids for item in batch], device=self.device)
        if pooling.pool is None:
            assert self._own_embedding, "`Transformer` refuses this pooling for any other model"
            return [self._own_embedding(self._forward(ids, prefix, output_hidden_states=False))]
        mask = torch.tensor([item.pooled for item in batch], device=self.device)
        states = []
        if hidden := {layer for layer in layers if isinstance(layer, int)}:
            states = self._states_at(ids, prefix, hidden)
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
                f"relin cannot read layer {layer} of {self.name!r}. Expected one state for each "
                f"token of {tuple(ids.shape)}, got the shape {tuple(state.shape)}."
            )
        return state.to(self.device, torch.float32)


def alike(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Whether two states differ only by rounding."""
    if one.shape != other.shape:
        return False
    rounding = max(ROUNDING, 4 * torch.finfo(one.dtype).eps)
    return bool((one.float() - other.float()).norm() <= rounding * other.float().norm())


class SentenceModel:
    """A sentence-transformers model, run by that library."""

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
        lengths = dict(zip(texts, self._lengths(texts, reading), strict=True))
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

    def _lengths(self, texts: Sequence[str], reading: Reading) -> list[int]:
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
