"""Relations whose form is known, because their vectors were made that way."""

import numpy as np
from scipy.stats import ortho_group

import relin

FORMS = ("similarity", "offset", "linear", "nonlinear")
SHAPES = {
    "one-to-one": lambda size: [(f"h{n}", f"t{n}") for n in range(size)],
    "many-to-one": lambda size: [(f"h{n}", f"t{n % 4}") for n in range(size)],
    "one common tail": lambda size: [
        (f"h{n}", f"t{n * (n % 20 == 0) + (n == 0)}") for n in range(size)
    ],
    "symmetric": lambda size: [(f"w{n}", f"w{n ^ 1}") for n in range(size)],
}


def planted(form, seed=0, size=100, dim=24, noise=0.3):
    """A one-to-one relation of this form, and its vectors."""
    rng = np.random.default_rng([seed, FORMS.index(form)])
    heads, jitter = rng.standard_normal((2, size, dim))
    if form == "nonlinear":  # an even function of a head of three dimensions
        latent = rng.standard_normal((size, 3))
        heads = latent @ rng.standard_normal((3, dim)) / np.sqrt(3)
        tails = np.cos(latent @ rng.standard_normal((3, dim)))
        tails = (tails - tails.mean(axis=0)) / tails.std()
    else:
        tails = {
            "similarity": heads,
            "offset": heads + rng.standard_normal(dim),
            "linear": heads @ ortho_group.rvs(dim, random_state=rng),
        }[form]
    return named(f"{form} {seed}", heads, tails + noise * jitter)


def planted_on(heads, form, seed, noise):
    """Tails of this form for real vectors, which are centred. Noise is relative to their size."""
    rng = np.random.default_rng([seed, FORMS.index(form)])
    size, dim = heads.shape
    if form == "nonlinear":  # an even function of the heads' three main directions
        latent = np.linalg.svd(heads, full_matrices=False)[0][:, :3] * np.sqrt(size)
        tails = np.cos(latent @ rng.standard_normal((3, dim)))
        tails = heads.std() * (tails - tails.mean(axis=0)) / tails.std()
    elif form == "linear":
        tails = heads @ ortho_group.rvs(dim, random_state=rng)
    else:
        tails = heads + (form == "offset") * heads.std() * rng.standard_normal(dim)
    return named(
        f"{form} {seed}", heads, tails + noise * heads.std() * rng.standard_normal(heads.shape)
    )


def curved_step(heads, directions, seed, noise):
    """Real heads, each plus a step that is a curved function of its place along the directions.

    In a hundred dimensions no rule learns the pure curve of `planted_on`, even from 600 heads.
    """
    rng = np.random.default_rng(seed)
    latent = heads @ directions.T
    steps = np.cos(latent / latent.std(axis=0) @ rng.standard_normal(directions.shape) / 2)
    steps = 4 * (steps - steps.mean(axis=0)) / steps.std()
    jitter = noise * rng.standard_normal(heads.shape)
    return named(f"curved {seed}", heads, heads + heads.std() * (steps + jitter))


def named(name, heads, tails):
    """A one-to-one relation of these vectors, and the vectors by word."""
    pairs = [(f"{name} h{n}", f"{name} t{n}") for n in range(len(heads))]
    vectors = np.stack([heads, tails], axis=1).reshape(-1, heads.shape[1])
    words = [word for pair in pairs for word in pair]
    return relin.Relation(name, pairs), dict(zip(words, vectors, strict=True))
