"""The Jacobians of every layer, from one backward pass."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from relin.decoding.surgery import Stack

#: Rows of the Jacobian × tokens × width in one chunk of the pass, which bounds its memory.
CPU_CHUNK, GPU_CHUNK = 2**19, 2**23


class Tangent(NamedTuple):
    """How z, the last token's state after the last block, depends on one token's state s."""

    jacobians: np.ndarray  #: ∂z/∂s at each layer: (layers, d, d)
    states: np.ndarray  #: s at each layer: (layers, d)
    final: np.ndarray  #: z


def tangent(stack: Stack, ids: Sequence[int], position: int, layers: Sequence[int]) -> Tangent:
    """The tokens before `position` do not depend on s, so they are run first, with no gradient."""
    prefix = stack.prefix(ids[:position], len(ids))
    rest = torch.tensor([ids[prefix.length :]], device=stack.device)
    place = position - prefix.length
    states, nudges = {}, {}

    def nudge(layer: int, hidden: torch.Tensor) -> torch.Tensor:
        """Add a zero to s. The gradient of that zero is the gradient of s alone."""
        states[layer] = hidden[0, place].detach()
        nudges[layer] = torch.zeros_like(states[layer], requires_grad=True)
        return hidden + torch.nn.functional.pad(
            nudges[layer][None], (0, 0, place, hidden.shape[1] - place - 1)
        )

    with torch.enable_grad():
        final = stack.run(rest, prefix, {layer: partial(nudge, layer) for layer in layers})[0, -1]

    def backward(row: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(final, [nudges[n] for n in layers], row, retain_graph=True)

    width = len(final)
    budget = CPU_CHUNK if stack.device.type == "cpu" else GPU_CHUNK
    size = max(1, budget // (rest.shape[1] * width))
    jacobians = np.empty((len(layers), width, width), dtype=np.float32)
    for chunk in np.array_split(np.arange(width), -(-width // size)):
        rows = torch.nn.functional.one_hot(torch.from_numpy(chunk), width).to(final)
        for jacobian, gradients in zip(jacobians, torch.vmap(backward)(rows), strict=True):
            jacobian[chunk] = as_array(gradients)
    return Tangent(jacobians, np.array([as_array(states[n]) for n in layers]), as_array(final))


def as_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()
