"""PyTorch as one of several ranks: DistributedDataParallel, on gloo or on NCCL."""

import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from .channel import Handler, Message, time_steps

# PyTorch's own.
USUAL_BUCKET_BYTES = 25 << 20


def bucket_bytes(job: Message) -> int:
    typed = job["options"].get("bucket")
    return int(typed.removesuffix("kB")) * 1000 if typed else USUAL_BUCKET_BYTES


def device_of(job: Message) -> str:
    """Each rank of a host has a GPU of its own."""
    is_spread = "rank" in job and job["device"] == "cuda"
    return f"cuda:{os.environ['LOCAL_RANK']}" if is_spread else str(job["device"])


def join(job: Message) -> dict[str, str]:
    """Give the settings that this brings."""
    rank, library = job["rank"], "gloo" if job["device"] == "cpu" else "nccl"
    store = dist.FileStore(rank["store"], rank["of"])  # type: ignore[attr-defined]
    dist.init_process_group(library, store=store, rank=rank["index"], world_size=rank["of"])
    of_gloo = os.environ.get("GLOO_DEVICE_TRANSPORT", "tcp").lower()
    return {"collectives": library, "transport": of_gloo if library == "gloo" else "unknown"}


def meet() -> None:
    """Let all ranks, if there are several, begin together."""
    if dist.is_available() and dist.is_initialized():
        dist.barrier()


class Loss(nn.Module):
    """The wrapper follows `forward`, and a generated model's loss is another method."""

    def __init__(self, model: nn.Module, compute: Callable[..., Any], factor: float) -> None:
        super().__init__()
        self.model, self.compute, self.factor = model, compute, factor

    def forward(self, *batch: Tensor, **named_batch: Tensor) -> Any:
        results = self.compute(*batch, **named_batch)
        if self.factor == 1:
            return results
        if isinstance(results, Tensor):
            return results * self.factor
        return (results[0] * self.factor, *results[1:])


def replicated(job: Message, model: nn.Module, compute: Callable[..., Any]) -> Callable[..., Any]:
    """The loss, with gradients that are averaged over the ranks as they are found."""
    wrapper = DistributedDataParallel(
        Loss(model, compute, job["rank"]["loss_factor"]),
        # Fathomer spreads the first rank's running statistics before it scores.
        broadcast_buffers=False,
        bucket_cap_mb=bucket_bytes(job) / (1 << 20),
        find_unused_parameters=any(layer["kind"] == "survival" for layer in job["random_layers"]),
        gradient_as_bucket_view=True,
    )
    # A module would become a part of the model that it wraps.
    return lambda *batch, **named_batch: wrapper(*batch, **named_batch)


def all_reducer(job: Message) -> Handler:
    """Check one sum over the ranks, and give what times more of them."""
    rank = job["rank"]
    pattern = torch.arange(job["floats"], device=job["device"]).remainder(251).add(1).float()
    floats = pattern * (rank["index"] + 1)
    dist.all_reduce(floats)
    if not floats.equal(pattern * sum(range(1, rank["of"] + 1))):
        raise ValueError("the floats that arrived are not those that were sent")
    floats.zero_()

    def step() -> None:
        dist.all_reduce(floats)
        if floats.is_cuda:
            torch.cuda.synchronize()

    def time(request: Message) -> Message:
        meet()
        return time_steps(request, step)[0] | {"finite": True}

    return time
