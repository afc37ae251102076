"""Files are written by gensim or NumPy, and must give back the vectors that went in."""

import bz2
import gzip
import json
import lzma
import shutil
import zipfile

import gensim
import numpy as np
import pandas as pd
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import load_facebook_vectors, save_facebook_model

import relin

WORDS = ["paris", "new_york", "café", "007", "null"]
VECTORS = np.random.default_rng(0).standard_normal((5, 4)).astype(np.float32)
FORMATS = {"glove": {"write_header": False}, "word2vec": {}, "binary": {"binary": True}}
COMPRESS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
PACKINGS = ["", *COMPRESS, ".zip", ".gz.zip"]

pytestmark = pytest.mark.usefixtures("cache")


def keyed(vectors=VECTORS):
    table = KeyedVectors(vectors.shape[1])
    table.add_vectors(WORDS, vectors)
    return table


def saved(path, form, vectors=VECTORS):
    keyed(vectors).save_word2vec_format(str(path), **FORMATS[form])
    return path


def zipped(path, *files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, f"data/{file.name}")
        for other in ["README.txt", "LICENSE", "meta.json", "__MACOSX/._v.txt"]:
            archive.writestr(other, "about")
    return path


def packed(path, packing):
    for suffix in (f".{part}" for part in packing.split(".")[1:]):
        source, path = path, path.with_name(path.name + suffix)
        if suffix == ".zip":
            zipped(path, source)
        else:
            path.write_bytes(COMPRESS[suffix](source.read_bytes()))
    return path


def assert_holds(path, vectors=VECTORS, words=WORDS):
    for _ in ["parsed", "cached"]:
        embedder = relin.load_embedder(path)
        np.testing.assert_array_equal(embedder.embed(words), vectors)
        assert all(map(embedder.knows, words))
    return embedder


def assert_refused(path, message):
    with pytest.raises(relin.RelinError, match=message):
        relin.load_embedder(path)


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_gensims_vectors(tmp_path, form, packing):
    path = packed(saved(tmp_path / "v", form), packing)
    assert assert_holds(path).label.model == path.name


@pytest.mark.parametrize("name", ["v.bin.txt", "v.bin", "v.txt", "v.vec", "v.model"])
@pytest.mark.parametrize("form", FORMATS)
def test_a_files_name_does_not_decide_its_format(tmp_path, form, name):
    assert_holds(saved(tmp_path / name, form))


def test_text_with_short_numbers_and_accents_is_not_binary(tmp_path):
    (tmp_path / "v.txt").write_text("2 2\na 1 2\né 3 4\n", encoding="utf-8")
    assert_holds(tmp_path / "v.txt", [[1, 2], [3, 4]], ["a", "é"])


def test_a_binary_vector_may_begin_like_a_line_of_text(tmp_path):
    vectors = VECTORS.copy()
    vectors[0, 0] = np.frombuffer(b"1 2\n", dtype=np.float32)[0]
    assert_holds(saved(tmp_path / "v.bin", "binary", vectors), vectors)


@pytest.mark.parametrize(
    "name",
    ["clean.txt", "binary-named-like-gensim-data.gz", "cut-character.bin", "one-table.zip"]
    + ["text.bin.txt"],
)
def test_the_reference_cases(reference, name):
    (relation,) = relin.load_relations(reference / "cases/pairs.csv").values()
    assert relin.fit(relation, reference / "cases" / name).error == pytest.approx(0.1226067)


def test_the_reference_cases_with_other_vectors(reference):
    pairs, folder = reference / "cases/pairs.csv", reference / "cases"
    words = next(iter(relin.load_relations(pairs).values())).words
    expected = load_facebook_vectors(str(folder / "fasttext.bin"))[words]
    np.testing.assert_allclose(relin.load_embedder(folder / "fasttext.bin").embed(words), expected)
    assert relin.diagnose(pairs, folder / "tagged-keys.txt")["unknown"][0] == 1


def test_a_table_in_a_zip_is_chosen_by_its_path(tmp_path, monkeypatch):
    short = saved(tmp_path / "2d.txt", "glove", VECTORS[:, :2])
    path = zipped(tmp_path / "glove.zip", short, saved(tmp_path / "4d.txt", "glove"))
    assert_refused(path, r"several tables: data/2d.txt, data/4d.txt\. .*glove.zip/data/2d.txt")
    assert_refused(path / "data/3d.txt", "Did you mean")
    assert_refused(tmp_path / "glov.zip/data/4d", "No vector file.*Did you mean.*glove.zip")
    assert_refused(zipped(tmp_path / "notes.zip") / "v.txt", "No 'v.txt'")
    assert_holds(path / "data/2d.txt", VECTORS[:, :2])
    assert assert_holds(path / "data/4d.txt").label.model == "glove.zip/data/4d.txt"
    monkeypatch.setenv("RELIN_GLOVE", str(path / "data/4d.txt"))
    assert assert_holds("glove").label.model == "glove.zip/data/4d.txt"


@pytest.mark.parametrize("header", ["", "4 2\n", "\ufeff4 2 \r\n"])
def test_tokens_with_spaces(tmp_path, header):
    text = ". . . 3 4\nthe 1 2\r\n\nat name@domain.com 5 6 \n.\u00a0.\t7\t8"
    (tmp_path / "840B.txt").write_text(header + text, encoding="utf-8")
    words = [". . .", "at name@domain.com", ".\u00a0."]
    assert_holds(tmp_path / "840B.txt", [[3, 4], [5, 6], [7, 8]], words)


@pytest.mark.parametrize("ending", [b"\r", b"\r\n"])
@pytest.mark.parametrize("form", ["glove", "word2vec"])
def test_other_line_endings(tmp_path, form, ending):
    path = saved(tmp_path / "v.txt", form)
    path.write_bytes(path.read_bytes().replace(b"\n", ending))
    assert_holds(path)


@pytest.mark.parametrize("token", [b"null\xc3", b"\xff\x01", b"", b"null"])
@pytest.mark.parametrize("form", FORMATS)
def test_a_broken_or_repeated_token_leaves_the_others_their_vectors(tmp_path, form, token):
    path = saved(tmp_path / "v", form)
    path.write_bytes(path.read_bytes().replace(b"paris", token))
    rows = [1, 2, 3, 0 if token == b"null" else 4]
    assert_holds(path, VECTORS[rows], WORDS[1:])


@pytest.mark.parametrize("header", ["", "2001 2\n"])
@pytest.mark.parametrize("broken", ["bad 0.5", "bad 0.5 0.5 0.5", "bad 0.5 x", "b\nad 0.5 0.5"])
@pytest.mark.parametrize("place", [0, 1500])
def test_even_one_broken_line_is_refused_and_the_advice_works(tmp_path, header, broken, place):
    lines = [f"w{n} {n}.5 1.0\n" for n in range(2000)]
    (tmp_path / "v.txt").write_text(
        "".join([header, *lines[:place], f"{broken}\n", *lines[place:]])
    )
    advice = "delete both it and the file's first line" if header else "delete that line"
    assert_refused(tmp_path / "v.txt", f"line {place + 1 + bool(header)}:.*{advice}")
    (tmp_path / "v.txt").write_text("".join(lines))
    assert_holds(tmp_path / "v.txt", [[0.5, 1], [1999.5, 1]], ["w0", "w1999"])


def test_a_token_may_end_with_a_number_after_a_no_break_space(tmp_path):
    (tmp_path / "v.vec").write_text("2 2\nthe 1 2\nv.\u00a01.5 3 4\n", encoding="utf-8")
    assert_holds(tmp_path / "v.vec", [[3, 4]], ["v.\u00a01.5"])


@pytest.mark.parametrize(("which", "place"), [("first", 0), ("last", 4)])
def test_a_count_beside_each_vector_is_no_dimension(tmp_path, which, place):
    counted = np.insert(VECTORS, place, [900, 41, 40, 7, 2], axis=1)
    np.savez(tmp_path / "v.npz", words=WORDS, vectors=counted)
    for path in [saved(tmp_path / "v.txt", "glove", counted), tmp_path / "v.npz"]:
        assert_refused(path, rf"{which} number \(900, 41, 40, .*\(words, matrix\)")
    assert_holds((WORDS, counted), counted)


def test_the_header_that_pandas_writes_is_no_vector(tmp_path):
    words = [*WORDS[:4], "word"]
    pd.DataFrame(VECTORS, index=words).to_csv(tmp_path / "v.txt", sep="\t", index_label="word")
    assert_holds(tmp_path / "v.txt", VECTORS, words)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nb 3\n", "line 2"),
        ("2 2\na 1 2\nb 3\n", "line 3"),
        ("2 2\na 0,1234 0,5678\nb 0,1234 0,5678\n", "line 2"),
        ("2 1\na 0.25 0.5\nb 0.25 0.5\n", "line 2"),
        ("a 0.1 0.2\nb 0.3 0.4 0.5\n", "line 2"),
        ("3 2\na 1 2\n", "promises 3"),
        ("1 2\na 1 2\nb 1 2\n", "promises 1"),
        ("head,tail\n", "line 1"),
        ("", "holds 0 vectors"),
        pytest.param("a 1 2\n" * 2000 + "b 1", "cut short", id="cut short"),
    ],
)
def test_a_broken_vector_file_is_refused(tmp_path, text, message):
    (tmp_path / "v.txt").write_text(text)
    assert_refused(tmp_path / "v.txt", message)


@pytest.mark.parametrize("packing", PACKINGS)
def test_half_a_download_is_refused(tmp_path, packing):
    path = packed(saved(tmp_path / "v.bin", "binary"), packing)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert_refused(path, "Cannot read")


@pytest.mark.parametrize("name", ["v.kv", "v.model", "v.bin", "v.kv.gz"])
def test_a_pickle_gets_advice_that_works(tmp_path, name):
    keyed().save(str(tmp_path / name))
    assert_refused(tmp_path / name, r"pickle.*in Python.*gensim\.utils\.SaveLoad\.load")
    assert_holds(gensim.utils.SaveLoad.load(str(tmp_path / name)))


@pytest.fixture(scope="module")
def fasttext():
    return FastText([WORDS] * 3, vector_size=8, min_count=1, bucket=50, min_n=4, workers=1)


@pytest.mark.parametrize("packing", PACKINGS)
def test_fasttext_gives_unknown_words_their_subwords(fasttext, tmp_path, packing):
    save_facebook_model(fasttext, str(tmp_path / "v.bin"))
    words = [*WORDS, "parisian", "cafés"]
    assert_holds(packed(tmp_path / "v.bin", packing), fasttext.wv[words], words)


def test_a_fasttext_object_gives_subwords_too(fasttext):
    for table in [fasttext, fasttext.wv]:
        embedder = assert_holds(table, fasttext.wv[["paris", "cafés"]], ["Paris", "cafe\u0301s"])
    assert not embedder.knows("x")  # too short for a subword: gensim gives zeros
    assert embedder.embed(["x"]).all()


def test_fasttext_without_subwords_does_not_know_other_words(tmp_path):
    model = FastText([WORDS], vector_size=8, min_count=1, max_n=0, workers=1)
    save_facebook_model(model, str(tmp_path / "v.bin"))
    assert not assert_holds(tmp_path / "v.bin", model.wv[WORDS]).knows("parisian")


@pytest.mark.parametrize("size", [10, 95, 1900])
def test_half_a_fasttext_file_is_refused(fasttext, tmp_path, size):
    save_facebook_model(fasttext, str(tmp_path / "v.bin"))
    (tmp_path / "v.bin").write_bytes((tmp_path / "v.bin").read_bytes()[:size])
    assert_refused(tmp_path / "v.bin", "Cannot read")


@pytest.mark.parametrize(
    "arrays",
    [
        {"vocab": WORDS, "embeddings": VECTORS, "counts": np.arange(5)},
        {"arr_0": VECTORS, "arr_1": [word.encode() for word in WORDS]},
        dict(zip(WORDS, VECTORS, strict=True)),
    ],
)
def test_npz(tmp_path, arrays):
    np.savez_compressed(tmp_path / "v.npz", **arrays)
    assert_holds(tmp_path / "v.npz")
    assert_holds(packed(tmp_path / "v.npz", ".zip"))
    with np.load(tmp_path / "v.npz") as archive:
        assert_holds(archive)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"words": np.array(WORDS, dtype=object), "vectors": VECTORS}, "pickle.*dtype=str"),
        ({"words": WORDS[1:], "vectors": VECTORS}, "4 words and 5 rows"),
        ({"words": WORDS, "u": VECTORS, "v": VECTORS}, r"one matrix, got words \(5,\), u"),
        ({"vectors": VECTORS}, "one array of words"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "v.npz", **arrays)
    assert_refused(tmp_path / "v.npz", message)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.vocab", "\n".join(WORDS)),
        ("v.txt", "\ufeff" + " \r\n\r\n".join(WORDS) + "\r\n"),
        ("vocab.txt", "".join(f"{word} 12\n" for word in WORDS)),
        ("vocab", "".join(f"{word} {WORDS.index(word)}\n" for word in sorted(WORDS))),
        ("v_words.json", json.dumps(WORDS)),
        ("Vocab.json", json.dumps({word: WORDS.index(word) for word in sorted(WORDS)})),
    ],
)
def test_npy_with_its_word_list(tmp_path, name, text):
    np.save(tmp_path / "v.npy", VECTORS)
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert_holds(tmp_path / "v.npy")
    assert_holds(packed(tmp_path / "v.npy", ".gz"))
    assert_holds(zipped(tmp_path / "v.zip", tmp_path / "v.npy", tmp_path / name) / "data/v.npy")


def test_an_npy_needs_one_word_list_that_fits(tmp_path):
    np.save(path := tmp_path / "v.npy", VECTORS)
    assert_refused(path, "holds no words.*v.vocab")
    (tmp_path / "words.json").write_text("[paris]")
    assert_refused(path, "words.json is not valid JSON")
    (tmp_path / "words.json").unlink()
    np.save(tmp_path / "words.npy", WORDS)
    before = assert_holds(path).label
    (tmp_path / "v.vocab").write_text("\n".join(WORDS[1:]) + "\n\n", encoding="utf-8")
    assert_refused(path, "with v.vocab: .*4 words and 5 rows")
    (tmp_path / "v.vocab").write_text("\n".join(reversed(WORDS)), encoding="utf-8")
    assert assert_holds(path, VECTORS[::-1]).label.revision != before.revision
    shutil.copy(tmp_path / "v.vocab", tmp_path / "v.words")
    assert_refused(path, "v.vocab and v.words")
    np.save(path, {"paris": VECTORS[0]})
    assert_refused(path, "pickle")


def test_an_array_that_is_saved_over_keeps_the_vectors_that_were_loaded(tmp_path):
    np.save(tmp_path / "v.npy", [[0.5, 1.5], [2.5, 0.25]])
    (tmp_path / "v.vocab").write_text("cat\ndog\n")
    embedder = relin.load_embedder(tmp_path / "v.npy")
    np.save(tmp_path / "v.npy", np.zeros((2, 2)))
    assert embedder.embed(["dog"]).tolist() == [[2.5, 0.25]]
