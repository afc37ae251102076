"""Relations whose form is known, because their vectors were made that way."""

import numpy as np
from scipy.stats import ortho_group

import relin

FORMS = ("similarity", "offset", "linear", "nonlinear")
SHAPES = {
    "one-to-one": lambda size: [(f"h{n}", f"t{n}") for n in range(size)],
    "many-to-one": lambda size: [(f"h{n}", f"t{n % 4}") for n in range(size)],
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
    pairs = [(f"{form} {seed} h{n}", f"{form} {seed} t{n}") for n in range(size)]
    vectors = np.stack([heads, tails + noise * jitter], axis=1).reshape(-1, dim)
    words = [word for pair in pairs for word in pair]
    return relin.Relation(f"{form} {seed}", pairs), dict(zip(words, vectors, strict=True))
