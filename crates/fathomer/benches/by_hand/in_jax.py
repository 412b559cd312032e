"""The three models in plain JAX, with no module system, on images that come channels last."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from safetensors.numpy import load_file

Arrays = dict[str, Array]
Steps = dict[str, Callable[[], Any]]

jax.config.update("jax_cpu_enable_async_dispatch", False)


class Pass:
    """It trains if it has a key, and then moves its statistics."""

    def __init__(self, weights: Arrays, statistics: Arrays, key: Array | None) -> None:
        self.weights, self.statistics, self.key = weights, dict(statistics), key

    def dense(self, x: Array, name: str) -> Array:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def conv(self, x: Array, name: str, stride: int = 1) -> Array:
        kernel, order = self.weights[f"{name}.weight"], ("NHWC", "HWIO", "NHWC")
        pads = [(len(kernel) // 2,) * 2] * 2
        x = lax.conv_general_dilated(x, kernel, (stride,) * 2, pads, dimension_numbers=order)
        return x + self.weights[f"{name}.bias"] if f"{name}.bias" in self.weights else x

    def norm(self, x: Array, name: str) -> Array:
        names = f"{name}.running_mean", f"{name}.running_var"
        mean, variance = (self.statistics[it] for it in names)
        if self.key is not None:
            mean = x.mean((0, 1, 2))
            variance = (x * x).mean((0, 1, 2)) - mean * mean
            for kept, new in zip(names, (mean, variance), strict=True):
                self.statistics[kept] = 0.9 * self.statistics[kept] + 0.1 * new
        scale = self.weights[f"{name}.weight"] * lax.rsqrt(variance + 1e-5)
        return (x - mean) * scale + self.weights[f"{name}.bias"]

    def dropout(self, x: Array, rate: float) -> Array:
        if self.key is None:
            return x
        self.key, own = jax.random.split(self.key)
        return jnp.where(jax.random.bernoulli(own, 1 - rate, x.shape), x / (1 - rate), 0)


def max_pool(x: Array, size: int) -> Any:
    pads = [(0, 0), (size - 2,) * 2, (size - 2,) * 2, (0, 0)]
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), pads)


def cifar_cnn(net: Pass, x: Array) -> Array:
    for stage in ("stages.0", "stages.1"):
        x = jax.nn.relu(net.conv(x, f"{stage}.conv1"))
        x = jax.nn.relu(net.conv(x, f"{stage}.conv2"))
        x = net.dropout(max_pool(x, 2), 0.25)
    x = jax.nn.relu(net.dense(x.reshape(len(x), -1), "fc1"))
    return net.dense(net.dropout(x, 0.5), "fc2")


def imdb_gru(net: Pass, tokens: Array) -> Array:
    def cell(h: Array, given: Array) -> tuple[Array, None]:
        recalled = h @ own["gru.weight_hh_l0"] + own["gru.bias_hh_l0"]
        reset, update = jnp.split(jax.nn.sigmoid(given[:, :200] + recalled[:, :200]), 2, axis=1)
        new = jnp.tanh(given[:, 200:] + reset * recalled[:, 200:])
        return (1 - update) * new + update * h, None

    own = net.weights
    steps = own["embedding.weight"][tokens.T] @ own["gru.weight_ih_l0"] + own["gru.bias_ih_l0"]
    return net.dense(lax.scan(cell, jnp.zeros((len(tokens), 100)), steps)[0], "classifier")


def resnet50(net: Pass, x: Array) -> Array:
    x = max_pool(jax.nn.relu(net.norm(net.conv(x, "conv1", 2), "bn1")), 3)
    for stage, depth in enumerate((3, 4, 6, 3), 1):
        for at in range(depth):
            name, stride = f"layer{stage}.{at}", 2 if stage > 1 and at == 0 else 1
            y = jax.nn.relu(net.norm(net.conv(x, f"{name}.conv1"), f"{name}.bn1"))
            y = jax.nn.relu(net.norm(net.conv(y, f"{name}.conv2", stride), f"{name}.bn2"))
            y = net.norm(net.conv(y, f"{name}.conv3"), f"{name}.bn3")
            if at == 0:
                x = net.norm(net.conv(x, f"{name}.downsample.0", stride), f"{name}.downsample.1")
            x = jax.nn.relu(x + y)
    return net.dense(x.mean((1, 2)), "fc")


def generated(source: Any, weights: str, x: Any, labels: Any) -> Steps:
    model, learner = (source.training.Loaded(source.Model, weights) for _ in range(2))
    trainer = source.training.Trainer(learner, source.make_optimizer())
    batch = [jnp.array(x), jnp.array(labels)]
    return {
        "infer": lambda: model.predict(batch[:1], "__call__")[0].block_until_ready(),
        "train": lambda: float(trainer.step(batch)),
    }


def written(name: str, file: str, x: Any, labels: Any) -> Steps:
    forward, optimizer = {
        "cifar-cnn": (cifar_cnn, optax.sgd(0.01, 0.9)),
        "imdb-gru": (imdb_gru, optax.adam(1e-3)),
        "resnet50": (
            resnet50,
            optax.chain(optax.add_decayed_weights(1e-4), optax.sgd(0.0125, 0.9)),
        ),
    }[name]
    weights: Arrays = {}
    statistics: Arrays = {}
    for key, array in load_file(file).items():
        if key == "fc1.weight":
            array = array.reshape(512, 100, 64).swapaxes(1, 2).reshape(512, -1)
        if key != "embedding.weight":
            array = array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T
        (statistics if "running" in key else weights)[key] = jnp.array(array.copy())
    x, labels = jnp.array(x.transpose(0, 2, 3, 1).copy() if x.ndim == 4 else x), jnp.array(labels)
    state = [weights, statistics, optimizer.init(weights), jax.random.key(0)]

    @partial(jax.jit)
    def infer(weights: Arrays, statistics: Arrays, x: Array) -> Array:
        return forward(Pass(weights, statistics, None), x)

    @partial(jax.jit, donate_argnums=0)
    def step(state: Any, x: Array, labels: Array) -> Any:
        def loss_of(weights: Arrays) -> Any:
            net = Pass(weights, statistics, own)
            losses = optax.softmax_cross_entropy_with_integer_labels(forward(net, x), labels)
            return losses.mean(), net.statistics

        weights, statistics, slots, key = state
        key, own = jax.random.split(key)
        (loss, moved), gradients = jax.value_and_grad(loss_of, has_aux=True)(weights)
        updates, slots = optimizer.update(gradients, slots, weights)
        return [optax.apply_updates(weights, updates), moved, slots, key], loss

    def train() -> float:
        state[:], loss = step(state, x, labels)
        return float(loss)

    return {"infer": lambda: infer(state[0], state[1], x).block_until_ready(), "train": train}
