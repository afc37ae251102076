"""Tell two spellings of one English word from two words, for a relation's shape."""

import re
from collections import Counter
from collections.abc import Sequence

Pair = tuple[str, str]

_LETTER, _CONSONANT = r"[^\W\d_]", "[b-df-hj-np-tv-z]"
#: Most rules need a syllable before them. Short words that differ so are seldom one word: four and
#: for, prise and prize, diner and dinner.
_SYLLABLE = f"[aeiouAEIOU]{_CONSONANT}+"
_SUFFIX = r"(?:able|ations?|ed|ers?|ing|ists?|ments?|ors?|ous|ful)\b"

#: Applied in this order, they turn the spellings of a word into one text.
RULES = [
    (rf"(?<={_LETTER})[-‐‑](?={_LETTER})", ""),  # over-used
    (rf"({_SYLLABLE}i?)our", r"\1or"),  # colourless, behaviour
    (rf"({_SYLLABLE}[aeiou]?[iy])s(?=e|ing|ation|able)", r"\1z"),  # realise, analyse
    (rf"({_SYLLABLE})(?<=[tb])re(?=s?\b)", r"\1er"),  # centre, fibre
    (r"(def|off|lic|pret)ence", r"\1ense"),  # defenceless
    (rf"({_SYLLABLE}og)ue(?=s?\b)", r"\1"),  # catalogue
    (rf"({_SYLLABLE}[aeiou])({_CONSONANT})\2(?={_SUFFIX})", r"\1\2"),  # forgettable, traveller
    (rf"({_SYLLABLE}[aeiou]l)l(?=s?\b)", r"\1"),  # enroll
    (rf"({_SYLLABLE})e(?=abl[ey]|ability|ment|(?<!nge)ing)", r"\1"),  # likeable; not singeing
    (rf"(?<={_LETTER})[ _](?={_LETTER})", ""),  # ice cream
]


def key(word: str) -> str:
    """A text that the spellings of a word share."""
    for pattern, replacement in RULES:
        word = re.sub(pattern, replacement, word)
    return word


def merged(pairs: Sequence[Pair]) -> list[Pair]:
    """The distinct pairs, once the spellings of each head and of each tail are made one."""
    turned = [(tail, head) for head, tail in _with_tails_merged(pairs)]
    return [(head, tail) for tail, head in _with_tails_merged(turned)]


def _with_tails_merged(pairs: Sequence[Pair]) -> list[Pair]:
    """Tails are one word only if some head has both, so refiled and refilled may stay two."""
    keys = {tail: key(tail) for tail in {tail for _, tail in pairs}}
    counts = Counter((head, keys[tail]) for head, tail in pairs)
    shared = {text for (_, text), count in counts.items() if count > 1}
    spelled = {tail: text for tail, text in keys.items() if text in shared}
    return list(dict.fromkeys((head, spelled.get(tail, tail)) for head, tail in pairs))
