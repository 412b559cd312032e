"""torchvision's decoding and transforms, and the DataLoader, for the loaders built on PyTorch."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

from .loading import Batch, Epochs, Job, Stages

# Nothing writes to the bytes of a file.
warnings.filterwarnings("ignore", message="The given (buffer|NumPy array) is not writable")


class Pipeline:
    """As torchvision advises: tensors rather than Pillow's images, and bytes until the end."""

    def __init__(self, job: Job) -> None:
        self.job, given = job, job.transform
        if given.shift is None:
            crop = v2.RandomResizedCrop(given.side, given.area, given.aspect, antialias=True)
        else:
            crop = v2.RandomCrop(given.side, padding=given.shift)
        self.augment = v2.Compose([crop, v2.RandomHorizontalFlip(given.flip)])
        self.mean = 255 * torch.tensor(given.mean).view(3, 1, 1)
        self.scale = 1 / (255 * torch.tensor(given.deviation).view(3, 1, 1))
        self.is_late = settings(job)["normalise"] == "batch"
        torch.manual_seed(job.seed + job.rank)

    def decode(self, data: bytes) -> Tensor:
        flat = torch.frombuffer(data, dtype=torch.uint8)
        if self.job.raw:
            return flat.view(*self.job.raw, 3).permute(2, 0, 1)
        image: Tensor = decode_image(flat, ImageReadMode.RGB)
        return image

    def transform(self, image: Tensor) -> Tensor:
        image = self.augment(image)
        return image if self.is_late else self.normalise(image)

    def prepare(self, data: bytes) -> Tensor:
        return self.transform(self.decode(data))

    def normalise(self, images: Tensor) -> Tensor:
        floats = images.to(torch.float32, memory_format=torch.contiguous_format)
        return floats.sub_(self.mean).mul_(self.scale)

    def finish(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for images, labels, ids in batches:
            yield self.normalise(images) if self.is_late else images, labels, ids

    def loader(self, dataset: Any, **arguments: Any) -> DataLoader[Any]:
        if self.job.workers:
            arguments |= {"persistent_workers": True, "multiprocessing_context": "fork"}
        arguments.setdefault("batch_size", self.job.batch)
        return DataLoader(dataset, num_workers=self.job.workers, **arguments)

    def sampler(self, dataset: Any) -> DistributedSampler[Any]:
        return DistributedSampler(dataset, self.job.ranks, self.job.rank, seed=self.job.seed)

    def epochs(self, dataset: Any, **arguments: Any) -> Epochs:
        """Of a dataset that gives any sample by its number."""
        sampler = self.sampler(dataset)
        loader = self.loader(dataset, sampler=sampler, **arguments)

        def epoch(number: int) -> Iterator[Batch]:
            sampler.set_epoch(number)
            return self.finish(loader)

        return epoch

    def stages(self, read: Callable[[], Iterable[bytes]]) -> Stages:
        files: list[bytes] = []

        def only_read(count: int) -> None:
            files[:] = islice(read(), count)

        def decode(count: int) -> None:
            for data in files[:count]:
                self.decode(data)

        def transform(count: int) -> None:
            for data in files[:count]:
                self.normalise(self.augment(self.decode(data)))

        torch.set_num_threads(1)
        return [only_read, decode, transform]


def settings(job: Job) -> dict[str, str]:
    return {"normalise": job.options.get("normalise", "sample"), "decoder": "torchvision"}
