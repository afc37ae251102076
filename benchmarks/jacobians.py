"""Every layer's Jacobian for one prompt, beside one call to torch for each layer.

`python -m benchmarks.jacobians [DEVICE]` prints the rows. Each case has one thread, and is timed by
the processor time that it uses, or on a GPU by the clock.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.cases import Result
from relin.decoding.maps import Frame, LanguageModel

MODEL, LAYERS = "openai-community/gpt2", list(range(1, 12))
EXAMPLES = (("Italy", "Italian"), ("Peru", "Spanish"), ("Japan", "Japanese"), ("Kenya", "Swahili"))
FRAME, HEAD = Frame("People in {} speak", EXAMPLES), "France"


def by_layer(model: Any, ids: list[int], position: int, layer: int) -> np.ndarray:
    """As Hernandez et al. do it: transformers caches the prefix, and torch takes one Jacobian."""
    import torch

    tokens = torch.tensor([ids], device=model.device)
    blocks, seen = model.transformer.h, {}

    def final(state: torch.Tensor | None, cache: Any) -> torch.Tensor:
        def insert(_: Any, arguments: tuple) -> tuple:
            seen["state"], hidden = arguments[0][0, 0], arguments[0].clone()
            if state is not None:
                hidden[0, 0] = state
            return hidden, *arguments[1:]

        with (
            blocks[layer].register_forward_pre_hook(insert),
            blocks[-1].register_forward_hook(lambda _, __, output: seen.update(final=output)),
        ):
            model.transformer(tokens[:, position:], past_key_values=cache)
        return seen["final"][0, -1]

    with torch.no_grad():
        cache = model.transformer(tokens[:, :position], use_cache=True).past_key_values
        final(None, cache)
    cache.crop(position - len(ids))
    found = torch.autograd.functional.jacobian(
        partial(final, cache=cache), seen["state"], vectorize=True
    )
    return found.cpu().numpy()


def products(model: Any, tokens: int) -> None:
    """The backward pass's products with the weights, and nothing else."""
    import torch

    rows = model.config.hidden_size * tokens
    weights = [w for w in model.transformer.h[LAYERS[0] :].parameters() if w.ndim == 2]
    gradients = {w.shape[1]: w.new_ones(rows, w.shape[1]) for w in weights[:4]}
    for weight in weights:
        product = torch.mm(gradients[weight.shape[1]], weight.T)
    product[0, 0].item()  # which waits for a GPU


def measure(way: str, device: str) -> Result:
    import torch

    torch.set_num_threads(1)
    decoder = LanguageModel.named(MODEL, device=device).decoder
    model, ((ids, position),) = decoder.whole, decoder.prompt_tokens(FRAME.template, [HEAD])
    ways: dict[str, Callable[[], Any]] = {
        "one pass": lambda: decoder.mean_tangent([(FRAME.template, HEAD)], LAYERS).jacobians,
        "by layer": lambda: np.array([by_layer(model, ids, position, n) for n in LAYERS]),
        "products": lambda: products(model, len(ids) - position),
    }
    clock = time.process_time if device == "cpu" else time.perf_counter
    start = clock()
    found = ways[way]()
    return {"seconds": clock() - start, "jacobians": found}


def jacobians(device: str = "cpu") -> Iterator[Result]:
    """`gap` is the largest difference between the two ways, relative to a layer's largest entry."""
    from benchmarks.run import isolated, row

    ours, theirs, floor = (
        isolated(measure, w, device) for w in ("one pass", "by layer", "products")
    )
    found, expected, _ = (result.pop("jacobians") for result in (ours, theirs, floor))
    gap = (abs(found - expected).max(axis=(1, 2)) / abs(expected).max(axis=(1, 2))).max()
    yield row("jacobians", "gpt2", ours | {"gap": float(gap)}, theirs)
    yield row("jacobian products", "gpt2", ours, floor)


if __name__ == "__main__":
    for found in jacobians(*sys.argv[1:]):
        print(found)
