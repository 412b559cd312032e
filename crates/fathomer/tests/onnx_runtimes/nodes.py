"""Writes ONNX's node tests into a folder, and lists them as JSON.

Each comes three ways: as it is, with all inputs but the first stored in the file, and with all.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from safetensors.numpy import save_file

KINDS = {"f": np.float32, "i": np.int64, "u": np.int64, "b": np.bool_}


def read(folder, kind, declared):
    """Leaves out what is not a tensor of numbers."""
    found = {}
    for at, value in enumerate(declared):
        if value.type.HasField("tensor_type"):
            found[value.name] = onnx.load_tensor(folder / f"test_data_set_0/{kind}_{at}.pb")
    return found


def save(tensors, path):
    arrays = {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}
    arrays = {name: it for name, it in arrays.items() if it.dtype.kind not in "OSUc"}
    with np.errstate(over="ignore"):
        plain = {n: np.array(it, KINDS.get(it.dtype.kind, np.float32)) for n, it in arrays.items()}
    save_file(plain, path)


def is_plain(value):
    """Whether it is of f32, integers or bools."""
    kind = value.type.tensor_type.elem_type
    return kind in (1, 2, 3, 4, 5, 6, 7, 9, 12, 13)


def raise_opset(model):
    """A test declares the opset in which its operator last changed, which may be before 7."""
    for opset in model.opset_import:
        if opset.domain == "" and opset.version < 7:
            schemas = [onnx.defs.get_schema(node.op_type, 7) for node in model.graph.node]
            if all(schema.since_version <= opset.version for schema in schemas):
                opset.version = 7


def write(test, out):
    model = onnx.load(test / "model.onnx")
    graph = model.graph
    raise_opset(model)
    inputs = read(test, "input", graph.input)
    out.mkdir()
    save(inputs, out / "inputs.safetensors")
    save(read(test, "output", graph.output), out / "outputs.safetensors")
    onnx.save(model, out / "given.onnx")
    for way, names in [("stored", list(inputs)[1:]), ("folded", list(inputs)[:1])]:
        for name in names:
            inputs[name].name = name
            graph.initializer.append(inputs[name])
        onnx.save(model, out / f"{way}.onnx")
    return {
        "name": test.name,
        "operators": sorted({node.op_type for node in graph.node}),
        "is_plain": all(map(is_plain, [*graph.input, *graph.output])),
    }


assert onnx.__version__ == "1.22.0", "later versions come without the tests' data"
tests = sorted(Path(onnx.__file__).with_name("backend").glob("test/data/node/*"))
print(json.dumps([write(test, Path(sys.argv[1], test.name)) for test in tests]))
