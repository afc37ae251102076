"""`lre`: try each relation's maps on heads that are not among its examples, and tabulate them."""

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from itertools import islice, product
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from relin import progress
from relin.costs import Cost, DryRun, announce, used_memory
from relin.decoding.maps import (
    LOADING,
    CausalModel,
    Frame,
    LanguageModel,
    MapSettings,
    Prompting,
    code,
    frame_of,
)
from relin.embeddings.checkpoint import DeviceMap
from relin.embeddings.embedder import left_out
from relin.errors import RelinError, TextRefused, WorkersLost, complete
from relin.measures.embedded import wilson
from relin.options import Options, Seeds, among, as_text, is_in_memory, listed, option, takes
from relin.parallel import Workers, in_parallel
from relin.relations import Relation, Source
from relin.relations.relation import prompt_of
from relin.scoring import tables
from relin.scoring.scores import Record
from relin.storage import recall, remember

if TYPE_CHECKING:
    from relin.decoding.decoder import Decoder, PromptStates

#: After those of `sweep`.
MAP_COLUMNS = ["heads", "known", "ambiguous", "prompt"]
#: With several draws: how many gave a value, and the least and the most of those.
DRAW_COLUMNS = ["draws", "least", "most"]

#: Each measure's controls, after "" for the model or the map itself.
COMPARED = {
    "accuracy": ("", "majority"),
    "faithfulness": ("", "bias", "identity"),
    "causality": ("", "random", "swap"),
}
Successes = dict[str, list[bool]]  #: by control, whether each head is a success
BEST, OTHER, POOLED = "best", "other", "pooled"
FOLDS = 5
TOO_FEW = "too few known heads"
REMEDY = "Ask for fewer layers (--layer) or jobs, or for the dtype bfloat16."
#: Measured: the matrices of doubles that a pseudo-inverse holds, and a backward pass's bytes.
SQUARES, PASS_BYTES = 6, 2**28

_one_at_a_time = threading.Lock()  # a Dask worker's threads share a model, and so its hooks


class Trial(TypedDict):
    accuracy: Successes  #: of the test heads
    faithfulness: dict[str, Successes]  #: of the known heads, by layer; empty if they are too few
    causality: dict[str, Successes]  #: the same, and empty too if they all have one answer
    ambiguous: list[str]  #: for each known head, another word that its answer starts, or ""


@dataclass(frozen=True, kw_only=True)
class MapLayers(Options):
    """Maps."""

    layers: Sequence[int | str] | int | str = option(
        "all",
        'Indices into the hidden states, or "all". The last one has no map.',
        flags=("--layer",),
        repeatable=True,
        commas=True,
    )
    best: bool = option(
        False,
        'Add rows for the layer "best", which scores each head at the layer that does best on '
        "other heads.",
    )
    other_map: bool = option(
        False,
        'Add the control "other": the matrix of the next relation in the run, with a bias that '
        "suits this one's examples.",
    )
    all_maps: bool = option(
        False,
        'Add that control for every other relation, and the control "pooled": the mean matrix of '
        "all the relations.",
    )
    draws: int = option(
        3,
        "How many times the examples are drawn. A value is their mean, and its interval allows for "
        "the draw as well as for the heads. With one, it allows for the heads alone.",
        least=1,
        metavar="N",
    )


@takes(MapLayers, Prompting, MapSettings, Seeds, Workers, DryRun, LOADING)
def lre(
    relations: Source,
    models: CausalModel | Sequence[CausalModel],
    *,
    layers: Sequence[int | str] | int | str = "all",
    best: bool = False,
    other_map: bool = False,
    all_maps: bool = False,
    draws: int = 3,
    prompt: str | None = None,
    as_written: bool = True,
    examples: int = 5,
    beta: float = 2.25,
    rank: int = 100,
    min_known: int = 10,
    first_token: bool = False,
    seeds: Sequence[int] = (0,),
    jobs: int = 1,
    scheduler: str | None = None,
    dry_run: bool = False,
    revision: str | None = None,
    dtype: str = "float32",
    device: str | None = None,
    device_map: DeviceMap | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """Test whether a decoder computes each relation by a linear map.

    The table is that of `sweep`, with the measures accuracy, faithfulness and causality. Each
    finished relation is cached, so an interrupted run resumes. If a model cannot read some
    relation, the others are finished first, and then `SweepError` is raised with their table.

    Each seed draws the training pairs, the targets of the edits and the random edits. Each of
    several `jobs` holds its own copy of the model.

    Args:
        relations: Anything that `load_relations` takes.
        models: The name or folder of a causal language model, one with its tokenizer, or several.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> table = relin.lre(capitals, "openai-community/gpt2", layers=11, examples=2)
        >>> table["measure"].unique().tolist()
        ['accuracy', 'faithfulness', 'causality']
    """
    options = dict(locals())
    asked, prompting = MapLayers.of(options), Prompting.of(options)
    settings, workers = MapSettings.of(options), Workers.of(options)
    for name, given in [("model", models), ("layer", asked.layers)]:
        if not listed(given):
            raise RelinError(f"Expected at least one {name}, got {given!r}.")
    relations = prompting.relations(relations)
    if (asked.other_map or asked.all_maps) and len(relations) < 2:
        raise RelinError("Expected at least two relations, so that each has another's map.")
    seeds = Seeds.of(options).seeds
    for relation in relations.values():
        prompt_of(relation, prompting.prompt)  # which refuses a wrong one before a model is loaded
    distinct = {_identity(model): model for model in listed(models)}.values()
    decoders = [LanguageModel.named(model, **among(options, LOADING)) for model in distinct]
    has_workers = workers.jobs != 1 or workers.scheduler
    if has_workers and not all(model.checkpoint.cacheable for model in decoders):
        raise RelinError("A model in memory cannot be sent to workers. Expected jobs=1.")

    plans, expected = [], []
    for model in decoders:
        chosen = model.layers(listed(asked.layers))
        if asked.all_maps and not model.kept_bytes(chosen):
            raise RelinError(
                "all_maps needs maps that are small enough to cache, or it would fit each many "
                "times. Ask for fewer layers, and give the model by its name or folder."
            )
        unknown = {word for each in relations.values() for word in model.unknown(each.words)}
        framed = _framed(list(relations.values()), prompting, settings, seeds, asked, unknown)
        planned = [
            Experiment(model, *each, chosen, settings, unknown, asked.all_maps) for each in framed
        ]
        plans.append(planned)
        is_here = dry_run or not workers.scheduler  # this machine says nothing of a cluster's
        pending = [each for each in planned if is_here and each.heads and not each.recalled()]
        expected.append(_cost(model, pending, workers))
        if len(decoders) > 1 or has_workers:  # so that one is in memory at a time
            model.release()
    costs = announce(expected, REMEDY, dry_run)
    if dry_run:
        return costs

    rows, failures = list[Record](), []
    for model, planned in zip(decoders, plans, strict=True):
        name, drawn = model.checkpoint.name, defaultdict(list)
        for each, trial in zip(planned, _trials(planned, workers, name), strict=True):
            if isinstance(trial, RelinError):
                failures.append(f"{each.relation.name} in {name}: {trial}")
                continue
            own = list(each.rows(trial, asked.best))
            drawn[each.relation.name, each.seed // asked.draws].append(own)
        for own_draws in drawn.values():
            rows += [over_draws(alike, asked.draws) for alike in zip(*own_draws, strict=True)]
        model.release()
    more = MAP_COLUMNS + ["map"] * (asked.other_map or asked.all_maps)
    more += DRAW_COLUMNS * (asked.draws > 1)
    return complete(tables.table_of(rows, relations, more), failures)


def _cost(model: LanguageModel, pending: list["Experiment"], workers: Workers) -> Cost:
    """What the experiments will take, if the model knows enough of each relation to get maps."""
    if not pending:
        return Cost(model.checkpoint.name, used_memory(), 0)
    layers, maps = pending[0].layers, 1 + len(pending[0].lenders)
    matrices = (len(layers) * maps * 4 + SQUARES * 8) * model.decoder.width**2
    # The model is loaded by now, so its weights count as used.
    memory = (used_memory() + matrices + PASS_BYTES) * min(workers.count, len(pending))
    return Cost(model.checkpoint.name, memory, len(pending) * model.kept_bytes(layers))


def _trials(planned: list["Experiment"], workers: Workers, title: str) -> list[Trial | RelinError]:
    """Return each experiment's trial, or why it has none. Each is cached as it arrives."""
    trials: list[Any] = [each.recalled() for each in planned]
    pending = [(position, each) for position, each in enumerate(planned) if not trials[position]]
    pending.sort(key=lambda call: -len(call[1].relation.heads))  # so that no long one is last
    done = in_parallel(_tried, pending, workers, heavy=True, ordered=False)
    try:
        for position, trial in progress.bar(done, title, len(pending), unit=" trials", delay=2):
            trials[position], checkpoint = trial, planned[position].model.checkpoint
            if checkpoint.cacheable and not isinstance(trial, RelinError):
                remember("scores", planned[position].key, trial, checkpoint.owner)
    except WorkersLost as error:
        return [trial or error for trial in trials]
    return trials


def _tried(position: int, experiment: "Experiment") -> tuple[int, Trial | RelinError]:
    try:
        with _one_at_a_time:
            return position, try_maps(experiment)
    except TextRefused as error:
        return position, error


def _identity(model: Any) -> object:
    if is_in_memory(model):
        return id(model[0])
    if not isinstance(model, str | os.PathLike):
        raise RelinError(
            "Expected the name or folder of a decoder, or one in memory as (model, tokenizer), got "
            f"{model!r:.80}."
        )
    return str(model)


def _framed(
    relations: list[Relation],
    prompting: Prompting,
    settings: MapSettings,
    seeds: Sequence[int],
    asked: MapLayers,
    unknown: set[str],
) -> list[tuple[Relation, Frame, dict[str, Frame], int]]:
    """Each relation with each draw of its examples, those of other relations, and the seed."""
    found, count = [], len(relations) if asked.all_maps else int(asked.other_map)
    for position, seed, draw in product(range(len(relations)), seeds, range(asked.draws)):
        relation, own_seed = relations[position], seed * asked.draws + draw
        frame = partial(
            frame_of,
            prompt=prompting.prompt,
            examples=settings.examples,
            seed=own_seed,
            lead=not settings.first_token,
            unknown=unknown,
        )
        following = relations[position + 1 :] + relations[:position]
        others = ((other.name, own) for other in following if (own := frame(other)).examples)
        found.append((relation, frame(relation), dict(islice(others, count)), own_seed))
    return found


@dataclass(frozen=True)
class Experiment:
    """One relation's maps to try, at some layers of one decoder."""

    model: LanguageModel
    relation: Relation
    frame: Frame
    others: dict[str, Frame]  #: by name, the relations whose maps stand in as controls
    seed: int
    layers: list[int]
    settings: MapSettings
    unknown: set[str]  #: the words that the model's tokenizer cannot spell
    pooled: bool  #: whether the mean of its own map and the others' stands in too

    @property
    def lenders(self) -> dict[tuple[str, str], list[Frame]]:
        """By a control and its column `map`, the frames whose mean matrix it tries."""
        found = {(OTHER, name): [frame] for name, frame in self.others.items()}
        return found | ({(POOLED, ""): [self.frame, *self.others.values()]} if self.pooled else {})

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Those that the model can read and write."""
        return [pair for pair in self.relation.pairs if self.unknown.isdisjoint(pair)]

    @property
    def left_out(self) -> str:
        """A note on the other pairs, if there are any."""
        unknown, total = self.unknown.intersection(self.relation.words), len(self.relation.pairs)
        return left_out(total - len(self.pairs), total, unknown) if unknown else ""

    @property
    def heads(self) -> list[str]:
        """Those to test, which are not among the examples."""
        return sorted(dict(self.pairs).keys() - dict(self.frame.examples).keys())

    @property
    def key(self) -> list[Any]:
        pairs, frame, settings = self.relation.pairs, astuple(self.frame), astuple(self.settings)
        frames = [frame, {name: astuple(own) for name, own in self.others.items()}, self.pooled]
        model = [code(), self.model.checkpoint.key]
        return [model, sorted(pairs), frames, self.seed, self.layers, settings]

    def recalled(self) -> Trial | None:
        """Return its trial, if that is cached."""
        checkpoint = self.model.checkpoint
        return recall("scores", self.key, checkpoint.owner) if checkpoint.cacheable else None

    def rows(self, trial: Trial, best: bool) -> Iterator[Record]:
        """The trial's rows of the table, with all that says where they came from."""
        relation, checkpoint = self.relation, self.model.checkpoint
        about = {
            "relation": relation.name,
            "title": relation.title,
            "group": relation.group,
            "model": checkpoint.name,
            "options": ", ".join(checkpoint.changes),
            "seed": self.seed,
            "related": len(relation.pairs),
            "unrelated": relation.n_unrelated,
            "dim": self.model.shape[1],
            "settings": as_text(self.settings.changed()),
            "revision": checkpoint.revision,
            "prompt": self.frame.prompt,
        }
        for row in rows_of(trial, [*self.layers, BEST] if best else self.layers, self):
            yield about | row


def try_maps(experiment: Experiment) -> Trial:
    """Run the model on each test head, and then try the maps on those that it knows."""
    heads, frame, layers, settings = (
        experiment.heads,
        experiment.frame,
        experiment.layers,
        experiment.settings,
    )
    if not heads:
        return Trial(accuracy={}, faithfulness={}, causality={}, ambiguous=[])
    decoder = experiment.model.decoder
    reading = decoder.read(frame.template, heads, layers, frame.lead)
    answers = decoder.answers(reading.final)
    trial = _knowledge(experiment, heads, reading, answers.tolist())
    known = np.flatnonzero(trial["accuracy"][""])
    if len(known) < settings.min_known:
        return trial

    rng = np.random.default_rng(experiment.seed)
    edited, targets = edit_targets(reading, answers, known, rng)
    directions = random_directions((len(edited), reading.final.shape[1]), rng)
    lent = experiment.model.borrowed(frame, experiment.lenders, layers)
    for layer, affine in experiment.model.affines(frame, layers).items():
        maps = {"": affine} | {" ".join(name): own[layer] for name, own in lent.items()}
        states = reading.states(layer)[known]
        finals = {name: each.predict(states, settings.beta) for name, each in maps.items()}
        finals |= {"bias": affine.bias[None], "identity": states}
        predicted = {name: decoder.answers(final) for name, final in finals.items()}
        trial["faithfulness"][str(layer)] = _matches(predicted, answers[known])
        if len(targets):
            changes = reading.final[targets] - reading.final[edited]
            rank, device = settings.rank, decoder.device
            steps = {name: each.steps(changes, rank, device) for name, each in maps.items()}
            after = after_edits(decoder, reading, layer, edited, targets, steps, directions)
            trial["causality"][str(layer)] = _matches(after, answers[targets])
    return trial


def _knowledge(
    experiment: Experiment, heads: list[str], reading: "PromptStates", answers: list[int]
) -> Trial:
    """A trial that says only which heads the model knows."""
    relation, decoder, by_head = experiment.relation, experiment.model.decoder, defaultdict(set)
    for head, tail in experiment.pairs:
        by_head[head].add(tail)
    tails = [by_head[head] for head in heads]
    first = decoder.first_tokens(relation.words, experiment.frame.lead)
    right: list[set[Any]] = tails  # for each head, the answers that count
    if experiment.settings.first_token:
        right = [{first[tail] for tail in own} - {-1} for own in tails]
        said = [
            min((tail for tail in own if first[tail] == answer), default=None)
            for own, answer in zip(tails, answers, strict=True)
        ]
    else:
        said = decoder.said(reading, tails)
    counts = Counter(each for own in right for each in sorted(own))
    commonest = max(counts, key=counts.__getitem__, default=None)
    accuracy = {
        "": [tail is not None for tail in said],
        "majority": [commonest in own for own in right],
    }
    ambiguous = []
    for row in np.flatnonzero(accuracy[""]):
        wrong = (word for word in [heads[row], *relation.tails] if word not in tails[row])
        rival = next((word for word in wrong if first[word] == answers[row]), None)
        ambiguous.append("" if rival is None else f"{said[row]!r} and {rival!r}")
    return Trial(accuracy=accuracy, faithfulness={}, causality={}, ambiguous=ambiguous)


def edit_targets(
    reading: "PromptStates", answers: np.ndarray, known: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The known heads that can be edited, and for each another one with a different answer."""
    # An edit cannot change the start of a character, once that is a part of the prompt.
    leads = np.array([str(lead) for lead in reading.leads])
    others = {
        row: known[(answers[known] != answers[row]) & (leads[known] == leads[row])] for row in known
    }
    edited = np.array([row for row in known if len(others[row])])
    return edited, np.array([rng.choice(others[row]) for row in edited])


def random_directions(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    directions = rng.standard_normal(shape, dtype=np.float32)
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def after_edits(
    decoder: "Decoder",
    reading: "PromptStates",
    layer: int,
    heads: np.ndarray,
    targets: np.ndarray,
    steps: dict[str, np.ndarray],
    directions: np.ndarray,
) -> dict[str, np.ndarray]:
    """The model's answers after each kind of edit. All kinds run in the same batches."""
    states = reading.states(layer)
    random = directions * np.linalg.norm(steps[""], axis=1, keepdims=True)
    edited = {name: states[heads] + step for name, step in (steps | {"random": random}).items()}
    edited["swap"] = states[targets]
    rows = np.tile(heads, len(edited)).tolist()
    final = decoder.resume(reading, layer, rows, np.concatenate(list(edited.values())))
    return dict(zip(edited, np.split(decoder.answers(final), len(edited)), strict=True))


def _matches(answers: dict[str, np.ndarray], expected: np.ndarray) -> Successes:
    return {control: (given == expected).tolist() for control, given in answers.items()}


def rows_of(
    trial: Trial, layers: Sequence[int | str], experiment: Experiment
) -> Iterator[dict[str, Any]]:
    """A row for each layer, measure and control. The accuracy is repeated at every layer."""
    known, pairs = len(trial["ambiguous"]), [pair for pair in trial["ambiguous"] if pair]
    shared = ""
    if pairs:
        shared = (
            f"for {len(pairs)} of {known} known heads a wrong word shares the answer's first "
            f"token, as {pairs[0]} do"
        )
    on_unknown = experiment.left_out
    about = {"known": known, "ambiguous": len(pairs) / known if known else np.nan, "map": ""}
    for layer in layers:
        for measure, controls in COMPARED.items():
            outcomes, note = _outcomes(trial, measure, layer, experiment)
            note = "; ".join(filter(None, [note, shared if outcomes else "", on_unknown]))
            for control in controls:
                row = {"layer": layer, "measure": measure, "control": control, "note": note}
                yield about | row | share(outcomes.get(control, []))
            for control, name in experiment.lenders if measure != "accuracy" else []:
                said = "; ".join(filter(None, [name and f"other is the map of {name}", note]))
                own = {"control": control, "map": name, "note": said}
                yield about | row | own | share(outcomes.get(f"{control} {name}", []))


def over_draws(rows: Sequence[Record], count: int) -> Record:
    """One row for those of `count` draws of the examples.

    All draws meet nearly the same heads, so the heads' interval is that of one draw. Student's
    interval for the mean of the draws is added to it, as the two sides of a right angle are.
    """
    if count == 1:
        return rows[0]
    scored = [row for row in rows if row["heads"]]
    first: Record = (scored or rows)[0] | {"seed": rows[0]["seed"] // count, "draws": len(scored)}
    if not scored:
        return first
    values = np.array([row["value"] for row in scored])
    means = {
        name: np.mean([row[name] for row in scored]) for name in ("heads", "known", "ambiguous")
    }
    value, low, high = values.mean(), np.nan, np.nan
    if len(values) > 1:
        half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
        below, above = np.hypot(np.subtract(wilson(value, means["heads"]), value), half)
        low, high = max(value - below, 0), min(value + above, 1)
    # A draw's own notes give its own counts and layers. The one with most to say stands for all.
    notes = [
        note if all(note in row["note"] for row in scored) else f"{note} (in one draw)"
        for note in max((row["note"] for row in scored), key=len).split("; ")
    ]
    notes += [f"{len(scored)} of {count} draws had a value"] * (len(scored) < count)
    return first | {
        "value": value,
        "low": low,
        "high": high,
        "least": values.min(),
        "most": values.max(),
        "heads": round(means["heads"]),
        "known": round(means["known"]),
        "ambiguous": means["ambiguous"],
        "note": "; ".join(filter(None, notes)),
    }


def share(successes: Sequence[bool]) -> dict[str, float]:
    """The share of successes, with its 95% interval."""
    count = len(successes)
    if not count:
        return {"value": np.nan, "low": np.nan, "high": np.nan, "heads": 0}
    value = sum(successes) / count
    low, high = wilson(value, count)
    return {"value": value, "low": low, "high": high, "heads": count}


def at_best_layer(by_layer: dict[str, Successes], seed: int) -> tuple[Successes, str]:
    """Score each fold of the heads at the layer where the map does best on the other folds."""
    layers = sorted(by_layer, key=int)
    own = np.array([by_layer[layer][""] for layer in layers])
    folds = np.random.default_rng(seed).permutation(own.shape[1]) % FOLDS
    chosen = [layers[own[:, folds != fold].sum(axis=1).argmax()] for fold in folds]
    outcomes = {
        control: [by_layer[layer][control][head] for head, layer in enumerate(chosen)]
        for control in by_layer[layers[0]]
    }
    return outcomes, f"at layer {' or '.join(sorted(set(chosen), key=int))}, chosen on other heads"


def _outcomes(
    trial: Trial, measure: str, layer: int | str, experiment: Experiment
) -> tuple[Successes, str]:
    """A measure's successes at one layer, and a note on them or on why there are none."""
    settings = experiment.settings
    if not trial["accuracy"]:
        return {}, f"no head is left to test after {settings.examples} examples"
    if measure == "accuracy":
        return trial["accuracy"], ""
    if not trial["faithfulness"]:
        known = trial["accuracy"][""]
        return {}, f"{TOO_FEW}: {sum(known)} of {len(known)}, and {settings.min_known} are needed"
    by_layer = trial["faithfulness"] if measure == "faithfulness" else trial["causality"]
    if not by_layer:
        return {}, "all known heads have the same answer, so there is none to edit towards"
    return at_best_layer(by_layer, experiment.seed) if layer == BEST else (by_layer[str(layer)], "")


def to_text(table: pd.DataFrame) -> str:
    """The table for a terminal: each relation's accuracy, and then a line for each layer."""
    parts = table.groupby(["model", "relation", "seed"], sort=False)
    return "\n\n".join("\n".join(_section(rows)) for _, rows in parts)


def _section(rows: pd.DataFrame) -> Iterator[str]:
    first = rows.iloc[0]
    name = " ".join(dict.fromkeys([first["relation"], first["title"]]))
    seed = f"seed={first['seed']}" if first["seed"] else ""
    details = filter(None, [first["model"], first["options"], first["settings"], seed])
    yield f"{name} in {', '.join(details)}: {first['prompt']!r}"
    if "map" in rows and rows.loc[rows["control"] == OTHER, "map"].nunique() > 1:
        rows = rows[rows["control"] != OTHER]  # too many for a terminal
    rows = rows.assign(
        column=list(map(_column, rows["measure"], rows["control"])),
        text=[_text(row) for _, row in rows.iterrows()],
    )
    grid = rows.pivot(index="layer", columns="column", values="text").loc[rows["layer"].unique()]
    if first["heads"]:
        accuracy, majority = grid[["accuracy", "majority"]].iloc[0]
        yield f"accuracy {accuracy} on {first['heads']} heads, majority {majority}"
    mapped = list(rows.loc[rows["measure"] != "accuracy", "column"].unique())
    if rows.loc[rows["measure"] != "accuracy", "value"].notna().any():
        yield grid[mapped].rename_axis(columns=None).reset_index().to_string(index=False)
    said = set()
    for measure, notes in zip(rows["measure"], rows["note"], strict=True):
        for note in notes.split("; "):
            line = f"best {measure}: {note}" if note.startswith("at layer") else note
            if line and line not in said:
                said.add(line)
                yield line


def _column(measure: str, control: str) -> str:
    if control in (OTHER, POOLED):
        return f"{control} map" if measure == "faithfulness" else f"{control} edit"
    return control or measure


def _text(row: pd.Series) -> str:
    if pd.isna(row["value"]):
        return "–"
    interval = (
        "" if row["control"] or pd.isna(row["low"]) else f" [{row['low']:.2f}, {row['high']:.2f}]"
    )
    return f"{row['value']:.2f}{interval}"
