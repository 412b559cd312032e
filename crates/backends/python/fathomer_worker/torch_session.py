"""The model that lasts from request to request: timed, called, saved and restored."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from . import torch_check
from .channel import Handler, Message, number, time_steps
from .torch_check import DONE, save
from .torch_modes import autograd
from .torch_program import Program, as_tuple
from .torch_ranks import meet

SLOT_PREFIX = "optimiser."
STEPS = "optimiser.steps"
# Odd and large, so that the steps of two seeds do not meet.
SEED_STRIDE = 0x9E3779B97F4A7C15


class Stepping(ABC):
    """A model whose steps can be timed and profiled."""

    batches: Iterator[Sequence[Any]]

    def __init__(
        self, model: nn.Module, trains: bool, compiles: bool, device: torch.device
    ) -> None:
        self.model, self.trains, self.compiles = model, trains, compiles
        self.on_gpu = device.type == "cuda"

    @abstractmethod
    def run(self, *batch: Any) -> Any: ...

    @abstractmethod
    def handlers(self) -> dict[str, Handler]: ...

    def name_of(self, path: str) -> str:
        return path

    def mode(self) -> AbstractContextManager[Any]:
        return autograd(self.trains)

    def force(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def compile_now(self, first_pass: Callable[[], Any]) -> None:
        """PyTorch compiles on the first call, so make one that leaves no trace in the model."""
        before = [buffer.clone() for buffer in self.model.buffers()]
        with self.mode():
            loss = first_pass()
        if self.trains:
            loss.backward()
            self.model.zero_grad()
        for buffer, old in zip(self.model.buffers(), before, strict=True):
            buffer.copy_(old)

    def step(self) -> Any:
        result = self.run(*next(self.batches))
        self.force()
        return result

    def time(self, request: Message) -> Message:
        meet()
        with self.mode():
            return self.judged(*time_steps(request, self.step))

    def judged(self, reply: Message, result: Any) -> Message:
        peak = torch.cuda.max_memory_allocated() if self.on_gpu else None
        results = [
            torch.as_tensor(it).detach()
            for it in tree_leaves(result)
            if isinstance(it, Tensor | float)
        ]
        return reply | {
            "loss": number(float(results[0])) if self.trains else None,
            "finite": all(value.isfinite().all() for value in results),
            "device_memory_bytes": peak,
        }


class Session(Stepping):
    def __init__(self, program: Program) -> None:
        super().__init__(program.build(), program.trains, program.compiles, program.device)
        self.program = program
        if program.compiles:
            program.compile(self.model)
            self.compile_now(lambda: program.forward(self.model, 0)[0])
        self.optimizer = program.optimizer(self.model) if program.trains else None
        self.stepper = program.stepper(self.model, self.optimizer)
        self.functions: dict[str, Callable[..., Any]] = {program.job["entry"]: self.stepper}
        self.batches = itertools.cycle(program.batches)

    def run(self, *batch: Any) -> Any:
        return self.stepper(*batch)

    def handlers(self) -> dict[str, Handler]:
        checks = (torch_check.inspect, torch_check.update, torch_check.steps, torch_check.draw)
        own: dict[str, Handler] = {"call": self.call, "save": self.save, "restore": self.restore}
        return own | {check.__name__: partial(check, self.program) for check in checks}

    def name_of(self, path: str) -> str:
        return self.program.name_of(path)

    def call(self, request: Message) -> Message:
        entry = self.program.job["entries"][request["entry"]]
        function, trains = self.function(request["entry"]), entry["trains"]
        given = self.program.read(request["inputs"], entry["inputs"])
        inputs = [given[name] for name in entry["inputs"]]
        if self.model.training != trains:
            self.model.train(trains)
        self.program.set_rates(self.optimizer, request["learning_rates"])
        self.seed(request["step"])
        with autograd(trains):
            self.force()
            start = time.perf_counter()
            result = function(*inputs)
            self.force()
            seconds = time.perf_counter() - start
        if request["out"]:
            names = [] if trains else [f"output/{name}" for name in entry["outputs"]]
            save(dict(zip(names, as_tuple(result), strict=False)), request["out"])
        loss = number(float(result)) if trains else None
        return {"type": "called", "seconds": seconds, "loss": loss}

    def function(self, entry: str) -> Callable[..., Any]:
        if entry not in self.functions:
            function = self.model if entry == "infer" else getattr(self.model, entry)
            self.functions[entry] = torch.compile(function) if self.program.compiles else function
        return self.functions[entry]

    def seed(self, step: int) -> None:
        """`torch.manual_seed` would also visit every kind of device, at each step."""
        seed = (self.program.job["seed"] * SEED_STRIDE + step) % (1 << 64)
        torch.default_generator.manual_seed(seed)
        if self.on_gpu:
            torch.cuda.manual_seed(seed)

    def save(self, request: Message) -> Message:
        state = self.weights()
        for name, _, kept, keys in self.parameters():
            state |= {f"{SLOT_PREFIX}{slot}.{name}": kept[key] for slot, key in keys if key in kept}
            if "step" in kept:
                state[STEPS] = torch.as_tensor(kept["step"], dtype=torch.float32)
        save(state, request["out"])
        return DONE

    def restore(self, request: Message) -> Message:
        given = self.program.read(request["state"])
        for name, tensor in self.weights().items():
            if name in given:
                tensor.copy_(given[name])
        for name, parameter, kept, keys in self.parameters():
            for slot, key in keys:
                if (value := given.get(f"{SLOT_PREFIX}{slot}.{name}")) is not None:
                    # A fused optimiser needs the parameter's own layout in memory.
                    kept[key] = torch.empty_like(parameter).copy_(value)
            if "exp_avg" in kept and STEPS in given:
                kept["step"] = given[STEPS].clone()
            elif "square_avg" in kept:
                kept.setdefault("step", torch.zeros(()))
        return DONE

    def weights(self) -> dict[str, Tensor]:
        """Leaves out batch normalisation's count of batches."""
        state = self.model.state_dict().items()
        return {
            self.program.name_of(path): value for path, value in state if value.is_floating_point()
        }

    def parameters(self) -> Iterator[tuple[str, Tensor, dict[str, Any], list[tuple[str, str]]]]:
        """Each trained parameter's name and value, its optimiser's state, and that state's keys."""
        if self.optimizer is None:
            return
        paths = {parameter: path for path, parameter in self.model.named_parameters()}
        for group in self.optimizer.param_groups:
            for parameter in group["params"]:
                if parameter.requires_grad:
                    name = self.program.name_of(paths[parameter])
                    yield name, parameter, self.optimizer.state[parameter], slot_keys(group)


def slot_keys(group: dict[str, Any]) -> list[tuple[str, str]]:
    """The model's name for each slot, and PyTorch's."""
    if "betas" in group:
        return [("first_moment", "exp_avg"), ("second_moment", "exp_avg_sq")]
    velocity = ("first_moment", "momentum_buffer")
    return [velocity, ("second_moment", "square_avg"), ("mean_gradient", "grad_avg")]
