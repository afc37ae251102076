"""A small reader for the WordNet 3.0 database files (format: wndb(5))."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

Key = tuple[str, int]  # part of speech (n, v, a or r) and offset
FILES = {"n": "data.noun", "v": "data.verb", "a": "data.adj", "r": "data.adv"}


class Pointer(NamedTuple):
    symbol: str
    target: Key
    source_word: int  # counted from 1; 0 when the pointer joins whole synsets
    target_word: int


class Synset(NamedTuple):
    words: list[str]
    pointers: list[Pointer]
    definition: str
    satellite: bool


def parse_synset(line: str) -> Synset:
    data, _, gloss = line.partition(" | ")
    fields = data.split()
    end = 4 + 2 * int(fields[3], 16)
    # Adjectives may carry a position marker, as in "galore(ip)".
    words = [word.partition("(")[0].lower().replace("_", " ") for word in fields[4:end:2]]
    pointers = []
    for start in range(end + 1, end + 1 + 4 * int(fields[end]), 4):
        symbol, offset, pos, ends = fields[start : start + 4]
        target = (pos.replace("s", "a"), int(offset))
        pointers.append(Pointer(symbol, target, int(ends[:2], 16), int(ends[2:], 16)))
    return Synset(words, pointers, re.sub(r'"[^"]*"', "", gloss).lower(), fields[2] == "s")


class WordNet:
    def __init__(self, folder: Path) -> None:
        self.synsets: dict[Key, Synset] = {}
        self._senses: dict[str, set[Key]] = defaultdict(set)
        for pos, name in FILES.items():
            for line in (folder / name).read_text(encoding="utf-8").splitlines():
                if line.startswith(" "):  # the licence header
                    continue
                key = (pos, int(line[:8]))
                self.synsets[key] = parse_synset(line)
                for word in self.synsets[key].words:
                    self._senses[word].add(key)

    def senses(self, word: str) -> set[Key]:
        return set(self._senses.get(word, ()))

    def words(self, keys: Iterable[Key]) -> set[str]:
        return {word for key in keys for word in self.synsets[key].words}

    def step(self, keys: Iterable[Key], *symbols: str) -> set[Key]:
        """The synsets one pointer away."""
        return {p.target for k in keys for p in self.synsets[k].pointers if p.symbol in symbols}

    def closure(self, keys: Iterable[Key], *symbols: str) -> set[Key]:
        """The synsets one or more pointers away."""
        found: set[Key] = set()
        while keys := self.step(keys, *symbols) - found:
            found.update(keys)
        return found

    def linked_words(self, word: str, *symbols: str) -> set[str]:
        """The words that a word-to-word pointer reaches from any sense of `word`."""
        return {
            self.synsets[p.target].words[p.target_word - 1]
            for synset in (self.synsets[key] for key in self.senses(word))
            for p in synset.pointers
            if p.symbol in symbols and p.source_word and synset.words[p.source_word - 1] == word
        }
