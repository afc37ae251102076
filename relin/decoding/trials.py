"""Try a relation's maps on the heads that are not among its examples, and record each outcome."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from relin.decoding.algebra import Affine, Settings
from relin.decoding.prompts import Frame
from relin.decoding.source import Source
from relin.relations import Relation

if TYPE_CHECKING:
    from relin.decoding.decoder import Decoder, Reading

#: Each measure's controls, after "" for the model or the map itself.
CONTROLS = {
    "accuracy": ("", "majority"),
    "faithfulness": ("", "bias", "identity"),
    "causality": ("", "random", "swap"),
}

Outcomes = dict[str, list[bool]]  #: by control, whether each head is a success


class Trial(TypedDict):
    accuracy: Outcomes  #: of the test heads
    faithfulness: dict[str, Outcomes]  #: of the known heads, by layer; empty if they are too few
    causality: dict[str, Outcomes]  #: the same, and empty too if they all have one answer
    ambiguous: list[str]  #: for each known head, another word that its answer starts, or ""


def run(
    source: Source, relation: Relation, frame: Frame, layers: Sequence[int], settings: Settings
) -> Trial:
    heads = sorted(set(relation.heads) - {head for head, _ in frame.examples})
    trial = Trial(accuracy={}, faithfulness={}, causality={}, ambiguous=[])
    if not heads:
        return trial
    decoder = source.decoder
    reading = decoder.read(frame, heads, layers)
    answers = decoder.answers(reading.final)

    first, tails = decoder.first_tokens(relation.words), defaultdict(set)
    for head, tail in relation.pairs:
        tails[head].add(tail)
    right = [{first[tail] for tail in tails[head]} - {-1} for head in heads]
    counts = Counter(token for tokens in right for token in tokens)
    commonest = max(counts, key=counts.__getitem__, default=None)
    trial["accuracy"] = {
        "": [answer in tokens for answer, tokens in zip(answers.tolist(), right, strict=True)],
        "majority": [commonest in tokens for tokens in right],
    }
    known = np.flatnonzero(trial["accuracy"][""])
    for row in known:
        wrong = (word for word in [heads[row], *relation.tails] if word not in tails[heads[row]])
        rival = next((word for word in wrong if first[word] == answers[row]), None)
        meant = min(tail for tail in tails[heads[row]] if first[tail] == answers[row])
        trial["ambiguous"].append("" if rival is None else f"{meant!r} and {rival!r}")
    if len(known) < settings.min_known:
        return trial

    rng = np.random.default_rng(settings.seed)
    others = [known[answers[known] != answers[row]] for row in known]
    targets = np.array([rng.choice(rows) for rows in others if len(rows)])
    directions = rng.standard_normal((len(known), reading.final.shape[1]), dtype=np.float32)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    for layer, affine in source.affines(frame, layers).items():
        predicted = _predictions(decoder, affine, reading.states(layer)[known], settings.beta)
        trial["faithfulness"][str(layer)] = _matches(predicted, answers[known])
        if len(targets):
            steps = affine.steps(reading.final[targets] - reading.final[known], settings.rank)
            edited = _edits(decoder, reading, layer, known, targets, steps, directions)
            trial["causality"][str(layer)] = _matches(edited, answers[targets])
    return trial


def _predictions(
    decoder: "Decoder", affine: Affine, states: np.ndarray, beta: float
) -> dict[str, np.ndarray]:
    return {
        "": decoder.answers(affine.predict(states, beta)),
        "bias": decoder.answers(affine.bias[None]),
        "identity": decoder.answers(states),
    }


def _edits(
    decoder: "Decoder",
    reading: "Reading",
    layer: int,
    heads: np.ndarray,
    targets: np.ndarray,
    steps: np.ndarray,
    directions: np.ndarray,
) -> dict[str, np.ndarray]:
    """The model's answers after each kind of edit. All kinds run in the same batches."""
    states = reading.states(layer)
    edited = {
        "": states[heads] + steps,
        "random": states[heads] + directions * np.linalg.norm(steps, axis=1, keepdims=True),
        "swap": states[targets],
    }
    rows = np.tile(heads, len(edited)).tolist()
    final = decoder.resume(reading, layer, rows, np.concatenate(list(edited.values())))
    return dict(zip(edited, np.split(decoder.answers(final), len(edited)), strict=True))


def _matches(answers: dict[str, np.ndarray], expected: np.ndarray) -> Outcomes:
    return {control: (given == expected).tolist() for control, given in answers.items()}
