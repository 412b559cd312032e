"""PyTorch's DataLoader, over a file for each image. Raw ones on a disk are held in memory."""

import json
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset, Subset

from . import loading_store, loading_torch
from .loading import Epochs, Job, Stages
from .loading_torch import Pipeline

PACKAGES = ["torch", "torchvision"]


def is_in_memory(job: Job) -> bool:
    """As torchvision holds CIFAR-10."""
    return job.raw is not None and job.address is None


def convert(job: Job) -> None:
    listing = []
    with (job.folder / "images.bin").open("wb") as packed:
        for sample in job.all_samples():
            name = f"{sample.label}/{sample.id}.{'rgb' if job.raw else sample.extension}"
            listing.append((name, sample.label))
            if is_in_memory(job):
                packed.write(sample.data)
            else:
                (job.folder / name).parent.mkdir(exist_ok=True)
                (job.folder / name).write_bytes(sample.data)
    (job.folder / "listing.json").write_text(json.dumps(listing))


class Images(Dataset[tuple[Tensor, int, int]]):
    def __init__(self, job: Job) -> None:
        self.job, self.pipeline = job, Pipeline(job)
        self.listing = json.loads(loading_store.read(job, "listing.json"))
        self.packed: Any = None
        if is_in_memory(job):
            self.packed = np.fromfile(job.folder / "images.bin", np.uint8).reshape(len(self), -1)

    def __len__(self) -> int:
        return len(self.listing)

    def read(self, index: int) -> Any:
        if self.packed is not None:
            return self.packed[index]
        return loading_store.read(self.job, self.listing[index][0])

    def __getitem__(self, index: int) -> tuple[Tensor, int, int]:
        return self.pipeline.prepare(self.read(index)), self.listing[index][1], index

    def kept(self) -> Dataset[tuple[Tensor, int, int]]:
        if self.job.classes is None:
            return self
        labels = (label for _, label in self.listing)
        return Subset(self, [at for at, label in enumerate(labels) if self.job.keeps(label)])


def open_loader(job: Job) -> Epochs:
    images = Images(job)
    return images.pipeline.epochs(images.kept())


def stages(job: Job) -> Stages:
    images = Images(job)
    return images.pipeline.stages(lambda: map(images.read, range(len(images))))


def settings(job: Job) -> dict[str, str]:
    stored = "an array in memory" if is_in_memory(job) else "a file an image"
    return {**loading_torch.settings(job), "format": stored, "workers": "processes"}
