"""Runs one layer in JAX, and prints what differs from the expected."""

import jax
import optax

import training
from compare import CASE, compare
from model import Model

model = training.Loaded(Model, "weights.safetensors")
batch = training.read_batch("batch.safetensors", CASE["inputs"])
if CASE["trains"]:
    trainer = training.Trainer(model, optax.sgd(1.0))
    differentiate = jax.jit(jax.grad(trainer.loss, has_aux=True))
    gradients, ((_, y), _) = differentiate(*trainer.state[:2], batch)
    compare(y, {name: model.to_file(name, it) for name, it in gradients.items()})
else:
    compare(model.predict(batch, "__call__")[0], {})
