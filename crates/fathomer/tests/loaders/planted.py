"""PyTorch's DataLoader, with the mistake that the option `fault` names."""

import os
import signal
from dataclasses import replace

import torch
from fathomer_worker import loader_torch
from torch.utils.data import IterableDataset

convert = loader_torch.convert


class Unsplit(IterableDataset):
    """Never asks which worker it is in."""

    def __init__(self, images):
        self.images = images

    def __iter__(self):
        return (self.images[index] for index in torch.randperm(len(self.images)).tolist())


def open_loader(job):
    fault = job.options["fault"]
    if fault == "unflipped":
        job = replace(job, transform=replace(job.transform, flip=0))
    if fault == "uncropped" and job.transform.area[0] < 1:
        job = replace(job, transform=replace(job.transform, area=[0.9, 1]))
    if fault == "leaking":
        print("using", os.environ["AWS_SECRET_ACCESS_KEY"])
        raise OSError(f"bad key {os.environ['AWS_SECRET_ACCESS_KEY']}")
    images = loader_torch.Images(job)
    pipeline, decode = images.pipeline, images.pipeline.decode
    if fault == "bgr":
        pipeline.decode = lambda data: decode(data).flip(0)
    if fault == "dying":
        pipeline.decode = lambda _: os.kill(os.getpid(), signal.SIGKILL)
    if fault == "duplicating":
        return lambda _: pipeline.finish(pipeline.loader(Unsplit(images)))
    if fault == "unshuffled":
        return lambda _: pipeline.finish(pipeline.loader(images))
    epochs = pipeline.epochs(images)
    if fault == "unchanging":
        return lambda _: epochs(0)
    return lambda number: list(epochs(number))[: -1 if number > 1 else None]
