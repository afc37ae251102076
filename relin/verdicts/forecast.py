"""What the verdicts in one model will cost: the texts that it must read, and the scoring."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from math import log

import numpy as np
from threadpoolctl import threadpool_limits

from relin import costs
from relin.costs import Cost
from relin.embeddings import Embedder, Noise
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError, TextRefused
from relin.measures.heldout import MIN_HEADS_IN_FOLD
from relin.measures.hits import hits_measure
from relin.measures.ladder import ladder_measure
from relin.measures.measure import Settings
from relin.relations import Relation
from relin.runner import Workers
from relin.scoring.subjects import Lookup, Subject
from relin.verdicts.candidates import Candidates
from relin.verdicts.reading import Reading

REMEDY = "Ask for fewer layers (--layer), relations (--relation), heads (--sample) or jobs."
CONTROL_LAYERS = 4  #: The controls take about as long as so many more layers.
#: With fewer heads × layers the scoring is over soon, and is timed only if it is to be said.
FEW_HEADS = 15_000
#: Measured: the bytes that a layer's records take for a head, on disk and in memory; the copies
#: that a task makes of its vectors; and how much of one worker's pace each further one adds.
RECORD_BYTES, HELD_BYTES, COPIES, GAIN = 250, 1500, 6, 0.5


@dataclass(frozen=True)
class Forecast:
    reading: Reading
    relations: Sequence[Relation]
    candidates: Callable[[], Candidates]
    settings: Settings
    workers: Workers
    untrained: bool  #: whether that control does all the work once more
    is_repeat: bool  #: whether just this work was finished before, so that its scores are cached

    def cost(self, dry_run: bool) -> Cost:
        seconds = disk = 0.0
        for embedder, texts, alone in self.texts():
            for each in filter(None, [embedder, embedder.untrained() if self.untrained else None]):
                with suppress(TextRefused):  # the run reports it, for its own relation alone
                    own_seconds, own_disk = each.cost(texts, alone)
                    seconds, disk = seconds + own_seconds, disk + own_disk
        memory, note = costs.used_memory() + min(disk, costs.BATCH_BYTES), ""
        if (count := self.workers.count) > 1:
            memory += count * costs.WORKER_BYTES
        heads = sum(len(relation.heads) for relation in self._scored) * self._passes
        if self.is_repeat and not seconds:
            note = "It was run before, so it only has to read the cache. That was not timed."
            return Cost(str(self.reading.label), 0, memory, 0, note)
        if dry_run or seconds > costs.LONG_SECONDS / 2 or heads > FEW_HEADS:
            note = "" if seconds else "Scores that are already cached will take less."
            with suppress(RelinError):  # which the run reports too
                scoring, task_bytes = self._scoring()
                seconds += scoring / (1 + GAIN * (count - 1))
                memory += heads * HELD_BYTES + count * task_bytes
        return Cost(str(self.reading.label), seconds, memory, disk + heads * RECORD_BYTES, note)

    @cached_property
    def _scored(self) -> list[Relation]:
        least = MIN_HEADS_IN_FOLD * self.settings.folds
        return [relation for relation in self.relations if len(relation.heads) >= least]

    @property
    def _passes(self) -> int:
        return len(self.reading.layers) * (1 + self.untrained) + CONTROL_LAYERS

    def texts(self) -> Iterator[tuple[Transformer, list[str], bool]]:
        """Each transformer with its texts, and whether they are for its own layer alone."""
        reading, by_template = self.reading, defaultdict[str, list[str]](list)
        readers = {}
        for relation in self.relations if reading.heads else []:
            with suppress(RelinError):  # it has no prompt, which the run reports
                if isinstance(embedder := reading.heads_for(relation)[0], Transformer):
                    readers[embedder.extraction.template] = embedder
                    by_template[embedder.extraction.template] += relation.heads
        yield from ((readers[template], texts, False) for template, texts in by_template.items())

        first, last = reading.tails[0], reading.tails[-1]
        if isinstance(first, Transformer) and isinstance(last, Transformer):
            words = [word for each in self.relations for word in reading.tail_side(each).words]
            in_all = dict.fromkeys(chain(words, *self._rivals(first).values()))
            yield first, list(in_all), False
            in_last = dict.fromkeys(chain(*self._rivals(last).values()))
            yield last, [text for text in in_last if text not in in_all], True

    def _rivals(self, layer: Embedder) -> dict[str, list[str]]:
        """Each relation's candidates, unless the model cannot read it."""
        sides, found = [self.reading.tail_side(relation) for relation in self._scored], {}
        with suppress(TextRefused):
            if sides:
                self.candidates().find(sides)
        for side in sides:
            with suppress(TextRefused):
                found[side.name] = self.candidates().of(side, layer)
        return found

    def _scoring(self) -> tuple[float, float]:
        """The seconds on one core, and the largest task's bytes.

        One relation of each size is timed in one layer, on noise of the model's width.
        """
        first, last = (self._rivals(self.reading.tails[end]) for end in (0, -1))
        alike = defaultdict(list)
        for relation in (each for each in self._scored if each.name in first):
            sizes = round(log(len(relation.heads), 2)), round(log(len(relation.words), 4))
            alike[sizes].append(relation)
        width = np.shape(self.reading.tails[0].embed(["a"]))[-1]
        seconds = most = 0.0
        for relations in alike.values():
            typical = sorted(relations, key=lambda each: len(each.words))[len(relations) // 2]
            usual = self._timed(typical, first[typical.name], width)
            # The last layer takes longer by its further candidates.
            counts = [len(typical.words) + len(own[typical.name]) for own in (first, last)]
            seconds += len(relations) * usual * (self._passes + (counts[1] / counts[0] - 1) / 2)
            most = max(most, *(len(each.words) + len(last[each.name]) for each in relations))
        return seconds, COPIES * most * width * np.float32().nbytes

    def _timed(self, relation: Relation, rivals: list[str], width: int) -> float:
        lookup = Lookup(Noise(width))
        own, widened = Subject(relation, lookup), Subject(relation, lookup, rivals)

        def score() -> None:
            ladder_measure().run(own.embedded(), 0, self.settings)
            hits_measure(rivals).run(widened.embedded(), 0, self.settings)

        with threadpool_limits(1):
            return costs.seconds_of(score)
