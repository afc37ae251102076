"""Tiny decoders with a tokenizer of whole words, and a plain way to run them as an oracle."""

import numpy as np
import tokenizers
import torch
import transformers

import relin
from relin.decoding.maps import frame_of

PROMPT = "the {} likes a"
PAIRS = [(f"h{n}", f"t{n % 6}") for n in range(30)]
#: What the trained decoder knows.
LIKES = relin.Relation("likes", PAIRS, prompts=[PROMPT])
EXAMPLES = frame_of(LIKES, None, 5, 0).examples
WORDS = ["<s>", "<unk>", "the", "likes", "a", "is", "big", *LIKES.words]

GROUPED = {"intermediate_size": 32, "num_key_value_heads": 2, "head_dim": 4}
SIZES = {
    "gpt2": {},
    "llama": GROUPED,
    "gpt_neox": {"intermediate_size": 32, "rotary_pct": 0.5},
    "qwen3": GROUPED,
    "gemma": GROUPED,
    "gemma2": GROUPED | {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0},
    "gemma3_text": GROUPED | {"sliding_window": 10},  # shorter than a prompt
    "opt": {
        "ffn_dim": 32,
        "word_embed_proj_dim": 8,
        "do_layer_norm_before": False,
        "init_std": 0.3,
    },
    "bloom": {},  # its attention is its own, and its blocks return tuples
}


def random_decoder(folder, kind="gpt2", seed=0, **changes):
    """Its weights are large, so that it is far from linear."""
    vocabulary = {word: n for n, word in enumerate(WORDS)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", unk_token="<unk>"
    ).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 4}
    sizes |= {"vocab_size": len(WORDS), "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    sizes |= {"max_position_embeddings": 64, "initializer_range": 0.3} | SIZES[kind] | changes
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    model.save_pretrained(folder)
    return model.eval()


def trained_decoder(folder):
    """A GPT-2 that has learnt LIKES, after EXAMPLES."""
    model = random_decoder(folder, hidden_size=32, num_hidden_layers=2, initializer_range=0.05)
    ids = torch.tensor([ids_of(EXAMPLES, head) for head, _ in PAIRS])
    tails = torch.tensor([WORDS.index(tail) for _, tail in PAIRS])
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    for step in range(400):
        logits = model(ids).logits[:, -1]
        if step >= 80 and (logits.argmax(-1) == tails).all():
            break
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits, tails).backward()
        optimiser.step()
    model.save_pretrained(folder)
    return folder


def ids_of(examples, head):
    before = " ".join(f"{PROMPT.format(h)} {t}" for h, t in examples)
    return [WORDS.index(word) for word in f"<s> {before} {PROMPT.format(head)}".split()]


class Plain:
    """Run a whole text with nothing shared or skipped, and blocks that are found by their name."""

    def __init__(self, folder, dtype=torch.float32):
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, attn_implementation="eager", dtype=dtype
        ).requires_grad_(False)
        modules = self.model.named_modules()
        (self.blocks,) = (module for name, module in modules if name.endswith((".h", ".layers")))

    def run(self, examples, head, layer, state=None):
        """s, z and the logits, with `state` in place of s."""
        ids, seen = torch.tensor([ids_of(examples, head)]), {}

        def insert(_, arguments):
            hidden = arguments[0].clone()
            if state is not None:
                hidden[0, -3] = torch.as_tensor(state)
            return hidden, *arguments[1:]

        def keep(_, __, output):
            seen["z"] = (output[0] if isinstance(output, tuple) else output)[0, -1]

        with (
            self.blocks[layer].register_forward_pre_hook(insert),
            self.blocks[-1].register_forward_hook(keep),
        ):
            output = self.model(ids, use_cache=False, output_hidden_states=True)
        return output.hidden_states[layer][0, -3], seen["z"], output.logits[0, -1]

    def jacobian(self, examples, head, layer):
        state, _, _ = self.run(examples, head, layer)
        return torch.autograd.functional.jacobian(
            lambda s: self.run(examples, head, layer, s)[1], state, vectorize=True
        ).numpy()

    def affine(self, examples, layer):
        weights, biases = [], []
        for head, _ in examples:
            others = [pair for pair in examples if pair[0] != head]
            s, z, _ = self.run(others, head, layer)
            weights.append(self.jacobian(others, head, layer))
            biases.append(z.numpy() - weights[-1] @ s.numpy())
        return np.mean(weights, axis=0), np.mean(biases, axis=0)

    def decode(self, final):
        """GPT-2's logits for a z."""
        return self.model.lm_head(self.model.transformer.ln_f(torch.as_tensor(final).float()))
