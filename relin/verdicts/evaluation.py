"""The way of one verdict: `pose` finds its words and folds, and `judge` ranks and names it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from relin.embeddings.embedder import identities_of, token_counts
from relin.embeddings.vocabulary import Vocabulary
from relin.measures.embedded import Undefined
from relin.measures.ridge import Predictor
from relin.relations import Relation
from relin.scoring.controls import Control
from relin.storage import code_digest, versions
from relin.verdicts.candidates import asked_pairs, find_candidates, has_sentences, new_pairs
from relin.verdicts.ladder import choose_by_fold, hits_by_layer, ladder
from relin.verdicts.rules import name_verdict, weigh
from relin.verdicts.search import Layers, Search, TaskWithCandidates, is_all_late
from relin.verdicts.spaces import Space, most_telling
from relin.verdicts.table import Row, Verdict
from relin.verdicts.task import retrieval_task

MOST_HEADS = 1000  #: A fit's cost grows with the cube of the heads.


@dataclass(frozen=True)
class VerdictSettings:
    """How each relation is tested, in whatever model."""

    search: Search
    controls: Sequence[Control]
    candidates: Sequence[str] = ()
    control_seeds: int = 3
    folds: int = 5
    seed: int = 0
    curves: bool = False
    by_layer: bool = False  #: whether each layer's own hits are wanted
    predictors: Mapping[str, Predictor] = field(default_factory=dict)  #: the user's own rules

    @property
    def key(self) -> list[Any] | None:
        """All of it that decides a verdict, or None if some of the user's code has no version."""
        if self.predictors or any(control.version is None for control in self.controls):
            return None
        controls = [[control.name, str(control.version)] for control in self.controls]
        search = [self.search.standardise, self.curves, self.by_layer]
        code = [code_digest("*.py", "*/*.py"), versions("numpy", "scipy")]
        return [code, search, controls, self.candidates, self.control_seeds, self.folds, self.seed]


def pose(
    relation: Relation,
    space: Space,
    vocabulary: Vocabulary,
    settings: VerdictSettings,
    test: Relation | None = None,
) -> tuple[Row, TaskWithCandidates | None]:
    """Find a relation's words in a model, and deal its heads into folds.

    It returns what the table says of those words, and the question unless there is none to ask.
    """
    joined, test_heads, notes = _joined(relation, test, space)
    asked = asked_pairs(joined, space)
    notes += asked.notes
    heads, tails = ({pair[side] for pair in asked.pairs} for side in (0, 1))
    trained = heads - (test_heads or set())
    row = {"heads": len(trained), "unknown": asked.unknown, "note": "; ".join(notes)}
    if not asked.pairs:
        return row | {"verdict": "too few"}, None
    own, embedder = sorted(tails if space.two_spaces else heads | tails), most_telling(space.tails)
    try:
        task = retrieval_task(
            asked.pairs,
            own,
            identities_of(embedder, own),
            ladder(space.two_spaces, settings.curves, settings.predictors),
            folds=settings.folds,
            seed=settings.seed,
            two_spaces=space.two_spaces,
            test=test_heads,
        )
    except Undefined as reason:
        return row | {"verdict": "too few", "note": "; ".join([str(reason), *notes])}, None
    unfitted = len(task.heads) - len(task.asked) - len(task.trained)
    if task.has_test and unfitted:
        notes.append(
            f"{unfitted:,} training heads are not fitted, since their tails are test heads"
        )
        row |= {"heads": len(task.trained), "note": "; ".join(notes)}
    answers = {tail for head, tail in asked.pairs if test_heads is None or head in test_heads}
    words = None if has_sentences(list(answers)) else vocabulary
    candidates = find_candidates(task, embedder, words, settings.candidates, is_all_late(space))
    return row, TaskWithCandidates(task, candidates)


def _joined(
    relation: Relation, test: Relation | None, space: Space
) -> tuple[Relation, set[str] | None, list[str]]:
    """The training pairs and then those of any test; the test's heads; and notes on both."""
    training = relation.sample(MOST_HEADS)
    notes = [f"a sample of its {len(relation.heads):,} heads"] * (training is not relation)
    if test is None:
        return training, None, notes
    if set(test.pairs) == set(relation.pairs):
        return training, None, ["it is its own test, so its heads are held out in turn", *notes]
    pairs = new_pairs(test, relation, space)
    count = len({head for head, _ in pairs})
    if seen := len(test.heads) - count:
        notes.append(f"left out {seen:,} of the test's heads, which are in training too")
    if count > MOST_HEADS:
        pairs = list(replace(test, pairs=tuple(pairs)).sample(MOST_HEADS).pairs)
        notes.append(f"a sample of the test's {count:,} heads")
    return replace(training, pairs=(*training.pairs, *pairs)), {head for head, _ in pairs}, notes


def judge(
    questions: Sequence[TaskWithCandidates], space: Space, settings: VerdictSettings
) -> list[Verdict]:
    """Search the model and its controls, and give each relation its verdict."""
    in_model = in_full = settings.search.in_model(questions, space, keep_all=settings.by_layer)
    in_controls = {}
    if settings.by_layer:
        in_full = settings.search.widened(questions, space, in_model)
    for control in settings.controls:
        if control.reads == "untrained" and not space.untrained():
            continue  # and `ModelRun.rows` says so
        count = settings.control_seeds if control.seeded else 1
        draws = range(settings.seed * count, (settings.seed + 1) * count)
        in_controls[control.name] = [
            settings.search.in_control(questions, space, control, draw) for draw in draws
        ]

    verdicts, gains = [], settings.search.gains(questions, space, in_model)
    for n, ((task, _), layers) in enumerate(zip(questions, in_model, strict=True)):
        ranks = [layer.ranks for layer in layers]
        hits = {rule: choose_by_fold(task, ranks, rule) for rule in task.rules}
        controls = {name: [draw[n] for draw in draws] for name, draws in in_controls.items()}
        tails = [task.words[tail] for tail in task.main_tails]
        tokens = token_counts(most_telling(space.tails), tails)
        evidence = weigh(task, ranks, hits, controls, tokens)
        name, resampled = name_verdict(evidence, settings.seed)
        by_layer = (
            hits_by_layer(task, [layer.ranks for layer in in_full[n]]) if settings.by_layer else {}
        )
        verdicts.append(
            Verdict(name, resampled, evidence, hits, gains[n], layers, by_layer, tokens)
        )
    if space.has_prompt:
        found = settings.search.in_model(questions, space.with_irrelevant_prompt())
        return list(map(_beside_irrelevant, verdicts, questions, found))
    return verdicts


def _beside_irrelevant(verdict: Verdict, question: TaskWithCandidates, layers: Layers) -> Verdict:
    """Add the hits of the verdict's own rule in an irrelevant prompt, as a control."""
    found = choose_by_fold(question.task, [layer.ranks for layer in layers], verdict.rule)
    hits = {**verdict.evidence.hits, "irrelevant": found.right.mean(axis=0)}
    return replace(verdict, evidence=replace(verdict.evidence, hits=hits))
