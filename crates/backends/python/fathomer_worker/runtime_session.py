"""What the workers of ONNX runtimes share: every request, given a way to open a file."""

import gc
import hashlib
import itertools
import shutil
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from .channel import Handler, Message, UnsupportedError, serve, time_steps

Arrays = dict[str, NDArray[Any]]
Shapes = dict[str, tuple[int, ...]]
DONE = {"type": "done"}
WEIGHTS = "weights.safetensors"
MAX_REASON = 600


class Runner(ABC):
    """One file, ready to run."""

    inputs: dict[str, np.dtype[Any]]
    settings: dict[str, str]

    @abstractmethod
    def run(self, feeds: Arrays) -> Any:
        """The code that is timed. Its outputs are finished when it returns."""

    @abstractmethod
    def named(self, result: Any) -> dict[str, Any]: ...

    @abstractmethod
    def profile(self, batches: Iterator[Arrays], steps: int, out: str) -> tuple[Message, Any]:
        """As `time_steps`, and it writes their trace."""

    def feeds(self, given: Arrays) -> Arrays:
        return {
            name: np.array(given[name], dtype, order="C") for name, dtype in self.inputs.items()
        }


# Takes the job, a file, and the shapes to build for if they will not change.
Open = Callable[[Message, Path, Shapes | None], Runner]


class Session:
    def __init__(self, job: Message, open_file: Open) -> None:
        self.job, self.is_generated = job, job["kind"] == "model"
        self.path = Path(job["source"] if self.is_generated else job["path"])
        self.given = [load_file(file) for file in job["batches"]]
        self.shapes = {name: array.shape for name, array in self.given[0].items()}
        self.is_static = job["options"].get("shapes", "static") == "static"
        self.open_file = partial(open_file, job)
        try:
            self.runner = self.open(self.path)
        except Exception as error:
            if self.is_generated:
                raise
            reason = " ".join(str(error).split())[-MAX_REASON:]
            raise UnsupportedError(f"it cannot load the file: {reason}") from error
        self.batches = itertools.cycle([self.runner.feeds(batch) for batch in self.given])
        self.flexible: dict[str, Runner] = {}

    def open(self, path: Path) -> Runner:
        return self.open_file(path, self.shapes if self.is_static else None)

    def outputs(self, runner: Runner, result: Any) -> Arrays:
        kinds = ("output/", "layer/", "draw/") if self.is_generated else ()
        found: Arrays = {}
        for name, value in runner.named(result).items():
            found |= plain(name if name.startswith(kinds) else f"output/{name}", value)
        return found

    def answer(self, request: Message, variant: str | None, batch: int, draws: Arrays) -> Message:
        """From the timed runner, unless the check needs other weights or a variant of the file."""
        path = self.path.with_name(f"check-{variant}.onnx") if variant else self.path
        given = self.given[batch % len(self.given)] | {f"draw/{n}": v for n, v in draws.items()}
        with tempfile.TemporaryDirectory(dir=self.job["cache"]) as folder:
            if request["weights"]:
                shutil.copyfile(request["weights"], Path(folder, WEIGHTS))
                path = Path(shutil.copy(path, folder))
            runner = self.runner if path == self.path else self.open(path)
            save_file(self.outputs(runner, runner.run(runner.feeds(given))), request["out"])
        return DONE

    def inspect(self, request: Message) -> Message:
        draws = load_file(request["draws"])
        variant = "layers" if request["layers"] else "supplied" if draws else None
        return self.answer(request, variant, request["batch"], draws)

    def steps(self, request: Message) -> Message:
        """Inference keeps no state, so only the last step shows."""
        draws = load_file(request["draws"][-1])
        self.answer(request, "supplied" if draws else None, len(request["draws"]) - 1, draws)
        return {"type": "stepped", "losses": []}

    def draw(self, request: Message) -> Message:
        found: Arrays = {}
        if self.job.get("random_layers"):
            if "draws" not in self.flexible:
                self.flexible["draws"] = self.open(self.path.with_name("check-draws.onnx"))
            runner = self.flexible["draws"]
            found = self.outputs(runner, runner.run(runner.feeds(self.given[request["batch"]])))
        save_file(found, request["out"])
        return DONE

    def time(self, request: Message) -> Message:
        return self.judged(*time_steps(request, lambda: self.runner.run(next(self.batches))))

    def profile(self, request: Message) -> Message:
        return self.judged(*self.runner.profile(self.batches, request["steps"], request["out"]))

    def judged(self, reply: Message, result: Any) -> Message:
        outputs = self.outputs(self.runner, result).values()
        return reply | {"finite": all(np.isfinite(output).all() for output in outputs)}

    def call(self, request: Message) -> Message:
        entry, given, runner = request["entry"], load_file(request["inputs"]), self.runner
        if entry != "infer" or any(given[n].shape != self.shapes[n] for n in runner.inputs):
            if entry not in self.flexible:
                path = self.path if entry == "infer" else self.path.with_name(f"{entry}.onnx")
                self.flexible[entry] = self.open_file(path, None)
            runner = self.flexible[entry]
        feeds = runner.feeds(given)
        start = time.perf_counter()
        result = runner.run(feeds)
        seconds = time.perf_counter() - start
        if request["out"]:
            save_file(self.outputs(runner, result), request["out"])
        return {"type": "called", "seconds": seconds, "loss": None}


def plain(name: str, value: Any) -> Arrays:
    """Any output as tensors that can be compared: a sequence's items apart, and text as a hash."""
    if isinstance(value, list):
        return {
            k: v for at, item in enumerate(value) for k, v in plain(f"{name}.{at}", item).items()
        }
    if value is None:
        return {}
    array = np.asarray([value[key] for key in sorted(value)] if isinstance(value, dict) else value)
    if array.dtype.kind in "OSU":
        digests = [hashlib.sha256(str(text).encode()).digest() for text in array.flat]
        array = np.array([int.from_bytes(it[:3], "little") for it in digests]).reshape(array.shape)
    dtype = {"b": np.bool_, "i": np.int64, "u": np.int64}.get(array.dtype.kind, np.float32)
    return {name: np.array(array, dtype, order="C")}


def main(name: str, versions: dict[str, str], open_file: Open, **abilities: list[str]) -> None:
    handlers: dict[str, Handler] = {}

    def load(request: Message) -> Message:
        job, start = request["job"], time.perf_counter()
        if job["trains"]:
            raise UnsupportedError("it only infers")
        session = Session(job, open_file)
        seconds = time.perf_counter() - start
        gc.freeze()
        for kind in ("inspect", "steps", "draw", "time", "profile", "call"):
            handlers[kind] = getattr(session, kind)
        settings = session.runner.settings | {
            "shapes": "static" if session.is_static else "dynamic",
            "threads": str(job["threads"]),
            "denormals": "flush",
        }
        return {"type": "loaded", "settings": settings, "setup_seconds": seconds}

    handlers["load"] = load
    hello = {
        "name": name,
        "versions": versions,
        "jobs": ["model", "onnx"],
        "requests": ["call", "profile"],
        "devices": ["cpu"],
        "precisions": ["f32"],
        "source": "onnx",
    }
    serve(hello | abilities, handlers)
