"""The JAX worker: `python -m fathomer_worker.jax_worker`."""

import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.experimental.compilation_cache import compilation_cache

from .blocks import repeated_blocks
from .channel import OPTIONS, Message, UnsupportedError
from .gpu import library_versions
from .numpy_session import SLOT_PREFIX, STEPS, Batch, Results, Session, main
from .numpy_source import Arrays, Source

DTYPES = {"f32": None, "bf16": jnp.bfloat16, "f16": jnp.float16}
SLOTS = {"trace": "first_moment", "nu": "second_moment"}


def scaled_by_state() -> Any:
    """Multiplies each weight's update by a factor that a schedule can set without a new compile."""
    return optax.GradientTransformation(
        lambda parameters: {name: jnp.ones((), jnp.float32) for name in parameters},
        lambda updates, factors, _=None: (jax.tree.map(jnp.multiply, updates, factors), factors),
    )


class JaxSession(Session):
    def __init__(self, job: Message) -> None:
        self.settings = use_device(job)
        self.source = Source(job)
        super().__init__(job)
        self.copies = self.source.copies
        source = self.source
        self.model = source.training.Loaded(
            self.named_model,
            job["weights"],
            source.renamed,
            job["seed"] % (1 << 32),
            DTYPES[job["precision"]],
        )
        self.jitted: dict[str, Callable[..., Any]] = {}
        if self.trains:
            if self.settings["checkpoint"] == "on":
                self.checkpoint_blocks()
            optimizer = optax.chain(source.model.make_optimizer(), scaled_by_state())
            self.trainer = source.training.Trainer(self.model, optimizer, source.frozen)
            self.set_factors()
            lowered = self.trainer.compiled.lower(self.trainer.state, self.batches[0])
        else:
            model = self.model
            lowered = model.compiled.lower(
                "__call__", model.weights, model.generators, self.batches[0]
            )
        lowered.compile()

    def named_model(self, rngs: nnx.Rngs) -> Any:
        """Each module carries its path, as JAX copies modules at will."""
        model = self.source.model.Model(rngs)
        for path, module in nnx.iter_modules(model):
            module.fathomer_path = path
        self.classes = {type(module) for path, module in nnx.iter_modules(model) if path}
        return model

    def checkpoint_blocks(self) -> None:
        """Puts `nnx.remat` around each repeated block."""
        outline = nnx.eval_shape(lambda: self.named_model(nnx.Rngs(0)))
        modules = {".".join(map(str, path)): it for path, it in nnx.iter_modules(outline)}
        names = [layer["name"] for layer in self.job["random_layers"]]
        blocks = repeated_blocks(modules, (self.source.renamed.get(it, it) for it in names))

        def calling(own: Callable[..., Any]) -> Callable[..., Any]:
            def call(module: Any, *given: Any) -> Any:
                is_block = ".".join(map(str, module.fathomer_path)) in blocks
                return (nnx.remat(own) if is_block else own)(module, *given)

            return call

        for kind in {type(modules[path]) for path in blocks if callable(modules[path])}:
            kind.__call__ = calling(kind.__call__)

    @contextmanager
    def watching(self, *arguments: Any) -> Iterator[None]:
        def calling(own: Callable[..., Any]) -> Callable[..., Any]:
            @wraps(own)
            def call(module: Any, *given: Any, **named: Any) -> Any:
                name = self.model.name_of(module.fathomer_path)
                return self.watch.call(name, partial(own, module, *given, **named))

            return call

        def drawing(own: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *given, **named: self.watch.draw(partial(own, *given, **named))

        called = {kind: kind.__call__ for kind in self.classes if "__call__" in dir(kind)}
        patches = [patch.object(kind, "__call__", calling(own)) for kind, own in called.items()]
        for name in ("bernoulli", "normal"):
            patches.append(patch.object(jax.random, name, drawing(getattr(jax.random, name))))
        with ExitStack() as stack:
            stack.enter_context(self.watch.during(*arguments))
            for each in patches:
                stack.enter_context(each)
            yield

    def on_draws(self, name: str, function: Callable[..., Any], draws: Any, *arguments: Any) -> Any:
        def watched(draws: Any, *arguments: Any) -> Any:
            with self.watching(draws):
                return function(*arguments)

        return self.jitted.setdefault(name, jax.jit(watched))(draws, *arguments)

    def to_tensor(self, array: Any) -> Any:
        return jax.block_until_ready(jnp.array(np.array(array, order="C")))

    def to_array(self, tensor: Any) -> Any:
        return np.array(tensor)

    def arrays(self) -> dict[str, Any]:
        """A trainer has taken over the model's."""
        if self.trains:
            return {**self.trainer.state.parameters, **self.trainer.state.others}
        return {**self.model.weights, **self.model.generators}

    def set_arrays(self, new: dict[str, Any]) -> None:
        state = (
            self.trainer.state[:2] if self.trains else (self.model.weights, self.model.generators)
        )
        for part in state:
            part.update({name: new[name] for name in part.keys() & new.keys()})

    def slot_of(self, path: Any) -> tuple[str, str] | None:
        """A checkpoint's name for part of the optimiser's state, and the weight that it is of."""
        *_, field, weight = (getattr(key, "name", getattr(key, "key", None)) for key in path)
        if getattr(path[-1], "name", None) == "count":
            return STEPS, ""
        slot = (SLOTS | {"mu": "first_moment" if self.definition.is_adam else "mean_gradient"}).get(
            str(field)
        )
        return (f"{SLOT_PREFIX}{slot}.{weight}", str(weight)) if slot else None

    def state(self) -> Arrays:
        arrays = self.arrays()
        found = {name: self.model.to_file(name, arrays[name]) for name in self.model.weights}
        for path, leaf in jax.tree.leaves_with_path(
            self.trainer.state.optimizer if self.trains else ()
        ):
            if slot := self.slot_of(path):
                found[slot[0]] = self.model.to_file(slot[1], leaf)
        return {name: np.array(array, np.float32) for name, array in found.items()}

    def set_state(self, arrays: Arrays) -> None:
        def slot(path: Any, old: Any) -> Any:
            key, weight = self.slot_of(path) or ("", "")
            return (
                self.model.from_file(weight, arrays[key].astype(old.dtype))
                if key in arrays
                else old
            )

        self.set_arrays(
            {n: self.model.from_file(n, arrays[n]) for n in self.model.weights if n in arrays}
        )
        if self.trains:
            slots = jax.tree.map_with_path(slot, self.trainer.state.optimizer)
            self.trainer.state = self.trainer.state._replace(optimizer=slots)

    def set_factors(self) -> None:
        factors = self.trainer.state.optimizer[1]
        factors.update({name: np.float32(self.factors.get(name, 1.0)) for name in factors})

    def set_draws_so_far(self, count: int) -> None:
        counts = [name for name in self.model.generators if name.endswith(".count")]
        self.set_arrays({name: jnp.array(np.uint32(count)) for name in counts})

    def predict(self, entry: str, batch: Batch) -> Results:
        if self.trains:
            arrays = self.arrays()
            for part in (self.model.weights, self.model.generators):
                part.update({name: arrays[name] for name in part})
        results: Results = self.model.predict(batch, "__call__" if entry == "infer" else entry)
        jax.block_until_ready(results)
        return results

    def train(self, batch: Batch) -> float:
        # One program gives the loss and the new weights, so they are finished together.
        return float(self.trainer.step(batch))

    def checked_step(self, batch: Batch, draws: dict[str, Any]) -> Results:
        owner = self.trainer if self.trains else self.model
        timed, results = owner.compiled, []

        def remembered(*arguments: Any) -> Any:
            if not draws:
                results.append(timed(*arguments))
            elif self.trains:
                results.append(self.on_draws("step", self.trainer.train_step, draws, *arguments))
            else:
                infer = partial(self.model.infer, arguments[0])
                results.append(self.on_draws("step", infer, draws, *arguments[1:]))
            return results[-1]

        with patch.object(owner, "compiled", remembered):
            if not self.trains:
                return self.predict("infer", batch)
            return [self.train(batch), *results[-1][1][1:]]

    def gradients(self, batch: Batch, draws: dict[str, Any]) -> tuple[Results, Arrays]:
        differentiate, state = jax.grad(self.trainer.loss, has_aux=True), self.trainer.state
        gradients, (results, others) = self.on_draws(
            "gradients", differentiate, draws, *state[:2], batch
        )
        self.set_arrays(others)
        return results, {name: self.model.to_file(name, it) for name, it in gradients.items()}

    def apply(self, gradients: Arrays) -> None:
        given = {name: self.model.from_file(name, array) for name, array in gradients.items()}
        self.trainer.state = self.on_draws(
            "update", self.trainer.updated, {}, self.trainer.state, given
        )

    def forward(self, arrays: dict[str, Any], batch: Batch) -> Any:
        method = "compute_loss" if self.trains else "__call__"
        return self.model.apply(method, arrays, batch, self.trains)[1]

    def own_draws(self, batch: Batch) -> dict[str, Any]:
        def drawing(arrays: dict[str, Any], batch: Batch) -> Any:
            drawn: dict[str, Any] = {}
            with self.watching({}, drawn):
                after = self.forward(arrays, batch)
            return drawn, {name: after[name] for name in self.model.generators}

        drawn, generators = self.jitted.setdefault("draws", jax.jit(drawing))(self.arrays(), batch)
        self.set_arrays(generators)
        return dict(drawn)

    def layer_outputs(self, batch: Batch, draws: dict[str, Any]) -> dict[str, Any]:
        def keeping(arrays: dict[str, Any], batch: Batch, draws: Any) -> Any:
            outputs: dict[str, Any] = {}
            with self.watching(draws, None, outputs):
                self.forward(arrays, batch)
            # What was traced within a loop or a branch cannot leave it.
            trace = (jnp.zeros(()) + jax.tree.leaves(batch)[0].sum())._trace
            return {
                name: it for name, it in outputs.items() if getattr(it, "_trace", None) is trace
            }

        return dict(jax.jit(keeping)(self.arrays(), batch, draws))

    def device_memory_bytes(self) -> int | None:
        if self.job["device"] == "cpu":
            return None
        device = next(iter(next(iter(self.arrays().values())).devices()))
        if device.platform != "gpu":
            raise RuntimeError("it fell back to the CPU")
        return int(device.memory_stats()["peak_bytes_in_use"])


def gpus() -> list[Any]:
    return [device for device in jax.devices() if device.platform == "gpu"]


def use_device(job: Message) -> dict[str, str]:
    compilation_cache.reset_cache()
    jax.config.update("jax_compilation_cache_dir", job["cache"])
    settings = {
        "device": job["device"],
        "layout": "channels_last",
        "checkpoint": OPTIONS.get("checkpoint", "off"),
        "dispatch": OPTIONS.get("dispatch", "inline"),
    }
    if job["device"] == "cpu":
        jax.config.update("jax_default_device", jax.devices("cpu")[0])
        return settings
    if not gpus():
        raise UnsupportedError("JAX finds no GPU here; use `--device cpu`")
    jax.config.update("jax_default_device", gpus()[0])
    jax.config.update("jax_default_matmul_precision", "highest")
    return settings | {
        "device_name": gpus()[0].device_kind,
        "tf32": "off",
        "autotune": OPTIONS.get("autotune", "on"),
    }


def hello() -> Message:
    jax.config.update("jax_cpu_enable_async_dispatch", OPTIONS.get("dispatch") == "async")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    versions = {name: version(name) for name in ("jax", "jaxlib", "flax", "optax")}
    versions |= {"python": platform.python_version()} | (library_versions() if gpus() else {})
    return {"name": "jax", "versions": versions, "devices": ["cpu", "cuda"] if gpus() else ["cpu"]}


if __name__ == "__main__":
    main(hello(), JaxSession)
