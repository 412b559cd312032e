"""Deep Lake: columns in chunks, behind PyTorch's DataLoader."""

import importlib
import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from torch import Tensor

from . import loading_torch
from .loading import Epochs, Job, Stages, UnsupportedError
from .loading_torch import Pipeline

PACKAGES = ["deeplake", "torch", "torchvision"]
APPENDED = 1024

# It reports to Sentry as it is imported, and has no switch for that. Its curl gives up on a proxy
# of an unknown kind before any look-up, and its S3 client takes no proxy from the environment.
os.environ |= {"https_proxy": "none://none", "no_proxy": "none"}
deeplake: Any = importlib.import_module("deeplake")


def convert(job: Job) -> None:
    types = deeplake.types
    if job.address and not job.endpoint:
        raise UnsupportedError("it reads S3, but not a plain web server")
    schema = {"id": types.Int64(), "label": types.Int64(), "data": types.Bytes()}
    dataset, samples = deeplake.create(str(job.folder / "lake"), schema=schema), job.all_samples()
    while some := list(islice(samples, APPENDED)):
        dataset.append({name: [getattr(sample, name) for sample in some] for name in schema})
    dataset.commit()


def stored(job: Job) -> Any:
    keys = None
    if job.endpoint:
        names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token", "aws_region"]
        keys = {name: os.environ[name.upper()] for name in names if os.environ.get(name.upper())}
        keys = {"aws_region": "us-east-1", "endpoint_url": job.endpoint, **keys}
    return deeplake.open_read_only(job.place("lake"), creds=keys)


def open_loader(job: Job) -> Epochs:
    pipeline, dataset = Pipeline(job), stored(job)
    if job.classes is not None:
        dataset = dataset.query(f"SELECT * WHERE label IN ({', '.join(map(str, job.classes))})")

    def prepare(row: Any) -> tuple[Tensor, int, int]:
        return pipeline.prepare(row["data"]), row["label"], row["id"]

    return pipeline.epochs(dataset.pytorch(transform=prepare))


def stages(job: Job) -> Stages:
    def read() -> Iterator[bytes]:
        # Opened anew, or it would answer from its cache.
        dataset = stored(job)
        return (dataset[row]["data"] for row in range(len(dataset)))

    return Pipeline(job).stages(read)


def settings(job: Job) -> dict[str, str]:
    return {**loading_torch.settings(job), "format": "Deep Lake", "workers": "processes"}
