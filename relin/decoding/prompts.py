"""The text that a decoder reads: some examples of a relation, and then one head's prompt."""

from dataclasses import dataclass

from relin.errors import RelinError
from relin.relations import Relation, templates
from relin.storage import digest


@dataclass(frozen=True)
class Frame:
    prompt: str  #: with one {} for the head
    examples: tuple[tuple[str, str], ...]  #: the training pairs

    @property
    def template(self) -> str:
        """A line for each example, and then the prompt."""
        lines = [f"{self.prompt.replace('{}', head)} {tail}" for head, tail in self.examples]
        return "\n".join([*lines, self.prompt])

    def without(self, head: str) -> "Frame":
        return Frame(self.prompt, tuple(pair for pair in self.examples if pair[0] != head))


def prompt_of(relation: Relation, prompt: str | None) -> str:
    """The prompt that is given, or else the relation's first."""
    if prompt is None and not relation.prompts:
        raise RelinError(
            f"Relation {relation.name!r} has no prompt. Expected a text that ends where the tail "
            "comes next: --prompt 'The capital of {} is', or prompt= in Python."
        )
    chosen = relation.prompts[0] if prompt is None else prompt
    templates.checked([chosen], "The option 'prompt'")
    return chosen.rstrip(" ")  # the space is part of the tail's first token


def frame_of(relation: Relation, prompt: str | None, examples: int, seed: int) -> Frame:
    """Draw the training pairs: heads with their main tails.

    Each head draws its own lot, so the same ones come up whatever the order of the relation's
    pairs, and mostly after others are added or removed.
    """
    heads = sorted(relation.heads, key=lambda head: digest([seed, head]))[:examples]
    main = dict(reversed(relation.pairs))
    return Frame(prompt_of(relation, prompt), tuple((head, main[head]) for head in heads))
