"""Word vectors in a table: a matrix with its words, a mapping, a DataFrame or gensim's vectors."""

import copy
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from relin.embeddings.embedder import Label, checked_texts, random_vector
from relin.errors import RelinError

SCALE_SAMPLE = 10_000
EXAMPLES = 5
MOST_WORDS = 200_000  #: of a vocabulary. A file lists its frequent words first.
#: What a table may hold beside its vectors. "Unnamed: 0" is pandas' name for saved row numbers.
IN_PYTHON = "In Python, a model may also be a DataFrame, or a dict from word to vector."
BOOKKEEPING = re.compile(r"unnamed: \d+|(.*[ _])?(id|idx|index|row|rank|count|freq(uency)?)", re.I)


@dataclass(frozen=True)
class Subwords:
    """A vector for each hash of a run of `shortest` to `longest` characters."""

    vectors: np.ndarray
    shortest: int
    longest: int

    @classmethod
    def of(cls, keyed: Any) -> "Subwords | None":
        """Those of gensim's `KeyedVectors`, if they are fastText's and were trained with any."""
        if not getattr(keyed, "bucket", 0):
            return None
        return cls(keyed.vectors_ngrams, keyed.min_n, keyed.max_n)

    def rows(self, text: str) -> list[int]:
        from gensim.models.fasttext import ft_ngram_hashes

        return ft_ngram_hashes(text, self.shortest, self.longest, len(self.vectors))

    def vector(self, text: str) -> np.ndarray:
        return np.mean([self.vectors[row] for row in self.rows(text)], axis=0)


class VectorTable(Mapping[str, np.ndarray]):
    """Rows of a matrix by word. Of two rows for one word the first counts, as in gensim."""

    def __init__(self, words: list[str], vectors: Any, subwords: Subwords | None = None) -> None:
        self.words, self.vectors, self.subwords = words, vectors, subwords
        self.rows = dict(zip(reversed(words), range(len(words) - 1, -1, -1), strict=True))

    def __getitem__(self, word: str) -> np.ndarray:
        return self.vectors[self.rows[word]]

    def __contains__(self, word: object) -> bool:
        return word in self.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __len__(self) -> int:
        return len(self.words)


def paired(words: Any, vectors: Any, source: object) -> VectorTable:
    """A matrix with its words: in the order of its rows, or a mapping from word to row."""
    if isinstance(words, Mapping):
        rows = list(words.values())
        if not all(isinstance(row, Integral) for row in rows) or set(rows) != set(range(len(rows))):
            raise RelinError(f"{source}: expected the words' row numbers to be 0, 1, 2 and so on.")
        words = sorted(words, key=words.__getitem__)
    if isinstance(words, str | set | frozenset) or not np.iterable(words):
        raise RelinError(f"{source}: expected the words in a list, got {words!r:.60}.")
    words = [decoded(word) if isinstance(word, bytes) else word for word in words]
    count = vectors.shape[0] if hasattr(vectors, "shape") else len(vectors)
    if len(words) != count:
        raise RelinError(
            f"{source}: expected one word for each row, got {len(words):,} words and "
            f"{count:,} rows. {IN_PYTHON}"
        )
    return VectorTable(words, vectors)


def from_archive(archive: Mapping[str, np.ndarray], source: object) -> VectorTable:
    """An archive holds an array of words and one of their vectors, or an array under each word."""
    try:
        arrays = {name: np.asarray(array) for name, array in archive.items()}
    except ValueError as error:
        raise unreadable_array(source, error) from None
    texts = [array for array in arrays.values() if array.ndim == 1 and array.dtype.kind in "US"]
    matrices = [array for array in arrays.values() if array.ndim in (2, 3)]
    if len(texts) == len(matrices) == 1:
        return paired(texts[0].tolist(), matrices[0], source)
    layered = len(arrays) > 2 and len({array.shape for array in arrays.values()}) == 1
    if not texts and (layered or not matrices):
        return VectorTable(list(arrays), list(arrays.values()))
    held = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:10])
    raise RelinError(
        f"{source}: expected a vector under each word, or one array of words and one matrix, got "
        f"{held}. Save them with np.savez(path, words=words, vectors=vectors). {IN_PYTHON}"
    )


def unreadable_array(source: object, error: ValueError) -> RelinError:
    if "object" not in str(error).lower():
        return RelinError(f"Cannot read vectors from {source}: {str(error).rstrip('.')}.")
    return RelinError(
        f"{source} holds Python objects as a pickle, which relin does not open, since that can "
        "run any code. Save the words as np.array(words, dtype=str), and the vectors as a matrix."
    )


def decoded(token: bytes) -> str:
    """A token's text. word2vec cuts long tokens inside a character: these match no real word."""
    return token.decode("utf-8-sig", errors="backslashreplace")


class Static:
    """Looks texts up in a mapping, or in gensim's `KeyedVectors`.

    An unknown text gets its own fixed random vector. One vector shared by all unknown words would
    make them collide, and raise the error.

    Where each word has an array of shape (layers, d), it reads the last layer, and `at` any other.
    """

    rereads = True

    def __init__(self, table: Any, label: Label, subwords: Subwords | None = None) -> None:
        self.table, self.label, self.subwords = table, label, subwords
        self._keys = getattr(table, "key_to_index", table)  # gensim's KeyedVectors has the former
        if not len(self._keys):
            raise RelinError(f"{label} holds no vectors.")
        self.layer, self.depth = -1, 0  #: `depth` is 0 for a table without layers
        self.has_chosen_layer = False  #: Until it has, a verdict chooses among them all.
        first = self._array(next(iter(self._keys)))
        self.dim = first.shape[-1]
        if first.ndim == 2:
            self.depth, self.label = len(first), replace(label, layer=-1)

    def at(self, layer: int | str) -> "Static":
        """Another of its layers."""
        if not isinstance(layer, int) or not -self.depth <= layer < self.depth:
            raise RelinError(
                f"{self.label.model} has no layer {layer!r}. Expected 0 to {self.depth - 1}, or a "
                "negative number to count from the end."
            )
        other = copy.copy(self)
        other.layer, other.label = layer, replace(self.label, layer=layer)
        other.has_chosen_layer = True
        vars(other).pop("_scale", None)
        return other

    @property
    def cache_key(self) -> str | None:
        """A file's checksum names its vectors. A table in memory has none."""
        return repr(self.label) if self.label.revision else None

    @property
    def arguments(self) -> dict[str, Any]:
        """Those with which `load_embedder` gives these vectors again, from the same table."""
        return {"layer": self.layer} if self.depth else {}

    def knows(self, text: str) -> bool:
        """Whether the text's vector comes from the table, as a row or from its subwords."""
        text = _composed(text)
        return self._key(text) is not None or bool(self.subwords and self.subwords.rows(text))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        rows = [self._vector(_composed(text)) for text in checked_texts(texts)]
        return np.array(rows).reshape(-1, self.dim)

    def identities(self, texts: Sequence[str]) -> list[int]:
        """What tells each text from the others: its vector, in all its layers if it has several."""
        keys = [self._key(_composed(text)) if self.depth else None for text in texts]
        rows = (
            self._vector(_composed(text)) if key is None else self._array(key)
            for text, key in zip(texts, keys, strict=True)
        )
        return [hash(row.tobytes()) for row in rows]

    def vocabulary(self) -> list[str]:
        """The table's first words, less any without a sound vector."""
        return list(filter(self._is_sound, islice(self._words(), MOST_WORDS)))

    def examples(self) -> list[str]:
        """The first few keys, to show how this table spells its words."""
        return [str(key) for key in islice(self._keys, EXAMPLES)]

    def _key(self, text: str) -> str | None:
        joined = text.replace(" ", "_")  # how word2vec writes a phrase
        for spelling in [text, joined, text.lower(), joined.lower(), text.title(), joined.title()]:
            if spelling in self._keys:
                return spelling
            if not spelling.isascii() and spelling in self._decomposed_keys:
                return self._decomposed_keys[spelling]
        return self._cased_keys.get(text.lower()) or self._cased_keys.get(joined.lower())

    def _words(self) -> Iterator[str]:
        return (key for key in self._keys if isinstance(key, str))

    def _is_sound(self, word: str) -> bool:
        try:
            return bool(word.strip() and np.isfinite(self._vector(_composed(word))).all())
        except RelinError:
            return False

    @cached_property
    def _decomposed_keys(self) -> dict[str, str]:
        """The first key for each word that the table writes in another Unicode form than NFC."""
        keys: dict[str, str] = {}
        for key in self._words():
            if not unicodedata.is_normalized("NFC", key):
                keys.setdefault(_composed(key), key)
        return keys

    @cached_property
    def _cased_keys(self) -> dict[str, str]:
        """The first key with capitals for each lower-case word: often the most frequent."""
        keys: dict[str, str] = {}
        for key in self._words():
            if key != key.lower():
                keys.setdefault(_composed(key).lower(), key)
        return keys

    def _vector(self, text: str) -> np.ndarray:
        key = self._key(text)
        if key is None:
            if self.subwords and self.subwords.rows(text):
                return self.subwords.vector(text)
            return self._scale * random_vector(text, self.dim)
        vector = self._numbers(key)
        if len(vector) != self.dim:
            raise RelinError(
                f"{self.label}: expected {self.dim} numbers for {text!r}, got {len(vector)}."
            )
        return vector

    def _numbers(self, key: str) -> np.ndarray:
        array = self._array(key)
        if array.shape[:-1] != ((self.depth,) if self.depth else ()):
            expected = f"{self.depth} layers" if self.depth else "one row"
            raise RelinError(
                f"{self.label}: expected {expected} of numbers for {key!r}, got the shape "
                f"{array.shape}."
            )
        return array[self.layer] if self.depth else array

    def _array(self, key: str) -> np.ndarray:
        value = self.table[key]
        try:
            return _as_floats(value)
        except (TypeError, ValueError, RuntimeError):
            raise RelinError(
                f"{self.label}: expected one row of numbers for {key!r}, got {value!r:.80}."
            ) from None

    @cached_property
    def _scale(self) -> float:
        """The typical size of a coordinate, so that made-up vectors are as long as real ones."""
        norms = [np.linalg.norm(self._numbers(key)) for key in islice(self._keys, SCALE_SAMPLE)]
        return float(np.nanmedian(norms) / np.sqrt(self.dim))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _as_floats(value: Any) -> np.ndarray:
    """A list, array or tensor as a row, or a row for each layer. No square of it overflows."""
    if hasattr(value, "detach"):  # a torch tensor; NumPy has no bfloat16
        value = value.detach().cpu()
        value = value.float() if value.element_size() < 4 else value
    vector = np.asarray(value)
    if vector.dtype == object:
        vector = vector.astype(float)
    if vector.ndim == 2 and len(vector) == 1:  # a batch of one, as models return it
        vector = vector[0]
    if vector.ndim not in (1, 2) or not vector.size or vector.dtype.kind not in "fiub":
        raise ValueError("not a row of numbers")
    return vector.astype(np.promote_types(vector.dtype, np.float32), copy=False)


def from_object(table: Any, name: str) -> Static:
    """Load anything that `is_table`."""
    subwords = None
    if isinstance(table, pd.DataFrame):
        table = from_frame(table, name)
    elif isinstance(table, pd.Series):
        table = paired(table.index, table.to_numpy(), name)
    elif isinstance(table, tuple | list):
        table = paired(table[0], table[1], name)
    elif isinstance(table, np.lib.npyio.NpzFile):
        table = from_archive(table, name)
    elif not isinstance(table, Mapping):  # gensim's vectors, or a model that has them
        table = getattr(table, "wv", table)
        subwords = Subwords.of(table)
    return Static(table, Label(name), subwords)


def from_frame(frame: pd.DataFrame, name: str) -> VectorTable:
    """Read a DataFrame. The words are its index, its only column of text or its columns' names."""
    if not _has_text(frame.index):
        texts = [column for column, values in frame.items() if _has_text(values)]
        if len(texts) == 1:
            frame = frame.set_index(texts[0])
        elif not texts and _has_text(frame.columns):
            frame = frame.T
        else:
            raise RelinError(
                f"{name}: expected one column of words beside the numbers, got {len(texts)} "
                f"columns of text: {texts!r:.80}. Mend any cell that is no number, or in Python "
                "name the words with set_index()."
            )
    if all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
        if extra := _extra_columns(frame):
            raise RelinError(
                f"{name}: the columns {extra!r:.200} look like row numbers, ids or "
                f"counts, and not like dimensions. Leave them out with .drop(columns={extra!r:.200}"
                "). If they are dimensions, pass the table as (words, matrix)."
            )
        return paired(frame.index, frame.to_numpy(), name)
    if frame.shape[1] == 1:  # each entry is a whole vector
        return paired(frame.index, frame.iloc[:, 0].to_numpy(), name)
    others = list(frame.select_dtypes(exclude="number").columns)
    raise RelinError(
        f"{name}: expected only numbers beside the DataFrame's words, or one column of vectors, "
        f"got other values in {others!r:.80}."
    )


def _extra_columns(frame: pd.DataFrame) -> list[Any]:
    """Return the columns whose name or numbers set them apart from a vector's dimensions."""
    names = [str(column) for column in frame.columns]
    numbered = np.array([name[-1:].isdigit() for name in names])
    extra = counting(frame.head(SCALE_SAMPLE).to_numpy(float, na_value=np.nan))
    extra |= np.array([bool(BOOKKEEPING.fullmatch(name)) for name in names], dtype=bool)
    if numbered.sum() > len(names) / 2:
        extra |= ~numbered
    return frame.columns[extra].tolist()


def counting(matrix: np.ndarray) -> np.ndarray:
    """Return whether each column holds counts or ids, in a matrix that has fractions elsewhere."""
    rows = np.nan_to_num(matrix[:SCALE_SAMPLE])
    whole = (rows == rows.round()).all(axis=0)
    found = whole & (rows >= 0).all(axis=0) & ~whole.all()
    found[found] = [len(np.unique(column)) > 2 for column in rows.T[found]]  # two are a flag's
    return found


def _has_text(values: pd.Index | pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(values) and any(isinstance(v, str) for v in values)
