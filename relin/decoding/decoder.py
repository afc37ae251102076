"""Run a causal language model on prompts, and take its Jacobians. Arrays go in and come out.

A `template` is a prompt with its examples, and with one {} for the head.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoModelForCausalLM

from relin.decoding.surgery import Stack, not_a_decoder
from relin.embeddings import architectures, loading
from relin.embeddings.checkpoint import Checkpoint
from relin.embeddings.extraction import Extraction, TextReader, batches
from relin.embeddings.prefixes import Prefix
from relin.errors import RelinError

LOGITS_PER_BATCH = 2**24
#: Rows of the Jacobian × tokens × width in one chunk of the pass, which bounds its memory.
CPU_CHUNK, GPU_CHUNK = 2**19, 2**23


class Tangent(NamedTuple):
    """How z, the last token's state after the last block, depends on one token's state s."""

    jacobians: np.ndarray  #: ∂z/∂s at each layer: (layers, d, d)
    states: np.ndarray  #: s at each layer: (layers, d)
    final: np.ndarray  #: z


class Prompted(NamedTuple):
    """What the model made of one prompt for each of some heads."""

    prefix: Prefix
    ids: list[list[int]]  #: each prompt's tokens after the prefix
    places: list[int]  #: where among them the head ends
    hidden: dict[int, list[torch.Tensor]]  #: by layer, the states of those tokens
    final: np.ndarray  #: z, for each head

    def states(self, layer: int) -> np.ndarray:
        """s, for each head."""
        pairs = zip(self.hidden[layer], self.places, strict=True)
        return as_array(torch.stack([states[place] for states, place in pairs]))


class Decoder:
    """A loaded decoder with its tokenizer."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        model, missing = loading.load_unchecked(
            checkpoint, _causal_class, attn_implementation="eager"
        )
        if model.get_output_embeddings() is None:
            raise RelinError(
                f"{checkpoint.name} predicts no token. Expected it with its unembedding, as "
                "AutoModelForCausalLM loads it."
            )
        self.tokenizer = loading.load_tokenizer(checkpoint)
        with loading.running(checkpoint):
            self.stack = Stack(model, checkpoint.name)
        loading.refuse_missing(missing, model, checkpoint)
        limit = self.tokenizer.model_max_length
        limit = min(limit, architectures.max_positions(model) or limit)
        self.reader = TextReader(self.tokenizer, checkpoint.name, limit)
        self.reader.start_decoder(model.config)
        self.reader.closing = []  # the answer comes next, and not the end of the text

    def tokenize(self, template: str, heads: Sequence[str]) -> list[tuple[list[int], int]]:
        """The tokens of each head's prompt, and the position of the head's last one."""
        texts = self.reader.read(heads, Extraction(template=template))
        return [(text.ids, int(np.flatnonzero(text.pooled)[-1])) for text in texts]

    def first_tokens(self, words: Sequence[str]) -> dict[str, int]:
        """The token with which each word starts after a space. An unknown one has -1."""
        lead, *texts = self.reader.read(["is", *(f"is {word}" for word in words)], Extraction())
        firsts = (next(iter(text.ids[len(lead.ids) :]), -1) for text in texts)
        unknown = self.tokenizer.unk_token_id
        return {
            w: -1 if first == unknown else first for w, first in zip(words, firsts, strict=True)
        }

    def tangent(self, template: str, head: str, layers: Sequence[int]) -> Tangent:
        ((ids, position),) = self.tokenize(template, [head])
        with loading.running(self.checkpoint):
            found = tangent_of(self.stack, ids, position, layers)
        self._require_finite(found.jacobians)
        return found

    @torch.no_grad()
    def read(self, template: str, heads: Sequence[str], layers: Sequence[int]) -> Prompted:
        """Run each head's prompt, and keep its states at these layers."""
        whole, positions = zip(*self.tokenize(template, heads), strict=True)
        hidden: dict[int, dict[int, torch.Tensor]] = {layer: {} for layer in layers}

        def keep(layer: int, rows: list[int], states: torch.Tensor) -> torch.Tensor:
            hidden[layer].update(zip(rows, states, strict=True))
            return states

        final = np.empty((len(heads), self.stack.width), dtype=np.float32)
        with loading.running(self.checkpoint):
            prefix = self.stack.prefix(commonprefix(whole)[: min(positions)], max(map(len, whole)))
            rest = [ids[prefix.length :] for ids in whole]
            for rows, ids in self._batches(rest):
                hooks = {layer: partial(keep, layer, rows) for layer in layers}
                final[rows] = as_array(self.stack.run(ids, prefix, hooks)[:, -1])
        self._require_finite(final)
        in_order = {n: [kept[row] for row in range(len(heads))] for n, kept in hidden.items()}
        return Prompted(prefix, rest, [p - prefix.length for p in positions], in_order, final)

    @torch.no_grad()
    def resume(
        self, reading: Prompted, layer: int, heads: Sequence[int], states: np.ndarray
    ) -> np.ndarray:
        """z for each of these rows of the reading, once its s is replaced by a row of `states`."""
        final = np.empty_like(states, dtype=np.float32)
        with loading.running(self.checkpoint):
            for rows, ids in self._batches([reading.ids[head] for head in heads]):
                hidden = torch.stack([reading.hidden[layer][heads[row]] for row in rows])
                places = [reading.places[heads[row]] for row in rows]
                hidden[range(len(rows)), places] = torch.from_numpy(states[rows]).to(hidden)
                hooks = {layer: partial(_replace, hidden)}
                final[rows] = as_array(self.stack.run(ids, reading.prefix, hooks, layer)[:, -1])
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
        ((ids, position),) = self.tokenize(template, [head])

        def moved(hidden: torch.Tensor) -> torch.Tensor:
            hidden = hidden.clone()
            hidden[0, position] += torch.from_numpy(step).to(hidden)
            return hidden

        new: list[int] = []
        while len(new) < min(count, self.reader.max_tokens - len(ids)):
            with loading.running(self.checkpoint):
                text = torch.tensor([ids + new], device=self.stack.device)
                final = as_array(self.stack.run(text, Prefix(), {layer: moved})[:, -1])
            self._require_finite(final)
            if (token := int(self.answers(final)[0])) == self.tokenizer.eos_token_id:
                break
            new.append(token)
        # Some tokenizers drop the space before a text's first token.
        return self.tokenizer.decode(ids + new).removeprefix(self.tokenizer.decode(ids))

    def _logits(self, final: np.ndarray) -> Iterator[torch.Tensor]:
        for part in torch.from_numpy(final).split(LOGITS_PER_BATCH // len(self.tokenizer)):
            with torch.no_grad(), loading.running(self.checkpoint):
                logits = self.stack.logits(part)
            yield logits

    def _batches(self, texts: list[list[int]]) -> Iterator[tuple[list[int], torch.Tensor]]:
        for rows in batches(range(len(texts)), lambda row: len(texts[row]), self.stack.device):
            yield rows, torch.tensor([texts[row] for row in rows], device=self.stack.device)

    def _require_finite(self, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            name, dtype = self.checkpoint.name, self.checkpoint.loading.dtype
            raise RelinError(f"{name} overflows in {dtype}. Try a dtype with a wider range.")


def _replace(new: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
    return new


def _causal_class(config: Any, name: str) -> Any:
    has_own_class = "AutoModelForCausalLM" in getattr(config, "auto_map", {})
    predicts = has_own_class or type(config) in MODEL_FOR_CAUSAL_LM_MAPPING
    if not predicts or getattr(config, "is_encoder_decoder", False):
        raise not_a_decoder(name)
    return AutoModelForCausalLM


def tangent_of(stack: Stack, ids: Sequence[int], position: int, layers: Sequence[int]) -> Tangent:
    """The Jacobians of every layer, from one backward pass.

    The tokens before `position` do not depend on s, so they are run first, with no gradient.
    """
    prefix = stack.prefix(ids[:position], len(ids))
    rest = torch.tensor([ids[prefix.length :]], device=stack.device)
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
        final = stack.run(rest, prefix, {layer: partial(nudge, layer) for layer in layers})[0, -1]

    def backward(row: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(final, [nudges[n] for n in layers], row, retain_graph=True)

    width = len(final)
    budget = CPU_CHUNK if stack.device.type == "cpu" else GPU_CHUNK
    size = max(1, budget // (rest.shape[1] * width))
    jacobians = np.empty((len(layers), width, width), dtype=np.float32)
    for chunk in np.array_split(np.arange(width), -(-width // size)):
        rows = torch.nn.functional.one_hot(torch.from_numpy(chunk), width).to(final)
        for jacobian, gradients in zip(jacobians, torch.vmap(backward)(rows), strict=True):
            jacobian[chunk] = as_array(gradients)
    return Tangent(jacobians, np.array([as_array(states[n]) for n in layers]), as_array(final))


def as_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()
