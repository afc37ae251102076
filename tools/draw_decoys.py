"""Draw the random kinds of data/decoys from the extension's words: python tools/draw_decoys.py

The other kinds were written by a language model, and their files are their only source.
"""

import random
from collections.abc import Callable, Sequence

import relin
from relin.storage import DATA

Pairs = list[tuple[str, str]]
SIZE, COMMON_SHARE, ENDING = 100, 0.9, 3
EXTENSION = relin.load_relations("extension", as_written=True)


def heads(*codes: str) -> list[str]:
    """The heads of these relations that are one word."""
    found = {head for code in codes for head in EXTENSION[code].heads}
    return sorted(filter(str.isalpha, found))


NOUNS, VERBS = heads("I01", "I02"), heads("I05", "I06", "I07")
ADJECTIVES, NAMES = heads("I03", "I04", "D03", "D05"), heads("E04", "E05")
ANIMALS, WORDS = heads("E06", "E07", "E08"), heads(*EXTENSION)


def dealt(
    rng: random.Random, firsts: Sequence[str], seconds: Sequence[str], fits: Callable[..., bool]
) -> Pairs:
    """Give each first word one of the second words that fits it, and use none of those twice."""
    pairs, left = [], rng.sample(seconds, len(seconds))
    for head in rng.sample(firsts, len(firsts)):
        if tail := next((word for word in left if word != head and fits(head, word)), None):
            left.remove(tail)
            pairs.append((head, tail))
    return sorted(pairs[:SIZE])


def at_random(rng: random.Random, firsts: Sequence[str], seconds: Sequence[str]) -> Pairs:
    return dealt(rng, firsts, seconds, lambda head, tail: True)


def shuffled(rng: random.Random, *codes: str) -> Pairs:
    """Real heads, each with the main tail of another that is none of its own."""
    true = [pair for code in codes for pair in EXTENSION[code].pairs]
    main = dict(reversed(true))
    return dealt(rng, list(main), list(main.values()), lambda *pair: pair not in true)


def same_ending(rng: random.Random) -> Pairs:
    def fits(head: str, tail: str) -> bool:
        return head[-ENDING:] == tail[-ENDING:] and head not in tail and tail not in head

    words = rng.sample(WORDS, len(WORDS))
    return dealt(rng, words[::2], words[1::2], fits)


def one_common_tail(rng: random.Random, firsts: Sequence[str]) -> Pairs:
    common, *rare = rng.sample(sorted(set(NOUNS) - set(firsts)), 4)
    chosen = sorted(rng.sample(firsts, min(SIZE, len(firsts))))
    return [(head, common if rng.random() < COMMON_SHARE else rng.choice(rare)) for head in chosen]


def renamed(rng: random.Random, pairs: Sequence[tuple[str, str]]) -> Pairs:
    """The same heads in the same classes, with a random noun for each class's name."""
    classes = sorted({tail for _, tail in pairs})
    nouns = rng.sample(sorted(set(NOUNS) - {head for head, _ in pairs}), len(classes))
    names = dict(zip(classes, nouns, strict=True))
    return sorted((head, names[tail]) for head, tail in pairs)


def lookup(rng: random.Random, classes: Sequence[Sequence[str]]) -> Pairs:
    """Equally many words of each class, whose tail is a random noun for that class."""
    drawn = (rng.sample(words, SIZE // len(classes)) for words in classes)
    pairs = {head: str(n) for n, heads in enumerate(drawn) for head in heads}
    return renamed(rng, list(pairs.items()))


def by_letter(letters: str) -> list[list[str]]:
    return [[word for word in WORDS if word.startswith(letter)] for letter in letters]


def affixed(rng: random.Random, words: Sequence[str], template: str) -> Pairs:
    return [
        (head, template.format(head)) for head in sorted(rng.sample(words, min(SIZE, len(words))))
    ]


def drawn() -> dict[str, list[Pairs]]:
    """Two lists of each kind."""
    rng = random.Random(0)
    return {
        "shuffled-forms": [shuffled(rng, "I01", "I02"), shuffled(rng, "I07")],
        "shuffled-facts": [shuffled(rng, "E01"), shuffled(rng, "E09")],
        "two-classes": [at_random(rng, NAMES, NOUNS), at_random(rng, ADJECTIVES, ANIMALS)],
        "one-class": [at_random(rng, ANIMALS, ANIMALS), at_random(rng, VERBS, VERBS)],
        "random-words": [at_random(rng, WORDS, WORDS), at_random(rng, WORDS, WORDS)],
        "same-ending": [same_ending(rng), same_ending(rng)],
        "one-common-tail": [one_common_tail(rng, VERBS), one_common_tail(rng, ANIMALS)],
        "lookup-letter": [lookup(rng, by_letter("scpbm")), lookup(rng, by_letter("dftr"))],
        "lookup-class": [
            lookup(rng, [VERBS, ADJECTIVES, NAMES, ANIMALS]),
            lookup(rng, [heads("E01"), heads("E02"), heads("E03"), NAMES, ANIMALS]),
        ],
        "renamed": [renamed(rng, EXTENSION[code].pairs) for code in ("E02", "E04")],
        "made-up-affix": [affixed(rng, NOUNS, "zog{}"), affixed(rng, VERBS, "{}vok")],
    }


def main() -> None:
    for kind, lists in drawn().items():
        for number, pairs in enumerate(lists, 1):
            lines = [f"{head},{tail}\n" for head, tail in [("head", "tail"), *pairs]]
            (DATA / "decoys" / f"{kind}-{number}.csv").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
