"""The Keras worker: `python -m fathomer_worker.keras_worker`."""

import importlib
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
from keras import ops

from . import keras_devices
from .channel import OPTIONS, Message, UnsupportedError
from .gpu import library_versions
from .numpy_session import SLOT_PREFIX, STEPS, Batch, Results, Session, main
from .numpy_source import Arrays, Source

POLICIES = {"f32": "float32", "bf16": "mixed_bfloat16", "f16": "mixed_float16"}
MAX_REASON = 300


class KerasSession(Session):
    def __init__(self, job: Message) -> None:
        self.settings = keras_devices.use(job)
        keras.config.set_image_data_format("channels_last")
        keras.config.set_dtype_policy(POLICIES[job["precision"]])
        keras.utils.set_random_seed(job["seed"] % (1 << 32))
        self.source = Source(job)
        super().__init__(job)
        self.copies = self.source.copies
        source, chosen = self.source, job["options"].get("compile", "auto")
        compiles = {"on": True, "off": False}.get(chosen, chosen)
        self.model = source.training.Loaded(
            source.model.Model, job["weights"], source.renamed, compiles
        )
        self.layers = {
            self.model.name_of(path[:-1]): layer
            for path, layer in source.training.sublayers(self.model.model)
            if path
        }
        if self.trains:
            self.trainer = source.training.Trainer(
                self.model, source.model.make_optimizer(), source.frozen
            )
            self.optimizers = [self.trainer.optimizer]
            self.set_factors()
        self.compile_now()
        method = self.trainer.method if self.trains else self.model.methods["__call__"]
        self.settings |= {
            "compile": "on" if method.jit_compile else "off",
            "layout": keras.config.image_data_format(),
        }

    def compile_now(self) -> None:
        """Keras traces on the first call, so make one and undo it."""
        try:
            self.train(self.batches[0]) if self.trains else self.predict("infer", self.batches[0])
        except (TypeError, ValueError) as error:
            if self.job["precision"] == "f32":
                raise
            cause = " ".join(str(error).split())[:MAX_REASON]
            raise UnsupportedError(f"its mixed precision cannot run this model: {cause}") from error
        if self.trains:
            self.restart({"weights": None})

    def to_tensor(self, array: Any) -> Any:
        return self.source.training.to_tensor(array)

    def to_array(self, tensor: Any) -> Any:
        return np.array(ops.convert_to_numpy(tensor))

    def variables(self) -> dict[str, tuple[str, Any]]:
        """By a checkpoint's name: the weight that each is shaped like, and the variable."""
        found = {name: (name, variable) for name, variable in self.model.weights.items()}
        if self.trains:
            optimizer = self.optimizers[-1]
            found[STEPS] = ("", optimizer.iterations)
            found |= {
                SLOT_PREFIX + key: (key.split(".", 1)[1], it) for key, it in optimizer.slots.items()
            }
        return found

    def state(self) -> Arrays:
        return {
            key: np.array(self.model.to_file(*own), np.float32)
            for key, own in self.variables().items()
        }

    def set_state(self, arrays: Arrays) -> None:
        for key, (name, variable) in self.variables().items():
            if key in arrays:
                variable.assign(self.model.from_file(name, arrays[key]).astype(variable.dtype))

    def set_factors(self) -> None:
        optimizer = self.optimizers[-1]
        by_group = {optimizer.group_of(n): self.factors.get(n, 1.0) for n in optimizer.names}
        for group, factor in by_group.items():
            optimizer.factors[group].assign(factor)

    def set_draws_so_far(self, count: int) -> None:
        for layer in self.layers.values():
            if generator := getattr(layer, "seed_generator", None):
                seed = self.to_array(generator.state)[0]
                generator.state.assign(np.array([seed, count], generator.state.dtype))

    def predict(self, entry: str, batch: Batch) -> Results:
        results: Results = self.model.predict(batch, "__call__" if entry == "infer" else entry)
        return results

    def train(self, batch: Batch) -> float:
        return float(self.trainer.step(batch))

    @cached_property
    def watched(self) -> Any:
        """A kind of `Method` whose batch ends with the draws, and whose steps log its results."""
        session, names = self, sorted(self.watch.random_layers)
        for name, layer in self.layers.items():
            self.wrap(name, layer)

        class Watched(self.source.training.Method):  # type: ignore[misc, name-defined]
            def call(self, batch: Any, training: bool = False) -> Any:
                inputs = len(session.job["inputs"])
                with session.watching(dict(zip(names, batch[inputs:], strict=False))):
                    return super().call(batch[:inputs], training)

            def compute_metrics(
                self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None
            ) -> Any:
                results = {f"result {at}": ops.stop_gradient(it) for at, it in enumerate(y_pred)}
                return super().compute_metrics(x, y, y_pred, sample_weight) | results

        return Watched

    def wrap(self, name: str, layer: Any) -> None:
        own = (
            partial(self.dropout, layer, layer.call)
            if isinstance(layer, keras.layers.Dropout)
            else layer.call
        )
        vars(layer)["call"] = lambda *given, **named: self.watch.call(
            name, partial(own, *given, **named)
        )
        if hasattr(layer, "survives"):
            vars(layer)["survives"] = partial(self.watch.draw, layer.survives)

    def dropout(self, layer: Any, own: Callable[..., Any], x: Any, training: bool = False) -> Any:
        if not training or not layer.rate:
            return own(x, training=training)
        kept = self.watch.draw(lambda: ops.not_equal(own(ops.ones_like(x), training=True), 0))
        return ops.where(kept, x / (1 - layer.rate), ops.zeros_like(x))

    @contextmanager
    def watching(self, *arguments: Any) -> Iterator[None]:
        own = keras.random.normal

        def normal(*given: Any, **named: Any) -> Any:
            return self.watch.draw(partial(own, *given, **named))

        with patch.object(keras.random, "normal", normal), self.watch.during(*arguments):
            yield

    def watched_trainer(self, optimizer: Any) -> Any:
        return self.source.training.Trainer(self.model, optimizer, self.source.frozen, self.watched)

    @cached_property
    def stepper(self) -> Any:
        if not self.trains:
            method = self.watched(self.model.model, "__call__")
            method.compile(jit_compile=self.model.jit_compile)
            return method
        trainer = self.watched_trainer(self.source.model.make_optimizer())
        self.optimizers.append(trainer.optimizer)
        self.set_factors()
        return trainer

    @cached_property
    def recorder(self) -> Any:
        """Keras's own step, with an optimiser that only keeps the gradients."""
        training = self.source.training

        class Recorder(training.Optimizer):  # type: ignore[misc, name-defined]
            def direction(self, gradient: Any, *slots: Any) -> Any:
                self.assign(slots[0], gradient)
                return gradient

        return self.watched_trainer(Recorder([training.Group(0.0)], ["gradient"], None))

    def logged(self, trainer: Any, batch: Batch, draws: dict[str, Any]) -> Results:
        own, logs = trainer.method.train_on_batch, {}

        def remembered(*given: Any) -> Any:
            logs.update(own(*given, return_dict=True))
            return logs["loss"]

        with patch.dict(vars(trainer.method), train_on_batch=remembered):
            loss = trainer.step([*batch, *map(draws.get, sorted(draws))])
        return [
            np.float32(loss),
            *(logs[f"result {at + 1}"] for at in range(len(self.job["outputs"]))),
        ]

    def checked_step(self, batch: Batch, draws: dict[str, Any]) -> Results:
        if self.trains and draws:
            return self.logged(self.stepper, batch, draws)
        if self.trains:
            # The timed step gives only its loss, so the outputs come from a pass that is undone.
            before = [
                (it, self.to_array(it)) for it in self.model.weights.values() if not it.trainable
            ]
            _, *outputs = self.logged(self.recorder, batch, draws)
            for variable, value in before:
                variable.assign(value)
            return [np.float32(self.train(batch)), *outputs]
        if draws:
            self.model.methods["__call__"] = self.stepper
        return self.predict("infer", [*batch, *map(draws.get, sorted(draws))])

    def gradients(self, batch: Batch, draws: dict[str, Any]) -> tuple[Results, Arrays]:
        results, slots = self.logged(self.recorder, batch, draws), self.recorder.optimizer.slots
        return results, {
            n: self.model.to_file(n, slots[f"gradient.{n}"]) for n in self.recorder.trained
        }

    def apply(self, gradients: Arrays) -> None:
        trained = self.trainer.trained
        given = [self.to_tensor(self.model.from_file(name, gradients[name])) for name in trained]
        with keras_devices.without_autograd():
            self.optimizers[-1].apply(given, list(trained.values()))

    def eagerly(self, batch: Batch, *arguments: Any) -> None:
        assert self.watched
        method = self.source.training.Method(
            self.model.model, "compute_loss" if self.trains else "__call__"
        )
        with self.watching(*arguments):
            method(tuple(batch), training=self.trains)

    def own_draws(self, batch: Batch) -> dict[str, Any]:
        drawn: dict[str, Any] = {}
        self.eagerly(batch, {}, drawn)
        return drawn

    def layer_outputs(self, batch: Batch, draws: dict[str, Any]) -> dict[str, Any]:
        outputs: dict[str, Any] = {}
        self.eagerly(batch, draws, None, outputs)
        return {name: it for name, it in outputs.items() if keras_devices.is_concrete(it)}

    def device_memory_bytes(self) -> int | None:
        if self.job["device"] == "cpu":
            return None
        return keras_devices.peak_bytes(next(iter(self.model.weights.values())))


def hello() -> Message:
    backend = OPTIONS.get("backend", "tensorflow")
    versions = {
        "keras": keras.__version__,
        backend: str(importlib.import_module(backend).__version__),
    }
    devices = ["cpu", "cuda"] if keras_devices.gpu_name() else ["cpu"]
    versions |= {"python": platform.python_version()} | (
        library_versions() if "cuda" in devices else {}
    )
    return {"name": "keras", "versions": versions, "devices": devices}


if __name__ == "__main__":
    main(hello(), KerasSession)
