"""The containers that people hold vectors in."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from gensim.models import Word2Vec

import relin

WORDS = ["paris", "wv", "key_to_index"]
#: Exact in every precision, bfloat16 too.
VECTORS = np.array([[1, -2], [0.5, 3], [300, 0.25]], dtype=np.float32)
PAIRS = relin.Relation("pairs", [WORDS[:2], WORDS[1:]])
FRAME = pd.DataFrame(VECTORS, index=WORDS)
TENSOR = torch.tensor(VECTORS, requires_grad=True)


def by_word(rows):
    return dict(zip(WORDS, rows, strict=True))


TABLES = {
    "lists": by_word(VECTORS.tolist()),
    "float16": by_word(VECTORS.astype(np.float16)),
    "tensors": by_word(TENSOR),
    "bfloat16": by_word(TENSOR.bfloat16()),
    "batches of one": by_word(TENSOR[:, None]),
    "frame": FRAME,
    "frame with named columns": FRAME.set_axis(["x", "y"], axis=1),
    "frame of nullable numbers": FRAME.astype("Float64"),
    "frame with a column of words": FRAME.reset_index(),
    "frame with a column for each word": pd.DataFrame(by_word(VECTORS)),
    "frame with a column of vectors": pd.DataFrame({"word": WORDS, "vector": list(VECTORS)}),
    "frame with a lost and a repeated word": pd.DataFrame(
        [[7, 7], *VECTORS, [8, 8]], index=[np.nan, *WORDS, "paris"]
    ),
    "series": pd.Series(by_word(VECTORS)),
    "words and array": (WORDS, VECTORS),
    "arrays": (np.array(WORDS), VECTORS),
    "words and lists": [tuple(WORDS), VECTORS.tolist()],
    "words and tensor": (pd.Series(WORDS, index=[2, 1, 0]), TENSOR.bfloat16()),
    "words and tensors": (WORDS, list(TENSOR)),
    "row numbers and array": ({word: WORDS.index(word) for word in sorted(WORDS)}, VECTORS),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_container_gives_its_vectors(kind):
    assert len(relin.score(PAIRS, TABLES[kind], "ocs", controls=[])) == 1
    embedder = relin.load_embedder(TABLES[kind], name="mine")
    *known, unknown = embedder.embed([*WORDS, "gnu"])
    np.testing.assert_array_equal(known, VECTORS)
    assert np.isfinite(unknown).all()
    assert [embedder.knows(word) for word in ["Paris", "gnu"]] == [True, False]
    assert embedder.label.model == "mine"


def test_saved_row_numbers_are_no_dimension():
    frame = pd.read_csv(io.StringIO(FRAME.reset_index(names="word").to_csv()))
    with pytest.raises(relin.RelinError, match=r"row numbers.*drop\(columns=\['Unnamed: 0'\]\)"):
        relin.diagnose(relin.Relation("r", [WORDS[:2]]), frame)
    mended = relin.load_embedder(frame.drop(columns=["Unnamed: 0"]))
    np.testing.assert_array_equal(mended.embed(WORDS), VECTORS)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.set_axis(["x", "y"], axis=1).assign(seen=[900, 41, 7]),
        FRAME.set_axis(["x", "y"], axis=1).round().assign(word_id=[5, 1, 7]),
        FRAME.assign(zipf=[4.5, 1.25, 0.5]),
    ],
    ids=["by its numbers", "by its name", "among numbered columns"],
)
def test_an_id_or_a_count_is_no_dimension(frame):
    with pytest.raises(relin.RelinError, match=rf"\['{frame.columns[-1]}'\].*\(words, matrix\)"):
        relin.load_embedder(frame)
    assert relin.load_embedder(frame.drop(columns=frame.columns[-1])).dim == 2
    assert relin.load_embedder((frame.index, frame.to_numpy())).dim == 3


def test_whole_numbers_and_flags_can_be_dimensions():
    features = FRAME.set_axis(["x", "y"], axis=1).assign(alive=[0, 1, 1])
    for frame in [FRAME.abs().round().astype(int), features]:
        np.testing.assert_array_equal(relin.load_embedder(frame).embed(WORDS), frame)


def test_a_gensim_model_gives_the_vectors_of_its_words():
    model = Word2Vec([WORDS], vector_size=4, min_count=1, workers=1)
    np.testing.assert_array_equal(relin.load_embedder(model).embed(WORDS), model.wv[WORDS])


@pytest.mark.parametrize(
    "models",
    [
        ("random:2", "random:3"),
        (FRAME, FRAME - 0.75),
        ["random:2", (WORDS, VECTORS)],
        ((WORDS, VECTORS), (np.array(WORDS), VECTORS + 1)),
    ],
)
def test_several_models_are_not_one_table(models):
    assert relin.score(PAIRS, models, "ocs", controls=[])["model"].nunique() == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "holds no vectors"),
        ({"paris": 0, "wv": 1}, "row of numbers for 'paris', got 0"),
        ({"paris": [1, 2], "wv": [1]}, "expected 2 numbers for 'wv', got 1"),
        ({"paris": [1, 2], "wv": None}, "row of numbers for 'wv'"),
        ({"paris": [1, [2]]}, "row of numbers"),
        ({"paris": ["1", "2"]}, "row of numbers"),
        ({"paris": TENSOR[None]}, "row of numbers"),
        ((WORDS[:2], VECTORS), "2 words and 3 rows"),
        ((set(WORDS), VECTORS), "words in a list"),
        ((by_word([1, 2, 3]), VECTORS), "row numbers"),
        (pd.DataFrame(VECTORS), "0 columns of text"),
        (FRAME.assign(tag="noun"), r"other values in \['tag'\]"),
        (FRAME.assign(tag="noun").reset_index(), "2 columns of text"),
    ],
)
def test_a_bad_container_is_refused(table, message):
    with pytest.raises(relin.RelinError, match=message):
        relin.load_embedder(table).embed(WORDS)
