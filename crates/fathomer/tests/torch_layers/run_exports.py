"""Runs each exported project in a folder, all in one process to spare the imports."""

import runpy
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file


def assert_begins_like(model, weights):
    own = {name: value for name, value in model.state_dict().items() if value.is_floating_point()}
    assert own.keys() == weights.keys()
    for name, expected in weights.items():
        actual = own[name]
        assert torch.equal(actual == 0, expected == 0) or expected.numel() > 10_000, name
        if expected.numel() > 1 and expected.min() == expected.max():
            assert torch.equal(actual, expected), name
        elif expected.numel() >= 100:
            ratio = actual.square().mean() / expected.square().mean()
            assert abs(ratio.log()) < 8 / expected.numel() ** 0.5, name


def main():
    torch.manual_seed(0)
    projects = Path(sys.argv[1])
    for project in sorted(projects.iterdir()):
        print(project.name, file=sys.stderr)
        source = runpy.run_path(str(project / "model.py"), run_name="__main__")
        renamed = source.get("RENAMED", {})
        weights = load_file(project / "weights.safetensors")
        assert_begins_like(source["Model"](), {renamed.get(k, k): v for k, v in weights.items()})


main()
