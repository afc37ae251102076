"""What the trials of one decoder's maps will cost."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import numpy as np

from relin import costs
from relin.costs import Cost, pace_of
from relin.decoding.maps import Affine, Frame, LanguageModel, MapSettings
from relin.errors import TextRefused
from relin.parallel import Workers

REMEDY = "Ask for fewer layers (--layer) or jobs, or for the dtype bfloat16."
#: A relation gets maps only if the model knows enough of its heads. So many are tried, in as many
#: relations as there is time for.
TRIED_HEADS, TRYING_SECONDS, TRIED_RELATIONS = 16, 3, 8
TIMED_ROWS = (128, 512, 4096)  #: A pass is timed on so many rows of a Jacobian × tokens.
READS = 3  #: how often a head's prompt is run, as the model writes out its answer
TIMED_WIDTH = 1024  #: of the matrix whose pseudo-inverse is timed on a CPU
EDITS = 3  #: of each known head at each layer: the map's, a random one and a swap
#: Measured: the matrices of doubles that a pseudo-inverse holds, and a backward pass's bytes.
SQUARES, PASS_BYTES = 6, 2**28
RECORD_BYTES = 40  #: of a known head's outcomes at one layer


class Pending(Protocol):
    """What a forecast reads of a task."""

    @property
    def frame(self) -> Frame: ...
    @property
    def layers(self) -> list[int]: ...
    @property
    def settings(self) -> MapSettings: ...
    @property
    def control_relation(self) -> object: ...
    @property
    def heads(self) -> list[str]: ...
    def known_among(self, heads: list[str]) -> int: ...


def cost(model: LanguageModel, tasks: Sequence[Pending], workers: Workers) -> Cost:
    """The cost of the tasks that are not cached, scaled up from a few of them."""
    name, tasks = model.checkpoint.name, [task for task in tasks if task.heads]
    # The decoder is loaded first, so that this is not timed.
    tried, trying_seconds = _tried(tasks) if tasks and model.decoder else ([], 0)
    if not tried:
        return Cost(name, 0, costs.used_memory(), 0)
    task, (blocks, width), scale = tried[0][0], model.shape, len(tasks) / len(tried)
    kept, maps = model.kept_bytes(task.layers), 1 + bool(task.control_relation)
    row_seconds, inverse_seconds = _timed(model, task)
    # Small passes take longer than their size says. A task makes about twice those of a try.
    seconds, disk = 2 * trying_seconds, 0.0
    for own, known in tried:
        # A row is taken back to the lowest layer. A prompt is run through all the blocks.
        tokens = _tokens(model, own.frame, own.heads[0])
        block_seconds = tokens * row_seconds / (blocks - own.layers[0])
        seconds += len(own.heads) * READS * blocks * block_seconds
        disk += len(own.heads) * RECORD_BYTES / 3  # whether each is known
        if known >= own.settings.min_known:
            rows = sum(_tokens(model, own.frame, head) for head, _ in own.frame.examples) * width
            # A map that is lent is some relation's own too, and is taken again unless it is kept.
            seconds += rows * row_seconds * (1 if kept else maps)
            above = sum(blocks - layer for layer in own.layers)  # the blocks that edits run
            seconds += known * (EDITS + maps - 1) * above * block_seconds
            seconds += len(own.layers) * maps * inverse_seconds
            disk += kept + known * len(own.layers) * RECORD_BYTES
    memory = costs.used_memory() + (len(task.layers) * maps * 4 + SQUARES * 8) * width**2
    copies = min(workers.count, len(tasks))
    return Cost(name, seconds * scale, (memory + PASS_BYTES) * copies, disk * scale)


def _tried(tasks: Sequence[Pending]) -> tuple[list[tuple[Pending, float]], float]:
    """Some tasks from all over the list, each with the heads that it will know; and the seconds."""
    found, start = list[tuple[Pending, float]](), time.perf_counter()
    for task in (tasks[number] for number in _spread(len(tasks))):
        if found and time.perf_counter() - start > TRYING_SECONDS:
            break
        heads = task.heads[:: -(-len(task.heads) // TRIED_HEADS)]
        with suppress(TextRefused):  # the run reports it
            found.append((task, task.known_among(heads) * len(task.heads) / len(heads)))
    return found, time.perf_counter() - start


def _spread(count: int) -> list[int]:
    """Positions in an order that covers the whole list evenly, wherever it is cut off."""
    golden = (np.sqrt(5) - 1) / 2
    firsts = ((0.5 + golden * np.arange(TRIED_RELATIONS)) % 1 * count).astype(int)
    return list(dict.fromkeys(firsts.tolist()))


def _tokens(model: LanguageModel, frame: Frame, head: str) -> int:
    """How many tokens a row of the Jacobian is taken back through."""
    ((ids, position),) = model.decoder.prompt_tokens(frame.without(head).template, [head])
    return len(ids) - position * model.decoder.shares_prefix


def _timed(model: LanguageModel, task: Pending) -> tuple[float, float]:
    """The seconds of one row of the Jacobians through one token, and of one pseudo-inverse."""
    import torch

    from relin.decoding.decoder import BackwardPass, as_array
    from relin.embeddings.loading import running

    decoder, width, device = model.decoder, model.shape[1], model.decoder.device
    ids, position = decoder.example(task.frame.template, task.heads[0], lead=False)
    with running(model.checkpoint):
        backward = BackwardPass(decoder, ids, position, task.layers)
        backward.rows(torch.arange(1))  # the first pass starts much up
        counts = (min(-(-rows // backward.tokens), backward.chunk, width) for rows in TIMED_ROWS)
        row = pace_of(lambda count: as_array(backward.rows(torch.arange(count))[0]), counts)
    size = min(width, TIMED_WIDTH) if device.type == "cpu" else width
    matrix = np.random.default_rng(0).standard_normal((size, size), dtype=np.float32)
    inverse = pace_of(lambda _: Affine(matrix, matrix[0]).steps(matrix[:1], size, device), [1])
    return row / backward.tokens, inverse * (width / size) ** 3
