"""How a transformer reads a text: the tokens that it gets, and how their states become a vector."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from relin.embeddings import architectures
from relin.errors import RelinError, TextRefused
from relin.options import Options, option

Layer = int | str
Item = TypeVar("Item")
#: The layers that are tables with a row for each token, and take no forward pass.
TABLES = ("input", "output")
#: On a CPU a larger batch is slower, since its memory is taken from the system anew in each block.
TOKENS_PER_CPU_BATCH, TOKENS_PER_GPU_BATCH = 1024, 8192
#: What tokens decode to while they are only a space, or a part of a character.
LEAD = re.compile(" *\ufffd*")


class Pooling(NamedTuple):
    """A way to make one vector of the states of a text's tokens."""

    about: str
    #: From tensors of states (texts, tokens, d) and of marks (texts, tokens), to (texts, d).
    pool: Callable[[Any, Any], Any] | None
    #: The tokens that are marked: those of the "text", of the filled "template", or the "opening".
    reads: str = "text"
    tokens: slice = slice(None)  #: those of the text's tokens that the control `tokens` is given


def _mean(states: Any, marked: Any) -> Any:
    weights = marked.float() / marked.sum(1, keepdim=True)
    return (weights[:, None] @ states)[:, 0]


def _first(states: Any, marked: Any) -> Any:
    return _mean(states, marked & (marked.cumsum(1) == 1))


def _last(states: Any, marked: Any) -> Any:
    return _mean(states, marked & (marked.cumsum(1) == marked.sum(1, keepdim=True)))


def _max(states: Any, marked: Any) -> Any:
    return states.masked_fill(~marked[..., None], -float("inf")).amax(1)


POOLINGS = {
    "mean": Pooling("the mean of the text's tokens", _mean),
    "first": Pooling("its first token", _first, tokens=slice(1)),
    "start": Pooling(
        "its first token that is more than a space or a part of a character",
        _first,
        tokens=slice(1),
    ),
    "last": Pooling("its last token", _last, tokens=slice(-1, None)),
    "max": Pooling("the largest value of each dimension over its tokens", _max),
    "cls": Pooling("the model's opening token", _first, reads="opening"),
    "prompt_end": Pooling("the last token of the filled template", _last, reads="template"),
    "own": Pooling("the model's own embedding of the filled template", None, reads="template"),
}


@dataclass(frozen=True, kw_only=True)
class Reading(Options):
    """Reading a transformer.

    An option that the user did not give is None, until `filled` takes it from a preset.
    """

    layer: Layer | Sequence[Layer] | None = option(
        None,
        'An index into the hidden states, "input" for the table of token vectors, or "output" for '
        "the unembedding. By default a verdict chooses among all, and a score reads the last.",
        flags=(),
    )
    pooling: str | None = option(
        None,
        "How the tokens' states become one vector. By default the model's own embedding if it has "
        'one, "start" in the unembedding, and else the mean.',
        choices=POOLINGS,
    )
    leading_space: bool | None = option(
        None,
        "Put a space before the text, as it has inside a sentence. By default a verdict does, and "
        "a score does not.",
        kind=bool,
    )
    special_tokens: str | None = option(
        None,
        "Whether special tokens are fed to the model (the default), are also pooled, or are left "
        "out. A decoder's start token is one of them.",
        choices=("input", "pooled", "none"),
        metavar="USE",
    )
    template: str | None = option(
        None, """A context such as "The word {}.". Only the text's own tokens are pooled."""
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.template is not None and str(self.template).count("{}") != 1:
            raise RelinError(f"Expected one {{}} in the template, got {self.template!r}.")

    @property
    def pooler(self) -> Pooling:
        """The entry of the pooling. Until it is settled, that of the mean."""
        return POOLINGS[self.pooling or "mean"]

    @property
    def context(self) -> tuple[str, str]:
        """What the model reads before a text, and after it."""
        before, after = (self.template or "{}").split("{}")
        if self.leading_space and not before.endswith(" "):
            before += " "
        return before, after

    def filled(self, preset: "Reading", has_own_embedding: bool) -> "Reading":
        """Take each option that was not given from a preset."""
        if self.pooling == "own" or (has_own_embedding and not self.changed()):
            preset = PAPER  # which leaves a sentence model to read as its makers meant
        if self.template not in (None, "{}"):  # it says what stands before the text
            preset = replace(preset, leading_space=False)
        return replace(preset, **self.changed())

    def settled(self, layer: Layer, has_own_embedding: bool) -> "Reading":
        """Decide a filled reading's pooling at one layer. Layers with the same share a pass."""
        pooling = self.pooling or ("start" if layer == "output" else "mean")
        if has_own_embedding and replace(self, layer=layer) == PAPER:
            pooling = "own"
        return replace(self, layer=None, pooling=pooling)

    def beside(self, other: "Reading") -> dict[str, Any]:
        """The options in which it differs from another reading."""
        return {name: own for name, own in asdict(self).items() if own != getattr(other, name)}

    def changes(self, has_own_embedding: bool) -> list[str]:
        """How a label tells these settled choices from the paper's reading."""
        default = PAPER.settled(-1, has_own_embedding)
        changed = [f"{name}={value}" for name, value in self.beside(default).items()]
        if not has_own_embedding:
            return changed
        if self.pooling != "own":
            return ["raw token states", *changed]
        return ["pooling=own", *changed] if changed else []


#: The paper's reading, which its scores use: the bare word at the last layer.
PAPER = Reading(layer=-1, leading_space=False, special_tokens="input", template="{}")
#: A verdict's reading: the word as it stands in text, at whichever layer serves best.
TEXT = replace(PAPER, layer="all", leading_space=True)


def parse_layer(layer: object) -> Layer:
    if (name := str(layer).strip().lower()) in TABLES:
        return name
    try:
        return int(str(layer))
    except ValueError:
        expected = "a whole number or 'input' or 'output'"
        raise RelinError(f"Expected {expected} for a layer: {layer!r}.") from None


class Tokens(NamedTuple):
    text: str
    ids: list[int]
    pooled: list[bool]


class TextReader:
    """A tokenizer, with the special tokens that go around a text."""

    def __init__(self, tokenizer: Any, name: str, max_tokens: int) -> None:
        self.tokenizer, self.name, self.max_tokens = tokenizer, name, max_tokens
        self.causal = False
        self._starts: set[int] = set()  #: a template that opens with one needs no start token
        bare, whole = self._ids("a"), tokenizer("a")["input_ids"]
        start = next(n for n in range(len(whole) + 1) if whole[n : n + len(bare)] == bare)
        self.opening, self.closing = whole[:start], whole[start + len(bare) :]
        added = tokenizer.added_tokens_decoder
        named = set(tokenizer.all_special_ids)
        self._special = {n: token for n, token in added.items() if token.special or n in named}
        self._marker = _pattern(list(self._special.values()))

    def start_decoder(self, config: Any) -> None:
        """Open each text with a start token.

        A decoder's attention rests on the first position, whose state is huge and nearly the same
        whatever the token. A word must not stand there.
        """
        self.causal = True
        if self.opening:
            self._starts = {self.opening[0]} if len(self.opening) == 1 else set()
            return
        start = architectures.start_token(self.tokenizer, config, self._special)
        if start is None:
            return
        self.opening = [start]
        chat = str(self.tokenizer.chat_template or "")
        self._starts = {start, *(n for n, token in self._special.items() if token.content in chat)}

    def read(self, texts: Sequence[str], reading: Reading) -> list[Tokens]:
        opening, closing = self.opening, self.closing
        if reading.special_tokens == "none":
            opening, closing = [], []
        reads, refusal = reading.pooler.reads, f"Cannot pool by {reading.pooling!r}:"
        if reads == "opening" and self.causal:
            raise RelinError(
                f"{refusal} {self.name} is a decoder, so its opening token sees no text. "
                "Try 'last'."
            )
        if reads == "opening" and not opening:
            raise RelinError(f"{refusal} {self.name} reads no opening token here.")
        around = reading.special_tokens == "pooled"
        result = []
        for text, ids, own in self._in_template(texts, reading):
            if not any(own):
                raise too_long(text, 0, self.name, self.max_tokens)
            if reading.pooling == "start":
                own = self._without_lead(ids, own)
            start = opening
            if opening and ids[0] in self._starts and not own[0]:
                start, ids, own = ids[:1], ids[1:], own[1:]
            if reads == "template":
                own = [True for _ in ids]
            ids = [*start, *ids, *closing]
            if len(ids) > self.max_tokens:
                raise too_long(text, len(ids), self.name, self.max_tokens)
            pooled = [around or reads == "opening" for _ in start] + own + [around for _ in closing]
            result.append(Tokens(text, ids, pooled))
        return result

    def require_start(self, reading: Reading) -> None:
        """Refuse to put a word at a decoder's first position, unless the user asked for that."""
        is_first = not self.opening and not reading.context[0].strip()
        if self.causal and is_first and reading.special_tokens != "none":
            raise RelinError(
                f"{self.name} is a decoder with no start token, and a word's state at the first "
                "position says little of it. Put a word first, as in --template 'The {}', or pass "
                "--special-tokens none to read it there."
            )

    def whole_words(self) -> list[str]:
        """The texts with a letter or a digit that are one token where they follow another word."""
        tokens = [[token] for token in range(len(self.tokenizer))]
        pieces = self.tokenizer.batch_decode(tokens, clean_up_tokenization_spaces=False)
        words = list(dict.fromkeys(p.strip() for p in pieces if any(map(str.isalnum, p))))
        if not words:
            return []
        first = self._ids("a")
        encoded = self._encode([f"a {word}" for word in words], special=False)["input_ids"]
        return [
            word
            for word, ids in zip(words, encoded, strict=True)
            if ids[:-1] == first and ids[-1] not in self._special
        ]

    def _in_template(self, texts: Sequence[str], reading: Reading) -> Iterator[Tokens]:
        """Each text in its template, where special tokens are special. In the text they are not."""
        before, after = reading.context
        if reading.template in (None, "{}"):  # a leading space is then the text's own
            encoded = self._encode([before + text for text in texts], special=False)["input_ids"]
            located = (
                Tokens(text, ids, [True for _ in ids])
                for text, ids in zip(texts, encoded, strict=True)
            )
            return map(self._spelled, located)
        if not self._marker.search(before + after):
            return map(self._spelled, self._locate(texts, before, after, special=False))
        return (
            self._between_markers(item.text, before, after) if self._holds_special(item) else item
            for item in self._locate(texts, before, after, special=True)
        )

    def _without_lead(self, ids: list[int], own: list[bool]) -> list[bool]:
        """Unmark the text's first tokens while they tell no word from another."""
        marked = [position for position, is_own in enumerate(own) if is_own]
        first = start = marked[0]
        while start < marked[-1] and LEAD.fullmatch(self.tokenizer.decode(ids[first : start + 1])):
            start += 1
        return [is_own and position >= start for position, is_own in enumerate(own)]

    def _between_markers(self, text: str, before: str, after: str) -> Tokens:
        """Read the stretch between the template's special tokens apart, as plain text."""
        start = max((match.end() for match in self._marker.finditer(before)), default=0)
        end = min((match.start() for match in self._marker.finditer(after)), default=len(after))
        (middle,) = map(self._spelled, self._locate([text], before[start:], after[:end], False))
        head, tail = self._ids(before[:start]), self._ids(after[end:])
        pooled = [False for _ in head] + middle.pooled + [False for _ in tail]
        return Tokens(text, head + middle.ids + tail, pooled)

    def _locate(
        self, texts: Sequence[str], before: str, after: str, special: bool
    ) -> Iterator[Tokens]:
        fast = self.tokenizer.is_fast
        encoded = self._encode([before + text + after for text in texts], special, offsets=fast)
        for n, (text, ids) in enumerate(zip(texts, encoded["input_ids"], strict=True)):
            if fast:
                start, end = len(before), len(before) + len(text)
                own = [first < end and last > start for first, last in encoded["offset_mapping"][n]]
            else:  # it gives no offsets, so count the tokens up to each end of the text
                ends = [before, before.rstrip(), before + text]
                head, unspaced, through = self._encode(ends, special)["input_ids"]
                if ids[: len(head)] != head:  # the space is a part of the text's first token
                    head = unspaced
                if ids[: len(head)] != head or ids[: len(through)] != through:
                    raise TextRefused(
                        f"The tokenizer of {self.name} joins {text[:60]!r} to its template. Put a "
                        "space on each side of {}."
                    )
                own = [len(head) <= position < len(through) for position in range(len(ids))]
            yield Tokens(text, ids, own)

    def _holds_special(self, item: Tokens) -> bool:
        pairs = zip(item.ids, item.pooled, strict=True)
        special = (token for token, own in pairs if own and token in self._special)
        unknown = self.tokenizer.unk_token_id
        return bool(self._marker.search(item.text)) or any(token != unknown for token in special)

    def _spelled(self, item: Tokens) -> Tokens:
        """Spell out a special token that is also a piece of the vocabulary, as T5's `</s>` is."""
        if self._special.keys().isdisjoint(item.ids):
            return item
        ids, pooled = [], []
        for token, own in zip(item.ids, item.pooled, strict=True):
            pieces = [token]
            if own and token in self._special and token != self.tokenizer.unk_token_id:
                pieces = self.tokenizer.convert_tokens_to_ids(list(self._special[token].content))
            ids += pieces
            pooled += [own for _ in pieces]
        return Tokens(item.text, ids, pooled)

    def _ids(self, text: str) -> list[int]:
        return self._encode([text], special=True)["input_ids"][0]

    def _encode(self, texts: list[str], special: bool, offsets: bool = False) -> Any:
        return self.tokenizer(
            texts,
            add_special_tokens=False,
            split_special_tokens=not special,
            return_offsets_mapping=offsets,
            truncation=False,
            verbose=False,
        )


def too_long(text: str, tokens: int, name: str, limit: int) -> TextRefused:
    return TextRefused(
        f"The text {text[:60]!r} has {tokens:,} tokens, and {name} takes 1 to {limit:,}. relin "
        "never cuts a text: shorten or remove it."
    )


def batches(
    items: Sequence[Item],
    length: Callable[[Item], int],
    device: Any,
    most: int = TOKENS_PER_GPU_BATCH,
) -> Iterator[list[Item]]:
    """Group items into batches of equal length, so that no padding affects a vector.

    A batch has at `most` so many tokens, unless one item has more.
    """
    budget = min(most, TOKENS_PER_CPU_BATCH if device.type == "cpu" else TOKENS_PER_GPU_BATCH)
    for tokens, group in groupby(sorted(items, key=length), key=length):
        same, size = list(group), max(1, budget // tokens)
        for start in range(0, len(same), size):
            yield same[start : start + size]


def _pattern(tokens: list[Any]) -> re.Pattern[str]:
    """Matches each special token, with the spaces that it swallows."""
    patterns = []
    for token in sorted(tokens, key=lambda token: -len(token.content)):
        left, right = (r"\s*" if strips else "" for strips in (token.lstrip, token.rstrip))
        patterns.append(left + re.escape(token.content) + right)
    return re.compile("|".join(patterns) or "(?!)")
