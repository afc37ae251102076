"""Files in the shapes of public ones, and files saved again as people and spreadsheets do."""

import csv
import gzip
import io
import itertools
import json

import numpy as np
import pandas as pd
import pytest

import relin

pytestmark = pytest.mark.filterwarnings("error::relin.RelinWarning")

ANIMALS = (("otter", "mammal"), ("wren", "bird"), ("carp", "fish"), ("gecko", "reptile"))
YOUNG = (("goose", "gosling"), ("swan", "cygnet"), ("hare", "leveret"))
NUMBERED = {"head_column": 1, "tail_column": 3}
PAIRS = (("null", "NA"), ("007", "São Paulo"), ("a, b", 'say "hi"'), ("true", "1984"))
VECTORS = pd.DataFrame(
    np.random.default_rng(0).standard_normal((5, 6)).round(3), ["null", "007", "a, b", "é", "NA"]
)


def read(source, **options):
    return {name: r.pairs for name, r in relin.load_relations(source, **options).items()}


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("relations/facts.jsonl", {}, [ANIMALS]),
        ("relations/folder-with-metadata", {}, [ANIMALS]),
        ("relations/four-words-no-section.txt", {}, [ANIMALS]),
        ("relations/nested-facts.json", {}, [ANIMALS]),
        ("relations/output-before-input.json", {}, [ANIMALS]),
        ("relations/ragged-ratings.txt", {"where": "score>5"}, [ANIMALS]),
        ("relations/true-and-false.tsv", {"where": "label=true"}, [ANIMALS]),
        ("relations/dictionary-with-a-comma.txt", {"header": False}, [4]),
        ("relations/four-words-in-columns.csv", {}, [3, 3]),
        ("public/false-rating-2.csv", {}, [3]),
        ("public/header-words-1.txt", NUMBERED, [3, 1]),
        ("public/keyed-2.json", {}, [YOUNG]),
        ("public/mixed-gaps-2.txt", {"header": False}, [YOUNG]),
        ("public/packed-1.csv.gz", {}, [YOUNG[:2]]),
        ("public/packed-2.parquet", {}, [YOUNG[:2]]),
        ("public/splits-1", {"relation_column": 3}, [2, 2]),
        ("public/uris-1.csv", {}, [4]),
    ],
)
def test_a_public_shape_gives_its_pairs(reference, name, options, expected):
    found = list(read(reference / "cases" / name, **options).values())
    assert expected in (found, list(map(len, found)))


def test_a_word_list_with_tabs_and_spaces_needs_no_flag(reference):
    with pytest.warns(relin.RelinWarning, match="as a pair"):
        assert read(reference / "cases/public/mixed-gaps-2.txt") == {"mixed-gaps-2": YOUNG}


def test_a_word_list_with_a_pair_like_a_header_stays_a_word_list(tmp_path):
    (tmp_path / "r.txt").write_text("hot\tcold/icy\ninput\toutput\n")
    expected = (("hot", "cold"), ("hot", "icy"), ("input", "output"))
    assert read(tmp_path / "r.txt", header=False) == {"r": expected}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("blocks-2.csv", "no head.*DataFrame"),
        ("keyed-1.json", "lemon.*DataFrame"),
        ("pair-lists-1.jsonl", "positives.*DataFrame"),
        ("header-words-first-1.tsv", "--no-header"),
        ("uris-2.tsv", "--head-column"),
    ],
)
def test_an_odd_shape_is_refused_with_its_cause(reference, name, cause):
    with pytest.raises(relin.RelinError, match=cause):
        read(reference / "cases/public" / name)


@pytest.mark.parametrize("name", ["vectors-csv-1.csv", "tensors-2.safetensors"])
def test_public_vectors_give_their_verdict(reference, name):
    folder = reference / "cases/public"
    row = relin.diagnose(folder / "plurals.csv", folder / name).iloc[0]
    assert (row["verdict"], row["hits"], row["heads"]) == ("offset", 1, 20)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("extra-column-1.csv", "Unnamed: 0.*row numbers"),
        ("tensors-1.pt", "torch file.*dict"),
        ("layers-1.npz", "40 words and 3 rows.*dict"),
        ("projector-1_tensor.tsv", "no words.*dict"),
    ],
)
def test_vectors_of_an_odd_shape_are_refused_with_their_cause(reference, name, cause):
    with pytest.raises(relin.RelinError, match=cause):
        relin.load_embedder(reference / "cases/public" / name)


def resaved(rows):
    """The same table in each way that a spreadsheet or a script may write it."""
    ways = [",;\t", ["\n", "\r\n"], [csv.QUOTE_MINIMAL, csv.QUOTE_ALL], [0, 1], ["", "\ufeff"]]
    for mark, ending, quoting, padding, start in itertools.product(*ways):
        text, blank = io.StringIO(), [""] * len(rows[0])
        own = [["My table", *blank[1:]], blank, *rows, blank] if padding else rows
        writer = csv.writer(text, delimiter=mark, lineterminator=ending, quoting=quoting)
        writer.writerows([*row, *[""] * padding] for row in own)
        yield mark, (start + text.getvalue()).encode()


def test_pairs_saved_again_are_the_same_pairs(tmp_path):
    for _, content in resaved([("Head", "Tail"), *PAIRS]):
        for name, pack in [("r.csv", bytes), ("r.txt", bytes), ("r.csv.gz", gzip.compress)]:
            (tmp_path / name).write_bytes(pack(content))
            assert read(tmp_path / name) == {"r": PAIRS}, content


@pytest.mark.parametrize("index", [False, True])
def test_pairs_that_pandas_saves_are_the_same_pairs(tmp_path, index):
    frame = pd.DataFrame(PAIRS, columns=["head", "tail"])
    frame.to_excel(tmp_path / "r.xlsx", index=index, startrow=2, startcol=1)
    (frame.set_index("head") if index else frame).to_parquet(tmp_path / "r.parquet")
    frame.to_json(tmp_path / "r.json", orient="columns" if index else "records")
    frame.to_json(tmp_path / "r.jsonl.gz", orient="records", lines=True)
    for path in tmp_path.iterdir():
        assert read(path) == {"r": PAIRS}, path.name


@pytest.mark.parametrize(
    "header", [[], [["", *range(6)]], [["word", *(f"d{n}" for n in range(6))]]]
)
def test_vectors_saved_again_are_the_same_vectors(tmp_path, header):
    rows = [*header, *([word, *numbers] for word, numbers in VECTORS.iterrows())]
    for mark, content in resaved(rows):
        for own in {content, content.replace(b".", b",") if mark != "," else content}:
            (tmp_path / "v.csv").write_bytes(own)
            embedder = relin.load_embedder(tmp_path / "v.csv")
            assert embedder.vocabulary() == list(VECTORS.index), own
            np.testing.assert_allclose(embedder.embed(list(VECTORS.index)), VECTORS, atol=1e-6)


def test_a_vector_with_a_gap_is_refused(tmp_path):
    (tmp_path / "v.csv").write_text("cat,0.5,1.5,2.5\ndog,0.1,0.2,0.3\nhen,0.4,,0.6\n")
    with pytest.raises(relin.RelinError, match="hen.*empty cell"):
        relin.load_embedder(tmp_path / "v.csv")


def test_splits_share_their_relations_and_their_header_is_still_asked_about(tmp_path):
    for name, pair in zip(["test", "train"], YOUNG, strict=False):
        (tmp_path / f"{name}.csv").write_text(f"one,other,link\n{','.join(pair)},young\n")
    with pytest.raises(relin.RelinError, match="--header"):
        read(tmp_path, relation_column=3)
    assert read(tmp_path, relation_column=3, header=True) == {"young": YOUNG[:2]}


def test_two_files_with_one_name_are_not_merged(tmp_path):
    for folder, (head, tail) in zip("ab", YOUNG, strict=False):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "train.json").write_text(json.dumps({head: tail}))
    with pytest.raises(relin.RelinError, match="two relations named 'train'"):
        read(tmp_path)


def test_a_compressed_file_counts_at_its_unpacked_size(tmp_path):
    (tmp_path / "r.csv.gz").write_bytes(gzip.compress(b"head,tail\n" + b"a,b\n" * 500_000))
    with pytest.raises(relin.RelinError, match="holds 3 MB"):
        read(tmp_path / "r.csv.gz", max_megabytes=1)


@pytest.mark.parametrize(
    "options", [{"index_label": False}, {"decimal": ","}, {"sep": ";", "index_label": False}]
)
def test_vectors_as_r_or_a_european_spreadsheet_saves_them(tmp_path, options):
    VECTORS.add_prefix("V").to_csv(tmp_path / "v.csv", **options)
    found = relin.load_embedder(tmp_path / "v.csv").embed(list(VECTORS.index))
    np.testing.assert_allclose(found, VECTORS, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("v.csv", b"5,6\n" + VECTORS.to_csv(header=False).encode(), "line 1"),
        ("v.csv", b"My vectors,2024\n" + VECTORS.to_csv(header=False).encode(), "line 1"),
        ("v.csv", VECTORS.to_csv().encode("utf-16"), "UTF-16"),
        ("v.txt", b'"cat" 0.1 0.2\n"dog" 0.4 0.5\n', "quotation marks"),
        ("v.tsv", b"0\tcat\t0.1\t0.2\n1\tdog\t0.4\t0.5\n", "row numbers"),
    ],
)
def test_vectors_that_would_be_misread_are_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(relin.RelinError, match=cause):
        relin.load_embedder(tmp_path / name)


@pytest.mark.parametrize(("true", "false"), [("1,0", "0,0"), ("WAHR", "FALSCH")])
def test_truth_values_in_another_language_are_asked_about(tmp_path, true, false):
    (path := tmp_path / "p.csv").write_text(f"head;tail;valid\na;x;{true}\nb;x;{false}\n")
    with pytest.raises(relin.RelinError, match=f"valid={true}"):
        read(path)
    assert read(path, where=f"valid={true}") == {"p": (("a", "x"),)}


def test_texts_that_parquet_holds_as_bytes(tmp_path):
    pd.DataFrame({"head": ["é".encode()], "tail": [b"x"]}).to_parquet(tmp_path / "p.parquet")
    assert read(tmp_path / "p.parquet") == {"p": (("é", "x"),)}
