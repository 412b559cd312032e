"""Runs each project in a folder on its inputs, which are numbered, and writes its outputs."""

import runpy
import sys
import traceback
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file


def run(project):
    source = runpy.run_path(str(project / "model.py"))
    model, renamed = source["Model"]().eval(), source.get("RENAMED", {})
    weights = load_file(project / "weights.safetensors")
    model.load_state_dict({renamed.get(name, name): it for name, it in weights.items()})
    inputs = load_file(project / "inputs.safetensors")
    with torch.inference_mode():
        outputs = model(*(inputs[str(at)] for at in range(len(inputs))))
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    numbered = {str(at): it.contiguous().clone() for at, it in enumerate(outputs)}
    save_file(numbered, project / "outputs.safetensors")


for project in sorted(Path(sys.argv[1]).iterdir()):
    try:
        run(project)
    except Exception:  # noqa: BLE001 - the caller names all that fail
        (project / "error.txt").write_text(traceback.format_exc(limit=-2))
