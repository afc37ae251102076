"""Prompt templates: texts with one `{}` where a head goes."""

from collections.abc import Iterable

from relin.errors import RelinError
from relin.relations.guesses import Guesses

SLOT = "{}"
EXPECTED = "a text with exactly one {} for the head, such as 'The capital of {} is'"


def is_template(value: object) -> bool:
    return isinstance(value, str) and value.count(SLOT) == 1


def checked(prompts: str | Iterable[str], where: str) -> tuple[str, ...]:
    """One prompt or several, without repeats. Any that is not a template is refused."""
    is_several = isinstance(prompts, Iterable) and not isinstance(prompts, str)
    given = list(prompts) if is_several else [prompts]
    if wrong := [prompt for prompt in given if not is_template(prompt)]:
        raise RelinError(f"{where}: expected a prompt to be {EXPECTED}, got {wrong[0]!r}.")
    return tuple(dict.fromkeys(map(str, given)))


def among(values: list, where: str, guesses: Guesses) -> list[str]:
    """The templates among a file's prompts. The others must not stop its pairs from being read."""
    if wrong := [value for value in values if not is_template(value)]:
        guesses.add(
            "prompts left out",
            f"{where}: left out the prompt {str(wrong[0])[:80]!r}, and any other that is not "
            f"{EXPECTED}.",
        )
    return [value for value in values if is_template(value)]
