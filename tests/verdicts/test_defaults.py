"""Under default settings a verdict is right, however its model and words are given."""

import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tokenizers
import transformers
from decoders import LIKES, PROMPT, random_decoder
from scipy.stats import ortho_group

import relin
from helpers import ROOT, one_to_one, random_vectors, tiny_model
from planted import planted
from relin.cli import main
from relin.kit import Study, summarise

CAPITALS = relin.load_relations("extension")["E01"].sample(20)
GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base-uncased"
VERBS = """читать писать делать думать знать играть слушать работать гулять бегать плавать летать
    прыгать рисовать искать ждать спать стоять сидеть лежать видеть смотреть любить говорить
    ходить носить возить просить платить строить учить помнить верить звонить дарить варить
    жарить курить ловить готовить"""
RUSSIAN = relin.Relation("past", [(verb, f"{verb[:-2]}л") for verb in VERBS.split()])


@pytest.fixture(scope="module")
def uncased(tmp_path_factory):
    """A small BERT that drops accents, and knows the words cafe0 to cafe39, each also with an s."""
    folder = tmp_path_factory.mktemp("uncased")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "##s"]
    words += [f"cafe{n}" for n in range(40)]
    tokenizer = transformers.BertTokenizer({word: n for n, word in enumerate(words)})
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    transformers.set_seed(0)
    config = transformers.BertConfig(vocab_size=len(words), intermediate_size=64, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("options", [{}, {"layer": 1}, {"pooling": "last"}, {"layer": -1}])
def test_a_model_is_read_alike_however_it_is_passed(tiny, options):
    expected = relin.diagnose(CAPITALS, tiny, **options)
    assert "leading_space=True" in expected["options"][0]
    for model, more in [
        (relin.load_embedder(tiny, **options), {}),
        (relin.load_embedder(tiny), options),
    ]:
        pd.testing.assert_frame_equal(relin.diagnose(CAPITALS, model, **more), expected)
        pd.testing.assert_frame_equal(
            relin.score(CAPITALS, [model, "random:4"], "cosine", **more),
            relin.score(CAPITALS, [tiny, "random:4"], "cosine", **options),
        )
    with pytest.raises(relin.RelinError, match="loaded with pooling='max'"):
        relin.diagnose(CAPITALS, relin.load_embedder(tiny, pooling="max"), pooling="last")


def test_a_model_in_memory_is_read_alike_as_an_embedder(tiny):
    pair = tuple(
        c.from_pretrained(tiny) for c in (transformers.AutoModel, transformers.AutoTokenizer)
    )
    embedder = relin.load_embedder(pair)
    for _ in ["as loaded", "after a change of its weights"]:
        pd.testing.assert_frame_equal(*(relin.diagnose(CAPITALS, m) for m in (embedder, pair)))
        pair[0].get_input_embeddings().weight.data.normal_()


@pytest.mark.parametrize("wrap", [str, relin.load_embedder])
def test_a_ranker_is_the_verdicts_rule_in_its_layer(tiny, wrap):
    plurals = relin.load_relations("extension")["I01"]
    row, ranker = relin.diagnose(plurals, tiny).iloc[0], relin.Ranker(plurals, wrap(tiny))
    assert (ranker.verdict, ranker.label.layer) == (row["verdict"], row["layer"])
    assert ranker.options["leading_space"] and ranker.options["layer"] == row["layer"]
    assert relin.Ranker(CAPITALS, tiny).relation == CAPITALS.as_written()


@pytest.mark.slow
def test_the_readmes_pairs_get_one_answer(hub):
    past = relin.load_relations(ROOT / "book/past.csv")["past"]
    row = relin.diagnose(past, hub("roberta")).iloc[0]
    assert (row["verdict"], row["layer"], round(60 * row["hits"])) == ("offset", 0, 56)
    ranker = relin.Ranker(past, "roberta")
    assert (ranker.form, ranker.label.layer) == ("offset", 0)
    assert ranker.rank("hire", ["hires", "hired", "hiring"])["tail"][0] == "hired"


def test_a_studys_last_layer_is_the_last(tiny):
    for layer, expected in [(-1, [-1]), (None, [0, 1, 2])]:
        row = Study(CAPITALS, tiny, layer=layer).diagnose(jobs=1).iloc[0]
        assert list(row["hits_by_layer"]["linear"]) == expected


def test_each_prompt_gets_a_row_with_its_text(tmp_path, capsys):
    random_decoder(tmp_path / "m")
    pd.DataFrame(LIKES.pairs, columns=["head", "tail"]).to_csv(tmp_path / "p.csv", index=False)
    command = ["diagnose", str(tmp_path / "p.csv"), "-m", str(tmp_path / "m"), "--csv", "-"]
    command += ["--prompt", PROMPT, "--prompt", "big {}"]
    assert main([*command, "--template", "prompt"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert [re.search("template=(.*);", text)[1] for text in table["options"]] == [PROMPT, "big {}"]
    alone = relin.diagnose(replace(LIKES, prompts=["big {}"]), tmp_path / "m", template="prompt")
    assert table["explained"][0] != table["explained"][1] == pytest.approx(alone["explained"][0])
    assert main(command) == 1 and "--template prompt" in capsys.readouterr().err


def test_nearest_says_what_it_searched(tmp_path):
    random_decoder(tmp_path)
    with pytest.warns(relin.RelinWarning, match="words of one token"):
        relin.Ranker(LIKES, tmp_path, layer=1).nearest("h1")


def test_the_counts_agree_with_the_examples():
    """Some heads are found in one split into folds, and not in the other."""
    halves = 0
    for seed in range(12):
        table = relin.diagnose(*planted("offset", seed, 50, noise=1.2), details=True)
        found = float(re.search(r"([\d.]+) of 50 new", relin.describe(table)[0])[1])
        guesses = pd.DataFrame(table["guesses"][0])
        assert found == guesses["hits"].sum() and (found == 50) == guesses["right"].all()
        halves += found % 1 > 0
    assert halves


@pytest.mark.parametrize("missing", [1, 10])
def test_pairs_with_a_word_that_the_vectors_lack_are_left_out(missing):
    relation, vectors = planted("offset", size=50, noise=0.1)
    for tail in relation.tails[:missing]:
        del vectors[tail]
    table = relin.diagnose(relation, vectors)
    row = table.iloc[0]
    assert (row["verdict"], row["hits"], row["heads_asked"]) == ("offset", 1, 50 - missing)
    assert f"left out {missing} of its 50 pairs" in relin.describe(table)[0]
    assert row["unknown"] == pytest.approx(missing / 100)
    ranker = relin.Ranker(relation, vectors)
    assert ranker.relation.pairs == relation.pairs[missing:]
    with pytest.raises(relin.RelinError, match="does not know 'absent'"):
        ranker.rank("absent")


def test_a_candidate_with_a_tails_tokens_is_dropped_however_it_was_rounded(uncased, cache):
    """The batch rounds a vector. Here each word's is rounded in a way of its own."""

    class Rounding:
        def __init__(self, model):
            self.model = model

        def __getattr__(self, name):
            if name == "label":
                raise AttributeError(name)
            return getattr(self.model, name)

        def embed(self, texts):
            noise = relin.load_embedder("random:64").embed(texts)
            return self.model.embed(texts) * (1 + 1e-7 * noise)

    relation = relin.Relation("r", [(f"café{n}s", f"café{n}") for n in range(29)])
    model = relin.load_embedder(uncased, layer=1, leading_space=True)
    exact, rounded = (relin.diagnose(relation, each).iloc[0] for each in (model, Rounding(model)))
    assert exact["candidates"] == rounded["candidates"] == 58 + 11 + 1
    assert exact["hits"] == rounded["hits"] > 0.9


def test_words_that_the_tokenizer_cannot_spell_are_unknown(uncased):
    known = [(f"cafe{n}", f"cafe{n}s") for n in range(20)]
    foreign = [(chr(0x4E00 + n), f"cafe{n} {chr(0x4F00 + n)}") for n in range(20, 30)]
    mixed, none = (
        relin.diagnose(relin.Relation("r", pairs), uncased).iloc[0]
        for pairs in (known + foreign, foreign)
    )
    assert (mixed["heads_asked"], mixed["unknown"]) == (20, pytest.approx(1 / 3))
    assert (none["verdict"], none["unknown"]) == ("too few", 1)
    assert relin.score(relin.Relation("r", known + foreign), uncased)["unknown"][0] > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("model", [GPT2, "google-bert/bert-base-multilingual-cased"])
def test_a_language_whose_words_the_vocabulary_lacks_is_easy(hub, model):
    from wordfreq import top_n_list

    hub(model)
    plain, fair = (
        relin.diagnose(RUSSIAN, model, layer="input", candidates=words, control_seeds=1).iloc[0]
        for words in ([], top_n_list("ru", 15_000))
    )
    assert plain["easy"] and not fair["easy"]
    assert plain["similarity_hits"] > fair["similarity_hits"] + 0.1


@pytest.mark.slow
def test_sentences_without_spaces_are_easy(hub):
    hub(GPT2)
    nouns = "猫 狗 鸟 鱼 马 牛 羊 猪 鸡 鸭 熊 虎"
    pairs = [(f"这只{noun}在房子里睡觉。", f"这只{noun}不在房子里睡觉。") for noun in nouns.split()]
    assert relin.diagnose(relin.Relation("r", pairs), GPT2, layer="input")["easy"][0]


def test_in_the_unembedding_a_tail_is_its_first_token_that_says_something(tmp_path):
    """This tokenizer has a token for each byte, so every word starts with a bare space."""
    folder = tiny_model(tmp_path, "gpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.backend_tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save_pretrained(folder)
    letters = "abcdefghijklабвгдежзийкл"
    relation = relin.Relation("r", [(f"Z{n}", f"{letter}xy") for n, letter in enumerate(letters)])
    row = relin.diagnose(relation, folder, layer=1, tail={"layer": "output"}).iloc[0]
    assert row["heads_asked"] == 24 and row["verdict"] != "too few"
    last_byte = tokenizer("б").input_ids[-1]
    tails = relin.load_embedder(folder, layer="output", leading_space=True)
    np.testing.assert_array_equal(tails.embed(["бxy"])[0], model.lm_head.weight[last_byte].detach())
    years = relin.Relation("r", [(f"Z{n}", f"19{n}") for n in range(24)])
    note = relin.diagnose(years, folder, layer=1, tail={"layer": "output"})["note"][0]
    assert "24 tails have 1 different first token" in note


@pytest.mark.slow
@pytest.mark.parametrize(("heads", "tails", "noise"), [(60, 8, 1.8), (60, 60, 0.8), (80, 80, 1.1)])
def test_a_matrixs_intervals_hold_the_truth(heads, tails, noise):
    """The truth is the mean over draws. None of these cases set the intervals' factors."""
    fixed = np.random.default_rng(7)
    turn, shared = ortho_group.rvs(20, random_state=fixed), fixed.standard_normal((tails, 20))
    rows = []
    for seed in range(300):
        rng = np.random.default_rng([seed, heads])
        own = shared if tails < heads else rng.standard_normal((tails, 20))
        of_head = rng.integers(tails, size=heads) if tails < heads else range(heads)
        relation = relin.Relation("r", [(f"h{n}", f"t{tail}") for n, tail in enumerate(of_head)])
        vectors = {f"t{n}": vector for n, vector in enumerate(own)}
        vectors |= {
            h: (vectors[t] + noise * rng.standard_normal(20)) @ turn for h, t in relation.pairs
        }
        rows.append(relin.diagnose(relation, vectors, seed=seed, control_seeds=1))
    table = pd.concat(rows)
    hits, lead = table["hits"], table["hits"] - table["blind_hits"]
    holds_hits = ((table["hits_low"] <= hits.mean()) & (hits.mean() <= table["hits_high"])).mean()
    holds_lead = ((lead - lead.mean()).abs() <= lead - table["over_blind_hits_low"]).mean()
    print(f"{heads} heads, {tails} tails: hits {holds_hits:.1%}, lead {holds_lead:.1%}")
    assert holds_hits >= 0.94 and holds_lead >= 0.93


def test_a_relation_past_the_limit_is_refused_and_one_under_it_is_sampled():
    with pytest.raises(relin.RelinError, match="limit is.*--sample"):
        relin.diagnose(one_to_one(10_001), "random:4")
    row = relin.diagnose(one_to_one(6000), "random:4", control_seeds=1).iloc[0]
    assert row["heads"] == 1000 and "a sample of its 6,000 heads" in row["note"]


def test_a_decoder_with_no_start_token_is_refused_until_a_word_comes_first(tmp_path):
    folder = tiny_model(tmp_path, "gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.bos_token = tokenizer.eos_token = None
    model = transformers.AutoModel.from_pretrained(folder, bos_token_id=None)
    with pytest.raises(relin.RelinError, match="no start token.*--template"):
        relin.diagnose(CAPITALS, (model, tokenizer))
    assert len(relin.diagnose(CAPITALS, (model, tokenizer), template="The {}")) == 1


def test_between_two_models_the_head_is_no_candidate():
    relation, vectors = planted("similarity", noise=0.3)
    turn = ortho_group.rvs(24, random_state=0)
    heads = {word: vector @ turn for word, vector in vectors.items()}
    row = relin.diagnose(relation, heads, tail={"model": vectors}).iloc[0]
    assert (row["verdict"], row["candidates"]) == ("linear", 100) and row["hits"] > 0.95
    ranker = relin.Ranker(relation, heads, tail={"model": vectors})
    assert ranker.nearest(relation.heads[0])["tail"][0] == relation.tails[0]


def test_an_embedders_template_is_the_heads_alone_as_a_names_is(tmp_path):
    random_decoder(tmp_path)
    options, tail = {"template": PROMPT, "pooling": "prompt_end"}, {"layer": "output"}
    pd.testing.assert_frame_equal(
        relin.diagnose(LIKES, relin.load_embedder(tmp_path, **options), tail=tail),
        relin.diagnose(LIKES, tmp_path, tail=tail, **options),
    )
    with pytest.raises(relin.RelinError, match="--template prompt"):
        relin.diagnose(LIKES, tmp_path, prompt=PROMPT)
    with pytest.raises(relin.RelinError, match="layer or layers"):
        relin.diagnose(LIKES, relin.load_embedder(tmp_path, layer=1), layers=[0])


def test_a_wrapper_does_not_get_the_verdict_of_what_it_wraps(tmp_path):
    class Wrapper:
        known = set()

        def __getattr__(self, name):
            return getattr(file, name)

        def embed(self, texts):
            return relin.load_embedder("random:24").embed(texts)

    relation, vectors = planted("offset", size=30)
    np.savez(tmp_path / "v.npz", words=list(vectors), vectors=list(vectors.values()))
    file = relin.load_embedder(tmp_path / "v.npz")
    found = [relin.diagnose(relation, model)["verdict"][0] for model in (file, Wrapper(), file)]
    assert found == ["offset", "undetected", "offset"]


@pytest.mark.parametrize("layers", [[0, 1], [1, 0]])
def test_a_constant_layer_hides_nothing_and_a_control_chooses_its_layer_too(layers):
    relation, vectors = planted("offset", size=30)
    stack = {word: np.array([np.ones(24), vector]) for word, vector in vectors.items()}
    same = relin.Control(lambda data: data.vectors, name="same")
    row = relin.diagnose(relation, stack, layers=layers, controls=same).iloc[0]
    assert (row["verdict"], row["layer"], row["same_hits"]) == ("offset", 1, row["linear_hits"])


def test_each_model_gets_a_row_beside_the_same_tails():
    relation, vectors = planted("linear")
    tail = {"model": relin.load_embedder(vectors)}
    table = relin.diagnose(relation, [random_vectors(relation, 24), vectors], tail=tail)
    assert list(table["verdict"]) == ["undetected", "linear"]


def test_candidates_that_the_model_does_not_know_leave_a_test_easy():
    unknown = [f"absent {n}" for n in range(1200)]
    assert relin.diagnose(*planted("offset", size=30), candidates=unknown)["easy"][0]


def test_a_ranker_is_not_fitted_on_words_that_are_their_own_tails():
    relation, vectors = planted("offset", size=30)
    own = random_vectors(one_to_one(20), 24)
    mixed = replace(relation, pairs=(*relation.pairs, *((word, word) for word in own)))
    assert relin.Ranker(mixed, vectors | own).relation.pairs == relation.pairs


def test_a_cached_verdict_warns_again(tmp_path):
    relation, vectors = planted("offset", size=30)
    matrix = np.array(list(vectors.values())) * [100, *[1] * 23]
    np.savez(tmp_path / "v.npz", words=list(vectors), vectors=matrix)
    for _ in ["computed", "cached"]:
        with pytest.warns(relin.RelinWarning, match="of the variance"):
            relin.diagnose(relation, tmp_path / "v.npz")


def test_saved_verdicts_are_summarised_by_their_hits(tmp_path):
    table = relin.diagnose([one_to_one(20, "a"), one_to_one(30, "b")], "random:4")
    relin.to_csv(table, tmp_path / "v.csv")
    assert summarise(tmp_path / "v.csv")["value"].item() == pytest.approx(table["hits"].mean())


def test_words_that_one_layer_cannot_tell_apart_stay_two_words():
    relation, vectors = planted("offset", size=30)
    stack = {word: np.array([vector, vector]) for word, vector in vectors.items()}
    for tail in relation.tails[-10:]:
        stack[tail][0] = 1
    row = relin.diagnose(relation, stack, details=True).iloc[0]
    assert (row["pairs"], row["layer"], row["note"]) == (relation.pairs, 1, "")
