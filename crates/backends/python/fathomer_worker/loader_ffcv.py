"""FFCV: one mapped file, and a pipeline that Numba compiles."""

import tempfile
from collections.abc import Iterator
from typing import Any

import cv2
import numba
import numpy as np
import torch.distributed
from ffcv import transforms
from ffcv.fields import IntField, RGBImageField, decoders
from ffcv.loader import Loader, OrderOption
from ffcv.writer import DatasetWriter

from .loading import Batch, Epochs, Job, UnsupportedError

PACKAGES = ["ffcv", "numba", "torch"]
# Its writer takes only pixels, and encodes them again.
JPEG_QUALITY = 90


class Pictures:
    """Its writer asks for samples by number, from several processes."""

    def __init__(self, job: Job, scratch: Any) -> None:
        self.job, self.places = job, []
        for _, label, data in job.all_samples():
            self.places.append((scratch.tell(), scratch.write(data), label))
        scratch.flush()
        self.data = np.memmap(scratch, mode="r")

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> tuple[Any, int, int]:
        start, size, label = self.places[index]
        data = self.data[start : start + size]
        if self.job.raw:
            return self.job.pixels(data.tobytes()), label, index
        return cv2.cvtColor(cv2.imdecode(data, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB), label, index


def convert(job: Job) -> None:
    if job.address:
        raise UnsupportedError("it maps a local file, and cannot read a store")
    mode = "raw" if job.raw else "jpg"
    image = RGBImageField(mode, jpeg_quality=JPEG_QUALITY)
    fields = {"image": image, "label": IntField(), "id": IntField()}
    with tempfile.TemporaryFile(dir=job.folder) as scratch:
        pictures = Pictures(job, scratch)
        DatasetWriter(str(job.folder / "data.beton"), fields).from_indexed_dataset(pictures)
    np.save(job.folder / "labels.npy", [label for _, _, label in pictures.places])


def open_loader(job: Job) -> Epochs:
    if not 1 <= job.workers <= numba.config.NUMBA_NUM_THREADS:
        raise UnsupportedError("it takes from one worker to one for each core")
    given = job.transform
    if given.shift is None:
        size, area, aspect = (given.side, given.side), tuple(given.area), tuple(given.aspect)
        image = [decoders.RandomResizedCropRGBImageDecoder(size, area, aspect)]
    else:
        image = [decoders.SimpleRGBImageDecoder(), transforms.RandomTranslate(given.shift)]
    mean, deviation = 255 * np.array(given.mean), 255 * np.array(given.deviation)
    image += [transforms.RandomHorizontalFlip(given.flip)]
    image += [transforms.NormalizeImage(mean, deviation, np.float32), transforms.ToTensor()]
    numbers = {name: [decoders.IntDecoder(), transforms.ToTensor()] for name in ["label", "id"]}

    indices = None
    if job.classes is not None:
        indices = np.flatnonzero(np.isin(np.load(job.folder / "labels.npy"), job.classes))
    if job.ranks > 1 and not torch.distributed.is_initialized():
        # Its sampler asks a process group for the rank, and sends nothing.
        store = torch.distributed.HashStore()  # type: ignore[attr-defined]
        torch.distributed.init_process_group(
            "fake", rank=job.rank, world_size=job.ranks, store=store
        )
    loader = Loader(
        str(job.folder / "data.beton"),
        job.batch,
        job.workers,
        os_cache=True,
        order=OrderOption.RANDOM,
        distributed=job.ranks > 1,
        seed=job.seed,
        indices=indices,
        pipelines={"image": image, **numbers},
        drop_last=False,
    )

    def epoch(_: int) -> Iterator[Batch]:
        yield from loader

    return epoch


def settings(job: Job) -> dict[str, str]:
    stored = "beton, raw" if job.raw else f"beton, JPEG of quality {JPEG_QUALITY}"
    return {"format": stored, "workers": "threads"}
