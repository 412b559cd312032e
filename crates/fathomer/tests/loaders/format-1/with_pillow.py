"""A loader of your own: Pillow and torchvision's first transforms, as most tutorials have them.

fathomer loaders DATA --on torch,examples/loader/with_pillow.py
"""

import io
import json
from collections.abc import Iterable
from typing import Any

from fathomer_worker.loading import Batch, Epochs, Job, UnsupportedError
from PIL import Image
from torch.utils.data import DataLoader, Dataset, DistributedSampler
from torchvision import transforms

PACKAGES = ["pillow", "torch", "torchvision"]


def convert(job: Job) -> None:
    if job.address:
        raise UnsupportedError("it reads only a disk")
    labels = []
    for sample in job.all_samples():
        (job.folder / str(sample.id)).write_bytes(sample.data)
        labels.append(sample.label)
    (job.folder / "labels.json").write_text(json.dumps(labels))


class Images(Dataset[Batch]):
    def __init__(self, job: Job) -> None:
        self.job, given = job, job.transform
        labels = json.loads((job.folder / "labels.json").read_text())
        self.kept = [(number, label) for number, label in enumerate(labels) if job.keeps(label)]
        if given.shift is None:
            crop = transforms.RandomResizedCrop(given.side, given.area, given.aspect)
        else:
            crop = transforms.RandomCrop(given.side, given.shift)
        flip = transforms.RandomHorizontalFlip(given.flip)
        normalise = transforms.Normalize(given.mean, given.deviation)
        self.transform = transforms.Compose([crop, flip, transforms.ToTensor(), normalise])

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, index: int) -> tuple[Any, int, int]:
        number, label = self.kept[index]
        data = (self.job.folder / str(number)).read_bytes()
        image = (
            Image.fromarray(self.job.pixels(data)) if self.job.raw else Image.open(io.BytesIO(data))
        )
        return self.transform(image.convert("RGB")), label, number


def open_loader(job: Job) -> Epochs:
    images = Images(job)
    sampler: DistributedSampler[Batch] = DistributedSampler(
        images, job.ranks, job.rank, seed=job.seed
    )
    loader = DataLoader(
        images,
        job.batch,
        sampler=sampler,
        num_workers=job.workers,
        persistent_workers=job.workers > 0,
        multiprocessing_context="fork" if job.workers else None,
    )

    def epoch(number: int) -> Iterable[Batch]:
        sampler.set_epoch(number)
        return loader

    return epoch
