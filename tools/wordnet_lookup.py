"""Open Debian's WordNet 3.0 with NLTK, and look words up exactly as they are spelled."""

import io
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import nltk
from nltk.corpus.reader.wordnet import Lemma, Synset, WordNetCorpusReader

Link = Callable[[Synset], Iterable[Synset]]
LEXICOGRAPHER_FILES = 45


class WordNet(WordNetCorpusReader):
    """NLTK's reader, without the two files that wordnet-base lacks and no check needs."""

    def __init__(self, folder: Path) -> None:
        nltk.data.path.append(str(folder))  # NLTK reads only from the folders listed there
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The multilingual functions")
            super().__init__(str(folder), omw_reader=None)

    def open(self, file: str) -> Any:
        if file == "lexnames":  # each is named by its number
            return io.StringIO("".join(f"{n} {n} 0\n" for n in range(LEXICOGRAPHER_FILES)))
        return super().open(file)

    def map_wn(self, version: str = "wordnet") -> None:
        """Make no map to NLTK's own copy of WordNet, which needs index.sense and a download."""

    def entries(self, word: str) -> list[Lemma]:
        """The lemmas spelled as `word`. `synsets` would find those of its base form too."""
        return [lemma for lemma in self.lemmas(word.replace(" ", "_")) if spelling(lemma) == word]

    def senses(self, word: str) -> set[Synset]:
        return {lemma.synset() for lemma in self.entries(word)}


def spelling(lemma: Lemma) -> str:
    return lemma.name().lower().replace("_", " ")


def step(synsets: Iterable[Synset], link: Link) -> set[Synset]:
    """The synsets one link away."""
    return {target for synset in synsets for target in link(synset)}


def closure(synsets: Iterable[Synset], link: Link) -> set[Synset]:
    """The synsets one or more links away."""
    return step(synsets, lambda synset: synset.closure(link))


def broader(synset: Synset) -> list[Synset]:
    return synset.hypernyms() + synset.instance_hypernyms()


def narrower(synset: Synset) -> list[Synset]:
    return synset.hyponyms() + synset.instance_hyponyms()


def opposite(synset: Synset) -> list[Synset]:
    return [antonym.synset() for lemma in synset.lemmas() for antonym in lemma.antonyms()]
