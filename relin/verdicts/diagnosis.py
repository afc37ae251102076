"""`diagnose`: from relations and models to verdicts. `pose` and `judge` are the way of one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from relin import costs
from relin.costs import Cost, DryRun
from relin.embeddings import Model
from relin.embeddings.checkpoint import DeviceMap
from relin.embeddings.embedder import checked_texts, identities_of, vectors_of
from relin.embeddings.models import READING
from relin.embeddings.reading import Layer
from relin.embeddings.vocabulary import Vocabulary
from relin.errors import RelinError, TextRefused, complete, warn
from relin.measures.embedded import Undefined
from relin.measures.measure import Settings
from relin.options import OneSeed, Options, among, as_text, listed, option, takes
from relin.parallel import Workers
from relin.relations import Relation, RelationSet, Source, load_relations
from relin.relations.relation import MAX_HEADS, prompt_of
from relin.relations.sources import AS_WRITTEN
from relin.scoring.checks import dominance
from relin.scoring.controls import Control, Controls, controls_of
from relin.storage import code_digest, recall, remember, versions
from relin.verdicts import table
from relin.verdicts.candidates import asked_pairs, find_candidates, has_sentences, vocabulary_of
from relin.verdicts.ladder import BLOCK, choose_by_fold, hits_by_layer, retrieval_task
from relin.verdicts.rules import name_verdict, weigh
from relin.verdicts.search import Search, TaskWithCandidates, is_all_late, late_layers, texts_of
from relin.verdicts.spaces import Sides, Space, most_telling, read_spaces, transformers
from relin.verdicts.table import Row, Verdict

MOST_HEADS = 1000  #: A fit's cost grows with the cube of the heads, and more would add little.
BATCH = 40  #: So many relations share each reading of a layer, and are then cached.
UNREAD_PROMPT = "A verdict reads heads in --prompt only with --template prompt."
REMEDY = "Ask for fewer layers (--layer), relations (--relation), heads (--sample) or jobs."


@dataclass(frozen=True, kw_only=True)
class Diagnosis(Options):
    """What to diagnose."""

    layers: Sequence[Layer] | Layer = option(
        (),
        "The layers to choose among. By default every hidden state.",
        flags=("--layer",),
        repeatable=True,
        commas=True,
    )
    as_written: bool = option(True, AS_WRITTEN)
    controls: Controls = option(
        (),
        'More controls to get hits beside spelling and tokens, such as "shuffled", or the same '
        'network "untrained".',
        flags=("--control",),
        repeatable=True,
        commas=True,
    )
    control_seeds: int = option(
        3, "How many draws of a random control are averaged.", least=1, metavar="N"
    )
    candidates: Sequence[str] = option(
        (),
        "More words that a rule could mistake for a tail. The flag takes a file with one on each "
        "line.",
        metavar="FILE",
    )


@dataclass(frozen=True)
class VerdictSettings:
    """How each relation is tested, in whatever model."""

    search: Search
    controls: Sequence[Control]
    candidates: Sequence[str] = ()
    control_seeds: int = 3
    folds: int = 5
    seed: int = 0
    by_layer: bool = False  #: whether each layer's own hits are wanted

    @property
    def key(self) -> list[Any] | None:
        """All of it that decides a verdict, or None if a control's code has no version."""
        if any(control.version is None for control in self.controls):
            return None
        controls = [[control.name, str(control.version)] for control in self.controls]
        search = [self.search.standardise, self.by_layer]
        code = [code_digest("*.py", "*/*.py"), versions("numpy", "scipy")]
        return [code, search, controls, self.candidates, self.control_seeds, self.folds, self.seed]


@takes(
    OneSeed, Diagnosis, Sides, Settings.declared("folds", "standardise"), Workers, DryRun, READING
)
def diagnose(
    relations: Source,
    models: Model | Sequence[Model],
    *,
    details: bool = False,
    by_layer: bool = True,
    prompt: str | Sequence[str] | None = None,
    seed: int = 0,
    layers: Sequence[Layer] | Layer = (),
    as_written: bool = True,
    controls: Controls = (),
    control_seeds: int = 3,
    candidates: Sequence[str] = (),
    head: dict[str, Any] | None = None,
    tail: dict[str, Any] | None = None,
    folds: int = 5,
    standardise: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    dry_run: bool = False,
    layer: Layer | None = None,
    pooling: str | None = None,
    leading_space: bool | None = None,
    special_tokens: str | None = None,
    template: str | None = None,
    revision: str | None = None,
    dtype: str = "float32",
    device: str | None = None,
    device_map: DeviceMap | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """Give each relation in each model a `verdict`, in a row with the evidence for it.

    The verdict names the plainest rule that finds the right tail for heads that it has not seen,
    among their neighbours in the model's vocabulary. The share that it finds is its `hits`.

    A transformer reads each word as it is written, after a space and its start token, and the
    layer for each fold is chosen on the other heads. Any option that you give overrides that.
    `head` and `tail` override it for one side, and each side is then standardised by itself.
    Between two models there is no similarity and no offset, so those columns are empty.

    Args:
        relations: Anything that `load_relations` takes. Past 1,000 heads, a sample is scored.
        models: Anything that `load_embedder` takes, or several. The options of `load_embedder`
            go to the transformers among them.
        details: Add each head's answer as `guesses`, the `pairs` that were asked, each rule's
            `bounds`, and its `hits_by_layer` and `bounds_by_layer`.
        by_layer: False leaves those last two out of the details, which saves most of the time.
        prompt: For the template "prompt": a text with one {} for the head, or several for a row
            each. By default each relation's first.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> relin.diagnose(capitals, "random:8")["verdict"][0]
        'undetected'
    """
    given = dict(locals())
    asked, fitting = Diagnosis.of(given), Settings.of(given)
    settings = VerdictSettings(
        Search(fitting.standardise, Workers.of(given)),
        controls_of(["spelling", "tokens", *listed(controls)], taken=table.TAKEN),
        checked_texts(() if candidates is None else candidates),
        asked.control_seeds,
        fitting.folds,
        OneSeed.of(given).seed,
        by_layer=details and by_layer,
    )
    source = load_relations(relations)
    source = source.as_written() if asked.as_written else source
    for relation in source.values():
        (relation if len(relation.heads) > MAX_HEADS else relation.sample(MOST_HEADS)).check_size()
    reading = among(given, READING) | {"layers": listed(layers)}
    spaces = table.labelled(read_spaces(listed(models), reading, Sides.of(given)))

    prompts = [] if prompt is None else listed(prompt)
    if prompts and not any(space.awaits_prompt for _, space in spaces):
        raise RelinError(UNREAD_PROMPT)

    rows, failures, expected = list[Row](), list[str](), list[Cost]()
    for label, space in spaces:
        run = ModelRun(source, space.redrawn(settings.seed), settings, prompts or [None])
        expected.append(run.cost(label))
        if not DryRun.of(given).dry_run:
            costs.announce(expected[-1:], REMEDY, dry_run=False)
            rows += ({"model": label} | row for row in run.rows())
            failures += (f"Relation {name!r} in {label}: {cause}" for name, cause in run.failures)
        if len(spaces) > 1:  # so that one model is in memory at a time
            space.release()
    if dry_run:
        return costs.announce(expected, REMEDY, dry_run=True)
    origin = {"settings": as_text(fitting.changed()), "seed": settings.seed}
    verdicts = table.of_rows(rows, source, origin, settings.controls, details)
    table.warn_of_copies(verdicts)
    return complete(verdicts, failures)


def pose(
    relation: Relation, space: Space, vocabulary: Vocabulary, settings: VerdictSettings
) -> tuple[Row, TaskWithCandidates | None]:
    """Find a relation's words in a model, and deal its heads into folds.

    It returns what the table says of those words, and the question unless there is none to ask.
    """
    asked = asked_pairs(relation.sample(MOST_HEADS), space)
    notes = [f"a sample of its {len(relation.heads):,} heads"] * (len(relation.heads) > MOST_HEADS)
    notes += asked.notes
    heads, tails = ({pair[side] for pair in asked.pairs} for side in (0, 1))
    row = {"heads": len(heads), "unknown": asked.unknown, "note": "; ".join(notes)}
    if not asked.pairs:
        return row | {"verdict": "too few"}, None
    own, embedder = sorted(tails if space.two_spaces else heads | tails), most_telling(space.tails)
    try:
        task = retrieval_task(
            asked.pairs,
            own,
            identities_of(embedder, own),
            folds=settings.folds,
            seed=settings.seed,
            two_spaces=space.two_spaces,
        )
    except Undefined as reason:
        return row | {"verdict": "too few", "note": "; ".join([str(reason), *notes])}, None
    words = None if has_sentences(list(tails)) else vocabulary
    candidates = find_candidates(task, embedder, words, settings.candidates, is_all_late(space))
    return row, TaskWithCandidates(task, candidates)


def judge(
    questions: Sequence[TaskWithCandidates], space: Space, settings: VerdictSettings
) -> list[Verdict]:
    """Search the model and its controls, and give each relation its verdict."""
    in_model, in_controls = settings.search.in_model(questions, space), {}
    in_full = in_model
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

    verdicts = []
    for n, ((task, _), layers) in enumerate(zip(questions, in_model, strict=True)):
        ranks = [layer.ranks for layer in layers]
        hits = {rule: choose_by_fold(task, ranks, rule) for rule in task.rules}
        controls = {name: [draw[n] for draw in draws] for name, draws in in_controls.items()}
        evidence = weigh(task, ranks, hits, controls)
        name, resampled = name_verdict(evidence, settings.seed)
        by_layer = (
            hits_by_layer(task, [layer.ranks for layer in in_full[n]]) if settings.by_layer else {}
        )
        verdicts.append(Verdict(name, resampled, evidence, hits, layers, by_layer))
    return verdicts


class ModelRun:
    """The verdicts of one model. Each is cached once it is reached, so a killed run resumes."""

    def __init__(
        self,
        relations: RelationSet,
        space: Space,
        settings: VerdictSettings,
        prompts: Sequence[str | None],
    ) -> None:
        self.settings, self._space = settings, space
        self.failures: list[tuple[str, str]] = []  #: each a relation's name, and the cause
        self._cases = list(self._each_case(relations, prompts))
        self._rows: dict[int, Row] = {}  #: by case, as far as each is known
        #: By case, those that are left to judge.
        self._questions: dict[int, TaskWithCandidates] = {}
        for n in range(len(self._cases)):
            if (key := self._key(n)) and (row := recall("scores", key, space.label.owner)):
                self._rows[n] = row
        if left := [n for n in range(len(self._cases)) if n not in self._rows]:
            self._pose(left)

    def cost(self, label: str) -> Cost:
        """What the vectors and their search will take."""
        has_twin = any(control.reads == "untrained" for control in self.settings.controls)
        texts: dict[Any, tuple[Any, dict[str, None]]] = {}
        for batch in self._batches():
            questions, space = [self._questions[n] for n in batch], self._cases[batch[0]][1]
            readers = [(space, 0, False)]
            if (late := late_layers(space)) and (
                self.settings.by_layer or len(late) == len(space.layers)
            ):
                readers.append((space.keeping(late), late[0], True))
            for reader, position, many in readers:
                sides = reader.heads[position], reader.tails[position]
                for embedder, own in zip(sides, texts_of(questions, reader, many), strict=True):
                    for each in transformers([embedder]):
                        texts.setdefault(each.label, (each, {}))[1].update(dict.fromkeys(own))
        disk = sum(each.disk_for(list(own)) for each, own in texts.values()) * (1 + has_twin)
        memory = costs.used_memory() + min(disk, costs.BATCH_BYTES) + self._search_bytes()
        note = "A late layer takes more disk if it is chosen." if disk else ""
        return Cost(label, memory, disk, note)

    def rows(self) -> Iterator[Row]:
        """Judge what is left, and yield a row for each relation and prompt that did not fail."""
        for batch in self._batches():
            self._judge(batch)
        for control in self.settings.controls:
            if control.reads == "untrained" and not self._space.untrained():
                control.warn_not_run(self._space.label)
        if warnings := [row["warning"] for row in self._rows.values() if row.get("warning")]:
            warn(warnings[0])
        for n, (relation, space) in enumerate(self._cases):
            if "verdict" in self._rows.get(n, {}):
                about = {
                    "relation": relation.name,
                    "title": relation.title,
                    "group": relation.group,
                }
                label = space.label
                yield about | {"options": label.options, "revision": label.revision} | self._rows[n]

    def _search_bytes(self) -> int:
        """Roughly what the workers hold: two copies of their candidates, and a block of scores."""
        counts = sorted(len(each.candidates.many) for each in self._questions.values())
        if not (counts := counts[-self.settings.search.workers.count :]):
            return 0
        word = next(iter(self._questions.values())).task.words[0]
        with suppress(TextRefused):
            row = vectors_of(self._space.tails[0], [word]).nbytes
            return 2 * row * sum(counts) + 4 * BLOCK * len(counts)
        return 0

    def _each_case(
        self, relations: RelationSet, prompts: Sequence[str | None]
    ) -> Iterator[tuple[Relation, Space]]:
        """Each relation with the space in which it is read. Each prompt makes another."""
        for relation in relations.values():
            if not self._space.awaits_prompt:
                yield relation, self._space
                continue
            try:
                own = dict.fromkeys(prompt_of(relation, prompt) for prompt in prompts)
            except RelinError as error:
                self.failures.append((relation.name, str(error)))
            else:
                yield from ((relation, self._space.with_prompt(prompt)) for prompt in own)

    def _key(self, case: int) -> list[Any] | None:
        relation, space = self._cases[case]
        parts = [space.key, self.settings.key]
        return [*parts, relation.pairs] if all(parts) else None

    def _pose(self, cases: list[int]) -> None:
        vocabulary = vocabulary_of(self._space)
        relations = [self._cases[n][0].sample(MOST_HEADS) for n in cases]
        sides = [r.tails if self._space.two_spaces else r.words for r in relations]
        with suppress(TextRefused):  # One search serves all. `pose` raises it for its own relation.
            vocabulary.neighbours([w for own in sides if not has_sentences(own) for w in own])
        for n in cases:
            try:
                self._rows[n], question = pose(*self._cases[n], vocabulary, self.settings)
            except TextRefused as error:
                self.failures.append((self._cases[n][0].name, str(error)))
            else:
                self._questions |= {n: question} if question else {}

    def _batches(self) -> Iterator[list[int]]:
        """The cases that are left to judge, in groups with one space."""
        left, size = list(self._questions), 1 if self._space.awaits_prompt else BATCH
        return (left[start : start + size] for start in range(0, len(left), size))

    def _judge(self, batch: list[int]) -> None:
        questions, space = [self._questions[n] for n in batch], self._cases[batch[0]][1]
        try:
            verdicts = judge(questions, space, self.settings)
        except TextRefused as error:
            if len(batch) == 1:
                self.failures.append((self._cases[batch[0]][0].name, str(error)))
            for n in batch if len(batch) > 1 else []:  # one relation must not lose the others
                self._judge([n])
            return
        # With a choice of layers, one that a few dimensions dominate is not chosen.
        is_raw = len(space.layers) == 1 and not (space.is_apart or self.settings.search.standardise)
        for n, question, verdict in zip(batch, questions, verdicts, strict=True):
            if is_raw:
                vectors = vectors_of(space.tails[0], words := question.task.words)
                self._rows[n]["warning"] = dominance(space.label, words, vectors)
            self._rows[n] |= table.verdict_columns(question, verdict, space.layers)
            self._rows[n] |= table.details(question, verdict, space.layers)
            if key := self._key(n):
                remember("scores", key, self._rows[n], space.label.owner)
