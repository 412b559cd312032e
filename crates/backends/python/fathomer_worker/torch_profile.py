"""Steps under PyTorch's own profiler, with each module's calls marked."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn
from torch.profiler import ProfilerActivity, record_function
from torch.profiler import profile as profiler

from .channel import Message, exactly, time_steps
from .torch_ranks import meet
from .torch_session import Stepping


def profile(session: Stepping, request: Message) -> Message:
    """The result is judged once the profiler has stopped, since that is no part of a step."""
    numbers = itertools.count()

    def step() -> Any:
        with record_function(f"ProfilerStep#{next(numbers)}"):
            return session.step()

    activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if session.on_gpu else [])]
    meet()
    recorder = profiler(activities=activities, record_shapes=True)
    with marked_layers(session), session.mode(), recorder:
        reply, result = time_steps(exactly(request["steps"]), step)
    recorder.export_chrome_trace(request["out"])
    return session.judged(reply, result)


@contextmanager
def marked_layers(session: Stepping) -> Iterator[None]:
    """Hooks would split a compiled graph, so compiled code has no layers."""
    modules = [] if session.compiles else list(session.model.named_modules())[1:]
    names = {module: f"layer:{session.name_of(path)}" for path, module in modules}
    spans: list[record_function] = []

    def begin(module: nn.Module, *_: Any) -> None:
        spans.append(record_function(names[module]).__enter__())

    def end(*_: Any) -> None:
        spans.pop().__exit__(None, None, None)

    with ExitStack() as hooks:
        for module in names:
            hooks.enter_context(module.register_forward_pre_hook(begin))
            hooks.enter_context(module.register_forward_hook(end))
        yield
