"""Opens a file of a loader's copy, on a disk or in a store, with a client for each process."""

import os
from functools import cache
from typing import Any

from .loading import Job

PATIENCE_SECONDS = 30
TRIES = 4


def stream(job: Job, place: str) -> Any:
    """Something to `read` bytes from."""
    if job.address is None:
        return open(place, "rb")
    if job.endpoint:
        bucket, key = place.removeprefix("s3://").split("/", 1)
        return s3(os.getpid(), job.endpoint).get_object(Bucket=bucket, Key=key)["Body"]
    answer = web(os.getpid()).request("GET", place, preload_content=False)
    if answer.status != 200:
        raise OSError(f"cannot read {place}: the server answered {answer.status}")
    return answer


def read(job: Job, name: str) -> bytes:
    if job.address is None:
        return (job.folder / name).read_bytes()
    return bytes(stream(job, job.place(name)).read())


@cache
def s3(_process: int, endpoint: str) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(
        read_timeout=PATIENCE_SECONDS,
        retries={"total_max_attempts": TRIES, "mode": "standard"},
        max_pool_connections=64,
        s3={"addressing_style": "path"},
    )
    return boto3.Session().client("s3", endpoint_url=endpoint, config=config)


@cache
def web(_process: int) -> Any:
    import urllib3

    return urllib3.PoolManager(timeout=PATIENCE_SECONDS, retries=TRIES - 1, maxsize=64)
