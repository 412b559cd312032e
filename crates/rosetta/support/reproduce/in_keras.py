"""Runs one layer in Keras, and prints what differs from the expected."""

from keras import ops

import training
from compare import CASE, compare
from model import Model

model = training.Loaded(Model, "weights.safetensors")
batch = training.read_batch("batch.safetensors", CASE["inputs"])
y = training.Method(model.model, "__call__")(tuple(batch), training=CASE["trains"])[0]
gradients = {}
if CASE["trains"]:
    # At a rate of one, a weight's change is its gradient, whichever backend finds it.
    before = {
        name: model.to_file(name, it).copy() for name, it in model.weights.items()
    }
    training.Trainer(model, training.SGD([training.Group(1.0)], 0.0)).step(batch)
    gradients = {n: before[n] - model.to_file(n, it) for n, it in model.weights.items()}
compare(ops.convert_to_numpy(y), gradients)
