"""A named set of relations."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping

from relin.errors import RelinError, UnknownName
from relin.relations.relation import Relation, merge
from relin.storage import digest


class RelationSet(Mapping[str, Relation]):
    """Relations by name, with the name of their source. An alias finds its relation too."""

    def __init__(self, relations: Iterable[Relation], name: str = "relations") -> None:
        self.name = name
        self._relations: dict[str, Relation] = {}
        for relation in relations:
            if not isinstance(relation, Relation):
                raise RelinError(f"Expected a Relation, got {relation!r}.")
            if relation.name in self._relations:
                raise RelinError(f"{name} has two relations named {relation.name!r}. Rename one.")
            self._relations[relation.name] = relation
        if not self._relations:
            raise RelinError(f"{name} holds no relation.")

    def __getitem__(self, name: str) -> Relation:
        if name in self._relations:
            return self._relations[name]
        found = [r for r in self.values() if _loosely(name) in map(_loosely, r.aliases)]
        if len(found) != 1:
            raise UnknownName("relation", name, self)
        return found[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._relations)

    def __len__(self) -> int:
        return len(self._relations)

    def __repr__(self) -> str:
        return f"<RelationSet {self.name!r}: {', '.join(self)}>"

    @property
    def checksum(self) -> str:
        """The SHA-256 of the names and pairs, whatever format they were read from."""
        return digest({name: relation.pairs for name, relation in self.items()})

    def select(self, names: Iterable[str]) -> "RelationSet":
        """The relations with these names, titles, groups or aliases. No names means all.

        Letter case, enclosing brackets, the kind of dash and `_` for a space make no difference.
        """
        chosen: dict[str, Relation] = {}
        for name in [names] if isinstance(names, str) else names:
            chosen |= {relation.name: relation for relation in self._matching(name)}
        return RelationSet((chosen or self).values(), self.name)

    def sample(self, heads: int, *, seed: int = 0) -> "RelationSet":
        sampled = (relation.sample(heads, seed=seed) for relation in self.values())
        return RelationSet(sampled, f"{self.name}, at most {heads} heads a relation")

    def as_written(self) -> "RelationSet":
        """Each relation as written. The set's name says so if that changes a word."""
        written = [relation.as_written() for relation in self.values()]
        is_changed = written != list(self.values())
        return RelationSet(written, f"{self.name}, as written" if is_changed else self.name)

    def _matching(self, name: str) -> list[Relation]:
        """The closest matches only, so that a loose one never adds to an exact one."""
        if name in self._relations:
            return [self._relations[name]]
        labels = [(label, r) for r in self.values() for label in (r.name, r.title, r.group)]
        aliases = [(alias, r) for r in self.values() for alias in r.aliases]
        found = [r for label, r in labels if label.casefold() == str(name).casefold()]
        if not found:
            found = [r for label, r in labels + aliases if _loosely(label) == _loosely(name)]
        if not found:
            choices = [*self, *(label for label, _ in labels + aliases)]
            raise UnknownName("relation", name, dict.fromkeys(choices))
        return found


def join(base: RelationSet, extension: RelationSet, name: str | None = None) -> RelationSet:
    """What `extend` gives for two sets."""
    joined = dict(base)
    for key, added in extension.items():
        joined[key] = merge(joined[key], added) if key in joined else added
    return RelationSet(joined.values(), name or f"{base.name} + {extension.name}")


def _loosely(name: object) -> str:
    """One spelling for `[UK_city - county]` and `uk city–county`."""
    text = unicodedata.normalize("NFC", str(name)).casefold().strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    text = " ".join(text.replace("_", " ").split())
    return re.sub(" ?[-‐‑–—−] ?", "-", text)
