"""The R worker. The model, its step and the weights' order are the export's own R functions."""

import platform
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from .channel import Message
from .numpy_session import SLOT_PREFIX, STEPS, Batch, Results, Session, main
from .numpy_source import Arrays


class RSession(Session):
    def __init__(self, open_export: Callable[..., Any], job: Message) -> None:
        # A worker that loads a second job keeps what it had.
        with suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(job["threads"])
            tf.config.threading.set_inter_op_parallelism_threads(job["threads"])
            tf.config.set_visible_devices([], "GPU")
        tf.keras.utils.set_random_seed(job["seed"] % (1 << 32))
        super().__init__(job)
        self.settings = {"device": "cpu", "layout": "channels_last", "compile": "off"}
        self.r = open_export(job["source"], job["weights"], self.trains)
        self.model, self.trainer = self.r["model"], self.r["trainer"]
        self.infer = tf.function(
            partial(self.model, training=False), autograph=False, reduce_retracing=True
        )
        self.names: dict[str, list[str]] = {}
        self.traced: dict[str, Callable[..., Any]] = {}
        if self.trains:
            self.set_factors()
            self.train(self.batches[0])
            self.restart({"weights": None})
        else:
            self.infer.get_concrete_function(self.batches[0][0])

    def to_tensor(self, array: Any) -> Any:
        return tf.constant(array)

    def to_array(self, tensor: Any) -> Any:
        return np.array(tensor)

    def variables(self) -> list[tuple[str, Any, Any]]:
        """Each one's prefix in a checkpoint, the weight that it is shaped like, and itself."""
        found = [("", variable, variable) for variable in self.model.weights]
        for weight, slots in zip(
            self.model.trainable_variables,
            self.trainer["slots"] if self.trains else (),
            strict=False,
        ):
            found += [(f"{SLOT_PREFIX}{name}.", weight, slot) for name, slot in slots.items()]
        return found

    def once(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """As a graph, since each call into R takes milliseconds."""
        return self.traced.setdefault(function.__name__, tf.function(function, autograph=False))

    def filed(self, weight: Any, value: Any, prefix: str = "") -> dict[str, Any]:
        tensors = self.r["to_file"](weight, value)
        self.names[weight.name] = list(tensors)
        return {prefix + name: tf.identity(tensor) for name, tensor in tensors.items()}

    def unfiled(self, weight: Any, tensors: dict[str, Any], prefix: str = "") -> Any:
        own = {name: tensors[prefix + name] for name in self.names[weight.name]}
        return self.r["from_file"](weight, own)

    def state(self) -> Arrays:
        def read_state() -> dict[str, Any]:
            found = {STEPS: tf.identity(self.trainer["steps"])} if self.trains else {}
            for prefix, weight, variable in self.variables():
                found |= self.filed(weight, variable, prefix)
            return found

        return {name: np.array(tensor) for name, tensor in self.once(read_state)().items()}

    def set_state(self, arrays: Arrays) -> None:
        def write_state(tensors: dict[str, Any]) -> None:
            for prefix, weight, variable in self.variables():
                variable.assign(self.unfiled(weight, tensors, prefix))
            if self.trains:
                self.trainer["steps"].assign(tensors[STEPS])

        self.once(write_state)(
            {n: tf.constant(arrays.get(n, old), shape=old.shape) for n, old in self.state().items()}
        )

    def set_factors(self) -> None:
        self.trainer["rate_factor"].assign(next(iter(self.factors.values()), 1.0))

    def set_draws_so_far(self, count: int) -> None:
        """This Keras's dropout has no state that can be set."""

    def predict(self, entry: str, batch: Batch) -> Results:
        results = self.infer(batch[0])
        return [results[name] for name in self.job["entries"][entry]["outputs"]]

    def train(self, batch: Batch) -> float:
        return float(self.trainer["step"](batch)["loss"])

    def dropout(self, layer: Any, own: Callable[..., Any], x: Any, training: bool = False) -> Any:
        if not training or not layer.rate:
            return own(x, training=training)
        kept = self.watch.draw(lambda: tf.not_equal(own(tf.ones_like(x), training=True), 0))
        return tf.where(kept, x / (1 - layer.rate), 0.0)

    def watch_layers(self) -> None:
        def call(name: str, own: Callable[..., Any], *given: Any, **named: Any) -> Any:
            return self.watch.call(name, partial(own, *given, **named))

        for layer in self.model.layers:
            is_dropout = isinstance(layer, tf.keras.layers.Dropout)
            # A GRU gives its last state alone, which is not what the check compares.
            if (
                "call" not in vars(layer)
                and (is_dropout or layer.weights)
                and not hasattr(layer, "cell")
            ):
                own = partial(self.dropout, layer, layer.call) if is_dropout else layer.call
                vars(layer)["call"] = partial(call, layer.name, own)

    def on_draws(self, name: str, batch: Batch, draws: dict[str, Any]) -> Any:
        def watched(batch: Batch, draws: dict[str, Any]) -> Any:
            with self.watch.during(draws):
                return self.trainer[name](batch)

        self.watch_layers()
        return self.traced.setdefault(name, tf.function(watched, autograph=False))(batch, draws)

    def ordered(self, results: dict[str, Any]) -> Results:
        return [results[name] for name in ["loss", *self.job["outputs"]]]

    def checked_step(self, batch: Batch, draws: dict[str, Any]) -> Results:
        if not self.trains:
            return self.predict("infer", batch)
        return self.ordered(
            self.on_draws("train_step", batch, draws) if draws else self.trainer["step"](batch)
        )

    def gradients(self, batch: Batch, draws: dict[str, Any]) -> tuple[Results, Arrays]:
        found = self.on_draws("differentiate", batch, draws)
        gradients: Arrays = {}
        for weight, gradient in zip(
            self.model.trainable_variables, found["gradients"], strict=True
        ):
            gradients |= self.filed(weight, gradient)
        return self.ordered(found["results"]), gradients

    def apply(self, gradients: Arrays) -> None:
        def update(tensors: dict[str, Any]) -> None:
            trained = self.model.trainable_variables
            self.trainer["update"]([self.unfiled(weight, tensors) for weight in trained])

        self.once(update)({name: tf.constant(array) for name, array in gradients.items()})

    def eagerly(self, batch: Batch, *arguments: Any) -> None:
        self.watch_layers()
        with self.watch.during(*arguments):
            self.model(batch[0], training=self.trains)

    def own_draws(self, batch: Batch) -> dict[str, Any]:
        drawn: dict[str, Any] = {}
        self.eagerly(batch, {}, drawn)
        return drawn

    def layer_outputs(self, batch: Batch, draws: dict[str, Any]) -> dict[str, Any]:
        outputs: dict[str, Any] = {}
        self.eagerly(batch, draws, None, outputs)
        return outputs

    def device_memory_bytes(self) -> int | None:
        return None


def serve(open_export: Callable[..., Any], versions: dict[str, str]) -> None:
    versions |= {"tensorflow": tf.__version__, "python": platform.python_version()}
    hello = {"name": "r", "versions": versions, "devices": ["cpu"], "precisions": ["f32"]}
    main(hello, partial(RSession, open_export))
