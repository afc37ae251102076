"""A decoder's linear maps: their prompts, their estimate and their cache."""

import json
import os
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import astuple, dataclass, replace
from functools import cached_property, lru_cache, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from relin.embeddings.checkpoint import Checkpoint, Loading
from relin.embeddings.models import is_transformer, weights_of
from relin.embeddings.transformer import Weights
from relin.errors import RelinError
from relin.options import Options, option
from relin.relations import Relation, RelationSet, Source, load_relations
from relin.relations.relation import prompt_of
from relin.relations.sources import AS_WRITTEN
from relin.storage import code_digest, digest, recall, remember

if TYPE_CHECKING:
    from relin.decoding.decoder import Decoder

#: A singular value under this share of the largest is rounding in float32, and is never inverted.
NEGLIGIBLE = 1e-6
#: A relation's maps are cached up to this size. A 7B model's would take 2 GB.
KEPT_BYTES = 2**27

CausalModel = str | os.PathLike | tuple[Any, Any]  #: a name, a folder, or (model, tokenizer)
#: The options with which a decoder is loaded.
LOADING = Loading.declared()
#: The digest of the code that computes a map and its outcomes.
code = partial(code_digest, "decoding/*.py", "embeddings/*.py")


@dataclass(frozen=True, kw_only=True)
class Prompting(Options):
    """Prompts."""

    prompt: str | None = option(
        None,
        "A text with one {} for the head, which ends where the tail comes next. By default each "
        "relation's first.",
    )
    as_written: bool = option(True, AS_WRITTEN)

    def relations(self, source: Source) -> RelationSet:
        """The relations, spelt as the decoder is to read them."""
        found = load_relations(source)
        return found.as_written() if self.as_written else found


@dataclass(frozen=True, kw_only=True)
class MapSettings(Options):
    """Maps."""

    examples: int = option(
        5,
        "The number of training pairs. They are also the prompt's examples.",
        least=1,
        metavar="N",
    )
    beta: float = option(2.25, "The factor β in the prediction βWs + b.")
    rank: int = option(
        100, "The rank of the pseudo-inverse that makes an edit.", least=1, metavar="N"
    )
    min_known: int = option(
        10,
        "With fewer known heads than this, faithfulness and causality have no value.",
        least=2,
        metavar="N",
    )

    first_token: bool = option(
        False,
        "Judge an answer by its very first token, even a space, as Hernandez et al. do. "
        "By default the model must give a whole tail.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.beta, Real) or not 0 < float(self.beta) < np.inf:
            raise RelinError(f"Expected a number above 0 for beta, got {self.beta!r}.")
        vars(self)["beta"] = float(self.beta)


class Affine(NamedTuple):
    """A map's two arrays. In what it is given and returns, each row is one head's."""

    weight: np.ndarray  #: W
    bias: np.ndarray  #: b

    def predict(self, states: np.ndarray, beta: float) -> np.ndarray:
        """βWs + b."""
        return beta * states @ self.weight.T + self.bias

    def steps(self, changes: np.ndarray, rank: int, device: Any = "cpu") -> np.ndarray:
        """W⁺Δz: the change of s for each change of z, within W's leading singular directions."""
        import torch

        device = "cpu" if torch.device(device).type == "mps" else device  # which has no float64
        weight, wanted = (torch.tensor(a, device=device).double() for a in (self.weight, changes))
        # With WᵀW = VΣ²Vᵀ, W⁺ = VΣ⁻²VᵀWᵀ, which needs only the leading columns of V.
        squares, right = (each[..., -rank:] for each in torch.linalg.eigh(weight.T @ weight))
        kept = squares > NEGLIGIBLE**2 * squares[-1]
        squares, right = squares[kept], right[:, kept]
        return ((wanted @ weight @ right / squares) @ right.T).float().cpu().numpy()


@dataclass(frozen=True)
class Frame:
    """The text that a decoder reads: some examples of a relation, and then one head's prompt."""

    prompt: str  #: with one {} for the head
    examples: tuple[tuple[str, str], ...]  #: the training pairs
    #: Whether the prompt takes in a space or a part of a character that starts the answer.
    lead: bool = False

    @property
    def template(self) -> str:
        """A line for each example, and then the prompt."""
        lines = [f"{self.prompt.replace('{}', head)} {tail}" for head, tail in self.examples]
        return "\n".join([*lines, self.prompt])

    def without(self, head: str) -> "Frame":
        return replace(self, examples=tuple(pair for pair in self.examples if pair[0] != head))


def frame_of(
    relation: Relation,
    prompt: str | None,
    examples: int,
    seed: int,
    lead: bool = False,
    unknown: Set[str] = frozenset(),
) -> Frame:
    """Draw the training pairs: heads with their main tails, and with no `unknown` word.

    Each head draws its own lot, so the same ones come up whatever the order of the relation's
    pairs, and mostly after others are added or removed.
    """
    main = dict(pair for pair in reversed(relation.pairs) if unknown.isdisjoint(pair))
    heads = sorted(main, key=lambda head: digest([seed, head]))[:examples]
    return Frame(prompt_of(relation, prompt), tuple((head, main[head]) for head in heads), lead)


class LanguageModel:
    """A decoder by name, and its cached work. The model is loaded only for what the cache lacks."""

    def __init__(self, location: str, loading: Loading, revision: str) -> None:
        """Use `named`. This reads nothing yet, so that a worker fails within its task."""
        self._location, self._loading, self._revision = location, loading, revision

    @classmethod
    def named(cls, model: CausalModel | Weights, **options: Any) -> "LanguageModel":
        """The decoder with this name, in this folder, or in memory."""
        if not is_transformer(model):
            raise RelinError(
                "Expected the name or folder of a causal language model, such as "
                f"openai-community/gpt2, got {model!r:.80}. Vectors alone predict no token."
            )
        checkpoint = weights_of(model, Loading(**options)).checkpoint
        found = cls(checkpoint.location, checkpoint.loading, checkpoint.revision)
        found.checkpoint = checkpoint
        return found

    def __reduce__(self) -> tuple[Any, tuple]:
        """A worker gets the name and not the weights, and keeps the model between its tasks."""
        loading = json.dumps(self._loading.changed(), default=str)
        return _in_worker, (self._location, loading, self._revision)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        found = Checkpoint(self._location, self._loading)
        if found.revision != self._revision:
            raise RelinError(f"A worker has another revision of {self._location}.")
        return found

    @cached_property
    def decoder(self) -> "Decoder":
        from relin.decoding.decoder import Decoder

        return Decoder(self.checkpoint)

    def release(self) -> None:
        """Free the model's memory. It is loaded again if it is needed."""
        vars(self).pop("decoder", None)

    @cached_property
    def shape(self) -> list[int]:
        """The number of blocks, and their width."""
        return self.remembered("shape", lambda: [len(self.decoder.blocks), self.decoder.width])

    def checksum(self) -> str:
        """The SHA-256 of the weights, or "" if a device map has set some aside."""
        return self.remembered("checksum", lambda: [self.decoder.checksum()])[0]

    def unknown(self, words: Sequence[str]) -> set[str]:
        """Those of the words that the tokenizer cannot spell."""
        asked = sorted(set(words))
        return set(self.remembered(["unknown", asked], lambda: self.decoder.unknown(asked)))

    def knows(self, prompt: str, tails: Mapping[str, Sequence[str]]) -> list[bool]:
        """For each head, whether the model continues its prompt with one of its tails."""

        def compute() -> list[bool]:
            states = self.decoder.read(prompt, list(tails), [], lead=True)
            return [tail is not None for tail in self.decoder.said(states, list(tails.values()))]

        return self.remembered(["knows", prompt, list(tails.items())], compute)

    def layers(self, asked: Sequence[int | str]) -> list[int]:
        """Indices into the hidden states, from 0 and in order."""
        blocks, chosen = self.shape[0], set[int]()
        for layer in asked:
            text = str(layer).strip().lower()
            if text == "all":
                chosen.update(range(blocks))
            elif text in map(str, [*range(-blocks - 1, -1), *range(blocks)]):
                chosen.add(int(text) % (blocks + 1))
            else:
                raise RelinError(
                    f"{self.checkpoint.name} has no map at layer {layer!r}. Expected 0 to "
                    f"{blocks - 1} or 'all'. No block reads the last layer, {blocks} or -1."
                )
        return sorted(chosen)

    def remembered(self, what: Any, compute: Callable[[], Any]) -> Any:
        """A JSON value that this model and `what` decide."""
        return self.checkpoint.remembered("decoding", [code(), what], compute)

    def kept_bytes(self, layers: Sequence[int]) -> int:
        """How much of the cache one relation's maps take: nothing if they are not kept."""
        size = len(layers) * self.shape[1] ** 2 * np.float32().nbytes
        return size if self.checkpoint.cacheable and size <= KEPT_BYTES else 0

    def affines(self, frame: Frame, layers: Sequence[int]) -> dict[int, Affine]:
        """The map at each layer: the mean tangent over the training pairs."""
        if not self.kept_bytes(layers):
            return dict(zip(layers, self._estimate(frame, list(layers)), strict=True))
        owner, key = self.checkpoint.owner, [code(), self.checkpoint.key, "map", astuple(frame)]
        found = {layer: recall("decoding", [key, layer], owner) for layer in layers}
        if missing := [layer for layer in layers if found[layer] is None]:
            for layer, affine in zip(missing, self._estimate(frame, missing), strict=True):
                found[layer] = affine
                remember("decoding", [key, layer], affine, owner)
        return found

    def borrowed(
        self, frame: Frame, lenders: Mapping[Any, Sequence[Frame]], layers: Sequence[int]
    ) -> dict[Any, dict[int, Affine]]:
        """For each lender and layer: its frames' mean W, with the bias that suits this frame."""
        if not lenders:
            return {}
        examples = [
            self.decoder.read(frame.without(head).template, [head], layers, frame.lead)
            for head, _ in frame.examples
        ]
        final = np.mean([each.final[0] for each in examples], axis=0)
        states = {n: np.mean([each.states(n)[0] for each in examples], axis=0) for n in layers}
        found = {}
        for name, frames in lenders.items():
            maps = [self.affines(own, layers) for own in frames]
            weights = {n: np.mean([own[n].weight for own in maps], axis=0) for n in layers}
            found[name] = {n: Affine(w, final - w @ states[n]) for n, w in weights.items()}
        return found

    def _estimate(self, frame: Frame, layers: list[int]) -> list[Affine]:
        prompts = [(frame.without(head).template, head) for head, _ in frame.examples]
        mean = self.decoder.mean_tangent(prompts, layers, frame.lead)
        return list(map(Affine, mean.jacobians, mean.biases))


@lru_cache(1)
def _in_worker(location: str, loading: str, revision: str) -> LanguageModel:
    """The options come as JSON, since a device map cannot be hashed."""
    return LanguageModel(location, Loading(**json.loads(loading)), revision)
