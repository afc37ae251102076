"""Two published formats: Google's analogy questions and the JSON of Hernandez et al."""

import json
from pathlib import PurePath

from relin.errors import RelinError
from relin.relations import templates
from relin.relations.bats import tidy
from relin.relations.files import File, stem
from relin.relations.guesses import Guesses
from relin.relations.relation import Relation

#: The folders of Hernandez et al.
LRE_GROUPS = ("bias", "commonsense", "factual", "linguistic")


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


def parse_lre(text: str, file: File, guesses: Guesses, *, sorted_into_folders: bool) -> Relation:
    """Read `{"name": ..., "samples": [{"subject": ..., "object": ...}, ...]}`.

    Its group is its folder if that is one of `LRE_GROUPS`, or else its `relation_type`, or else
    its folder if the source has several. Its prompts are its `prompt_templates`, and then its
    `prompt_templates_zs`.
    """
    where = str(file)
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
    folder = PurePath(where).parent.name
    match document:
        case _ if folder.casefold() in LRE_GROUPS:
            group = folder
        case {"properties": {"relation_type": str(kind)}} if tidy(kind):
            group = tidy(kind)
        case _:
            group = folder if sorted_into_folders else ""
    name = str(document.get("name") or stem(file))
    listed = []
    for key in ("prompt_templates", "prompt_templates_zs"):
        value = document.get(key) or []
        listed += value if isinstance(value, list) else [value]
    prompts = templates.among(listed, where, guesses)
    return Relation(name, pairs, group=group, aliases=(stem(file), file.name), prompts=prompts)
