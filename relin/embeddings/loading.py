"""Load a checkpoint's weights, adapter and tokenizer, or say why they cannot be had."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import torch
from transformers import AutoConfig, AutoTokenizer
from transformers.utils import logging

from relin import progress
from relin.embeddings import adapters, architectures, hub
from relin.embeddings.checkpoint import Checkpoint, Source
from relin.errors import RelinError


def load_model(checkpoint: Checkpoint) -> Any:
    """The whole model, with its adapter, on its devices."""
    options, base = weight_options(checkpoint), checkpoint.base
    device = chosen_device(checkpoint)
    with reading(checkpoint, base) as where, adapters.bare_base(checkpoint) as location:
        config = AutoConfig.from_pretrained(location, **where)
        model, report = architectures.model_class(config, checkpoint.name).from_pretrained(
            location, output_loading_info=True, **options, **where
        )
    refuse_missing(report["missing_keys"], model, checkpoint)
    if checkpoint.has_adapter:
        with reading(checkpoint, checkpoint.source):
            adapters.apply(model, checkpoint)
    with running(checkpoint):
        return (model if device is None else model.to(device)).eval()


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    """An adapter's own tokenizer, if it has one, or else its base's."""
    source = checkpoint.base
    if checkpoint.has_adapter and checkpoint.has("tokenizer_config.json"):
        source = checkpoint.source
    with reading(checkpoint, source) as where:
        source.has("tokenizer.json")  # so that one that fails to arrive is noticed
        tokenizer = AutoTokenizer.from_pretrained(source.location, **where)
        require_vocabulary(tokenizer)
    return tokenizer


def require_vocabulary(tokenizer: Any) -> None:
    """Without its files, transformers makes a tokenizer to which every word is unknown."""
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise FileNotFoundError("it has no tokenizer files.")


def weight_options(checkpoint: Checkpoint) -> dict[str, Any]:
    """The precision and the placement, as `from_pretrained` takes them."""
    loading = checkpoint.loading
    if checkpoint.has_adapter and not find_spec("peft"):  # transformers would drop the adapter
        raise RelinError(f"{checkpoint.name!r} has a PEFT adapter, which needs `pip install peft`.")
    options: dict[str, Any] = {"dtype": getattr(torch, loading.dtype)}
    if loading.device_map is not None:
        if not find_spec("accelerate"):
            raise RelinError("A device_map needs `pip install accelerate`.")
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


def refuse_missing(weights: Iterable[str], model: Any, checkpoint: Checkpoint) -> None:
    """transformers fills what a checkpoint lacks with random weights."""
    missing = sorted(name for name in weights if not architectures.is_unused(name, model))
    if missing:
        raise RelinError(f"The checkpoint {checkpoint.name!r} lacks weights, such as {missing[0]}.")


@contextmanager
def reading(checkpoint: Checkpoint, source: Source) -> Iterator[dict[str, Any]]:
    """Yield the arguments with which `from_pretrained` finds `source`, and explain a failure."""
    where = source.arguments() | {"trust_remote_code": checkpoint.loading.trust_remote_code}
    if checkpoint.subfolder and source is checkpoint.source:
        where["subfolder"] = checkpoint.subfolder
    try:
        with _quiet():
            yield where
    except RelinError:
        raise
    except Exception as error:  # each file format and backend raises its own kind
        if isinstance(source, hub.Repository) and (
            where["local_files_only"]
            or hub.is_outage(error)
            or (isinstance(error, OSError) and source.awaits_weights())
        ):
            reason = f"some of its files did not arrive ({_brief(error)})"
            raise hub.unavailable(source.location, reason) from None
        raise RelinError(f"Cannot load the model {checkpoint.name!r}: {error}") from None


@contextmanager
def running(checkpoint: Checkpoint) -> Iterator[None]:
    """Explain a model's failure to run."""
    try:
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
