"""From words to ranks: read each layer's vectors once, and search them for every relation."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from relin import progress
from relin.embeddings import Embedder, label_of
from relin.embeddings.embedder import token_counts, tokens_of, vectors_of
from relin.errors import RelinError
from relin.measures.embedded import Embedded, Scaling, same_width
from relin.parallel import Workers, in_parallel
from relin.scoring.controls import CONTROLS, Control
from relin.verdicts.candidates import Candidates
from relin.verdicts.ladder import Hits, Ranks, choose_by_fold, ladder, rank_tails
from relin.verdicts.spaces import Space, most_telling, transformers
from relin.verdicts.task import RetrievalTask, halved

LATE = 0.5  #: Layers past this share of a transformer's depth get more candidates.
FIRST_DRAW = 2**32  #: The controls' seeds start here, beyond those of "random:DIM".
OTHER_SPACE = 2**48  #: is added to a control's seed for heads in a space of their own
ANY = "any rule"  #: the one rule of a control, which has all the variants of the forms
SHORTEST_STEM = 3  #: letters
#: Their vector for a word depends on no other word, so all relations can share it.
BY_WORD = (CONTROLS["spelling"], CONTROLS["tokens"], CONTROLS["noise"])


class TaskWithCandidates(NamedTuple):
    """A relation as it is put to a model."""

    task: RetrievalTask
    candidates: Candidates


class SearchedLayer(NamedTuple):
    """One relation's search in one layer."""

    candidates: list[str]
    ranks: Ranks


Layers = list[SearchedLayer]  #: one relation's


@dataclass(frozen=True)
class Search:
    """How to search."""

    standardise: bool
    workers: Workers

    def in_model(
        self, questions: Sequence[TaskWithCandidates], space: Space, keep_all: bool = False
    ) -> list[Layers]:
        """Search each layer for each relation, with as many candidates as its verdict needs.

        Most of a transformer's work would go to the further candidates of its late layers. These
        can only lower a layer's hits, so a layer that is not chosen without them never needs them.
        Nor are they read past the last layer that could be, unless `keep_all` says so.
        """
        positions, late = range(len(space.layers)), late_layers(space)
        found = self._in_layers(questions, space, positions, many=len(late) == len(positions))
        if 0 < len(late) < len(positions) and not keep_all:
            _read_further(questions, space, found)
        while late and (
            wanted := [
                (n, position)
                for n, (task, candidates) in enumerate(questions)
                for position in _chosen_layers(task, found[n]).intersection(late)
                if found[n][position].candidates != candidates.many
            ]
        ):
            found = self.widened(questions, space, found, wanted)
        return found

    def widened(
        self,
        questions: Sequence[TaskWithCandidates],
        space: Space,
        found: Sequence[Layers],
        wanted: Collection[tuple[int, int]] | None = None,
    ) -> list[Layers]:
        """Search late layers again among all their candidates.

        `wanted` has the number of a relation with the position of a layer. By default all are.
        """
        late, layers = late_layers(space), [list(own) for own in found]
        for position in late:
            left = [
                n
                for n, (_, candidates) in enumerate(questions)
                if wanted is None or (n, position) in wanted
                if found[n][position].candidates != candidates.many
            ]
            own = [questions[n] for n in left]
            again = self._in_layers(own, space.keeping(late), [position], many=True)
            for n, (layer,) in zip(left, again, strict=True):
                layers[n][position] = layer
        return layers

    def in_control(
        self, questions: Sequence[TaskWithCandidates], space: Space, control: Control, draw: int
    ) -> list[Hits]:
        """Search one draw of a control, which may use any rule.

        One that reads a model's vectors chooses among its layers, as the model does. Any other gets
        the first layer's candidates.
        """
        if control not in (*BY_WORD, CONTROLS["untrained"]) and len(questions) > 1:
            return [self.in_control([each], space, control, draw)[0] for each in questions]
        word, head = questions[0].task.words[0], questions[0].task.heads[0]
        # Spelling has one way to read a word, and so has an offset even between two spaces.
        two_spaces = space.two_spaces and control.reads != "words"
        rules = ladder(two_spaces, curves="nonlinear" in questions[0].task.rules)
        variants = rules.get("nonlinear", rules["linear"])
        questions = [each._replace(task=each.task.with_rule(ANY, variants)) for each in questions]
        if control is CONTROLS["tokens"]:
            questions = [_with_affixes_apart(each, most_telling(space.tails)) for each in questions]
        base = (control.reads == "untrained" and space.untrained()) or space
        if control is CONTROLS["untrained"]:
            searched = self.in_model(questions, base)
            return [_best(q.task, layers) for q, layers in zip(questions, searched, strict=True)]
        sides = [base.tails, base.heads]
        if control.reads not in ("vectors", "untrained"):
            sides = [[most_telling(side)] for side in sides]
        seed = FIRST_DRAW + draw
        tails = [_ControlVectors(control, each, seed, word, questions[0].task) for each in sides[0]]
        seed += OTHER_SPACE * space.two_spaces
        is_apart = space.is_apart and control.reads != "words"
        heads = [_ControlVectors(control, e, seed, head, None) for e in sides[1] if is_apart]
        many = 0 in late_layers(space)
        found = self._in_layers(questions, Space.of(tails, heads), range(len(tails)), many)
        return [_best(q.task, own) for q, own in zip(questions, found, strict=True)]

    def gains(
        self, questions: Sequence[TaskWithCandidates], space: Space, found: Sequence[Layers]
    ) -> list[np.ndarray]:
        """For each head of each relation: a matrix's hits, less those with half the training heads.

        Both are taken in the matrix's best layer.
        """
        gains = []
        for (task, candidates), layers in zip(questions, found, strict=True):
            position = choose_by_fold(task, [each.ranks for each in layers], "linear").layer
            words, ranks = layers[position]
            half = halved(task).with_rule(ANY, task.rules["linear"])
            question = TaskWithCandidates(half, replace(candidates, few=words))
            (searched,) = self._in_layers([question], space, [position], many=False)
            hits = choose_by_fold(task, [ranks], "linear").right.mean(axis=0)
            gains.append(hits - _best(half, searched).right.mean(axis=0))
        return gains

    def _in_layers(
        self,
        questions: Sequence[TaskWithCandidates],
        space: Space,
        positions: Sequence[int],
        many: bool,
    ) -> list[Layers]:
        """For each relation, its search in these layers."""
        if not questions or not positions:
            return [[] for _ in questions]
        lists = [each.candidates.many if many else each.candidates.few for each in questions]
        heads, words = texts_of(questions, space, many)
        for side, texts in [(space.heads, heads), (space.tails, words)]:
            for embedder in transformers([side[position] for position in positions]):
                embedder.prefetch(texts)  # here, since `calls` may be read in another thread

        def calls() -> Iterator[tuple]:
            head_rows, rows = ({text: n for n, text in enumerate(own)} for own in (heads, words))
            places = [
                (_rows(head_rows, task.heads), _rows(rows, own), _rows(rows, candidates.centre))
                for (task, candidates), own in zip(questions, lists, strict=True)
            ]
            for position in positions:
                of_heads = table = vectors_of(space.tails[position], words)
                if space.is_apart:
                    of_heads = vectors_of(space.heads[position], heads)
                for (task, _), (own_heads, own, centre) in zip(questions, places, strict=True):
                    arrays = of_heads[own_heads], table[own], table[centre]
                    yield task, *arrays, space.is_apart, self.standardise

        count = len(positions) * len(questions)
        done = in_parallel(_search, calls(), self.workers, threads=True)
        ranks = list(progress.bar(done, "Searching", count, leave=False, delay=2))
        return [
            [SearchedLayer(own, each) for each in ranks[n :: len(lists)]]
            for n, own in enumerate(lists)
        ]


def late_layers(space: Space) -> list[int]:
    """The positions of the layers that get more candidates."""
    return [n for n, each in enumerate(space.tails) if getattr(each, "share_of_depth", 0) > LATE]


def is_all_late(space: Space) -> bool:
    """Whether only late hidden states were asked for. They then get the whole vocabulary."""
    is_unembedding = label_of(space.tails[0]).layer == "output"
    return len(late_layers(space)) == len(space.layers) and not is_unembedding


def texts_of(
    questions: Sequence[TaskWithCandidates], space: Space, many: bool
) -> tuple[list[str], list[str]]:
    """All that the heads' side must read, and all that the tails' side must."""
    heads = list(dict.fromkeys(chain(*(each.task.heads for each in questions))))
    lists = [each.candidates.many if many else each.candidates.few for each in questions]
    if space.is_apart:
        return heads, list(dict.fromkeys(chain(*lists)))
    return (words := list(dict.fromkeys(chain(*lists, heads)))), words


def scalings(
    heads: np.ndarray, centre: np.ndarray, is_apart: bool, standardise: bool
) -> tuple[Scaling, Scaling]:
    """The centre and the scale of heads, and those of tails, from these words' vectors.

    Sides that are apart are each standardised alone: a prompt's states are much alike.
    """
    of_tails = Scaling.of(centre, standardise or is_apart)
    return Scaling.of(heads, True) if is_apart else of_tails, of_tails


def _best(task: RetrievalTask, layers: Sequence[SearchedLayer]) -> Hits:
    return choose_by_fold(task, [layer.ranks for layer in layers], ANY)


def _with_affixes_apart(question: TaskWithCandidates, embedder: Embedder) -> TaskWithCandidates:
    """Put a space into each word of several tokens that starts or ends with its partner.

    A tokenizer cuts a word anew after a prefix, and at times before a suffix. The control would so
    see nothing that "zogrenewal" shares with "renewal". If only a word's first token is read, its
    suffix stays, or that token would be its partner's.
    """
    task, candidates = question
    words = list(dict.fromkeys([*task.words, *task.heads]))
    pieces = dict(zip(words, map(list, tokens_of(embedder, words)), strict=True))
    counts, apart = dict(zip(words, token_counts(embedder, words), strict=True)), {}
    for head, tail in task.pairs:
        stem, word = sorted([task.heads[head], task.words[tail]], key=len)
        own, size = pieces[stem], len(pieces[stem])
        if counts[word] == 1 or not SHORTEST_STEM <= len(stem) < len(word):
            continue
        if word.endswith(stem) and pieces[word][-size:] != own:
            apart[word] = f"{word.removesuffix(stem).rstrip()} {stem}"
        elif word.startswith(stem) and pieces[word][:size] != own and len(pieces[word]) > 1:
            apart[word] = f"{stem} {word.removeprefix(stem).lstrip()}"

    def respelt(texts: Sequence[str]) -> list[str]:
        return [apart.get(text, text) for text in texts]

    few, many, centre = map(respelt, (candidates.few, candidates.many, candidates.centre))
    return TaskWithCandidates(
        replace(task, heads=tuple(respelt(task.heads)), words=tuple(respelt(task.words))),
        replace(candidates, few=few, many=many, centre=centre),
    )


def _search(
    task: RetrievalTask,
    heads: np.ndarray,
    candidates: np.ndarray,
    centre: np.ndarray,
    is_apart: bool,
    standardise: bool,
) -> Ranks:
    of_heads, of_tails = scalings(heads[task.trained], centre, is_apart, standardise)
    sides = [_centred(heads, of_heads), _centred(candidates, of_tails)]
    return rank_tails(task, *(same_width(*sides) if is_apart else sides))


def _centred(vectors: np.ndarray, scaling: Scaling) -> np.ndarray:
    """As `Scaling.apply`, but in place and in single precision, which halves the time."""
    vectors = vectors.astype(np.promote_types(vectors.dtype, np.float32), copy=False)
    vectors = np.require(vectors, requirements="W")
    vectors -= scaling.centre.astype(vectors.dtype)
    if (scaling.scale != 1).any():
        vectors /= scaling.scale.astype(vectors.dtype)
    return vectors.astype(np.float32, copy=False)


def _rows(rows: Mapping[str, int], texts: Sequence[str]) -> np.ndarray:
    return np.array([rows[text] for text in texts])


def _chosen_layers(task: RetrievalTask, layers: Layers) -> set[int]:
    """The positions that some rule takes, for a fold or for all the heads.

    The classifier answers with training tails, whatever the candidates are.
    """
    ranks = [layer.ranks for layer in layers]
    found = [choose_by_fold(task, ranks, rule) for rule in task.rules if rule != "classifier"]
    return {position for hits in found for position in (hits.layer, *hits.layers.flat)}


def _read_further(
    questions: Sequence[TaskWithCandidates], space: Space, found: Sequence[Layers]
) -> None:
    """Cache each relation's further candidates, up to its last layer that beats the early ones."""
    late, by_last = late_layers(space), defaultdict(list)
    for question, layers in zip(questions, found, strict=True):
        early = [layer for n, layer in enumerate(layers) if n not in late]
        chosen = {n: _chosen_layers(question.task, [*early, layers[n]]) for n in late}
        if rivals := [n for n in late if len(early) in chosen[n]]:
            by_last[max(rivals)].append(question)
    for last in reversed(late):  # the longest passes first, since relations share words
        reader = space.keeping([n for n in late if n <= last]).tails[last]
        for embedder in transformers([reader]):
            embedder.prefetch(texts_of(by_last[last], space, many=True)[1])


@dataclass(frozen=True)
class _ControlVectors:
    """A control in a model's place, as an embedder."""

    control: Control
    model: Embedder
    seed: int
    probe: str  #: a word that the model knows, to find its width by
    task: RetrievalTask | None  #: whose pairs it is shown. With none, each word is its own pair.

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        if self.control.reads in ("vectors", "untrained"):
            vectors = vectors_of(self.model, texts).copy()
        else:
            vectors = np.zeros((len(texts), vectors_of(self.model, [self.probe]).shape[1]))
        rows = {text: n for n, text in enumerate(texts)}
        pairs = np.c_[: len(texts), : len(texts)]
        if self.task:  # Between two spaces, this side has no heads.
            named = [(self.task.heads[h], self.task.words[t]) for h, t in self.task.pairs]
            pairs = np.array([(rows.get(head, rows[tail]), rows[tail]) for head, tail in named])
        tokens = tokens_of(self.model, texts) if self.control.reads == "tokens" else ()
        data = Embedded(vectors, pairs, np.ones(len(texts), bool), tuple(texts), tokens)
        try:
            return self.control.draw(data, self.seed).vectors
        except RelinError:
            raise
        except Exception as error:  # it may be the user's own code
            cause = f"{type(error).__name__}: {error}"
            raise RelinError(f"The control {self.control.name} raised {cause}") from error
