"""Two published formats: Google's analogy questions and the JSON of Hernandez et al."""

import json

from relin.errors import RelinError
from relin.relations.bats import tidy
from relin.relations.relation import Relation


def parse_analogies(text: str, where: str) -> list[Relation]:
    """Read `: section` lines, each followed by questions `a b c d`: the pairs a–b and c–d."""
    sections: dict[str, list[tuple[str, str]]] = {}
    pairs = None
    for number, line in enumerate(map(tidy, text.split("\n")), 1):
        words = line.split()
        if line.startswith(":") and line[1:]:
            pairs = sections.setdefault(line[1:].strip(), [])
        elif len(words) == 4 and pairs is not None:
            pairs += [(words[0], words[1]), (words[2], words[3])]
        elif words:
            raise RelinError(
                f"{where}, line {number}: expected ': section', or four words below one, "
                f"got {line[:80]!r}."
            )
    return [Relation(name, pairs) for name, pairs in sections.items() if pairs]


def parse_lre(text: str, stem: str, where: str) -> Relation:
    """Read `{"name": ..., "samples": [{"subject": ..., "object": ...}, ...]}`."""
    try:
        document = json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise RelinError(f"{where}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    samples = document.get("samples") if isinstance(document, dict) else None
    if not samples or not isinstance(samples, list):
        raise RelinError(f"{where}: expected an object with a list of 'samples'.")
    pairs = []
    for number, sample in enumerate(samples, 1):
        match sample:
            case {"subject": str(head), "object": str(tail)} if tidy(head) and tidy(tail):
                pairs.append((tidy(head), tidy(tail)))
            case _:
                raise RelinError(
                    f"{where}, sample {number}: expected a 'subject' and an 'object' that are "
                    f"texts, got {sample!r}."
                )
    return Relation(str(document.get("name") or stem), pairs)
