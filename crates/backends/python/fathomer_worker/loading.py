"""What a loader's file is given, and what it gives. `docs/loaders.md` describes both."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .channel import Message
from .channel import UnsupportedError as UnsupportedError  # noqa: PLC0414 - loaders take it from here

# Images, labels and ids, as anything that NumPy can view.
Batch = Sequence[Any]
# Gives the batches of the epoch with this number.
Epochs = Callable[[int], Iterable[Batch]]
# Each takes so many samples: one reads them, one decodes them, one decodes and transforms them.
Stages = Sequence[Callable[[int], object]]


class Sample(NamedTuple):
    id: int
    label: int
    # A JPEG or PNG file; in a raw job, rows of red, green and blue bytes.
    data: bytes

    @property
    def extension(self) -> str:
        return "jpg" if self.data.startswith(b"\xff\xd8") else "png"


@dataclass(frozen=True)
class Transform:
    side: int
    shift: int | None
    area: list[float]
    aspect: list[float]
    flip: float
    mean: list[float]
    deviation: list[float]


@dataclass(frozen=True)
class Job:
    source: Path
    folder: Path
    address: str | None
    endpoint: str | None
    samples: int
    raw: list[int] | None
    transform: Transform
    classes: list[int] | None
    batch: int
    workers: int
    rank: int
    ranks: int
    readers: int
    seed: int
    options: dict[str, str]

    @classmethod
    def read(cls, job: Message) -> "Job":
        return cls(
            **{
                **{name: job.get(name) for name in cls.__annotations__},
                **(job["remote"] or {}),
                "source": Path(job["source"]),
                "folder": Path(job["folder"]),
                "transform": Transform(**job["transform"]),
            }
        )

    def place(self, name: str) -> str:
        """The path or the address of one of the copy's files."""
        return f"{self.address or self.folder}/{name}"

    def keeps(self, label: int) -> bool:
        return self.classes is None or label in self.classes

    def shards(self) -> int:
        """How many to cut the data into: of up to 100 MB, and the same number for each reader."""
        size = sum(shard.stat().st_size for shard in self.source.glob("*.tar"))
        least = max(32, size // 100_000_000 + 1)
        return min(self.samples, self.readers * -(-least // self.readers))

    def pixels(self, data: bytes) -> Any:
        """A raw sample as an array, channels last."""
        assert self.raw
        return np.frombuffer(data, np.uint8).reshape(*self.raw, 3)

    def all_samples(self) -> Iterator[Sample]:
        index = json.loads((self.source / "shards.json").read_bytes())
        first = 0
        for shard in index["train"]:
            with (self.source / shard["file"]).open("rb") as file:
                for number, (offset, size, _, label) in enumerate(shard["samples"], first):
                    header = size - 3 * self.raw[0] * self.raw[1] if self.raw else 0
                    file.seek(offset + header)
                    yield Sample(number, label, file.read(size - header))
            first += len(shard["samples"])

    def sharded_samples(self) -> Iterator[tuple[int, Iterator[Sample]]]:
        """Even runs of samples, each with its number."""
        shards = self.shards()
        return groupby(self.all_samples(), lambda sample: sample.id * shards // self.samples)
