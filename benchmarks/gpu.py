"""Time a 7B shape on a GPU, and check a GPU's numbers against the CPU's: python -m benchmarks.gpu

The check uses GPT-2. The 7B model has random weights, and takes 14 GB of the GPU and of the
temporary folder. With `--device cpu --small` the command tries itself out where there is no GPU.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import relin
from benchmarks.cases import timed
from benchmarks.large import GPT2, SEVEN_B, save_random
from relin.decoding.maps import LanguageModel, frame_of
from relin.embeddings import load_layers
from relin.embeddings.vocabulary import Vocabulary

SMALL = {"hidden_size": 768, "num_hidden_layers": 2, "num_attention_heads": 4}
SMALL |= {"intermediate_size": 64}
#: How far each result on the device may be from the CPU's, relative to its size.
TOLERANCES = {"vectors": 1e-3, "neighbours": 0.02, "hits": 0.03, "map": 1e-3, "edits": 0.02}


def results(device: str, relation: relin.Relation) -> dict[str, Any]:
    """Each kind of work that the device does, in GPT-2 and from an empty cache."""
    with tempfile.TemporaryDirectory() as os.environ["RELIN_CACHE"]:
        layers = load_layers(GPT2, ["all"], leading_space=True, device=device)
        vocabulary = Vocabulary(layers[0], 10)
        near = vocabulary.neighbours(relation.words).values()
        fitted = relin.LinearMap.fit(relation, GPT2, layer=9, examples=2, device=device)
        verdict = relin.diagnose(relation, GPT2, layers=[0, 6], device=device)
        return {
            "vectors": [layer.embed(relation.words) for layer in layers],
            "neighbours": [np.isin(vocabulary.words, words) for words in near],
            "hits": verdict.filter(regex="_hits$").to_numpy(),
            "map": fitted.weight,
            "edits": fitted.steering_vector(*relation.heads[:2]),
        }


def agrees(device: str, relation: relin.Relation) -> bool:
    found, expected, within = results(device, relation), results("cpu", relation), []
    for name, tolerance in TOLERANCES.items():
        one, other = (np.array(each[name], dtype=float) for each in (found, expected))
        apart = abs(one - other).sum() / abs(other).sum()
        within.append(apart <= tolerance)
        print(f"{name}: {apart:.1e} from the CPU's, and {tolerance:.0e} is allowed")
    return all(within)


def time_model(folder: Path, device: str, dtype: str, relation: relin.Relation) -> None:
    how: dict[str, Any] = {"device": device, "dtype": dtype}
    seconds = timed(lambda: relin.diagnose(relation, folder, **how))["seconds"]
    print(f"One verdict: {seconds:.1f} s")

    # Random weights know no relation, so `lre` would take no map. These are its heavy steps.
    model = LanguageModel.named(folder, **how)
    layers, frame = model.layers(["all"]), frame_of(relation, None, 5, 0)
    maps = timed(lambda: model.affines(frame, layers))
    print(f"One relation's maps at {len(layers)} layers: {maps['seconds']:.1f} s")
    affine = maps["value"][0]
    for where in (device, "cpu"):
        seconds = timed(partial(affine.steps, affine.bias[None], 100, where))["seconds"]
        print(f"One pseudo-inverse on {where}: {seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="time two small blocks instead")
    given = parser.parse_args()
    if given.device.startswith("cuda") and not torch.cuda.is_available():
        sys.exit("torch finds no GPU, so nothing was measured.")
    relation = relin.load_relations("extension").as_written()["E01"]
    is_right = agrees(given.device, relation)
    shape, dtype = (SMALL, "float32") if given.small else (SEVEN_B, "bfloat16")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RELIN_CACHE"] = str(Path(folder, "cache"))
        save_random(Path(folder, "random"), shape, dtype, given.device)
        time_model(Path(folder, "random"), given.device, dtype, relation)
    sys.exit(0 if is_right else "The device's numbers are not the CPU's.")


if __name__ == "__main__":
    main()
