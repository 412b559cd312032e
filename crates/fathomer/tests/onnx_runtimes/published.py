"""Writes ONNX's light models into a folder with seeded weights, and without their last softmax.

As they are shipped, every weight is one number, so their outputs are constant.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper


def draw(random, shape, reader, position):
    if reader.op_type == "BatchNormalization" and position in (1, 4):
        return random.uniform(0.5, 1.0, shape) if position == 1 else random.uniform(1, 2, shape)
    if reader.op_type == "Unsqueeze" or len(shape) == 1:
        return random.uniform(0.5, 1.0, shape) * (1 if reader.op_type == "Unsqueeze" else 0.1)
    fan = np.prod(shape[1:]) if reader.op_type != "Reshape" else shape[-1]
    return random.standard_normal(shape, np.float32) * (2 / fan) ** 0.5


def seeded(model):
    graph, random = model.graph, np.random.default_rng(0)
    stored = {it.name: numpy_helper.to_array(it) for it in graph.initializer}
    readers = {name: (node, at) for node in graph.node for at, name in enumerate(node.input)}
    for node in [it for it in graph.node if it.op_type == "ConstantOfShape"]:
        name, shape = node.output[0], tuple(stored[node.input[0]])
        values = draw(random, shape, *readers[name]).astype(np.float32)
        graph.initializer.append(numpy_helper.from_array(values, name))
        graph.input.append(onnx.helper.make_tensor_value_info(name, 1, values.shape))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    return model


for path in sorted(Path(onnx.__file__).with_name("backend").glob("test/data/light/*.onnx")):
    onnx.save(seeded(onnx.load(path)), Path(sys.argv[1], path.name))
    print(path.name)
