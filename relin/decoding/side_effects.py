"""What an edit for one relation does to a head's other facts."""

import numpy as np
import pandas as pd

from relin.decoding.maps import Affine, Frame, LanguageModel, frame_of
from relin.decoding.trials import after_edits, edit_targets, random_directions
from relin.relations import Relation

TYPES = dict.fromkeys(["relation", "head", "target", "edit"], "str")
TYPES |= {"works": "boolean", "changed": "bool", "moved": "bool"}


def side_effects(
    model: LanguageModel,
    affine: Affine,
    frame: Frame,
    layer: int,
    rank: int,
    relation: Relation,
    seed: int,
) -> pd.DataFrame:
    """The table of `LinearMap.side_effects` for one relation. `frame` is the map's own."""
    decoder, unknown, rows = model.decoder, model.unknown(relation.words), []
    other = frame_of(relation, None, len(frame.examples), seed, frame.lead, unknown)
    examples = {head.casefold() for head, _ in (*frame.examples, *other.examples)}
    tails: dict[str, list[str]] = {}
    for head, tail in relation.pairs:
        if head.casefold() not in examples and unknown.isdisjoint([head, tail]):
            tails.setdefault(head, []).append(tail)
    if not (heads := list(tails)):
        return pd.DataFrame(columns=list(TYPES)).astype(TYPES)

    own, theirs = (decoder.read(f.template, heads, [layer], f.lead) for f in (frame, other))
    own_answers, answers = decoder.answers(own.final), decoder.answers(theirs.final)
    known = np.flatnonzero([said is not None for said in decoder.said(theirs, [*tails.values()])])
    rng = np.random.default_rng(seed)
    edited, targets = edit_targets(theirs, answers, known, rng)
    if len(edited):
        steps = {"": affine.steps(own.final[targets] - own.final[edited], rank, decoder.device)}
        directions = random_directions(steps[""].shape, rng)
        at_home, away = (
            after_edits(decoder, reading, layer, edited, targets, steps, directions)
            for reading in (own, theirs)
        )
        for edit in away:
            for n, (head, target) in enumerate(zip(edited, targets, strict=True)):
                differs = own_answers[head] != own_answers[target]
                works = at_home[edit][n] == own_answers[target] if differs else None
                effects = away[edit][n] != answers[head], away[edit][n] == answers[target]
                about = relation.name, heads[head], heads[target], edit or "steered"
                rows.append((*about, works, *effects))
    return pd.DataFrame(rows, columns=list(TYPES)).astype(TYPES)
