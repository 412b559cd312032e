"""The model that lasts from request to request: timed, called, saved and restored."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from .channel import Message, number, time_steps
from .torch_check import DONE, save
from .torch_program import Program, as_tuple

SLOT_PREFIX = "optimiser."
STEPS = "optimiser.steps"
# Odd and large, so that the steps of two seeds do not meet.
SEED_STRIDE = 0x9E3779B97F4A7C15


class Session:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.on_gpu = program.device.type == "cuda"
        self.model = program.build()
        if program.compiles:
            compile_now(program, self.model)
        self.optimizer = program.optimizer(self.model) if program.trains else None
        self.run = program.stepper(self.model, self.optimizer)
        self.functions: dict[str, Callable[..., Any]] = {program.job["entry"]: self.run}
        self.batches = itertools.cycle(program.batches)
        self.force()

    def force(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def step(self) -> Any:
        result = self.run(*next(self.batches))
        self.force()
        return result

    def time(self, request: Message) -> Message:
        with self.program.mode():
            return self.judged(*time_steps(request, self.step))

    def judged(self, reply: Message, result: Any) -> Message:
        peak = torch.cuda.max_memory_allocated() if self.on_gpu else None
        results = [torch.as_tensor(value) for value in as_tuple(result)]
        return reply | {
            "loss": number(float(results[0])) if self.program.trains else None,
            "finite": all(value.isfinite().all() for value in results),
            "device_memory_bytes": peak,
        }

    def call(self, request: Message) -> Message:
        entry = self.program.job["entries"][request["entry"]]
        function, trains = self.function(request["entry"]), entry["trains"]
        given = self.program.read(request["inputs"], entry["inputs"])
        inputs = [given[name] for name in entry["inputs"]]
        if self.model.training != trains:
            self.model.train(trains)
        self.program.set_rates(self.optimizer, request["learning_rates"])
        self.seed(request["step"])
        with nullcontext() if trains else torch.inference_mode():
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


def compile_now(program: Program, model: nn.Module) -> None:
    """PyTorch compiles on the first call, so make one that leaves no trace in the model."""
    program.compile(model)
    before = [buffer.clone() for buffer in model.buffers()]
    results = program.forward(model, 0)
    if program.trains:
        results[0].backward()
        model.zero_grad()
    for buffer, old in zip(model.buffers(), before, strict=True):
        buffer.copy_(old)
