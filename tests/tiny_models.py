"""Small transformer checkpoints of the kinds that users bring, and their states by transformers."""

import io
import json

import sentencepiece
import torch
import transformers

TEXTS = ["cat", "dog", "a much longer text", "é", "cat"]
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 32}
#: For the tokenizer of `helpers.tiny_model`.
BYTES = {"vocab_size": 259, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
SPLIT = {"type": "Split", "pattern": {"Regex": " ?\\w+"}, "behavior": "Isolated", "invert": False}


def states_of(model, ids, **inputs):
    """Every hidden state of these tokens alone."""
    with torch.no_grad():
        output = model.eval()(torch.tensor([ids]), output_hidden_states=True, **inputs)
    every = [*output.hidden_states[:-1], output.last_hidden_state]
    return [state[0].float().numpy() for state in every]


def states(folder, text, special=True, dtype=torch.float32):
    """Every hidden state of one text alone, straight from transformers."""
    model = transformers.AutoModel.from_pretrained(folder, dtype=dtype)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return states_of(model, tokenizer(text, add_special_tokens=special).input_ids)


def saved(folder, model_class, config, tokenizer_from=None):
    """Save a model with random weights, and give it."""
    torch.manual_seed(0)
    model = model_class(config).eval()
    model.save_pretrained(folder)
    if tokenizer_from:
        transformers.AutoTokenizer.from_pretrained(tokenizer_from).save_pretrained(folder)
    return model


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def mistral(folder, tiny, merges=(("a", "B"),)):
    """Save a Mistral whose tokenizer transformers calls wrong. Once mended, it never joins "aB"."""
    sizes = SIZES | BYTES | {"num_key_value_heads": 2, "vocab_size": 100_100}
    saved(folder, transformers.MistralForCausalLM, transformers.MistralConfig(**sizes), tiny)
    edit_json(folder / "config.json", transformers_version="4.50.0")
    core = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = core["model"]["vocab"] | {"aB": 259} | {f"w{n}": n for n in range(260, 100_100)}
    model = core["model"] | {"vocab": vocabulary, "merges": list(merges)}
    steps = {"type": "Sequence", "pretokenizers": [SPLIT, core["pre_tokenizer"]]}  # as Mistral's
    edit_json(folder / "tokenizer.json", model=model, post_processor=None, pre_tokenizer=steps)
    edit_json(folder / "tokenizer_config.json", pad_token="<pad>")
    return folder


def train_sentencepiece(path, **options):
    """Write a SentencePiece model of 40 pieces, and give the library's own reader of it."""
    lines = ["the quick brown fox jumps over a lazy dog", "a cat has much longer text </s> ."]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines * 5),
        model_writer=model,
        vocab_size=40,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    path.write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
