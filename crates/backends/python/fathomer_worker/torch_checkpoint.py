"""`checkpoint=on`: PyTorch's own checkpointing, around each repeated block."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from .blocks import repeated_blocks


def checkpoint_blocks(model: nn.Module, random_layers: Iterable[str]) -> None:
    modules = dict(model.named_modules())
    for path in repeated_blocks(modules, random_layers):
        block = modules[path]
        block.forward = partial(
            checkpoint, block.forward, use_reentrant=False, context_fn=partial(passes, block)
        )


def passes(block: nn.Module) -> tuple[AbstractContextManager[None], ...]:
    return nullcontext(), keeping_buffers(block)


@contextmanager
def keeping_buffers(block: nn.Module) -> Iterator[None]:
    """The second pass would move batch normalisation's statistics again."""
    before = [buffer.clone() for buffer in block.buffers()]
    try:
        yield
    finally:
        with torch.no_grad():
            for buffer, old in zip(block.buffers(), before, strict=True):
                buffer.copy_(old)
