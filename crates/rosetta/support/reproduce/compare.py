"""The case, and how what was found differs from what is expected."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

HERE = Path(__file__).parent
CASE = json.loads((HERE / "case.json").read_text())
BATCH = load_file(HERE / "batch.safetensors")


def compare(y: Any, gradients: Mapping[str, Any]) -> None:
    found = {"output/y": y} | {f"gradient/{name}": it for name, it in gradients.items()}
    differs = False
    for name, expected in load_file(HERE / "expected.safetensors").items():
        actual = np.asarray(found.get(name, np.zeros_like(expected)))
        is_alike = actual.shape == expected.shape
        if not (is_alike and np.allclose(actual, expected, rtol=1e-4, atol=1e-5)):
            print(f"{name} should be\n{expected}\nbut is\n{actual}")
            differs = True
    sys.exit(differs)
