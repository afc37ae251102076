"""Run a causal language model on prompts, and take its Jacobians. Arrays go in and come out.

A `template` is a prompt with its examples, and with one {} for the head.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from relin import progress
from relin.embeddings import architectures, loading
from relin.embeddings.architectures import Hook, Traits
from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.network import TEST_PREFIX, Network, alike
from relin.embeddings.prefixes import Prefix, configured
from relin.embeddings.reading import LEAD, Reading, batches
from relin.errors import RelinError, TextRefused

LOGITS_PER_BATCH = 2**24
#: Rows of the Jacobian × tokens × width in one chunk of the pass, which bounds its memory.
CPU_CHUNK, GPU_CHUNK = 2**19, 2**23
#: The most tokens in a lead: the spaces and the part of a character that start a number or a
#: Chinese word, and tell nothing of it.
LONGEST_LEAD = 4
#: After a tail, these make it the start of another word or number.
GOES_ON = re.compile(r"[\w\ufffd]|[-'’.,]\w")


class Tangent(NamedTuple):
    """How z, the last token's state after the last block, depends on one token's state s."""

    jacobians: np.ndarray  #: ∂z/∂s at each layer: (layers, d, d)
    states: np.ndarray  #: s at each layer: (layers, d)
    final: np.ndarray  #: z
    biases: np.ndarray  #: z − (∂z/∂s) s at each layer: (layers, d)


class PromptStates(NamedTuple):
    """What the model made of one prompt for each of some heads."""

    prefix: Prefix
    ids: list[list[int]]  #: each prompt's tokens after the prefix
    places: list[int]  #: where among them the head ends
    hidden: dict[int, list[torch.Tensor]]  #: by layer, the states of those tokens
    final: np.ndarray  #: z, for each head
    leads: list[list[int]]  #: the tokens that the model itself added to each prompt

    def states(self, layer: int) -> np.ndarray:
        """s, for each head."""
        pairs = zip(self.hidden[layer], self.places, strict=True)
        return as_array(torch.stack([states[place] for states, place in pairs]))


class Decoder(Network):
    """A network with the head that predicts the next token.

    Whatever follows the last block (a norm, a projection, the unembedding, a cap on the logits) is
    run by the model itself. So its last layer is z, which has not yet been through that norm.
    """

    width: int  #: of z
    _block_output: Any = None  #: an example of what a block returns, which a skipped one imitates

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        if loading.was_saved_headless(self.whole, checkpoint):
            raise RelinError(
                f"{self.name} predicts no token: it was saved as "
                f"{self.whole.config.architectures[0]}. Expected it with its unembedding."
            )
        self.reader.closing = []  # the answer comes next, and not the end of the text

    def checksum(self) -> str:
        """The SHA-256 of the weights as they are now, or "" if a device map has set some aside."""
        found = hashlib.sha256()
        for weight in self.whole.parameters():
            if weight.is_meta:
                return ""
            found.update(weight.detach().cpu().reshape(-1).view(torch.uint8).numpy())
        return found.hexdigest()

    def unknown(self, words: Sequence[str]) -> list[str]:
        """Those of the words in which the tokenizer puts its unknown token."""
        spaced = [f" {word}" for word in words]
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        pairs = zip(words, self.tokenizer(spaced, **options)["input_ids"], strict=True)
        return [word for word, ids in pairs if self.tokenizer.unk_token_id in ids]

    def prompt_tokens(self, template: str, heads: Sequence[str]) -> list[tuple[list[int], int]]:
        """The tokens of each head's prompt, and the position of the head's last one."""
        if unknown := self.unknown(heads):
            raise TextRefused(f"The tokenizer of {self.name} cannot spell the head {unknown[0]!r}.")
        reading = Reading(template=template)
        try:
            self.reader.require_start(reading)
        except RelinError:  # whose remedy is for vectors
            raise TextRefused(
                f"{self.name} has no start token, and a head's state at the first position says "
                "little of it. Expected a prompt with a word before {}."
            ) from None
        texts = self.reader.read(heads, reading)
        return [(text.ids, int(np.flatnonzero(text.pooled)[-1])) for text in texts]

    def first_tokens(self, words: Sequence[str], lead: bool = False) -> dict[str, int]:
        """The token with which each word starts after a space. An unknown one has -1.

        With `lead`, tokens that are only a space or a part of a character are passed over.
        """
        (before, tokens), firsts = self._spelled(words), {}
        for word, own in tokens.items():
            count = 0
            while lead and count < len(own) and self._is_lead(before, own[: count + 1]):
                count += 1
            firsts[word] = next(iter(own[count:]), -1)
        return {w: -1 if n == self.tokenizer.unk_token_id else n for w, n in firsts.items()}

    def mean_tangent(
        self, prompts: Sequence[tuple[str, str]], layers: Sequence[int], lead: bool = False
    ) -> Tangent:
        """The mean over some templates, each with its head. The sum stays on the model's device."""
        width, states, finals, biases = self.width, [], [], []
        with loading.running(self.checkpoint):
            total = torch.zeros(len(layers), width, width, device=self.device)
        for template, head in progress.bar(prompts, "Jacobians", leave=False, delay=1):
            ((ids, position),) = self.prompt_tokens(template, [head])
            ids = ids + (self.read(template, [head], [], lead).leads[0] if lead else [])
            with loading.running(self.checkpoint):
                backward = BackwardPass(self, ids, position, layers)
                biases.append(as_array(backward.final - backward.add_to(total)))
            states.append(as_array(backward.states))
            finals.append(as_array(backward.final))
        jacobians = as_array(total.div_(len(prompts)))
        for jacobian in jacobians:
            self._require_finite(jacobian)
        return Tangent(jacobians, *(np.mean(each, axis=0) for each in (states, finals, biases)))

    @torch.no_grad()
    def read(
        self, template: str, heads: Sequence[str], layers: Sequence[int], lead: bool = False
    ) -> PromptStates:
        """Run each head's prompt, and keep its states at these layers.

        With `lead`, any space or part of a character with which the model starts its answer is
        added to the prompt.
        """
        whole, positions = zip(*self.prompt_tokens(template, heads), strict=True)
        hidden: dict[int, dict[int, torch.Tensor]] = {layer: {} for layer in layers}

        def keep(layer: int, rows: list[int], states: torch.Tensor) -> torch.Tensor:
            hidden[layer].update(zip(rows, states, strict=True))
            return states

        final = np.empty((len(heads), self.width), dtype=np.float32)
        leads: list[list[int]] = [[] for _ in heads]
        longest = max(map(len, whole)) + lead * LONGEST_LEAD
        prefix = self.shared_prefix(commonprefix(whole)[: min(positions)], longest)
        rest, waiting = [ids[prefix.length :] for ids in whole], list(range(len(heads)))
        while waiting:
            with loading.running(self.checkpoint):
                for batch, ids in self._batches([rest[row] for row in waiting]):
                    rows = [waiting[n] for n in batch]
                    hooks = {layer: partial(keep, layer, rows) for layer in layers}
                    final[rows] = as_array(self.final_states(ids, prefix, hooks)[:, -1])
            self._require_finite(final)
            tokens = self.answers(final[waiting]).tolist() if lead else []
            asked, waiting = waiting, []
            for row, token in zip(asked, tokens, strict=False):
                has_room = prefix.length + len(rest[row]) < self.max_tokens
                if has_room and self._is_lead(whole[row], [*leads[row], token]):
                    leads[row].append(token)
                    rest[row].append(token)
                    waiting.append(row)
        in_order = {n: [kept[row] for row in range(len(heads))] for n, kept in hidden.items()}
        places = [position - prefix.length for position in positions]
        return PromptStates(prefix, rest, places, in_order, final, leads)

    @torch.no_grad()
    def said(self, prompts: PromptStates, tails: Sequence[Collection[str]]) -> list[str | None]:
        """For each head, the one of its tails that the model's greedy continuation is, if any."""
        # Each tail as the model would write it, since a tokenizer may change its case or spaces.
        before, spelled = self._spelled({tail for own in tails for tail in own})
        written = {
            tail: self._text_after(before, own).lstrip(" ")
            for tail, own in spelled.items()
            if own and self.tokenizer.unk_token_id not in own
        }
        wanted = [{written[tail]: tail for tail in sorted(own) if tail in written} for own in tails]
        found: list[str | None] = [None for _ in tails]
        new: dict[int, list[int]] = {row: [] for row in range(len(tails))}
        final = prompts.final
        while new:
            for row, token in zip(list(new), self.answers(final).tolist(), strict=True):
                ids, lead = prompts.ids[row], prompts.leads[row]
                length = prompts.prefix.length + len(ids) + len(new[row])
                is_last = token == self.tokenizer.eos_token_id
                new[row] += [] if is_last else [token]
                text = self._text_after(ids[: len(ids) - len(lead)], lead + new[row]).lstrip(" ")
                longest = max(len(tail.encode()) for tail in tails[row]) + LONGEST_LEAD
                is_last |= length >= self.max_tokens or len(new[row]) > longest
                match, is_open = _tail_in(text + "\n" * is_last, wanted[row])
                found[row] = wanted[row][match] if match else None
                if is_last or not is_open:
                    del new[row]
            final = np.empty((len(new), self.width), dtype=np.float32)
            texts = [prompts.ids[row] + tokens for row, tokens in new.items()]
            with loading.running(self.checkpoint):
                for rows, batch in self._batches(texts):
                    final[rows] = as_array(self._continued(batch, prompts.prefix)[:, -1])
            self._require_finite(final)
        return found

    @torch.no_grad()
    def resume(
        self, prompts: PromptStates, layer: int, heads: Sequence[int], states: np.ndarray
    ) -> np.ndarray:
        """z for each of these rows of the prompts, once its s is replaced by a row of `states`."""
        final = np.empty_like(states, dtype=np.float32)
        skipped = layer if prompts.prefix.length and self._skipping_keeps_states else 0
        with loading.running(self.checkpoint):
            for rows, ids in self._batches([prompts.ids[head] for head in heads]):
                hidden = torch.stack([prompts.hidden[layer][heads[row]] for row in rows])
                places = [prompts.places[heads[row]] for row in rows]
                hidden[range(len(rows)), places] = torch.from_numpy(states[rows]).to(hidden)
                hooks = {layer: partial(_replace, hidden)}
                edited = self.final_states(ids, prompts.prefix, hooks, skipped)
                final[rows] = as_array(edited[:, -1])
        self._require_finite(final)
        return final

    def answers(self, final: np.ndarray) -> np.ndarray:
        """The most likely next token for each z."""
        return np.concatenate([logits.argmax(-1).cpu().numpy() for logits in self._logits(final)])

    def likeliest(self, final: np.ndarray, count: int, but: str = "") -> list[tuple[str, float]]:
        """The most likely next tokens for one z, with their probabilities.

        The word `but` is passed over, in any letter case.
        """
        (chances,) = next(self._logits(final[None])).float().softmax(-1)
        found: list[tuple[str, float]] = []
        for token in chances.argsort(descending=True, stable=True).tolist():
            word = self.tokenizer.decode([token])
            if not but or word.strip().casefold() != but.casefold():
                found.append((word, float(chances[token])))
            if len(found) == count:
                break
        return found

    @torch.no_grad()
    def generate(self, template: str, head: str, layer: int, step: np.ndarray, count: int) -> str:
        """The likeliest token at each turn after a head's prompt, once `step` is added to s."""
        ((ids, position),) = self.prompt_tokens(template, [head])

        def moved(hidden: torch.Tensor) -> torch.Tensor:
            hidden = hidden.clone()
            hidden[0, position] += torch.from_numpy(step).to(hidden)
            return hidden

        new: list[int] = []
        while len(new) < min(count, self.max_tokens - len(ids)):
            with loading.running(self.checkpoint):
                text = torch.tensor([ids + new], device=self.device)
                final = as_array(self.final_states(text, Prefix(), {layer: moved})[:, -1])
            self._require_finite(final)
            if (token := int(self.answers(final)[0])) == self.tokenizer.eos_token_id:
                break
            new.append(token)
        return self._text_after(ids, new)

    def shared_prefix(self, ids: Sequence[int], longest: int) -> Prefix:
        """Run the start of some texts once. It is empty if the model must read them whole."""
        return self._prefix(ids if longest <= self.window and self.shares_prefix else [])

    def final_states(
        self, ids: torch.Tensor, prefix: Prefix, hooks: Mapping[int, Hook] = {}, skipped: int = 0
    ) -> torch.Tensor:
        """The states after the last block, of tokens that follow the prefix.

        If the first blocks are `skipped`, a hook must supply the states that enter the next.
        """
        final: list[torch.Tensor] = []
        with (
            architectures.after(self.blocks[-1], partial(_record, final)),
            architectures.skipping(self.blocks[:skipped], self._block_output),
            nullcontext() if prefix.length else self._unfused_attention(),
        ):
            self._forward(ids, prefix, hooks, use_cache=False)
        return final[0]

    def _load(self) -> tuple[Any, list[str]]:
        choose = architectures.decoder_class
        model, missing = loading.load_model(self.checkpoint, choose, attn_implementation="eager")
        if model.get_output_embeddings() is None:
            raise RelinError(
                f"{self.name} predicts no token. Expected it with its unembedding, as "
                "AutoModelForCausalLM loads it."
            )
        return model, missing

    def _probe(self) -> Traits:
        """Also make sure that z alone decides the next token, and note the form of z."""
        traits, ids, outputs = super()._probe(), self._test_texts(), list[Any]()
        if not traits.causal:
            raise architectures.not_a_decoder(self.name)
        with (
            self.blocks[-1].register_forward_hook(lambda _, __, output: outputs.append(output)),
            self._unfused_attention(),
        ):
            logits = self.whole(input_ids=ids, use_cache=False).logits
        self._block_output = outputs[0]
        final = self.final_states(ids, Prefix())
        self.width = final.shape[-1]
        if not alike(self._logits_of(final[1]), logits[1]):
            raise RelinError(
                f"relin cannot read the blocks of {self.name!r}. Expected the last block's state "
                "alone to decide the next token."
            )
        return traits

    def _states(self, ids: torch.Tensor, prefix: Prefix, every: bool = True) -> list[Any]:
        """Return the states that maps are made of: those that enter each block, and then z."""
        found: list[torch.Tensor] = []
        hooks = dict.fromkeys(range(len(self.blocks)), partial(_record, found)) if every else {}
        final = self.final_states(ids, prefix, hooks)
        return [*found, final]

    @cached_property
    def _skipping_keeps_states(self) -> bool:
        def resumed(ids: torch.Tensor, prefix: Prefix) -> dict[int, torch.Tensor]:
            last = len(self.blocks) - 1
            entering = self._states(ids, prefix)[last]
            return {-1: self.final_states(ids, prefix, {last: lambda _: entering}, skipped=last)}

        return self._keeps_states(resumed, TEST_PREFIX)

    @contextmanager
    def _unfused_attention(self) -> Iterator[None]:
        """Attend in a way that has a batched backward pass. Torch's plain one is in float32."""
        kind = architectures.unfused_attention(self.whole)
        with (
            configured(self.whole.config, "_attn_implementation", kind),
            sdpa_kernel(SDPBackend.MATH),
        ):
            yield

    def _continued(self, ids: torch.Tensor, prefix: Prefix) -> torch.Tensor:
        """As `final_states`, for texts that may have outgrown the window of a shared prefix."""
        if prefix.ids is None or prefix.length + ids.shape[1] <= self.window:
            return self.final_states(ids, prefix)
        return self.final_states(torch.cat([prefix.ids.expand(len(ids), -1), ids], dim=1), Prefix())

    def _logits_of(self, final: torch.Tensor) -> torch.Tensor:
        """The next token's logits, from (n, d) states after the last block."""
        ids = torch.zeros(len(final), 1, dtype=torch.long, device=self.device)
        # After any hook of the user's, which has already had its effect on `final`.
        with (
            architectures.skipping(self.blocks, self._block_output),
            architectures.after(self.blocks[-1], lambda states: final[:, None].to(states)),
        ):
            return self.whole(input_ids=ids, use_cache=False).logits[:, 0]

    def _spelled(self, words: Collection[str]) -> tuple[list[int], dict[str, list[int]]]:
        """The tokens of some text, and those of each word where it follows that text."""
        before, *texts = self.reader.read(["is", *(f"is {word}" for word in words)], Reading())
        own = (text.ids[len(before.ids) :] for text in texts)
        return before.ids, dict(zip(words, own, strict=True))

    def _text_after(self, ids: list[int], new: list[int]) -> str:
        """Some tokenizers drop the space before a text's first token, so `new` gets a context."""
        decode = partial(self.tokenizer.decode, clean_up_tokenization_spaces=False)
        return decode(ids[-LONGEST_LEAD:] + new).removeprefix(decode(ids[-LONGEST_LEAD:]))

    def _is_lead(self, ids: list[int], new: list[int]) -> bool:
        return len(new) <= LONGEST_LEAD and bool(LEAD.fullmatch(self._text_after(ids, new)))

    def _logits(self, final: np.ndarray) -> Iterator[torch.Tensor]:
        for part in torch.from_numpy(final).split(LOGITS_PER_BATCH // len(self.tokenizer)):
            with torch.no_grad(), loading.running(self.checkpoint):
                logits = self._logits_of(part)
            yield logits

    def _batches(self, texts: list[list[int]]) -> Iterator[tuple[list[int], torch.Tensor]]:
        for rows in batches(range(len(texts)), lambda row: len(texts[row]), self.device):
            yield rows, torch.tensor([texts[row] for row in rows], device=self.device)

    def _require_finite(self, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise self.checkpoint.not_finite()


def _tail_in(text: str, tails: Collection[str]) -> tuple[str | None, bool]:
    """The tail with which a continuation starts as a whole word, and whether more could decide."""
    is_open = False
    for tail in sorted(tails):
        after = text[len(tail) :]
        if text.startswith(tail) and after not in ("", *"-'’.,") and not GOES_ON.match(after):
            return tail, False
        is_unfinished = tail.startswith(text.rstrip("\ufffd"))
        is_open |= is_unfinished or (text.startswith(tail) and not GOES_ON.match(after))
    return None, is_open


def _record(found: list[torch.Tensor], states: torch.Tensor) -> torch.Tensor:
    found.append(states)
    return states


def _replace(new: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
    return new


class BackwardPass:
    """One text's forward pass, from which backward passes give rows of all layers' Jacobians.

    The tokens before `position` do not depend on s, so they are run first, with no gradient.
    """

    def __init__(
        self, decoder: Decoder, ids: Sequence[int], position: int, layers: Sequence[int]
    ) -> None:
        prefix = decoder.shared_prefix(ids[:position], len(ids))
        rest = torch.tensor([ids[prefix.length :]], device=decoder.device)
        place = position - prefix.length
        states, nudges = {}, {}

        def nudge(layer: int, hidden: torch.Tensor) -> torch.Tensor:
            """Add a zero to s. The gradient of that zero is the gradient of s alone."""
            states[layer] = hidden[0, place].detach()
            nudges[layer] = torch.zeros_like(states[layer], requires_grad=True)
            return hidden + torch.nn.functional.pad(
                nudges[layer][None], (0, 0, place, hidden.shape[1] - place - 1)
            )

        with torch.enable_grad():
            hooks = {layer: partial(nudge, layer) for layer in layers}
            self._output = decoder.final_states(rest, prefix, hooks)[0, -1]
        self._nudges, self._device = [nudges[layer] for layer in layers], decoder.device
        self.final = self._own(self._output.detach())  #: z
        self.states = torch.stack([self._own(states[layer]) for layer in layers])  #: s
        budget = CPU_CHUNK if decoder.device.type == "cpu" else GPU_CHUNK
        self._chunk = max(1, budget // (rest.shape[1] * len(self.final)))  #: the rows of one pass

    def _rows(self, numbers: torch.Tensor) -> list[torch.Tensor]:
        """These rows of each layer's Jacobian."""

        def backward(row: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return torch.autograd.grad(self._output, self._nudges, row, retain_graph=True)

        rows = torch.nn.functional.one_hot(numbers, len(self.final)).to(self._output)
        return [self._own(each) for each in torch.vmap(backward)(rows)]

    def add_to(self, total: torch.Tensor) -> torch.Tensor:
        """Add the Jacobians to a (layers, d, d) sum, and return each one's product with s."""
        width, products = len(self.final), torch.empty_like(self.states)
        for numbers in torch.arange(width).tensor_split(-(-width // self._chunk)):
            chunk = slice(int(numbers[0]), int(numbers[-1]) + 1)
            for layer, rows in enumerate(self._rows(numbers)):
                total[layer, chunk] += rows
                products[layer, chunk] = rows @ self.states[layer]
        return products

    def _own(self, tensor: torch.Tensor) -> torch.Tensor:
        """In float32 on the first device, wherever a device map has put its block."""
        return tensor.to(self._device, torch.float32)


def as_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()
