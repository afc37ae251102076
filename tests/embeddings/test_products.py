"""Whichever library multiplies, the product is the one that float64 gives."""

import pytest
import torch

from relin.embeddings.products import fast_products

torch.manual_seed(0)
ROWS, WEIGHT, BIAS = torch.randn(3, 40, 24), torch.randn(16, 24), torch.randn(16)
linear = torch.nn.functional.linear
PRODUCTS = {
    "a layer": lambda x, w, b: linear(x, w, b),
    "no bias": lambda x, w, b: linear(x, w),
    "rows out of order": lambda x, w, b: linear(x.transpose(0, 1), w, b),
    "every other row and weight": lambda x, w, b: linear(x[:, ::2], w[::2], b[::2]),
    "GPT-2's layer": lambda x, w, b: torch.addmm(b, x[0], w.T.contiguous()),
    "a scaled bias": lambda x, w, b: torch.addmm(b, x[0], w.T, beta=2),
    "a bias for each row": lambda x, w, b: torch.addmm(x[1, :, :16], x[0], w.T),
    "a repeated bias": lambda x, w, b: linear(x, w, b[:1].expand(16)),
    "a square": lambda x, w, b: x.flatten(0, 1) @ w[:, :24].repeat(2, 1)[:24],
    "one weight": lambda x, w, b: linear(x, w[0]),
}


@pytest.fixture(autouse=True)
def as_with_avx512(monkeypatch):
    """oneDNN runs without it too, so every x86 processor tests it."""
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product(name, mode):
    expected = PRODUCTS[name](ROWS.double(), WEIGHT.double(), BIAS.double())
    with mode(), fast_products():
        found = PRODUCTS[name](ROWS, WEIGHT, BIAS)
    torch.testing.assert_close(found, expected.float(), atol=1e-4, rtol=0)


def test_a_backward_pass():
    rows = ROWS.clone().requires_grad_()
    with fast_products():
        linear(rows, WEIGHT, BIAS).square().sum().backward()
    expected = 2 * (ROWS.double() @ WEIGHT.double().T + BIAS) @ WEIGHT.double()
    torch.testing.assert_close(rows.grad, expected.float(), atol=1e-3, rtol=0)
