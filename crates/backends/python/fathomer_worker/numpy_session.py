"""What the workers of JAX and Keras share: every request, given a few things that each can do."""

import gc
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from .channel import Handler, Message, UnsupportedError, number, serve, time_steps
from .numpy_source import Arrays, Definition, Watch

DONE = {"type": "done"}
SLOT_PREFIX = "optimiser."
STEPS = "optimiser.steps"
# A layer's generator moves on by one for each use in a step.
DRAWS_A_STEP = 256
REQUESTS = ("inspect", "update", "steps", "draw", "time", "call", "save", "restore")

Batch = list[Any]
Results = Sequence[Any]


class Session(ABC):
    """Results are the loss, if the job trains, and then the outputs."""

    settings: dict[str, str]

    def __init__(self, job: Message) -> None:
        if job["entry"] != "infer" and not job["trains"]:
            raise UnsupportedError(f"it runs training and inference, not `{job['entry']}`")
        self.job, self.trains = job, job["trains"]
        self.definition, self.watch = Definition(job), Watch(job)
        self.copies: dict[str, list[str]] = {}
        self.batches = [self.read(file, job["inputs"]) for file in job["batches"]]
        self.cycle = itertools.cycle(self.batches)
        self.factors = self.definition.factors(job["learning_rates"])

    @abstractmethod
    def to_tensor(self, array: Any) -> Any: ...

    @abstractmethod
    def to_array(self, tensor: Any) -> Any: ...

    @abstractmethod
    def state(self) -> Arrays:
        """Under a checkpoint's names."""

    @abstractmethod
    def set_state(self, arrays: Arrays) -> None: ...

    @abstractmethod
    def set_factors(self) -> None: ...

    @abstractmethod
    def set_draws_so_far(self, count: int) -> None: ...

    @abstractmethod
    def predict(self, entry: str, batch: Batch) -> Results:
        """They are finished when it returns."""

    @abstractmethod
    def train(self, batch: Batch) -> float: ...

    @abstractmethod
    def checked_step(self, batch: Batch, draws: dict[str, Any]) -> Results:
        """The timed code, on supplied draws."""

    @abstractmethod
    def gradients(self, batch: Batch, draws: dict[str, Any]) -> tuple[Results, Arrays]:
        """One pass, which moves the running statistics and no weight."""

    @abstractmethod
    def apply(self, gradients: Arrays) -> None: ...

    @abstractmethod
    def own_draws(self, batch: Batch) -> dict[str, Any]: ...

    @abstractmethod
    def layer_outputs(self, batch: Batch, draws: dict[str, Any]) -> dict[str, Any]: ...

    @abstractmethod
    def device_memory_bytes(self) -> int | None: ...

    def read(self, file: str, names: Sequence[str]) -> Batch:
        held = load_file(file)
        return [self.to_tensor(held[name]) for name in names]

    def read_draws(self, file: str) -> dict[str, Any]:
        return {n: self.to_tensor(it) for n, it in self.watch.to_worker(load_file(file)).items()}

    def restart(self, request: Message) -> None:
        slots = {
            n: np.zeros_like(it) for n, it in self.state().items() if n.startswith(SLOT_PREFIX)
        }
        self.set_state(slots | load_file(request["weights"] or self.job["weights"]))

    def outputs(self, names: Sequence[str], results: Results) -> Arrays:
        return {f"output/{n}": self.to_array(it) for n, it in zip(names, results, strict=False)}

    def weights(self, kinds: Sequence[str]) -> Arrays:
        found = {
            ("buffer" if self.definition.is_buffer(name) else "weight", name): array
            for name, array in self.state().items()
            if not name.startswith(SLOT_PREFIX)
        }
        return {f"{kind}/{name}": it for (kind, name), it in found.items() if kind in kinds}

    def seen(self, kind: str, tensors: Mapping[str, Any]) -> Arrays:
        return self.watch.to_file(kind, {name: self.to_array(it) for name, it in tensors.items()})

    def inspect(self, request: Message) -> Message:
        batch, draws = self.batches[request["batch"]], self.read_draws(request["draws"])
        found: Arrays = {}
        if request["layers"]:
            self.restart(request)
            found |= self.seen("layer", self.layer_outputs(batch, draws))
        self.restart(request)
        if self.trains:
            (loss, *results), gradients = self.gradients(batch, draws)
            found |= {"loss": self.to_array(loss)} | {
                f"gradient/{n}": it for n, it in gradients.items()
            }
        else:
            results = list(self.checked_step(batch, draws))
        found |= self.outputs(self.job["outputs"], results) | self.weights(["buffer"])
        return save(found, request["out"])

    def update(self, request: Message) -> Message:
        self.restart(request)
        for file in request["gradients"]:
            self.apply(load_file(file))
        return save(self.weights(["weight"]), request["out"])

    def steps(self, request: Message) -> Message:
        self.restart(request)
        losses, results = [], []
        for batch, file in zip(itertools.cycle(self.batches), request["draws"]):
            results = list(self.checked_step(batch, self.read_draws(file)))
            if self.trains:
                losses.append(number(float(self.to_array(results.pop(0)))))
        found = self.weights(["weight", "buffer"]) | self.outputs(self.job["outputs"], results)
        save(found, request["out"])
        return {"type": "stepped", "losses": losses}

    def draw(self, request: Message) -> Message:
        self.restart(request)
        drawn = self.seen("draw", self.own_draws(self.batches[request["batch"]]))
        return save(
            {n: it.astype(np.float32) if it.ndim else it for n, it in drawn.items()}, request["out"]
        )

    def step(self) -> Any:
        batch = next(self.cycle)
        return self.train(batch) if self.trains else self.predict("infer", batch)

    def time(self, request: Message) -> Message:
        reply, result = time_steps(request, self.step)
        results = [result] if self.trains else map(self.to_array, result)
        return reply | {
            "loss": number(result) if self.trains else None,
            "finite": all(np.isfinite(it).all() for it in results),
            "device_memory_bytes": self.device_memory_bytes(),
        }

    def call(self, request: Message) -> Message:
        name, entry = request["entry"], self.job["entries"][request["entry"]]
        batch = self.read(request["inputs"], entry["inputs"])
        factors = self.factors | self.definition.factors(request["learning_rates"])
        if entry["trains"] and factors != self.factors:
            self.factors = factors
            self.set_factors()
        if self.job["random_layers"]:
            self.set_draws_so_far(request["step"] * DRAWS_A_STEP % (1 << 31))
        start, loss = time.perf_counter(), None
        results: Results = ()
        if name in self.copies:
            self.copy(*self.copies[name])
        elif entry["trains"]:
            loss = number(self.train(batch))
        else:
            results = self.predict(name, batch)
        seconds = time.perf_counter() - start
        if request["out"]:
            save(self.outputs(entry["outputs"], results), request["out"])
        return {"type": "called", "seconds": seconds, "loss": loss}

    def copy(self, source: str, target: str) -> None:
        own = {n: it for n, it in self.state().items() if n.startswith(f"{source}.")}
        self.set_state({target + name.removeprefix(source): it for name, it in own.items()})

    def save(self, request: Message) -> Message:
        return save(self.state(), request["out"])

    def restore(self, request: Message) -> Message:
        self.set_state(load_file(request["state"]))
        return DONE


def save(arrays: Arrays, file: str) -> Message:
    def stored(array: Any) -> Any:
        dtype = {"b": np.bool_, "i": np.int64, "u": np.int64}.get(array.dtype.kind, np.float32)
        return np.array(array, dtype, order="C")

    save_file({name: stored(np.asarray(array)) for name, array in arrays.items()}, file)
    return DONE


def main(hello: Message, begin: Callable[[Message], Session]) -> None:
    handlers: dict[str, Handler] = {}

    def load(request: Message) -> Message:
        job, start = request["job"], time.perf_counter()
        session = begin(job)
        seconds = time.perf_counter() - start
        # Otherwise some step would pay for a collection of all that importing has made.
        gc.freeze()
        handlers.update({kind: getattr(session, kind) for kind in REQUESTS})
        settings = session.settings | {
            "threads": str(job["threads"]),
            "precision": job["precision"],
            "denormals": "flush",
            "source": "edited" if "source" in job["options"] else "generated",
        }
        return {"type": "loaded", "settings": settings, "setup_seconds": seconds}

    handlers["load"] = load
    usual = {
        "jobs": ["model"],
        "requests": ["call", "save", "restore"],
        "precisions": ["f32", "bf16", "f16"],
        "source": hello["name"],
    }
    serve(usual | hello, handlers)
