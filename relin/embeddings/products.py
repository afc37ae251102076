"""On a processor with AVX-512, have oneDNN multiply a network's large matrices.

torch ships with both oneDNN and Intel's MKL, and gives float32 products to the second. On AMD
processors that leaves AVX-512 unused, and takes twice the time. Without AVX-512, MKL is about a
tenth faster. The results differ by rounding.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

FEWEST_ROWS = 32  #: With fewer, setting a product up costs as much as it saves.
aten = torch.ops.aten


class _ThroughOneDNN(TorchDispatchMode):
    """It sees each of torch's own operations, and so those of a backward pass too."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, op: Any, _: Any, args: tuple = (), kwargs: Any = None) -> Any:
        layer: tuple = ()
        if op is aten.linear.default:
            layer = (*args, None)[:3]
        elif op is aten.mm.default:
            layer = args[0], args[1].T, None
        elif op is aten.addmm.default:
            layer = args[1], args[2].T, args[0]
        if layer and not kwargs and _suits(*layer):
            return torch.ops.mkldnn._linear_pointwise(*layer, "none", [], "")
        return op(*args, **(kwargs or {}))


def _suits(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> bool:
    """Whether this is a plain linear layer in float32, on the CPU, with enough rows."""
    is_plain = all(
        type(each) in (torch.Tensor, torch.nn.Parameter)
        and (each.dtype, each.device.type, each.layout) == (torch.float32, "cpu", torch.strided)
        for each in (rows, weight, bias)
        if each is not None
    )
    if not is_plain or weight.ndim != 2 or rows.shape[:-1].numel() < FEWEST_ROWS:
        return False
    has_plain_bias = bias is None or (bias.shape == weight.shape[:1] and bias.is_contiguous())
    return has_plain_bias and (weight.is_contiguous() or weight.T.is_contiguous())


def fast_products() -> AbstractContextManager:
    """Use oneDNN within this block, if it is the faster and the model cannot be on a GPU."""
    has_both = torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    is_faster = has_both and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _ThroughOneDNN() if is_faster and not torch.cuda.is_initialized() else nullcontext()
