"""Loads a model, and compiles its steps whole.

A module is split once into a graph and a dict of arrays, as `nnx.jit` would walk it in
Python on every call. Arrays go by PyTorch's names, and files have its order of axes.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from safetensors.numpy import load_file

Arrays = dict[str, Array]

EXACT = (nnx.BatchNorm, nnx.LayerNorm, nnx.Embed)
OWN_LAYERS = (nnx.Linear, nnx.Conv, *EXACT)
# PyTorch's names for what Flax's own layers hold.
PARTS = {"kernel": "weight", "scale": "weight", "embedding": "weight"}
PARTS |= {"mean": "running_mean", "var": "running_var"}
# From a kernel's axes to PyTorch's, by their number.
KERNEL_AXES = {2: (1, 0), 4: (3, 2, 0, 1)}


def is_within(name: str, blocks: Iterable[str]) -> bool:
    return any(name == block or name.startswith(f"{block}.") for block in blocks)


def by_name(members: Mapping[str, Sequence[str]]) -> Callable[[Arrays], Any]:
    """Labels each parameter with its group. The first holds all that no other names."""

    def label(name: str) -> str:
        named = (group for group, own in members.items() if is_within(name, own))
        return next(named, next(iter(members)))

    return lambda parameters: {name: label(name) for name in parameters}


def read_batch(file: str, names: Sequence[str]) -> list[Array]:
    held = load_file(Path(__file__).parent / file)
    return [jnp.array(held[name]) for name in names]


class Loaded:
    """A model with its weights, as pure functions."""

    def __init__(
        self,
        model: Callable[[nnx.Rngs], nnx.Module],
        file: str,
        renamed: Mapping[str, str] | None = None,
        seed: int = 0,
        dtype: Any = None,
    ) -> None:
        """With a `dtype`, products are computed in it, and all else stays in f32."""
        outline = nnx.eval_shape(lambda: model(nnx.Rngs(0)))
        modules, published = dict(nnx.iter_modules(outline)), renamed or {}
        for module in modules.values():
            if dtype and hasattr(module, "dtype") and not isinstance(module, EXACT):
                module.dtype = dtype
        self.published = {path: name for name, path in published.items()}
        self.graph, state = nnx.split(outline)
        self.tree = jax.tree.structure(state)
        self.names: list[str] = []
        self.axes: dict[str, tuple[int, ...]] = {}
        self.statistics: set[str] = set()
        self.weights: Arrays = {}
        self.generators: Arrays = {}
        held = load_file(Path(__file__).parent / file)
        for (*outer, part), variable in nnx.to_flat_state(state):
            is_own = isinstance(modules.get(tuple(outer)), OWN_LAYERS)
            name = self.name_of([*outer, PARTS.get(part, part) if is_own else part])
            self.names.append(name)
            if isinstance(variable, nnx.RngKey):
                stream = len(self.generators)
                self.generators[name] = jax.random.fold_in(jax.random.key(seed), stream)
            elif isinstance(variable, nnx.RngCount):
                self.generators[name] = jnp.array(np.uint32(0))
            else:
                if is_own and part == "kernel":
                    self.axes[name] = KERNEL_AXES[variable.ndim]
                if isinstance(variable, nnx.BatchStat):
                    self.statistics.add(name)
                self.weights[name] = self.from_file(name, held[name])
                if self.weights[name].shape != variable.shape:
                    raise ValueError(f"`{name}` has another shape in {file}")
        self.compiled = jax.jit(self.infer, static_argnums=0)

    def name_of(self, path: Iterable[Any]) -> str:
        dotted = ".".join(map(str, path))
        return self.published.get(dotted, dotted)

    def from_file(self, name: str, array: Any) -> Array:
        order = np.argsort(self.axes[name]) if name in self.axes else range(array.ndim)
        return jnp.array(np.array(array.transpose(tuple(order)), order="C"))

    def to_file(self, name: str, array: Array) -> Any:
        return np.transpose(np.asarray(array), self.axes.get(name, range(array.ndim)))

    def module(self, arrays: Arrays, trains: bool) -> nnx.Module:
        state = self.tree.unflatten([arrays[name] for name in self.names])
        module: nnx.Module = nnx.merge(self.graph, state)
        module.train() if trains else module.eval()
        return module

    def apply(
        self, method: str, arrays: Arrays, batch: Sequence[Array], trains: bool
    ) -> tuple[tuple[Array, ...], Arrays]:
        """Gives a method's results, and all arrays as it leaves them."""
        module = self.module(arrays, trains)
        results = getattr(module, method)(*batch)
        after = zip(self.names, jax.tree.leaves(nnx.state(module)), strict=True)
        return results if isinstance(results, tuple) else (results,), dict(after)

    def infer(
        self, method: str, weights: Arrays, generators: Arrays, batch: Sequence[Array]
    ) -> tuple[tuple[Array, ...], Arrays]:
        arrays = weights | generators
        results, after = self.apply(method, arrays, batch, trains=False)
        return results, {n: after[n] for n in generators if after[n] is not arrays[n]}

    def predict(self, batch: Sequence[Array], method: str) -> tuple[Array, ...]:
        results, moved = self.compiled(method, self.weights, self.generators, batch)
        self.generators |= moved
        return results


class State(NamedTuple):
    parameters: Arrays
    others: Arrays
    optimizer: optax.OptState


class Trainer:
    """It takes over the model's arrays, which each step overwrites."""

    def __init__(
        self,
        model: Loaded,
        optimizer: optax.GradientTransformation,
        frozen: Sequence[str] = (),
    ) -> None:
        self.model, self.optimizer = model, optimizer
        others = dict(model.generators)
        parameters: Arrays = {}
        for name, array in model.weights.items():
            is_fixed = name in model.statistics or is_within(name, frozen)
            (others if is_fixed else parameters)[name] = array
        self.state = State(parameters, others, jax.jit(optimizer.init)(parameters))
        self.compiled = jax.jit(self.train_step, donate_argnums=0)

    def loss(
        self, parameters: Arrays, others: Arrays, batch: Sequence[Array]
    ) -> tuple[Array, tuple[tuple[Array, ...], Arrays]]:
        arrays = parameters | others
        results, after = self.model.apply("compute_loss", arrays, batch, trains=True)
        return results[0], (results, {name: after[name] for name in others})

    def updated(self, state: State, gradients: Arrays) -> State:
        parameters, others, slots = state
        updates, slots = self.optimizer.update(gradients, slots, parameters)
        return State(optax.apply_updates(parameters, updates), others, slots)

    def train_step(
        self, state: State, batch: Sequence[Array]
    ) -> tuple[State, tuple[Array, ...]]:
        """Also gives the loss, and then the outputs."""
        differentiate = jax.grad(self.loss, has_aux=True)
        gradients, (results, others) = differentiate(*state[:2], batch)
        return self.updated(state._replace(others=others), gradients), results

    def step(self, batch: Sequence[Array]) -> Array:
        self.state, results = self.compiled(self.state, batch)
        return results[0]
