"""Hugging Face's `datasets`: Arrow files that are mapped, or Parquet files that are streamed."""

import tempfile
from collections.abc import Iterator
from typing import Any

import datasets
import torch
from datasets.distributed import split_dataset_by_node

from . import loading_torch
from .loading import Batch, Epochs, Job, Stages
from .loading_torch import Pipeline

PACKAGES = ["datasets", "pyarrow", "torch", "torchvision"]
BUFFER = 1000
# What its docs advise for images.
ROW_GROUP = 100


def convert(job: Job) -> None:
    kinds = {"id": "int64", "label": "int64", "data": "binary"}
    features = datasets.Features({name: datasets.Value(kind) for name, kind in kinds.items()})
    with tempfile.TemporaryDirectory(dir=job.folder) as cache:
        whole = datasets.Dataset.from_generator(rows, features, cache, gen_kwargs={"job": job})
        if job.address is None:
            whole.save_to_disk(job.folder)
            return
        for shard in range(shards := job.shards()):
            part = whole.shard(shards, shard, contiguous=True)
            part.to_parquet(job.folder / f"{shard:05}.parquet", batch_size=ROW_GROUP)


def rows(job: Job) -> Iterator[dict[str, Any]]:
    for sample in job.all_samples():
        yield sample._asdict()


def stored(job: Job) -> Any:
    if job.address is None:
        return datasets.load_from_disk(job.folder)
    return datasets.load_dataset(
        "parquet",
        data_files=[job.place(f"{shard:05}.parquet") for shard in range(job.shards())],
        split="train",
        streaming=True,
        cache_dir=str(job.folder / "cache"),
        storage_options={"endpoint_url": job.endpoint} if job.endpoint else None,
    )


def open_loader(job: Job) -> Epochs:
    pipeline, dataset = Pipeline(job), stored(job)

    def collate(samples: list[dict[str, Any]]) -> Batch:
        images = torch.stack([pipeline.prepare(sample["data"]) for sample in samples])
        return images, *(torch.tensor([it[name] for it in samples]) for name in ["label", "id"])

    if job.address is None:
        if job.classes is not None:
            dataset = dataset.filter(job.keeps, input_columns="label", keep_in_memory=True)
        return pipeline.epochs(dataset, collate_fn=collate)

    dataset = dataset.shuffle(seed=job.seed, buffer_size=BUFFER)
    dataset = split_dataset_by_node(dataset, job.rank, job.ranks)
    loader = pipeline.loader(dataset, collate_fn=collate)

    def epoch(number: int) -> Iterator[Batch]:
        dataset.set_epoch(number)
        return pipeline.finish(loader)

    return epoch


def stages(job: Job) -> Stages:
    dataset = stored(job)
    return Pipeline(job).stages(lambda: (row["data"] for row in dataset))


def settings(job: Job) -> dict[str, str]:
    own = {"format": "Arrow", "workers": "processes"}
    if job.address:
        own |= {"format": "Parquet, streamed", "read_ahead": str(BUFFER * max(job.workers, 1))}
    return {**loading_torch.settings(job), **own}
