import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import relin
from helpers import THREE, one_to_one, random_vectors
from planted import FORMS, SHAPES, curved_step, named, planted, planted_on
from relin.cli import main

PLURALS = relin.load_relations("extension")["I01"]
SUFFIXED = relin.Relation("suffixed", [(head, f"{head}zorp") for head in PLURALS.heads])


def verdicts_of(cases, vocabulary=None):
    """Of planted relations, each under the same words."""
    found = []
    for relation, planted_vectors in cases:
        same = one_to_one(len(relation.pairs))
        words = [word for pair in same.pairs for word in pair]
        vectors = dict(zip(words, planted_vectors.values(), strict=True)) | (vocabulary or {})
        found.append(relin.diagnose(same, vectors, control_seeds=1, curves=True)["verdict"][0])
    return pd.Series(found)


@pytest.fixture(scope="module")
def on_real_heads(glove100):
    """Gives the verdicts of a form that is planted on GloVe vectors, among 2,000 other words."""
    table = relin.load_embedder(glove100)
    vectors = np.random.default_rng(0).permutation(table.embed(table.vocabulary()))
    vectors -= vectors.mean(axis=0)
    vocabulary = {f"w{n}": vector for n, vector in enumerate(vectors[:2000])}

    main_directions = np.linalg.svd(vectors[:2000], full_matrices=False)[2][:3]

    def case(form, seed, noise):
        heads = vectors[2000 + 400 * seed :]
        if form == "curved step":
            return curved_step(heads[:400], main_directions, seed, noise)
        return planted_on(heads[:100], form, seed, noise)

    def verdicts(form, seeds, noise):
        return verdicts_of((case(form, seed, noise) for seed in seeds), vocabulary)

    return verdicts


@pytest.mark.parametrize("form", FORMS)
def test_a_planted_form_gets_its_own_verdict(form):
    assert list(verdicts_of([planted(form)])) == [form]


def test_a_curve_is_fitted_only_on_request():
    row = relin.diagnose(*planted("nonlinear")).iloc[0]
    assert row["verdict"] not in FORMS and np.isnan(row["nonlinear_hits"])


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_planted_form_gets_its_own_verdict_in_most_seeds(form, on_real_heads):
    gaussian = verdicts_of(planted(form, seed) for seed in range(40))
    real = on_real_heads("curved step" if form == "nonlinear" else form, range(10), 0.3)
    for found in [gaussian, real]:
        print(f"{form}: {Counter(found)}")
        assert (found == form).mean() >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("noise", [1.5, 4])
@pytest.mark.parametrize("form", FORMS)
def test_a_weak_signal_seldom_gets_a_form_that_was_not_planted(form, noise, on_real_heads):
    gaussian = verdicts_of(planted(form, seed, noise=noise) for seed in range(20))
    for found in [gaussian, on_real_heads(form, range(10), noise)]:
        print(f"{form}, noise {noise}: {Counter(found)}")
        assert found.isin(set(FORMS) - {form}).mean() <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "layers", "seeds"),
    [*((shape, 1, 100) for shape in SHAPES), ("one-to-one", 13, 40), ("one common tail", 13, 40)],
)
def test_noise_seldom_gets_a_verdict(shape, layers, seeds):
    relation = relin.Relation("r", SHAPES[shape](100 if layers == 1 else 50))
    found = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        noise = {word: rng.standard_normal((layers, 32)) for word in relation.words}
        found.append(relin.diagnose(relation, noise, control_seeds=1)["verdict"][0])
    print(f"{shape}, {layers} layers: {Counter(found)}")
    assert np.mean(np.array(found) != "undetected") <= 0.05


@pytest.mark.parametrize("twins", ["one vector", "nearly one", "one vector, other letters"])
def test_pairs_repeated_in_another_spelling_count_once(twins):
    relation = one_to_one(40)
    vectors, respell = random_vectors(relation, 16), "{}'".format if "," in twins else str.upper
    repeated = [*relation.pairs, *(tuple(map(respell, pair)) for pair in relation.pairs)]
    copies = {respell(w): vector + 1e-3 * (twins == "nearly one") for w, vector in vectors.items()}
    row = relin.diagnose(relin.Relation("r", repeated), vectors | copies).iloc[0]
    assert (row["verdict"], row["heads"]) == ("undetected", 40)
    assert row["hits_high"] == relin.diagnose(relation, vectors)["hits_high"][0]
    assert "left out 40 of its pairs" in row["note"]


def test_related_words_of_two_kinds_are_only_associated():
    """A clear step, but too much noise to find any one tail."""
    relation, vectors = planted("offset", noise=4)
    rng = np.random.default_rng(0)
    step = np.mean([vectors[tail] - vectors[head] for head, tail in relation.pairs], axis=0)
    crowd = {f"w{n}": step + 4 * rng.standard_normal(24) for n in range(3000)}
    table = relin.diagnose(relation, vectors | crowd)
    assert table["verdict"][0] == "associated" and table["hits"][0] < 0.15
    assert "no rule is shown to find one from the other" in relin.describe(table)[0]


def test_a_short_step_that_finds_most_tails_is_an_offset():
    """Each head has a rival word as near as its tail, and only the step tells the two apart."""
    rng = np.random.default_rng(0)
    heads, blur, rivals_blur = rng.standard_normal((3, 100, 200))
    step = 0.18 * rng.standard_normal(200)
    relation, vectors = named("r", heads, heads + step + blur)
    rivals = {f"w{n}": vector for n, vector in enumerate(heads - step + rivals_blur)}
    row = relin.diagnose(relation, vectors | rivals).iloc[0]
    assert row["explained"] < 0.05 and row["offset_hits"] > row["similarity_hits"] + 0.2
    assert row["verdict"] == "offset"


def test_a_tail_that_nearly_all_heads_share_earns_no_form():
    relation = relin.Relation("r", SHAPES["one common tail"](100))
    vectors = random_vectors(relation, 32)
    vectors |= {head: vectors[head] + 0.3 * vectors[tail] for head, tail in relation.pairs}
    row = relin.diagnose(relation, vectors).iloc[0]
    assert row["verdict"] not in FORMS
    assert row["hits"] > 0.9 and row["blind_hits"] == pytest.approx(0.95)


def test_the_sentence_gives_the_hits_and_its_doubts():
    table = relin.diagnose(*planted("offset")).assign(title="r", similarity_hits=0.34)
    assert table["stability"][0] > 0.9
    (text,) = relin.describe(table.assign(hits=0.57, easy=False, over_spelling_hits_low=0.1))
    assert text == (
        "r in vectors: an offset. An offset finds the right word for 57 of 100 new heads; the "
        "nearest word does for 34, and always answering the same for 0."
    )
    (text,) = relin.describe(table.assign(hits=0.2, stability=0.5, runner_up="linear"))
    assert "an offset or a matrix." in text and "That is weak." in text
    assert "not shown to beat spelling" in text and "The test was easy" in text
    (text,) = relin.describe(table.assign(over_spelling_hits_low=0.1, over_tokens_hits_low=-0.01))
    assert "not shown to beat random vectors for the words’ pieces." in text


def test_a_verdict_near_a_threshold_is_unstable():
    tables = [relin.diagnose(*planted("linear", size=40, noise=noise)) for noise in (0.1, 1.1, 1.2)]
    clear, *near = (table.iloc[0] for table in tables)
    assert clear["stability"] > 0.95 > 0.85 > min(row["stability"] for row in near)
    assert {row["runner_up"] for row in near} <= {"linear", "associated"}


def test_a_stored_table_of_verdicts_is_still_described():
    """That of the last release had more columns, and one before it had no hits."""
    table = relin.diagnose(*planted("offset")).assign(auc=1.0, heads_needed=None)
    stored = pd.read_csv(io.StringIO(relin.to_csv(table)))
    assert list(relin.describe(stored)) == list(relin.describe(table))
    with pytest.raises(relin.RelinError, match="Run diagnose again"):
        relin.describe(stored.drop(columns="hits"))


def test_shared_tails_do_not_lift_similarity_to_an_offset():
    relation = relin.Relation("r", SHAPES["many-to-one"](60))
    vectors = random_vectors(relation, 200)
    vectors |= {head: vectors[head] + vectors[tail] for head, tail in relation.pairs}
    assert relin.diagnose(relation, vectors)["verdict"][0] == "similarity"


class RandomPieces:
    """The mean of a random vector for each three letters. It knows nothing but its tokens."""

    def tokens(self, texts):
        return [[text[n : n + 3] for n in range(0, len(text), 3)] for text in texts]

    def embed(self, texts):
        table = relin.load_embedder("random:64")
        return np.array([table.embed(tokens).mean(axis=0) for tokens in self.tokens(texts)])


def test_what_the_tokens_give_away_gets_the_verdict_tokens():
    row = relin.diagnose(SUFFIXED, RandomPieces()).iloc[0]
    assert row["verdict"] == "tokens"
    assert min(row["linear_hits"], row["tokens_hits"], row["spelling_hits"]) > 0.3


def test_spelling_and_tokens_are_controls_with_paired_intervals():
    controls = ["spelling", "tokens"]
    word_by_word = random_vectors(PLURALS, 64)
    row, ocs = relin.score(
        PLURALS, word_by_word, ["heldout", "ocs"], controls=controls
    ).itertuples()
    assert row.spelling > 0.97
    assert row.tokens == pytest.approx(0.5, abs=0.12)
    assert row.over_spelling_low < row.value - row.spelling < row.over_spelling_high < 0
    assert row.over_tokens_low < 0 < row.over_tokens_high
    assert ocs.spelling > 0 and np.isnan(ocs.over_spelling_low)
    relation, vectors = planted("linear", size=60, dim=8)
    assert relin.score(relation, vectors, "heldout", controls="tokens")["over_tokens_low"][0] > 0.3


def test_a_transformers_tokens_are_its_tokenizers(tiny):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    for options, text, part in [
        ({}, "cat", slice(None)),
        ({"leading_space": True, "special_tokens": "pooled"}, " cat", slice(None)),
        ({"pooling": "last", "template": "A {}."}, "cat", slice(2, None)),
    ]:
        expected = tokenizer(text, add_special_tokens=False).input_ids[part]
        for _ in ["computed", "cached"]:
            assert relin.load_embedder(tiny, **options).tokens(["cat"]) == [expected]


def test_words_are_read_as_in_text_unless_an_option_says_otherwise(tiny):
    capitals = relin.load_relations("extension").select("E01").sample(20)
    written = capitals.as_written()["E01"]
    for options, relation, layers, label in [
        ({}, written, [0, 1, 2], "leading_space=True"),
        ({"layer": 1, "leading_space": False, "as_written": False}, capitals["E01"], [1], ""),
    ]:
        row = relin.diagnose(capitals, tiny, details=True, **options).iloc[0]
        assert (list(row["hits_by_layer"]["linear"]), row["options"]) == (layers, label)
        assert set(row["pairs"]) == set(relation.pairs)
        reading = {"layer": row["layer"], "leading_space": not options}
        plain = relin.load_embedder(tiny, **reading)
        words = [*relation.words, *plain.vocabulary()]
        again = relin.diagnose(relation, (words, plain.embed(words)), as_written=False)
        assert again["similarity_hits"][0] == row["hits_by_layer"]["similarity"][row["layer"]]


def test_a_small_relation_is_told_how_many_heads_it_needs():
    table = relin.diagnose([THREE, one_to_one(20), one_to_one(200, "large")], "random:8")
    assert list(table["verdict"]) == ["too few", "undetected", "undetected"]
    few, small, large = relin.describe(table)
    assert "too few" in few
    assert "It has 20 heads" in small and "takes about 90" in small
    assert "takes about" not in large


def test_a_table_that_knows_no_word_gets_no_verdict():
    (text,) = relin.describe(relin.diagnose(one_to_one(20), {"other": [1.0, 2.0]}))
    assert "no verdict" in text and "'other'" in text


def test_the_command_gives_words_a_table_and_a_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    relation, vectors = planted("offset", size=40)
    pd.DataFrame(relation.pairs, columns=["head", "tail"]).to_csv("shift.csv", index=False)
    lines = (f"{word.replace(' ', '_')} {' '.join(map(str, v))}\n" for word, v in vectors.items())
    (tmp_path / "v.txt").write_text("".join(lines))
    assert (
        main(
            [
                "diagnose",
                "shift.csv",
                "-m",
                "v.txt",
                "--figure",
                "f.pdf",
                "--csv",
                "t.csv",
                "-j",
                "1",
            ]
        )
        == 0
    )
    row = pd.read_csv("t.csv").iloc[0]
    first, _, *lines = capsys.readouterr().out.splitlines()
    assert first.startswith("shift in v.txt: an offset. An offset finds the right word for ")
    assert f"for {40 * row['hits']:g} of 40 new heads" in first
    expected = [[form, f"{row[f'{form}_hits']:.2f}"] for form in [*FORMS[:3], "classifier"]]
    assert [line.split()[:2] for line in lines[:4]] == expected
    assert "  Right: offset 0 h0 → offset 0 t0; " in "\n".join(lines)
    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")
    assert main(["diagnose", "shift.csv", "-m", "random:4", "--csv", "-", "-j", "1"]) == 0
    assert list(pd.read_csv(io.StringIO(capsys.readouterr().out))["verdict"]) == ["undetected"]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["roberta", "openai-community/gpt2"])
def test_real_models_with_no_option(bats, hub, model):
    hub(model)
    relations = relin.load_relations().select(["I07", "E01", "L01", "L02"])
    table = relin.diagnose([*relations.values(), SUFFIXED], model).set_index("relation")
    verdicts, hits = table["verdict"], table["hits"]
    assert verdicts["I07"] == "offset" and hits["I07"] > 0.9
    assert verdicts["E01"] in ("offset", "linear") and hits["E01"] > 0.5
    assert not verdicts[["L01", "L02"]].isin(FORMS).any()
    assert verdicts["suffixed"] == "tokens"
    assert table.loc["E01", ["spelling_hits", "tokens_hits"]].max() < 0.25


@pytest.mark.parametrize(
    ("pairs", "known", "cause"),
    [
        ([(f"h{n}", "t") for n in range(30)], True, "no unrelated pair|same tails"),
        ([(f"h{n}", f"h{n}") for n in range(30)], True, "themselves|itself"),
        ([(f"h{n}", f"t{n}") for n in range(30)], False, "know"),
    ],
)
@pytest.mark.filterwarnings("ignore::relin.RelinWarning")
def test_more_heads_are_not_asked_for_where_they_would_not_help(pairs, known, cause):
    relation = relin.Relation("r", pairs)
    vectors = random_vectors(relation if known else THREE, 8)
    said = relin.describe(relin.diagnose(relation, vectors))
    assert said.str.contains(cause).item() and "takes about" not in said[0]
    assert "too few heads" not in said[0]
