"""`diagnose`: from relations and models to a table of verdicts, which are cached as they come."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import pandas as pd

from relin import costs
from relin.costs import Cost, DryRun
from relin.decoding.maps import LanguageModel
from relin.embeddings import Model
from relin.embeddings.checkpoint import DeviceMap
from relin.embeddings.embedder import checked_texts, vectors_of
from relin.embeddings.models import READING
from relin.embeddings.reading import Layer
from relin.errors import RelinError, TextRefused, complete, warn
from relin.measures.measure import Settings
from relin.measures.ridge import Predictor
from relin.options import OneSeed, Options, among, as_text, listed, option, takes
from relin.parallel import Workers
from relin.relations import Relation, RelationSet, Source, load_relations
from relin.relations.relation import MAX_HEADS, prompt_of
from relin.relations.sources import AS_WRITTEN
from relin.scoring.checks import dominance
from relin.scoring.controls import CONTROLS, Controls, controls_of
from relin.storage import recall, remember
from relin.verdicts import table
from relin.verdicts.candidates import has_sentences, vocabulary_of
from relin.verdicts.evaluation import MOST_HEADS, VerdictSettings, judge, pose
from relin.verdicts.ladder import BLOCK
from relin.verdicts.projection import project
from relin.verdicts.search import Search, TaskWithCandidates, late_layers, texts_of
from relin.verdicts.spaces import Sides, Space, read_spaces, transformers
from relin.verdicts.table import Row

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
    curves: bool = option(
        False, "Also fit a nonlinear rule. In word vectors it takes about 1,000 heads to show one."
    )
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


@takes(
    OneSeed, Diagnosis, Sides, Settings.declared("folds", "standardise"), Workers, DryRun, READING
)
def diagnose(
    relations: Source,
    models: Model | Sequence[Model],
    *,
    test: Source | None = None,
    rules: Mapping[str, Predictor] | None = None,
    details: bool = False,
    by_layer: bool = True,
    prompt: str | Sequence[str] | None = None,
    seed: int = 0,
    layers: Sequence[Layer] | Layer = (),
    as_written: bool = True,
    curves: bool = False,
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
        test: Other relations, on whose heads the rules are tested after being fitted on
            `relations`. Each gets a row with each of those. A head that is in both is not asked.
        rules: Your own predictors by name, as `Measure.from_predictor` takes them. Each gets its
            hits, their interval and its leads. None of them changes the verdict.
        details: Add each head's answer as `guesses`, a `projection` of some for a picture, the
            `pairs` that were asked, each rule's `bounds`, and its `hits_by_layer` and
            `bounds_by_layer`.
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
    taken = [*table.TAKEN, "irrelevant"]
    baselines = controls_of(["spelling", "tokens", *listed(controls)], taken=taken)
    settings = VerdictSettings(
        Search(fitting.standardise, Workers.of(given)),
        baselines,
        checked_texts(() if candidates is None else candidates),
        asked.control_seeds,
        fitting.folds,
        OneSeed.of(given).seed,
        curves=asked.curves,
        by_layer=details and by_layer,
        predictors=_checked_rules(rules, [*taken, *CONTROLS, *(each.name for each in baselines)]),
    )
    source = _loaded(relations, asked.as_written)
    tests = None if test is None else _loaded(test, asked.as_written)
    reading = among(given, READING) | {"layers": listed(layers)}
    spaces = table.labelled(read_spaces(listed(models), reading, Sides.of(given)))

    prompts = [] if prompt is None else listed(prompt)
    if prompts and not any(space.awaits_prompt for _, space in spaces):
        raise RelinError(UNREAD_PROMPT)

    rows, failures, expected = list[Row](), list[str](), list[Cost]()
    for label, space in spaces:
        run = ModelRun(source, tests, space.redrawn(settings.seed), settings, prompts or [None])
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
    verdicts = table.of_rows(rows, source, tests, origin, baselines, settings.predictors, details)
    table.warn_of_copies(verdicts)
    return complete(verdicts, failures)


def _loaded(source: Source, as_written: bool) -> RelationSet:
    relations = load_relations(source)
    for relation in relations.values():
        (relation if len(relation.heads) > MAX_HEADS else relation.sample(MOST_HEADS)).check_size()
    return relations.as_written() if as_written else relations


def _checked_rules(rules: Any, taken: Sequence[str]) -> dict[str, Predictor]:
    rules = {} if rules is None else rules
    if not isinstance(rules, Mapping) or not all(map(callable, rules.values())):
        raise RelinError(f"Expected rules as {{'name': predictor}}, got {rules!r:.80}.")
    for name in rules:
        if not isinstance(name, str) or name in taken:
            raise RelinError(
                f"A rule cannot be named {name!r}. Expected a text that no column has."
            )
    return dict(rules)


class Case(NamedTuple):
    """What one row of the table is about."""

    relation: Relation
    test: Relation | None
    space: Space


class ModelRun:
    """The verdicts of one model. Each is cached once it is reached, so a killed run resumes."""

    def __init__(
        self,
        relations: RelationSet,
        tests: RelationSet | None,
        space: Space,
        settings: VerdictSettings,
        prompts: Sequence[str | None],
    ) -> None:
        self.settings, self._space = settings, space
        self.failures: list[tuple[str, str]] = []  #: each a relation's name, and the cause
        self._cases = list(self._each_case(relations, tests, prompts))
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
            questions, space = [self._questions[n] for n in batch], self._cases[batch[0]].space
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
        if self._space.awaits_prompt:
            self._ask_model()
        for n, (relation, test, space) in enumerate(self._cases):
            if "verdict" in self._rows.get(n, {}):
                about = {
                    "relation": relation.name,
                    "title": relation.title,
                    "group": relation.group,
                    "test": test and test.name,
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
        self, relations: RelationSet, tests: RelationSet | None, prompts: Sequence[str | None]
    ) -> Iterator[Case]:
        """Each relation with each test, and the space that they are read in: one for a prompt."""
        for relation in relations.values():
            spaces = [self._space]
            if self._space.awaits_prompt:
                try:
                    own = dict.fromkeys(prompt_of(relation, prompt) for prompt in prompts)
                except RelinError as error:
                    self.failures.append((relation.name, str(error)))
                    continue
                spaces = [self._space.with_prompt(prompt) for prompt in own]
            for space, test in product(spaces, tests.values() if tests else [None]):
                yield Case(relation, test, space)

    def _key(self, case: int) -> list[Any] | None:
        relation, test, space = self._cases[case]
        parts = [space.key, self.settings.key]
        return [*parts, relation.pairs, test and test.pairs] if all(parts) else None

    def _pose(self, cases: list[int]) -> None:
        vocabulary = vocabulary_of(self._space)
        relations = [r.sample(MOST_HEADS) for n in cases for r in self._cases[n][:2] if r]
        sides = [r.tails if self._space.two_spaces else r.words for r in relations]
        with suppress(TextRefused):  # One search serves all. `pose` raises it for its own relation.
            vocabulary.neighbours([w for own in sides if not has_sentences(own) for w in own])
        for n in cases:
            relation, test, space = self._cases[n]
            try:
                self._rows[n], question = pose(relation, space, vocabulary, self.settings, test)
            except TextRefused as error:
                self.failures.append((relation.name, str(error)))
            else:
                self._questions |= {n: question} if question else {}

    def _ask_model(self) -> None:
        """In a decoder, mark the heads whose prompt it continues with one of their tails."""
        (reader, *_) = transformers(self._space.heads)
        if not reader.weights.traits.causal:
            return
        self._space.release()  # the decoder is the same weights again, with their head
        model = LanguageModel.named(reader.weights)
        for n, (relation, test, space) in enumerate(self._cases):
            if not (guesses := self._rows.get(n, {}).get("guesses")):
                continue
            tails: dict[str, list[str]] = {guess["head"]: [] for guess in guesses}
            for head, tail in (test or relation).pairs:
                tails.get(head, []).append(tail)
            try:
                known = model.knows(str(transformers(space.heads)[0].reading.template), tails)
            except RelinError as error:
                warn(f"The verdicts do not say which tails the model itself knows. {error}")
                return
            self._rows[n] = table.with_known(self._rows[n], known)

    def _batches(self) -> Iterator[list[int]]:
        """The cases that are left to judge, in groups with one space."""
        left, size = list(self._questions), 1 if self._space.awaits_prompt else BATCH
        return (left[start : start + size] for start in range(0, len(left), size))

    def _judge(self, batch: list[int]) -> None:
        questions, space = [self._questions[n] for n in batch], self._cases[batch[0]].space
        try:
            verdicts = judge(questions, space, self.settings)
        except TextRefused as error:
            if len(batch) == 1:
                self.failures.append((self._cases[batch[0]].relation.name, str(error)))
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
            if not space.is_apart:
                embedder = space.tails[verdict.hits[verdict.rule].layer]
                centring = question.candidates.centre, self.settings.search.standardise
                self._rows[n]["projection"] = project(self._rows[n]["guesses"], embedder, *centring)
            if key := self._key(n):
                remember("scores", key, self._rows[n], space.label.owner)
