"""Each kind of model gives the vectors of the library that defines it, or a clear error."""

import json

import numpy as np
import pytest
import torch
import transformers
from tiny_models import BYTES, SIZES, TEXTS, edit_json, saved, states_of, train_sentencepiece

import relin

WORDS = ["cat", "dog", "a much longer text"]
VISION = SIZES | {"image_size": 8, "patch_size": 4}
T5_IDS = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
T5 = {"vocab_size": 140, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}


def assert_embeds(folder, texts, expected, **options):
    found = relin.load_embedder(folder, **options).embed(texts)
    np.testing.assert_allclose(found, np.array(expected), atol=1e-5)


def test_t5_with_only_a_sentencepiece_file(tmp_path):
    model = saved(tmp_path, transformers.T5EncoderModel, transformers.T5Config(**T5))
    pieces = train_sentencepiece(tmp_path / "spiece.model", **T5_IDS)
    expected = [states_of(model, [*pieces.encode(w), 1])[-1][:-1].mean(0) for w in WORDS]
    assert_embeds(tmp_path, WORDS, expected)
    # This vocabulary has "</s>" as an ordinary piece too.
    spelled = [pieces.piece_to_id(piece) for piece in ["▁", "<", "/", "s", ">"]]
    assert_embeds(tmp_path, ["</s>"], [states_of(model, [*spelled, 1])[-1][:-1].mean(0)])


def test_llama_with_only_a_sentencepiece_file(tmp_path):
    config = transformers.LlamaConfig(vocab_size=40, **SIZES)
    model = saved(tmp_path, transformers.LlamaModel, config)
    pieces = train_sentencepiece(tmp_path / "tokenizer.model", model_type="bpe")
    expected = [states_of(model, pieces.encode(w, add_bos=True))[-1][1:].mean(0) for w in WORDS]
    assert_embeds(tmp_path, WORDS, expected)


@pytest.mark.filterwarnings("error")
def test_marian(tmp_path):
    config = transformers.MarianConfig(
        **dict.fromkeys(["encoder_layers", "encoder_attention_heads"], 2),
        **dict.fromkeys(["decoder_layers", "decoder_attention_heads"], 1),
        **dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 16),
        **dict.fromkeys(["pad_token_id", "decoder_start_token_id"], 0),
        vocab_size=40,
    )
    encoder = saved(tmp_path, transformers.MarianMTModel, config).model.encoder
    for side in ("target", "source"):
        pieces = train_sentencepiece(tmp_path / f"{side}.spm", **T5_IDS)
    vocabulary = {pieces.id_to_piece(n): n for n in range(len(pieces))}
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    expected = [states_of(encoder, [*pieces.encode(w), 1])[-1][:-1].mean(0) for w in WORDS]
    assert_embeds(tmp_path, WORDS, expected)

    start, size = len(pieces.encode("the")), len(pieces.encode("cat"))
    state = states_of(encoder, [*pieces.encode("the cat jumps"), 1])[-1]
    assert_embeds(tmp_path, ["cat"], [state[start : start + size].mean(0)], template="the {} jumps")


def test_clip_gives_its_text_features_or_its_token_states(tmp_path, tiny):
    text = SIZES | BYTES | {"projection_dim": 6}
    config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=6)
    model = saved(tmp_path, transformers.CLIPModel, config, tiny)
    encode = transformers.AutoTokenizer.from_pretrained(tiny).encode

    @torch.no_grad()
    def features(text):
        return model.text_projection(model.text_model(torch.tensor([encode(text)])).pooler_output)[
            0
        ].numpy()

    assert_embeds(tmp_path, TEXTS, [features(text) for text in TEXTS])
    assert_embeds(tmp_path, ["cat"], [features("a cat.")], pooling="own", template="a {}.")
    state = states_of(model.text_model, encode("cat"))[1]
    assert_embeds(tmp_path, ["cat"], [state[1:-1].mean(0)], layer=1)
    assert relin.load_embedder(tmp_path, layer=1).label.options == "raw token states, pooling=mean"


@pytest.mark.parametrize(
    ("name", "field"),
    [("CLIPTextModel", "pooler_output"), ("CLIPTextModelWithProjection", "text_embeds")],
)
def test_clips_text_side_alone(tmp_path, tiny, name, field):
    config = transformers.CLIPTextConfig(**SIZES, **BYTES, projection_dim=6)
    model = saved(tmp_path, getattr(transformers, name), config, tiny)
    ids = transformers.AutoTokenizer.from_pretrained(tiny)("cat", return_tensors="pt").input_ids
    assert_embeds(tmp_path, ["cat"], model(ids)[field].detach().numpy())


@pytest.mark.parametrize("inputs", [["input_ids"], ["input_ids", "attention_mask"]])
def test_siglip_reads_texts_padded_as_in_training(tmp_path, inputs):
    text = SIZES | BYTES | {"max_position_embeddings": 32}
    config = transformers.SiglipConfig(text_config=text, vision_config=VISION)
    model = saved(tmp_path, transformers.SiglipModel, config)
    train_sentencepiece(tmp_path / "spiece.model", **T5_IDS)
    tokenizer = transformers.SiglipTokenizer(str(tmp_path / "spiece.model"), model_max_length=32)
    tokenizer.save_pretrained(tmp_path)
    edit_json(tmp_path / "tokenizer_config.json", model_input_names=inputs)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    padded = tokenizer(WORDS, padding="max_length", return_tensors="pt")
    assert list(padded) == inputs
    with torch.no_grad():
        assert_embeds(tmp_path, WORDS, model.text_model(**padded).pooler_output.numpy())
        first = model.text_model(**padded).last_hidden_state[:, 0].numpy()
    assert_embeds(tmp_path, WORDS, first, pooling="first")


@pytest.mark.parametrize(("name", "width"), [("DPRQuestionEncoder", 0), ("DPRContextEncoder", 6)])
def test_dpr(tmp_path, tiny, name, width):
    config = transformers.DPRConfig(**SIZES, **BYTES, projection_dim=width)
    model = saved(tmp_path, getattr(transformers, name), config, tiny)
    ids = transformers.AutoTokenizer.from_pretrained(tiny)("cat", return_tensors="pt").input_ids
    with torch.no_grad():
        output = model(ids, output_hidden_states=True)
    assert_embeds(tmp_path, ["cat"], output.pooler_output.numpy())
    assert_embeds(tmp_path, ["cat"], output.hidden_states[1][:, 1:-1].mean(1).numpy(), layer=1)


@pytest.mark.parametrize("kind", ["funnel", "canine"])
def test_models_that_merge_tokens_are_refused(tmp_path, kind):
    transformers.AutoConfig.for_model(kind).save_pretrained(tmp_path)
    with pytest.raises(relin.RelinError, match=f"cannot run .*'{kind}' merges tokens"):
        relin.load_embedder(tmp_path).embed(["cat"])


def test_a_model_that_reads_no_text_is_refused(tmp_path, tiny):
    saved(tmp_path, transformers.ViTModel, transformers.ViTConfig(**VISION), tiny)
    with pytest.raises(relin.RelinError, match="cannot run .* tokens alone"):
        relin.load_embedder(tmp_path).embed(["cat"])


def test_a_model_without_tokenizer_files_is_refused(tmp_path):
    saved(tmp_path, transformers.BertModel, transformers.BertConfig(**SIZES, **BYTES))
    with pytest.raises(relin.RelinError, match="Cannot load the model"):
        relin.load_embedder(tmp_path).embed(["cat"])
