"""What a model reads: a decoder's start token, and a template's special tokens."""

import warnings

import numpy as np
import pytest
import transformers
from tiny_models import BYTES, SIZES, edit_json, saved, states_of

import relin
from helpers import tiny_model

START, END = 0, 2


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    """Its tokenizer adds no start token, as GPT-2's does not."""
    return tiny_model(tmp_path_factory.mktemp("decoder"), "gpt2")


def spelled(folder, text):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids


def assert_pools(folder, text, ids, own, **options):
    """The vector of `text` is the mean state of `own` when the model reads `ids`."""
    expected = states_of(transformers.AutoModel.from_pretrained(folder), ids)[-1][own].mean(0)
    found = relin.load_embedder(folder, **options).embed([text])[0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def tokens_of(embedder, text):
    (tokens,) = embedder.weights.network.tokenize([text], embedder.reading)
    return tokens


def test_a_decoders_start_token_is_read_and_not_pooled(decoder):
    cat = spelled(decoder, "cat")
    assert_pools(decoder, "cat", [START, *cat], slice(1, None))
    assert_pools(decoder, "cat", [START, *cat], slice(1, 2), pooling="first")
    assert_pools(decoder, "cat", [START, *cat], slice(None), special_tokens="pooled")
    assert_pools(decoder, "cat", cat, slice(None), special_tokens="none")
    assert_pools(decoder, "cat", [START, *cat], slice(1, None), template="<s>{}")
    with pytest.raises(relin.RelinError, match="opening token sees no text"):
        relin.load_embedder(decoder, pooling="cls").embed(["cat"])


def test_a_decoder_without_attention_gets_one_too(tmp_path, decoder):
    config = transformers.MambaConfig(hidden_size=16, num_hidden_layers=1, **BYTES)
    saved(tmp_path, transformers.MambaModel, config, decoder)
    assert_pools(tmp_path, "cat", [START, *spelled(decoder, "cat")], slice(1, None))


def test_the_end_token_stands_in_for_a_start_token_that_the_model_lacks(tmp_path):
    folder = tiny_model(tmp_path, "llama")
    edit_json(folder / "tokenizer_config.json", bos_token=None)
    edit_json(folder / "config.json", bos_token_id=None)
    assert_pools(folder, "cat", [END, *spelled(folder, "cat")], slice(1, None))


def test_a_chats_turn_marker_starts_a_chat_and_no_other_text(tmp_path):
    folder = tiny_model(tmp_path, "llama")
    for file in folder.glob("tokenizer*.json"):
        text = file.read_text().replace("<s>", "<|im_start|>").replace("</s>", "<|endoftext|>")
        file.write_text(text)
    edit_json(folder / "tokenizer_config.json", chat_template="<|im_start|>{{ messages }}")
    cat = spelled(folder, "cat")
    assert_pools(folder, "cat", [END, *cat], slice(1, None))
    assert_pools(folder, "cat", [START, *cat], slice(1, None), template="<|im_start|>{}")


def test_an_encoder_whose_tokenizer_adds_nothing_gets_nothing(tmp_path, decoder):
    folder = tiny_model(tmp_path, "bert")
    transformers.AutoTokenizer.from_pretrained(decoder).save_pretrained(folder)
    assert_pools(folder, "cat", spelled(folder, "cat"), slice(None))


def test_a_tokenizer_without_offsets_finds_the_word_in_a_template(tmp_path):
    config = transformers.BertConfig(vocab_size=384, **SIZES)
    saved(tmp_path, transformers.BertModel, config)
    (tokenizer := transformers.ByT5Tokenizer()).save_pretrained(tmp_path)
    ids = tokenizer("a <extra_id_0> cat.").input_ids
    assert_pools(tmp_path, "cat", ids, slice(-5, -2), template="a <extra_id_0> {}.")


@pytest.mark.parametrize("text", ["cat", "</s>", "a<s>b"])
def test_special_tokens_are_special_in_a_template_and_text_in_a_word(tiny, text):
    own = spelled(tiny, text)
    ids = [START, *spelled(tiny, "A"), END, *spelled(tiny, ": "), *own, END, END]
    assert_pools(tiny, text, ids, slice(5, -2), template="A</s>: {}</s>")


def test_the_prompts_last_token(decoder, tiny):
    prompt = spelled(tiny, "cat is")
    options = {"template": "{} is", "pooling": "prompt_end"}
    with warnings.catch_warnings():
        warnings.simplefilter("error", relin.RelinWarning)
        assert_pools(decoder, "cat", [START, *prompt], slice(-1, None), **options)
        assert_pools(tiny, "cat", [START, *prompt, END], slice(-2, -1), **options)
        relin.load_embedder(tiny, template="{} is").embed(["cat"])
        relin.load_embedder(decoder, template="It is {}").embed(["cat"])


def test_text_after_the_word_changes_nothing_in_a_decoder_and_a_rerun_says_so_too(decoder):
    for _ in range(2):
        embedder = relin.load_embedder(decoder, template="{} is")
        with pytest.warns(relin.RelinWarning, match="' is' after {} changes nothing.*prompt_end"):
            found = embedder.embed(["cat"])
    assert "network" not in vars(embedder.checkpoint)
    np.testing.assert_allclose(found, relin.load_embedder(decoder).embed(["cat"]), atol=1e-5)


@pytest.mark.slow
def test_robertas_mask(hub):
    embedder = hub("roberta", template="The {} is a <mask>.")
    tokenizer = embedder.weights.network.tokenizer
    assert tokens_of(embedder, "cat").ids == tokenizer("The cat is a <mask>.").input_ids
    tokens = tokens_of(embedder, "<mask>")
    assert tokenizer.convert_ids_to_tokens(tokens.ids) == [
        *["<s>", "The", "Ġ<", "mask", ">", "Ġis", "Ġa", "<mask>", ".", "</s>"]
    ]
    assert np.flatnonzero(tokens.pooled).tolist() == [2, 3, 4]


@pytest.mark.slow
def test_a_chat_template(hub):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = hub(name).weights.network.tokenizer

    def chat(text, **options):
        return tokenizer.apply_chat_template([{"role": "user", "content": text}], **options)

    embedder = hub(name, template=chat("Define {}", tokenize=False))
    assert tokens_of(embedder, "cat").ids == chat("Define cat")["input_ids"]


@pytest.mark.slow
def test_smollm2_knows_countries_languages_after_its_start_token(hub, reference):
    def auc(**options):
        embedder = hub("HuggingFaceTB/SmolLM2-135M-Instruct", leading_space=True, **options)
        table = relin.score(reference / "lre/country_language.json", embedder, "heldout")
        return table["value"].item()

    assert auc(layer=15, special_tokens="none") < 0.65
    assert auc(layer=15) > 0.9


@pytest.mark.slow
def test_gpt2_tells_one_token_words_apart(hub):
    def least_cosine(**options):
        embedder = hub("openai-community/gpt2", layer=4, leading_space=True, **options)
        vectors = embedder.embed(["cat", "run", "blue", "Paris", "seven"])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return (vectors @ vectors.T).min()

    assert least_cosine(special_tokens="none") > 0.999
    assert least_cosine() < 0.7
