"""WebDataset: tar shards that are streamed, shuffled by shard and then in a buffer."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import webdataset as wds

from . import loading_store, loading_torch
from .loading import Epochs, Job, Stages, UnsupportedError
from .loading_torch import Pipeline

PACKAGES = ["webdataset", "torch", "torchvision"]
BUFFER = 1000


def convert(job: Job) -> None:
    for shard, samples in job.sharded_samples():
        with wds.TarWriter(str(job.folder / f"{shard:05}.tar")) as writer:
            for number, label, data in samples:
                writer.write({"__key__": f"{number:08}", "image": data, "cls": label})


def records(job: Job) -> Any:
    if job.ranks * max(job.workers, 1) > job.shards():
        raise UnsupportedError(f"it needs a shard for each worker, and has {job.shards()}")

    def own(shards: Iterable[Any]) -> Iterator[Any]:
        """`split_by_node` does this, but only within a process group."""
        return islice(shards, job.rank, None, job.ranks)

    # Its own way to a store is a program for each shard, with the address on its command line.
    for scheme in ["s3", "http", "https"]:
        wds.gopen_schemes[scheme] = lambda place, *_, **__: loading_store.stream(job, place)
    places = [job.place(f"{shard:05}.tar") for shard in range(job.shards())]
    return wds.WebDataset(
        places, shardshuffle=len(places), detshuffle=True, nodesplitter=own, seed=job.seed
    )


def open_loader(job: Job) -> Epochs:
    pipeline, dataset = Pipeline(job), records(job)
    if job.classes is not None:
        dataset = dataset.select(lambda record: job.keeps(int(record["cls"])))
    dataset = dataset.shuffle(BUFFER, initial=BUFFER).to_tuple("image", "cls", "__key__")
    loader = pipeline.loader(dataset.map_tuple(pipeline.prepare, int, int))
    return lambda _: pipeline.finish(loader)


def stages(job: Job) -> Stages:
    dataset = records(job)
    return Pipeline(job).stages(lambda: (record["image"] for record in dataset))


def settings(job: Job) -> dict[str, str]:
    own = {
        "format": "tar shards",
        "workers": "processes",
        "read_ahead": str(BUFFER * max(job.workers, 1)),
    }
    return {**loading_torch.settings(job), **own}
