"""A sentence-transformers model gives what its `encode` gives, or is labelled otherwise."""

import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer, models
from tiny_models import TEXTS, edit_json, states

import relin

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    """It has all that a plain mean would lose: a pooling, a dense layer, a norm and a prompt."""
    folder = tmp_path_factory.mktemp("sentences") / "sentences"
    torch.manual_seed(0)
    body = models.Transformer(str(tiny), max_seq_length=40)
    body.tokenizer.pad_token = "<pad>"
    modules = [body, models.Pooling(16, "max"), models.Dense(16, 5), models.Normalize()]
    whole = SentenceTransformer(modules=modules, prompts={"q": "Find: "}, default_prompt_name="q")
    whole.save(str(folder), create_model_card=False)
    return folder


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "copy")


def assert_encodes(folder, **options):
    embedder = relin.load_embedder(folder, **options)
    expected = SentenceTransformer(str(folder)).encode(TEXTS)
    np.testing.assert_allclose(embedder.embed(TEXTS), expected, atol=1e-5)
    assert str(embedder.label) == folder.name


@pytest.mark.parametrize(
    "options", [{}, {"layer": "-1", "leading_space": False, "template": "{}"}, {"pooling": "own"}]
)
def test_with_no_option_the_vectors_are_encodes(model, options):
    assert_encodes(model, **options)


@pytest.mark.parametrize(
    ("options", "text", "layer", "label"),
    [
        ({"pooling": "mean"}, "cat", -1, "raw token states, pooling=mean"),
        ({"layer": 2}, "cat", 2, "layer 2, raw token states, pooling=mean"),
        ({"leading_space": True}, " cat", -1, "raw token states, pooling=mean, leading_space=True"),
    ],
)
def test_with_an_option_the_label_says_so(model, tiny, options, text, layer, label):
    embedder = relin.load_embedder(model, **options)
    assert str(embedder.label) == f"sentences ({label})"
    expected = states(tiny, text)[layer][1:-1].mean(0)
    np.testing.assert_allclose(embedder.embed(["cat"])[0], expected, atol=1e-5)


def test_the_own_embedding_and_token_states_do_not_share_a_cache(model, cache):
    relation = relin.Relation("pets", [("cat", "a"), ("dog", "b")])
    table = relin.sweep(relation, model, "ocs", layers=[1, -1, 2], controls=[], jobs=1)
    assert dict(zip(table["layer"], table["dim"], strict=True)) == {1: 16, -1: 5, 2: 16}


def test_the_own_pooling_of_a_filled_template(model):
    embedder = relin.load_embedder(model, pooling="own", template="a {}.")
    assert embedder.label.options == "pooling=own, template=a {}."
    expected = SentenceTransformer(str(model)).encode(["a cat."])
    np.testing.assert_allclose(embedder.embed(["cat"]), expected, atol=1e-5)
    with pytest.raises(relin.RelinError, match="takes no layer"):
        relin.load_embedder(model, pooling="own", layer=1)


def test_a_long_text_is_not_cut(model):
    embedder = relin.load_embedder(model)
    assert embedder.embed(["a" * 32]).shape == (1, 5)
    with pytest.raises(relin.errors.TextRefused, match="41 tokens"):
        embedder.embed(["a" * 33])


def test_a_change_in_a_subfolder_gives_new_vectors(copy):
    old = relin.load_embedder(copy)
    old.embed(TEXTS)
    (copy / "checkpoint-500").mkdir()
    (copy / "checkpoint-500/config.json").write_text("{}")
    assert relin.load_embedder(copy).label == old.label
    models.Dense(16, 5).save(str(copy / "2_Dense"))
    assert_encodes(copy)
    assert relin.load_embedder(copy).label.revision != old.label.revision


def test_a_transformer_in_a_subfolder(copy, tiny):
    files = [path for path in copy.iterdir() if path.is_file()]
    (copy / "0_Body").mkdir()
    for path in files:
        if path.name not in ("modules.json", "config_sentence_transformers.json"):
            path.rename(copy / "0_Body" / path.name)
    modules = copy / "modules.json"
    modules.write_text(modules.read_text().replace('"path": ""', '"path": "0_Body"'))
    assert_encodes(copy)
    found = relin.load_embedder(copy, layer=1).embed(["cat"])[0]
    np.testing.assert_allclose(found, states(tiny, "cat")[1][1:-1].mean(0), atol=1e-5)


def test_a_static_model(tiny, tmp_path):
    table = models.StaticEmbedding(transformers.AutoTokenizer.from_pretrained(tiny), None, 4)
    SentenceTransformer(modules=[table]).save(str(tmp_path), create_model_card=False)
    assert_encodes(tmp_path)
    relation = relin.load_relations("extension")["I01"]
    vectors = SentenceTransformer(str(tmp_path)).encode(list(relation.words))
    found, expected = (relin.diagnose(relation, m) for m in [tmp_path, (relation.words, vectors)])
    np.testing.assert_allclose(
        found[["hits", "explained"]], expected[["hits", "explained"]], atol=0.02
    )
    assert found["tokens_hits"][0] > 0.3 > expected["tokens_hits"][0]


def test_a_sentence_model_with_an_adapter(model, tmp_path):
    whole = SentenceTransformer(str(model))
    whole.add_adapter(peft.LoraConfig(target_modules=["value"], init_lora_weights=False))
    whole.save(str(tmp_path), create_model_card=False)
    found = relin.load_embedder(tmp_path).embed(TEXTS)
    np.testing.assert_allclose(found, whole.encode(TEXTS), atol=1e-5)
    assert not np.allclose(found, relin.load_embedder(model).embed(TEXTS), atol=1e-5)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"num_hidden_layers": 3}, "lacks weights"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
    ],
)
def test_what_the_library_would_make_up_is_refused(copy, file, change, message):
    edit_json(copy / file, **change)
    with pytest.raises(relin.RelinError, match=message):
        relin.load_embedder(copy).embed(["cat"])


def test_half_precision_keeps_the_own_embedding(model):
    half = relin.load_embedder(model, dtype="bfloat16", device_map="cpu")
    assert half.label.options == "dtype=bfloat16"
    expected = SentenceTransformer(str(model), model_kwargs={"dtype": torch.bfloat16})
    np.testing.assert_allclose(half.embed(["cat"]), expected.encode(["cat"]), atol=1e-6)


@pytest.mark.slow
def test_a_published_model(hub):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    found = hub(name).embed(TEXTS)
    np.testing.assert_allclose(found, SentenceTransformer(name).encode(TEXTS), atol=1e-5)
