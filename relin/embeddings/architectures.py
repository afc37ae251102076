"""Every quirk of an architecture. Any model that is not named here is run in the one plain way."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from relin.errors import RelinError

CLIP = ("clip", "clip_text_model")
SIGLIP = ("siglip", "siglip2", "siglip_text_model", "siglip2_text_model")
#: The values of `model_type` whose makers define one vector for a whole text.
WITH_OWN_EMBEDDING = (*CLIP, *SIGLIP, "dpr")
#: Their layers merge neighbouring tokens, and fail on a text as short as a word.
MERGING = ("funnel", "canine")
#: Their hidden states may start after the first block, and have the last with and without the norm.
RECURRENT = ("mamba", "mamba2", "falcon_mamba", "rwkv")
#: transformers mends the rule by which their large tokenizers split a text, if it is asked to.
MISTRALS = ("mistral", "mistral3", "ministral", "pixtral", "voxtral")
#: Their code was moved into transformers, and the makers' checkpoints still ship it. Each has its
#: maker on the hub, and the start of its classes' names.
MOVED = {
    "dbrx": ("databricks", "Dbrx"),
    "deepseek_v2": ("deepseek-ai", "DeepseekV2"),
    "deepseek_v3": ("deepseek-ai", "DeepseekV3"),
    "falcon": ("tiiuae", "Falcon"),
    "jamba": ("ai21labs", "Jamba"),
    "phi": ("microsoft", "Phi"),
    "phi3": ("microsoft", "Phi3"),
    "phimoe": ("microsoft", "PhiMoE"),
    "stablelm": ("stabilityai", "StableLm"),
}
#: Settings that limit how far back a token sees, which a shared prefix does not do.
WINDOWS = ("sliding_window", "attention_chunk_size", "window_size")
#: In the name of a class that has the head that predicts tokens.
PREDICTING = re.compile(r"For\w*LM$|LMHead|DoubleHeads|Generation|PreTraining")

#: Given the states (texts, tokens, d) that enter or leave a block, it returns those to go on with.
Hook = Callable[[Any], Any]


class Traits(NamedTuple):
    """What only running the model can tell."""

    depth: int  #: the number of hidden states
    causal: bool  #: whether a token sees only those before it, as in a decoder


class TextSide(NamedTuple):
    """The part of a model that reads text."""

    model: Any  #: from token ids to hidden states
    own_embedding: Callable[[Any], Any] | None = None  #: from that model's output
    padded: bool = False  #: whether it was trained on texts padded to its full length


def model_class(config: Any, name: str) -> Any:
    import transformers

    if config.model_type in MERGING:
        raise RelinError(
            f"relin cannot run {name!r}: the architecture {config.model_type!r} merges tokens, and "
            "relin needs a state for each. Compute its vectors yourself, and give them as a table."
        )
    if config.model_type in WITH_OWN_EMBEDDING:
        # AutoModel takes every DPR for a question encoder, and drops CLIP's projection.
        for saved in config.architectures or []:
            if saved.endswith(("ContextEncoder", "TextModel", "TextModelWithProjection")):
                return getattr(transformers, saved)
    # A checkpoint's own code may have its model only under a head.
    return getattr(transformers, min(own_models(config), default="AutoModel"))


def own_models(config: Any) -> list[str]:
    """The classes, such as AutoModel, for which a checkpoint ships code of its own."""
    return [name for name in getattr(config, "auto_map", ()) or () if name.startswith("AutoModel")]


def was_moved(reference: str, model_type: str | None, repository: str | None) -> bool:
    """Whether transformers has the very class that a checkpoint names, as "repo--file.Class".

    A like name is not enough: gte-Qwen2 ships a `Qwen2Model` whose tokens see ahead.
    """
    if model_type not in MOVED:
        return False
    maker, start = MOVED[model_type]
    elsewhere, _, name = reference.rpartition("--")
    home = (elsewhere or repository or maker).partition("/")[0]
    is_theirs = re.fullmatch(rf"\w+\.{start}(Config|Model|For\w+)", name)
    return home.casefold() == maker and bool(is_theirs)


def predicting_class(config: Any, name: str, causal: bool) -> Any:
    """The class that has the model's unembedding."""
    import transformers

    if causal:
        return transformers.AutoModelForCausalLM
    if getattr(config, "is_encoder_decoder", False):
        return transformers.AutoModelForSeq2SeqLM
    if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        return transformers.AutoModelForMaskedLM
    raise no_unembedding(name)


def decoder_class(config: Any, name: str) -> Any:
    """The class that predicts the next token."""
    import transformers

    if getattr(config, "is_encoder_decoder", False):
        raise not_a_decoder(name)
    if "AutoModelForCausalLM" in own_models(config):
        return transformers.AutoModelForCausalLM
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText  # a decoder beside an encoder of images
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise not_a_decoder(name)
    return transformers.AutoModelForCausalLM


def not_a_decoder(name: str) -> RelinError:
    return RelinError(
        f"{name!r} is not a decoder. Expected a causal language model, which predicts the next "
        "token, such as openai-community/gpt2. For any other model, use `relin score`."
    )


def is_tied(model: Any) -> bool:
    """Whether the unembedding is the table of token vectors."""
    unembedding = getattr(model.get_output_embeddings(), "weight", None)
    return unembedding is not None and unembedding is model.get_input_embeddings().weight


def no_unembedding(name: str) -> RelinError:
    return RelinError(
        f"{name!r} has no unembedding for the layer 'output'. Expected a model with the head that "
        "predicts tokens. Try the layer 'input'."
    )


def text_side(model: Any) -> TextSide:
    kind = model.config.model_type
    if kind == "dpr":
        encoder = getattr(model, "ctx_encoder", None) or model.question_encoder
        project = getattr(encoder, "encode_proj", _unchanged)
        return TextSide(encoder.bert_model, lambda output: project(output.last_hidden_state[:, 0]))
    if kind in (*CLIP, *SIGLIP):
        project = getattr(model, "text_projection", _unchanged)
        tower = getattr(model, "text_model", model)
        return TextSide(tower, lambda output: project(output.pooler_output), kind in SIGLIP)
    model = model.base_model  # one in memory may have a task's head
    return TextSide(model.encoder if _is_encoder_decoder(model) else model)


def padded(ids: Any, tokenizer: Any, length: int) -> tuple[Any, Any]:
    """Pad texts as in training, and return them with their attention mask."""
    import torch

    gap = (0, length - ids.shape[1])
    sees_padding = "attention_mask" not in tokenizer.model_input_names
    mask = torch.nn.functional.pad(torch.ones_like(ids), gap, value=int(sees_padding))
    return torch.nn.functional.pad(ids, gap, value=tokenizer.pad_token_id), mask


def is_unused(weight: str, model: Any) -> bool:
    """Whether a checkpoint may lack this weight, since no vector depends on it."""
    kind = model.config.model_type
    if kind in (*CLIP, *SIGLIP):
        return weight.startswith(("vision_model.", "visual_projection.", "logit_"))
    if kind == "marian" and "embed_positions" in weight:  # sines, which are computed
        return True
    return "pooler" in weight or (_is_encoder_decoder(model) and weight.startswith("decoder."))


def start_token(tokenizer: Any, config: Any, special: Mapping[int, Any]) -> int | None:
    """The one of the `special` tokens with which a decoder's texts began in training."""
    named = {token.content: number for number, token in special.items()}
    # SmolLM2-Instruct declares the marker of a chat's turn, after which it expects a role. Read
    # there, words score as badly as with no start token.
    if tokenizer.bos_token == "<|im_start|>" and "<|endoftext|>" in named:
        return named["<|endoftext|>"]
    for token in [tokenizer.bos_token_id, getattr(config.get_text_config(), "bos_token_id", None)]:
        if token in special:
            return token
    return tokenizer.eos_token_id  # it stood between texts


def max_tokens(model: Any, tokenizer: Any) -> int:
    """The longest text that both the model's positions and its tokenizer allow."""
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    positions = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(positions, "padding_idx", None)
    if padding is not None:  # RoBERTa counts on from there
        limit -= padding + 1
    return min(limit, tokenizer.model_max_length) if limit > 0 else tokenizer.model_max_length


def window(config: Any) -> float:
    """The most tokens that a text with a shared prefix may have."""
    config = config.get_text_config()
    if "longrope" in str(getattr(config, "rope_scaling", "")):
        return 0  # it scales all positions by the length of the whole text
    return min((getattr(config, key, None) or math.inf) for key in WINDOWS)


def unfused_attention(model: Any) -> str:
    """The kind of attention to take Jacobians through. The fused kinds have no batched backward.

    The eager code keeps its scores in the model's precision, and only it can cap them.
    """
    is_capped = getattr(model.config.get_text_config(), "attn_logit_softcapping", None)
    is_half = model.dtype.itemsize < 4
    return "sdpa" if is_half and model._supports_sdpa and not is_capped else "eager"


def hidden_states(output: Any, model: Any, ids: Any) -> list[Any]:
    """The states that enter each block, and then the last block's after the final norm."""
    states = list(output.hidden_states or [])[:-1]
    if states and model.config.model_type in RECURRENT:
        entering = model.get_input_embeddings()(ids)
        states = states if entering.equal(states[0]) else [entering, *states[:-1]]
    return [*states, output.last_hidden_state]


def device_of(model: Any) -> Any:
    """Where a model's inputs go. Weights that a device map has set aside are on no real device."""
    import torch

    return torch.device("cpu") if model.device.type == "meta" else model.device


def find_blocks(model: Any, name: str) -> Any:
    """The list of modules that is as long as the model is deep."""
    from torch.nn import ModuleList

    depth = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    # Not an encoder of images.
    model = getattr(getattr(model, "base_model", model), "language_model", model)
    lists = [m for m in model.modules() if isinstance(m, ModuleList) and len(m) == depth]
    if not lists:
        raise RelinError(f"relin cannot find the blocks of {name!r}. Expected a list of {depth}.")
    return max(lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()))


def before(block: Any, hook: Hook) -> Any:
    """Hook the states that enter a block, whether they come by position or by keyword."""

    def apply(_: Any, arguments: tuple, keywords: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        if arguments:
            return (hook(arguments[0]), *arguments[1:]), keywords
        return arguments, keywords | {"hidden_states": hook(keywords["hidden_states"])}

    return block.register_forward_pre_hook(apply, with_kwargs=True)


def after(block: Any, hook: Hook) -> Any:
    """Hook the states that leave a block, whether they come alone or first in a tuple."""

    def apply(_: Any, __: Any, output: Any) -> Any:
        return (hook(output[0]), *output[1:]) if isinstance(output, tuple | list) else hook(output)

    return block.register_forward_hook(apply)


@contextmanager
def skipping(blocks: Sequence[Any], example: Any) -> Iterator[None]:
    """Make blocks pass their states on unchanged, in the form of an `example` of their output."""

    def unchanged(hidden_states: Any, *_: Any, **__: Any) -> Any:
        if isinstance(example, tuple | list):
            return (hidden_states, *(None for _ in example[1:]))
        return hidden_states

    # A device map, or a user, may have given a block a `forward` of its own.
    skipped = {block: vars(block).get("forward") for block in blocks}
    for block in skipped:
        block.forward = unchanged
    try:
        yield
    finally:
        for block, own in skipped.items():
            del block.forward
            if own:
                block.forward = own


def _is_encoder_decoder(model: Any) -> bool:
    return hasattr(model, "encoder") and hasattr(model, "decoder")


def _unchanged(vectors: Any) -> Any:
    return vectors
