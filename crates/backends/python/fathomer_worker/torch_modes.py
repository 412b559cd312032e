"""How PyTorch is to run a forward pass: with how much of autograd, and in what precision."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from .channel import OPTIONS, Message

DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16}


def autograd(trains: bool) -> AbstractContextManager[Any]:
    chosen = "on" if trains else OPTIONS.get("autograd", "inference_mode")
    if chosen == "on":
        return nullcontext()
    return torch.no_grad() if chosen == "no_grad" else torch.inference_mode()


def in_precision(job: Message, forward: Callable[..., Any]) -> Callable[..., Any]:
    """Weights, gradients and the update stay in f32."""
    if job["precision"] not in DTYPES:
        return forward
    cast: Callable[..., Any] = torch.autocast(job["device"], DTYPES[job["precision"]])(forward)
    return cast
