"""Write the source `wordnet`, large relations from WordNet 3.0: python tools/build_wordnet.py

A head is a single lower-case word that WordNet's makers met in their sense-tagged texts. It stands
for its commonest sense there, so that a pair holds for the word as it is mostly used. A tail is any
single lower-case word that the link leads to. Senses with a usage label, such as slang or slur,
are left out. It needs nltk, and Debian's wordnet-base in the folder WNSEARCHDIR, by default
/usr/share/wordnet.
"""

import argparse
import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from nltk.corpus.reader.wordnet import Lemma, Synset
from wordnet_lookup import WordNet

FOLDER = Path(__file__).parents[1] / "data" / "wordnet"
MOST_HEADS = 3000  #: The commonest are kept.
WORD = re.compile("[a-z]{3,}")
#: Two words have one stem if they start with so many of the same letters, or one holds the other.
STEM = 4

Link = Callable[[Lemma], Iterable[Lemma]]


def commonest_senses(wordnet: WordNet) -> list[Lemma]:
    """Each word's commonest sense, for the commonest words first."""
    counts: dict[str, int] = {}
    with wordnet.open("cntlist.rev") as file:
        for key, _, count in map(str.split, file):
            counts[key] = int(count)
    senses: dict[str, list[tuple[int, str, Lemma]]] = {}
    for lemma in (lemma for synset in wordnet.all_synsets() for lemma in synset.lemmas()):
        if WORD.fullmatch(lemma.name()) and (times := counts.get(lemma.key(), 0)):
            senses.setdefault(lemma.name(), []).append((times, lemma.key(), lemma))
    words = sorted(senses, key=lambda word: (-sum(times for times, *_ in senses[word]), word))
    return [max(senses[word], key=lambda sense: sense[:2])[2] for word in words]


def share_stem(one: Lemma, other: Lemma) -> bool:
    short, long = sorted([one.name(), other.name()], key=len)
    return short in long or short[:STEM] == long[:STEM]


def words_of(synsets: Iterable[Synset]) -> list[Lemma]:
    return [lemma for synset in sorted(synsets) for lemma in synset.lemmas()]


def of_class(parts_of_speech: str, link: Link) -> Link:
    """The link, for heads of these parts of speech alone."""
    return lambda lemma: link(lemma) if lemma.synset().pos() in parts_of_speech else []


def derived_nouns(lemma: Lemma) -> Iterator[Lemma]:
    for other in lemma.derivationally_related_forms():
        if other.synset().pos() == "n" and share_stem(lemma, other):
            yield other


def synonyms(lemma: Lemma) -> list[Lemma]:
    """Without other spellings of the word, and its derivations."""
    return [other for other in lemma.synset().lemmas() if not share_stem(lemma, other)]


def antonyms(same_stem: bool) -> Link:
    return lambda lemma: [each for each in lemma.antonyms() if share_stem(lemma, each) == same_stem]


def hypernyms(lemma: Lemma) -> list[Lemma]:
    return words_of(lemma.synset().hypernyms())


#: By name, each relation's group and link.
RELATIONS: dict[str, tuple[str, Link]] = {
    "verb-noun": ("Derivational", of_class("v", derived_nouns)),
    "adjective-noun": ("Derivational", of_class("as", derived_nouns)),
    "adverb-adjective": ("Derivational", of_class("r", Lemma.pertainyms)),
    "antonym-same-stem": ("Derivational", antonyms(same_stem=True)),
    "antonym": ("Lexicographic", antonyms(same_stem=False)),
    "synonym": ("Lexicographic", synonyms),
    "noun-hypernym": ("Lexicographic", of_class("n", hypernyms)),
    "verb-hypernym": ("Lexicographic", of_class("v", hypernyms)),
}


def is_plain(lemma: Lemma) -> bool:
    has_label = lemma.usage_domains() or lemma.synset().usage_domains()
    return bool(WORD.fullmatch(lemma.name())) and not has_label


def pairs_of(senses: Iterable[Lemma], link: Link) -> list[tuple[str, str]]:
    """A head's tails keep WordNet's order."""
    tails = {
        head.name(): [t.name() for t in link(head) if is_plain(t) and t.name() != head.name()]
        for head in filter(is_plain, senses)
    }
    heads = [head for head, own in tails.items() if own][:MOST_HEADS]
    return [(head, tail) for head in sorted(heads) for tail in dict.fromkeys(tails[head])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=FOLDER)
    folder = parser.parse_args().out
    senses = commonest_senses(WordNet(Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))))
    folder.mkdir(exist_ok=True)
    for name, (group, link) in RELATIONS.items():
        rows = [("head", "tail", "group"), *((*pair, group) for pair in pairs_of(senses, link))]
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main()
