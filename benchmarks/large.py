"""relin at the shape of a 7B model, on random weights, and the whole book."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cases import Result
from benchmarks.verdicts import RELEASE, unpack

#: Llama 2 7B's shape, and one with its depth and width whose blocks cost nothing to run.
SEVEN_B = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32}
SEVEN_B |= {"intermediate_size": 11008}
THIN = SEVEN_B | {"num_attention_heads": 1, "head_dim": 8, "intermediate_size": 8}
GPT2 = "openai-community/gpt2"


def save_random(folder: Path, shape: dict[str, int], dtype: str, device: str = "cpu") -> Result:
    """A Llama with random weights and GPT-2's tokenizer.

    Its table of tokens is GPT-2's, turned into the wider space, so that words have real neighbours.
    """
    import torch
    from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer, LlamaConfig

    tokenizer = AutoTokenizer.from_pretrained(GPT2)
    tokens = dict.fromkeys(["bos_token_id", "eos_token_id"], tokenizer.eos_token_id)
    config = LlamaConfig(vocab_size=len(tokenizer), tie_word_embeddings=True, **tokens, **shape)
    table = AutoModel.from_pretrained(GPT2).get_input_embeddings().weight.to(device)
    torch.manual_seed(0)
    with torch.device(device), torch.no_grad():
        model = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
        turn = torch.linalg.qr(torch.randn(config.hidden_size, table.shape[1]))[0]
        model.get_input_embeddings().weight.copy_(table @ turn.T)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return {}


def books() -> Iterator[Result]:
    """`relin book` from an empty cache, with its models downloaded. The value is CPU seconds."""
    found = {}
    for revision in [RELEASE, "HEAD"]:
        with tempfile.TemporaryDirectory() as folder:
            unpack(revision, Path(folder))
            found[revision] = _cold_book(Path(folder), Path(folder))
    baseline = {f"baseline_{key}": value for key, value in found[RELEASE].items()}
    yield {"work": "book", "case": "whole"} | found["HEAD"] | baseline


def _cold_book(code: Path, project: Path) -> Result:
    environment = os.environ | {"RELIN_CACHE": str(project / "cache"), "PYTHONPATH": str(code)}
    used, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    command = [sys.executable, "-m", "relin", "book"]
    subprocess.run(command, cwd=project, env=environment, check=True, stdout=subprocess.DEVNULL)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    return {"seconds": time.perf_counter() - start, "value": used}
