"""Load a checkpoint's weights, adapter and tokenizer, or say why they cannot be had."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoConfig, AutoTokenizer
from transformers.activations import NewGELUActivation
from transformers.quantizers import AutoHfQuantizer
from transformers.utils import logging

from relin import costs, progress
from relin.embeddings import architectures, hub
from relin.embeddings.checkpoint import Checkpoint, Origin
from relin.embeddings.in_memory import InMemory
from relin.embeddings.prefixes import score_rounding
from relin.embeddings.products import fast_products
from relin.errors import RelinError, require_extra

WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")
PEFT_PREFIX = "base_model.model."

#: From a model's config and name, to the class of transformers that loads it.
ChooseClass = Callable[[Any, str], Any]


def load_model(checkpoint: Checkpoint, choose: ChooseClass, **more: Any) -> tuple[Any, list[str]]:
    """Load the model in the class that `choose` gives, with its adapter, on its devices.

    The weights that the checkpoint lacks come with it, for the caller to refuse.
    """
    if checkpoint.is_untrained:
        return _untrained(checkpoint, choose), []
    if isinstance(checkpoint, InMemory):
        return checkpoint.model, []
    options, base = weight_options(checkpoint) | more, checkpoint.base
    device = chosen_device(checkpoint)
    with from_origin(checkpoint, base) as where, bare_base(checkpoint) as location:
        config = AutoConfig.from_pretrained(location, **where)
        refuse_unapplied_quantisation(config, checkpoint)
        kind = choose(config, checkpoint.name)
        _refuse_too_large(kind, config, checkpoint, device)
        model, report = kind.from_pretrained(location, output_loading_info=True, **options, **where)
    is_built_in = type(model).__module__.startswith("transformers.")
    if checkpoint.runs_own_code and architectures.own_models(config) and is_built_in:
        raise RelinError(
            f"The code that {checkpoint.name!r} ships has no {kind.__name__}, which this needs."
        )
    if checkpoint.has_adapter:
        with from_origin(checkpoint, checkpoint.origin):
            apply_adapter(model, checkpoint)
    _fuse_activations(model)
    with running(checkpoint):
        model = model if device is None else model.to(device)
        return model.eval().requires_grad_(False), report["missing_keys"]


def _fuse_activations(model: Any) -> None:
    """Run GPT-2's GELU as one operation and not eight. In float32 that changes only rounding."""
    for module in list(model.modules()) if model.dtype == torch.float32 else []:
        for name, child in module.named_children():
            if type(child) is NewGELUActivation:
                setattr(module, name, torch.nn.GELU(approximate="tanh"))


def _refuse_too_large(kind: Any, config: Any, checkpoint: Checkpoint, device: Any) -> None:
    """Refuse weights that cannot fit on their device, before any is downloaded or read."""
    is_quantised = getattr(config, "quantization_config", None)
    if device is None or is_quantised or checkpoint.runs_own_code:
        return  # the configuration does not tell what these take
    try:
        with torch.device("meta"):
            make = getattr(kind, "from_config", None) or kind._from_config
            shapes = make(copy.deepcopy(config), trust_remote_code=False)
    except Exception:  # loading it will say what is wrong
        return
    dtype = checkpoint.loading.dtype
    needed = shapes.num_parameters() * getattr(torch, dtype).itemsize
    if needed > (room := free_memory(device)):
        smaller = "the dtype bfloat16, which takes half, or " if dtype == "float32" else ""
        raise RelinError(
            f"The weights of {checkpoint.name!r} take {costs.size(needed)} in {dtype}, and the "
            f"device {device} has {costs.size(room)} free. Try {smaller}the device_map auto."
        )


def free_memory(device: torch.device) -> int:
    """In bytes. Any device but an NVIDIA or AMD GPU is taken to share the machine's memory."""
    if device.type != "cuda":
        return costs.free_memory()
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def _untrained(checkpoint: Checkpoint, choose: ChooseClass) -> Any:
    """The same random weights each time. An adapter starts as no change, so there is none."""
    options: dict[str, Any] = {"dtype": getattr(torch, checkpoint.loading.dtype)}
    if isinstance(checkpoint, InMemory):
        config, device = copy.deepcopy(checkpoint.model.config), checkpoint.model.device
        make = type(checkpoint.model)._from_config
    else:
        with from_origin(checkpoint, checkpoint.base) as where, bare_base(checkpoint) as location:
            config = AutoConfig.from_pretrained(location, **where)
        kind, device = choose(config, checkpoint.name), chosen_device(checkpoint)
        make = getattr(kind, "from_config", None) or kind._from_config
        if checkpoint.loading.trust_remote_code:
            options["trust_remote_code"] = True
    with running(checkpoint), torch.random.fork_rng(devices=[]), _quiet():
        torch.default_generator.manual_seed(0)
        return make(config, **options).to(device).eval()


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    """Load an adapter's own tokenizer, if it has one, or else its base's."""
    if isinstance(checkpoint, InMemory):
        if _is_called_wrong(checkpoint.tokenizer):
            raise RelinError(
                f"transformers says that the tokenizer of {checkpoint.name} splits texts wrongly. "
                "Load it with fix_mistral_regex=True."
            )
        return copy.deepcopy(checkpoint.tokenizer)  # a call changes its padding and truncation
    origin = checkpoint.base
    if checkpoint.has_adapter and checkpoint.has("tokenizer_config.json"):
        origin = checkpoint.origin
    with from_origin(checkpoint, origin) as where, sound_vocabulary(checkpoint):
        tokenizer = AutoTokenizer.from_pretrained(origin.location, **where)
        require_vocabulary(tokenizer)
        mend_tokenizer(tokenizer, checkpoint, origin, where)
        _require_pieces(tokenizer, checkpoint, origin)
    return tokenizer


def _require_pieces(tokenizer: Any, checkpoint: Checkpoint, origin: Origin) -> None:
    """Refuse a bare SentencePiece file that lost its opening space, as in transformers 5.20."""
    if origin.has("tokenizer.json") or not (file := origin.path / "tokenizer.model").is_file():
        return
    from sentencepiece import SentencePieceProcessor

    with suppress(RuntimeError, OSError):  # a file of that name may be tiktoken's
        expected = SentencePieceProcessor(model_file=str(file)).encode("cat", out_type=str)
        if "".join(tokenizer.tokenize("cat")) == "cat" != "".join(expected):
            raise RelinError(
                f"This version of transformers misreads the tokenizer of {checkpoint.name}. Give "
                "the model a tokenizer.json, or run: pip install 'transformers>=5.24'"
            )


def mend_tokenizer(
    tokenizer: Any, checkpoint: Checkpoint, origin: Origin, where: dict[str, Any]
) -> None:
    """Apply the fix that transformers has for a tokenizer that splits wrongly, as Mistral's do."""
    if _is_called_wrong(tokenizer):
        location = origin.location
    elif checkpoint.model_type in architectures.MISTRALS and hasattr(
        tokenizer, "backend_tokenizer"
    ):
        location = str(origin.path)  # by name, it tells a Mistral only if the hub lists its tags
    else:
        return
    fixed = AutoTokenizer.from_pretrained(location, fix_mistral_regex=True, **where)
    tokenizer.backend_tokenizer.pre_tokenizer = fixed.backend_tokenizer.pre_tokenizer


def _is_called_wrong(tokenizer: Any) -> bool:
    """Whether it has the mark that transformers leaves on one that needs its fix."""
    holders = [tokenizer, getattr(tokenizer, "backend_tokenizer", None)]
    return any(getattr(each, "fix_mistral_regex", None) is False for each in holders)


@contextmanager
def sound_vocabulary(checkpoint: Checkpoint) -> Iterator[None]:
    """Refuse a tokenizer whose tokens transformers could not number as the model does."""
    log, held = logging.get_logger("transformers.tokenization_utils_tokenizers"), list[Any]()
    level, hold = log.level, held.append
    log.setLevel(logging.WARNING)
    log.addFilter(hold)  # which returns None, and so keeps each record from being printed
    try:
        yield
    finally:
        log.removeFilter(hold)
        log.setLevel(level)
    for message in (record.getMessage() for record in held):
        if "Could not reorder vocab" in message:
            raise RelinError(
                f"transformers says of the tokenizer of {checkpoint.name}: {message} Expected its "
                "tokenizer.json, or a tokenizer that you loaded yourself, as (model, tokenizer)."
            )


def require_vocabulary(tokenizer: Any) -> None:
    """Refuse the tokenizer that transformers makes without files, which knows no word."""
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise FileNotFoundError("it has no tokenizer files.")


def weight_options(checkpoint: Checkpoint) -> dict[str, Any]:
    """The precision and the placement, as `from_pretrained` takes them."""
    loading = checkpoint.loading
    if checkpoint.has_adapter:  # without peft, transformers would drop it
        require_extra("adapters", f"The PEFT adapter of {checkpoint.name!r}", "peft")
    options: dict[str, Any] = {"dtype": getattr(torch, loading.dtype)}
    if loading.device_map is not None:
        require_extra("large", "A device_map", "accelerate")
        options["device_map"] = loading.device_map
    return options


def chosen_device(checkpoint: Checkpoint) -> torch.device | None:
    """The one device for all the weights, or None if a device map places them."""
    asked = checkpoint.loading.device
    if checkpoint.loading.device_map is not None:
        return None
    try:
        best = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        return torch.empty(0, device=asked or best).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise RelinError(f"Cannot use the device {asked!r}: {error}") from None


def refuse_unapplied_quantisation(config: Any, checkpoint: Checkpoint) -> None:
    """Refuse weights that transformers would load without their scales."""
    for each in (config, config.get_text_config()):
        settings = getattr(each, "quantization_config", None)
        if isinstance(settings, dict) and not AutoHfQuantizer.supports_quant_method(settings):
            raise RelinError(
                f"{checkpoint.name!r} is quantised by {settings['quant_method']!r}, which "
                "transformers does not apply. Expected its weights in full precision."
            )


def refuse_missing(weights: Iterable[str], model: Any, checkpoint: Checkpoint) -> None:
    """Refuse a checkpoint that lacks weights, which transformers would fill at random."""
    missing = sorted(name for name in weights if not architectures.is_unused(name, model))
    if missing:
        raise RelinError(f"The checkpoint {checkpoint.name!r} lacks weights, such as {missing[0]}.")


def refuse_rounded_attention(model: Any, checkpoint: Checkpoint) -> None:
    """Refuse a half precision that scrambles the attention, unless the model was saved in it."""
    dtype = checkpoint.loading.dtype
    if dtype in ("float32", checkpoint.saved_dtype):
        return
    size = getattr(model.config.get_text_config(), "vocab_size", 0)
    ids = torch.linspace(size // 4, 3 * size // 4, 16).long()[None, :4]
    with running(checkpoint):
        if score_rounding(model, ids.to(architectures.device_of(model))) < 1:
            return
    remedy = "Give --dtype float32, or the precision that it was saved in."
    if isinstance(checkpoint, InMemory):  # which does not say how it was saved
        remedy = "Load it with dtype=torch.float32, or give its name or folder."
    raise RelinError(
        f"The attention scores of {checkpoint.name} are so large that rounding to {dtype} changes "
        f"where it attends, and so its vectors and answers. {remedy}"
    )


def was_saved_headless(model: Any, checkpoint: Checkpoint) -> bool:
    """Whether the checkpoint predicts no token, and transformers put its input table for a head."""
    saved = [] if isinstance(checkpoint, InMemory) else model.config.architectures or []
    is_headless = bool(saved) and not any(map(architectures.PREDICTING.search, saved))
    return is_headless and architectures.is_tied(model)


@contextmanager
def from_origin(checkpoint: Checkpoint, origin: Origin) -> Iterator[dict[str, Any]]:
    """Yield the arguments with which `from_pretrained` finds `origin`, and explain a failure."""
    where = origin.arguments() | {"trust_remote_code": checkpoint.loading.trust_remote_code}
    if checkpoint.subfolder and origin is checkpoint.origin:
        where["subfolder"] = checkpoint.subfolder
    try:
        with _quiet(), checkpoint.borrowed():
            yield where
    except RelinError:
        raise
    except Exception as error:  # each file format and backend raises its own kind
        if isinstance(origin, hub.Repository) and (
            where["local_files_only"]
            or hub.is_outage(error)
            or (isinstance(error, OSError) and origin.awaits_weights())
        ):
            reason = f"some of its files did not arrive ({_brief(error)})"
            raise hub.unavailable(origin.location, reason) from None
        raise RelinError(f"Cannot load the model {checkpoint.name!r}: {error}") from None


@contextmanager
def running(checkpoint: Checkpoint) -> Iterator[None]:
    """Run a model within this block, and explain its failure."""
    try:
        with checkpoint.borrowed(), fast_products():
            yield
    except RelinError:
        raise
    except (MemoryError, torch.OutOfMemoryError):
        raise RelinError(
            f"The model {checkpoint.name!r} does not fit in memory. Try the dtype bfloat16, or "
            "the device_map auto."
        ) from None
    except Exception as error:  # an architecture that wants other inputs fails in its own way
        raise RelinError(
            f"relin cannot run {checkpoint.name!r} in {checkpoint.loading.dtype}. Expected a model "
            "that turns tokens alone into hidden states, and this one gave "
            f"{type(error).__name__}: {_brief(error)}"
        ) from None


def _brief(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the report of unused task heads, and keep progress bars out of a redirected log."""
    verbosity = logging.get_verbosity()
    hide_bars = logging.is_progress_bar_enabled() and not progress.watched()
    logging.set_verbosity_error()
    if hide_bars:
        logging.disable_progress_bar()
    try:
        with warnings.catch_warnings():
            # Marian's tokenizer asks for it, and does not use it to encode.
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
            yield
    finally:
        logging.set_verbosity(verbosity)
        if hide_bars:
            logging.enable_progress_bar()


class _WithoutHead(torch.nn.Module):
    """Holds a model under the name that it has inside a model with a task's head."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.add_module(model.base_model_prefix, model)
        self.base_model_prefix = model.base_model_prefix
        self.config, self.get_input_embeddings = model.config, model.get_input_embeddings


def apply_adapter(model: Any, checkpoint: Checkpoint) -> None:
    """Apply a checkpoint's PEFT adapter to `model` in place, with peft itself.

    transformers can too, but it loses DoRA's magnitudes, and the settings that an adapter gives by
    a module's full name, which starts with the name of a task's head that relin does not load.
    """
    import peft

    refusal = f"Cannot apply the adapter {checkpoint.name!r}:"
    if not any(map(checkpoint.has, WEIGHT_FILES)):
        raise FileNotFoundError(f"the adapter has no {WEIGHT_FILES[0]}.")
    folder = str(checkpoint.origin.path / checkpoint.subfolder)
    config = peft.PeftConfig.from_pretrained(folder)
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise RelinError(f"{refusal} it adds tokens or waits for some. Expected one like LoRA.")
    if any(weight.is_meta for weight in model.parameters()):
        raise RelinError(f"{refusal} the device map offloads weights. Merge it into its base.")
    saved = peft.load_peft_weights(folder, device="cpu")
    weights = {name.removeprefix(PEFT_PREFIX): weight for name, weight in saved.items()}
    prefix = model.base_model_prefix
    had_head = not hasattr(model, prefix) and any(name.startswith(f"{prefix}.") for name in weights)
    holder = _WithoutHead(model) if had_head else model
    try:
        peft.inject_adapter_in_model(config, holder)
    except ValueError as error:  # as for VeRA, whose layers share weights
        raise RelinError(
            f"{refusal} {_brief(error)} Load it with peft, and give it as (model, tokenizer)."
        ) from None
    needed = peft.get_peft_model_state_dict(holder, save_embedding_layers=False)
    lacking = sorted(needed.keys() - weights.keys())
    if missing := [name for name in lacking if not architectures.is_unused(name, model)]:
        raise RelinError(f"{refusal} it lacks weights, such as {missing[0]}.")
    report: Any = peft.set_peft_model_state_dict(holder, weights)
    parts = dict(holder.named_children())  # any other part is a task's head
    if stray := [name for name in report.unexpected_keys if name.partition(".")[0] in parts]:
        raise RelinError(f"{refusal} its base has no place for {stray[0]}.")
    table = architectures.text_side(model).model.get_input_embeddings()
    if hasattr(table, "merge"):  # the layer "input" reads the table's weights directly
        own = table.get_base_layer()
        own.weight = torch.nn.Parameter(own.weight.clone())  # the unembedding may share the old
        table.merge()


@contextmanager
def bare_base(checkpoint: Checkpoint) -> Iterator[str]:
    """Where the weights can be loaded without transformers finding an adapter beside them."""
    if not checkpoint.has_adapter or checkpoint.base is not checkpoint.origin:
        yield checkpoint.base.location
        return
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, checkpoint.subfolder)
        folder.mkdir(parents=True, exist_ok=True)
        for path in Path(checkpoint.location, checkpoint.subfolder).iterdir():
            if path.name != "adapter_config.json":
                (folder / path.name).symlink_to(path)
        yield scratch
