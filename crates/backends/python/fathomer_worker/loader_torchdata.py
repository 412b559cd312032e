"""TorchData's nodes, with threads, over the same files as PyTorch's DataLoader."""

from collections.abc import Iterator

import torch
from torch.utils.data import default_collate
from torchdata import nodes

from . import loader_torch
from .loading import Batch, Epochs, Job

PACKAGES = ["torchdata", "torch", "torchvision"]

convert, stages = loader_torch.convert, loader_torch.stages


def open_loader(job: Job) -> Epochs:
    images = loader_torch.Images(job)
    dataset, pipeline = images.kept(), images.pipeline
    # Its threads are the parallelism.
    torch.set_num_threads(1)

    def make(indices: list[int]) -> Batch:
        return next(pipeline.finish([default_collate([dataset[index] for index in indices])]))

    # The wrapper sets the sampler's epoch.
    node = nodes.Batcher(nodes.SamplerWrapper(pipeline.sampler(dataset)), job.batch, False)
    node = nodes.ParallelMapper(node, make, job.workers, method="thread")
    loader = nodes.Loader(node)

    def epoch(_: int) -> Iterator[Batch]:
        yield from loader

    return epoch


def settings(job: Job) -> dict[str, str]:
    return {**loader_torch.settings(job), "workers": "threads"}
