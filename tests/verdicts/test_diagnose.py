import io

import numpy as np
import pandas as pd
import pytest

import relin
from helpers import THREE, one_to_one, random_vectors
from planted import FORMS, SHAPES, planted
from relin.cli import main
from relin.measures.ladder import climb
from relin.scoring.subjects import Lookup, Subject
from relin.verdicts import rules

PLURALS = relin.load_relations("extension")["I01"]
SUFFIXED = relin.Relation("suffixed", [(head, f"{head}zorp") for head in PLURALS.heads])


def verdicts_of(form, seeds):
    """Every seed has the same words, so that the controls are computed once."""
    found, same = [], one_to_one(100)
    for seed in seeds:
        words = [word for pair in same.pairs for word in pair]
        vectors = dict(zip(words, planted(form, seed)[1].values(), strict=True))
        found.append(relin.diagnose(same, vectors, control_seeds=1)["verdict"][0])
    return pd.Series(found)


@pytest.mark.parametrize("form", FORMS)
def test_a_planted_form_gets_its_own_verdict(form):
    assert list(verdicts_of(form, [0])) == [form]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_planted_form_gets_its_own_verdict_in_most_seeds(form):
    share = (verdicts_of(form, range(50)) == form).mean()
    print(f"{form}: {share:.0%}")
    assert share >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("layers", "seeds"), [(1, 200), (13, 60)])
@pytest.mark.parametrize("shape", SHAPES)
def test_noise_is_seldom_detected(shape, layers, seeds):
    """Without the tokens control, which could only turn one false verdict into another."""
    relation = relin.Relation("r", SHAPES[shape](100 if layers == 1 else 50))
    data, found = Subject(relation, Lookup(relin.load_embedder("random:2"))).embedded(), []
    for seed in range(seeds):
        noise = np.random.default_rng(seed).standard_normal((layers, len(relation.words), 32))
        rungs = {name: rung.auc for name, rung in climb(data, noise, seed, 5, False).rungs.items()}
        found.append(rules.verdict(rules.Evidence(rungs, None, None, None)) != "undetected")
    print(f"{shape}, {layers} layers: {np.mean(found):.1%}")
    assert np.mean(found) <= 0.05


def test_shared_tails_do_not_lift_similarity_to_an_offset():
    relation = relin.Relation("r", SHAPES["many-to-one"](60))
    vectors = random_vectors(relation, 200)
    vectors |= {head: vectors[head] + vectors[tail] for head, tail in relation.pairs}
    assert relin.diagnose(relation, vectors)["verdict"][0] == "similarity"


class Untrained:
    """The mean of a random vector for each three letters. It knows nothing but its tokens."""

    def tokens(self, texts):
        return [[text[n : n + 3] for n in range(0, len(text), 3)] for text in texts]

    def embed(self, texts):
        table = relin.load_embedder("random:64")
        return np.array([table.embed(tokens).mean(axis=0) for tokens in self.tokens(texts)])


def test_what_the_tokens_give_away_gets_the_verdict_tokens():
    row = relin.diagnose(SUFFIXED, Untrained()).iloc[0]
    assert row["verdict"] == "tokens"
    assert min(row["linear"], row["tokens"], row["spelling"]) > 0.9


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


def test_the_reading_is_fair_unless_an_option_says_otherwise(tiny):
    capitals = relin.load_relations("extension").select("E01").sample(20)
    fair = relin.diagnose(capitals, tiny, details=True).iloc[0]
    expected = relin.score(
        capitals.as_written(), tiny, "heldout", layers="all", leading_space=True, controls=()
    )
    assert list(fair["by_layer"]["linear"]) == [0, 1, 2]
    assert list(fair["by_layer"]["linear"].values()) == pytest.approx(list(expected["value"]))
    assert (fair["options"], "as written" in fair["source"]) == ("leading_space=True", True)

    own = relin.diagnose(capitals, tiny, layer=1, leading_space=False, as_written=False).iloc[0]
    assert own["linear"] == pytest.approx(relin.score(capitals, tiny, "heldout", layer=1).value[0])
    assert (own["layer"], own["options"]) == (1, "")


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
    first, _, *rungs = capsys.readouterr().out.splitlines()
    assert first.startswith(f"shift in v.txt: an offset. AUC {row['offset']:.2f} [")
    assert f"{row['spelling']:.2f} from spelling and {row['tokens']:.2f} untrained" in first
    assert [line.split()[:2] for line in rungs[:4]] == [[f, f"{row[f]:.2f}"] for f in FORMS]
    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")
    assert main(["diagnose", "shift.csv", "-m", "random:4", "--csv", "-", "-j", "1"]) == 0
    assert list(pd.read_csv(io.StringIO(capsys.readouterr().out))["verdict"]) == ["undetected"]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["roberta", "openai-community/gpt2"])
def test_real_models_know_capitals_and_no_made_up_suffix(bats, hub, model):
    hub(model)
    capitals, suffixed = relin.diagnose(
        [relin.load_relations()["E01"], SUFFIXED], model
    ).itertuples()
    assert (
        min(capitals.linear, capitals.auc) > 0.85 > 0.65 > max(capitals.spelling, capitals.tokens)
    )
    assert (capitals.verdict in ("offset", "linear"), suffixed.verdict) == (True, "tokens")
