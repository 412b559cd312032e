"""Runs one loader's file as a worker."""

import importlib
import importlib.metadata
import importlib.util
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import numpy as np
from safetensors.numpy import save_file

from .channel import OPTIONS, Message, serve
from .loading import Batch, Job

# Set before any library is imported: none may report its use, or look for keys on the network.
QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "TQDM_DISABLE": "1",
}


class Stream:
    """The batches of one epoch after another."""

    def __init__(self, loader: ModuleType, job: Job) -> None:
        self.job = job
        self.epochs = loader.open_loader(job)
        self.number = 0
        self.batches: Iterator[Batch] | None = None
        self.given = 0

    def next(self) -> Batch | None:
        """`None` at the end of an epoch."""
        if self.batches is None:
            self.batches, self.given = iter(self.epochs(self.number)), 0
        batch = next(self.batches, None)
        if batch is None:
            self.batches, self.number = None, self.number + 1
            if not self.given:
                raise RuntimeError("an epoch had no samples")
        else:
            self.given += len(batch[1])
        return batch


class Session:
    stream: Stream

    def __init__(self, loader: ModuleType) -> None:
        self.loader = loader

    def convert(self, request: Message) -> Message:
        self.loader.convert(Job.read(request["job"]))
        return {"type": "done"}

    def open(self, request: Message) -> Message:
        vars(self).pop("stream", None)
        start = time.perf_counter()
        self.stream = Stream(self.loader, Job.read(request["job"]))
        seconds = time.perf_counter() - start
        settings = self.loader.settings(self.stream.job) if hasattr(self.loader, "settings") else {}
        return {"type": "loaded", "settings": settings, "setup_seconds": seconds}

    def take(self, request: Message) -> Message:
        waits: list[float] = []
        epochs, samples, paused = [], 0, 0.0
        began = time.perf_counter()
        while len(waits) < request["max_steps"] and (
            len(waits) < request["min_steps"]
            or time.perf_counter() - began < request["min_seconds"]
        ):
            start = time.perf_counter()
            while (batch := self.stream.next()) is None:
                epochs.append(self.stream.given)
            came = time.perf_counter()
            waits.append(came - start)
            samples += len(batch[1])
            if request["pause_seconds"]:
                time.sleep(request["pause_seconds"])
                paused += time.perf_counter() - came
        return {
            "type": "taken",
            "samples": samples,
            "wait_seconds": waits,
            "paused_seconds": paused,
            "epochs": epochs,
        }

    def show(self, request: Message) -> Message:
        side = self.stream.job.transform.side
        none = np.zeros(0, np.int64)
        parts: dict[str, list[np.ndarray]] = {"images": [], "labels": [none], "ids": [none]}
        count = 0
        while count < request["samples"] and (batch := self.stream.next()) is not None:
            images = np.asarray(batch[0])
            # Copied, as a loader may use its memory again.
            labels, ids = (np.asarray(part).astype(np.int64).ravel() for part in batch[1:3])
            if images.shape[1:] == (side, side, 3):
                images = images.transpose(0, 3, 1, 2)
            if images.shape != (len(ids), 3, side, side) or images.dtype != np.float32:
                raise ValueError(
                    f"a batch of {len(ids)} has images of {images.dtype}{list(images.shape)}, "
                    f"not of float32 with 3 channels and a side of {side}"
                )
            if len(ids) > self.stream.job.batch:
                raise ValueError(f"a batch has {len(ids)} samples, not {self.stream.job.batch}")
            parts["images"] += [images.copy()] if request["pixels"] else []
            parts["labels"].append(labels)
            parts["ids"].append(ids)
            count += len(ids)
        tensors = {name: np.concatenate(each) for name, each in parts.items() if each}
        save_file({**tensors, "ended": np.array([self.stream.batches is None])}, request["out"])
        return {"type": "done"}

    def stages(self, request: Message) -> Message:
        if not hasattr(self.loader, "stages"):
            return {"type": "staged", "seconds": None}
        stages, count = self.loader.stages(self.stream.job), request["samples"]
        tries = [[(timed(stage, 0), timed(stage, count)) for stage in stages] for _ in range(3)]
        # Taking no sample shows a call's own cost, which in tf.data is that of hundreds.
        idle, busy = np.min(tries, axis=0).T
        return {"type": "staged", "seconds": (np.maximum(busy - idle, 0) / count).tolist()}


def timed(stage: Callable[[int], object], count: int) -> float:
    start = time.perf_counter()
    stage(count)
    return time.perf_counter() - start


def import_loader(name: str) -> ModuleType:
    if not name.endswith(".py"):
        return importlib.import_module(f"fathomer_worker.{name}")
    sys.path.append(str(Path(name).parent))
    spec = importlib.util.spec_from_file_location("own_loader", name)
    assert spec and spec.loader
    module = sys.modules["own_loader"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def main() -> None:
    os.environ.update(QUIET)
    if region := os.environ.get("AWS_REGION"):
        # The only name that botocore knows.
        os.environ["AWS_DEFAULT_REGION"] = region
    loader = import_loader(OPTIONS["loader"])
    session = Session(loader)
    versions = {name: importlib.metadata.version(name) for name in getattr(loader, "PACKAGES", [])}
    hello = {
        "name": "loader",
        "versions": {**versions, "python": platform.python_version()},
        "jobs": ["loader"],
        "devices": ["cpu"],
        "precisions": ["f32"],
    }
    requests = ["convert", "open", "take", "show", "stages"]
    serve(hello, {name: getattr(session, name) for name in requests})


if __name__ == "__main__":
    main()
