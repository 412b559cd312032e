"""Times exports against versions that were written apart from the generator, step by step in turn.

Run it in the framework's environment: python compare.py FATHOMER torch|jax [SECONDS]
"""

import importlib
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# The batch, the shape of a sample, and the classes.
TASKS = {
    "cifar-cnn": (64, (3, 32, 32), 10),
    "imdb-gru": (64, (150,), 2),
    "resnet50": (4, (3, 224, 224), 1000),
}
FEWEST_ROUNDS = 8


def seconds(step: Callable[[], Any]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def compare(generated: Callable[[], Any], written: Callable[[], Any], budget: float) -> str:
    """A round runs them in the order ABBA, so that a drift in the machine's speed cancels."""
    for step in (generated, written) * 2:
        step()
    logs: list[float] = []
    times, end = [], time.perf_counter() + budget
    while len(logs) < FEWEST_ROUNDS or time.perf_counter() < end:
        a, b, c, d = map(seconds, (generated, written, written, generated))
        logs.append(math.log((a + d) / (b + c)))
        times += [a, d]
    means = np.random.default_rng(0).choice(logs, (2000, len(logs))).mean(axis=1)
    low, high = np.exp(np.quantile(means, [0.025, 0.975]))
    ratio, median = math.exp(statistics.mean(logs)), statistics.median(times)
    return f"{median * 1e3:.0f} ms, {ratio:.3f} ({low:.3f} to {high:.3f}) of the written one's"


def main(fathomer: str, framework: str, budget: str = "20") -> None:
    versions, random = importlib.import_module(f"in_{framework}"), np.random.default_rng(0)
    for name, (batch, shape, classes) in TASKS.items():
        x: Any = random.random((batch, *shape), np.float32)
        x = (x * 30000).astype(np.int64) if name == "imdb-gru" else x
        labels = random.integers(classes, size=batch)
        with tempfile.TemporaryDirectory() as folder:
            command = [fathomer, "export", name, "--to", framework, "--out", folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            sys.path.insert(0, folder)
            sys.modules.pop("model", None)
            weights = str(Path(folder) / "weights.safetensors")
            ours = versions.generated(importlib.import_module("model"), weights, x, labels)
            theirs = versions.written(name, weights, x, labels)
        found, expected = np.array(ours["infer"]()), np.array(theirs["infer"]())
        assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected), name
        for mode in ("infer", "train"):
            print(name, mode, compare(ours[mode], theirs[mode], float(budget)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
