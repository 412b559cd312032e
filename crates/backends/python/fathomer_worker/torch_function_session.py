"""The requests about a user's own module."""

import importlib
import itertools
import time
import traceback
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from .channel import Handler, Message, number
from .torch_check import save
from .torch_function import (
    Arguments,
    Built,
    copied,
    outputs_of,
    results_of,
    seed,
    sources_hash,
    tensors_of,
)
from .torch_modes import in_precision
from .torch_session import Stepping

MAX_REASON = 400
RESIZED = "its example was resized along each first axis, so give the function a parameter `batch`"


class FunctionSession(Stepping):
    def __init__(self, job: Message) -> None:
        self.job, self.built = job, Built(job)
        compiles = job["options"].get("compile", "off") == "on"
        super().__init__(self.built.model, job["trains"], compiles, self.built.device)
        self.forward = in_precision(job, torch.compile(self.model) if compiles else self.model)
        if self.trains:
            self.criterion = in_precision(job, self.built.criterion())
            self.optimizer = self.built.optimiser()
        self.given = [self.read(file) for file in job["batches"]] or [self.built.example]
        self.overwrites: bool | None = None
        self.batches = itertools.cycle(self.given)
        if compiles:
            self.compile_now(self.first_pass)

    def handlers(self) -> dict[str, Handler]:
        return {"steps": self.steps, "call": self.call, "export": self.export}

    def read(self, file: str) -> Arguments:
        held, example = load_file(file), self.built.named()
        return self.built.given([held[name].to(like, copy=True) for name, like in example.items()])

    def first_pass(self) -> Any:
        positional, keywords = copied(self.given[0])
        output = self.forward(*positional, **keywords)
        return self.criterion(output) if self.trains else output

    def run(self, *batch: Any) -> Any:
        """The first step finds out whether the module needs fresh inputs each time."""
        if self.overwrites is False:
            return self.run_on(*batch)
        result = self.run_on(*(copy := copied(batch)))
        if self.overwrites is None:
            self.overwrites = not all(map(torch.equal, tensors_of(batch), tensors_of(copy)))
        return result

    def run_on(self, positional: Any, keywords: Any) -> Any:
        if not self.trains:
            return self.forward(*positional, **keywords)
        self.optimizer.zero_grad()
        loss = self.criterion(self.forward(*positional, **keywords))
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def steps(self, request: Message) -> Message:
        """From a fresh model. Compiled code is made to draw as eager code does."""
        if self.compiles and self.trains:
            importlib.import_module("torch._inductor.config").fallback_random = True  # type: ignore[attr-defined]
            torch.compiler.reset()
        fresh = FunctionSession(self.job) if self.trains else self
        results = []
        for step in range(len(request["draws"])):
            seed(self.job["seed"] + step)
            with fresh.mode():
                results.append(fresh.run(*fresh.given[step % len(fresh.given)]))
        if not self.trains:
            save(answer(results[-1]), request["out"])
            return {"type": "stepped", "losses": []}
        weights = {
            f"weight/{n}": it for n, it in fresh.model.named_parameters() if it.requires_grad
        }
        save(weights, request["out"])
        return {"type": "stepped", "losses": [number(float(loss)) for loss in results]}

    def call(self, request: Message) -> Message:
        given = self.read(request["inputs"])
        with self.mode():
            self.force()
            start = time.perf_counter()
            result = self.run(*given)
            self.force()
            seconds = time.perf_counter() - start
        if request["out"]:
            save(answer(result), request["out"])
        return {"type": "called", "seconds": seconds, "loss": None}

    def export(self, request: Message) -> Message:
        folder, example = Path(request["out"]), self.built.named()
        save(example, str(folder / "inputs.safetensors"))
        counter = FlopCounterMode(display=False)
        with counter, torch.set_grad_enabled(self.trains):
            try:
                result = self.first_pass()
            except RuntimeError as error:
                if not self.built.is_resized:
                    raise
                raise RuntimeError(f"{error}; {RESIZED}") from error
            if self.trains:
                result.backward()
        refusal = None
        if request["onnx"]:
            refusal = export_onnx(self.built, list(outputs_of(result)), folder / "model.onnx")
        return {
            "type": "exported",
            "inputs": list(example),
            "batch": self.built.batch,
            "has_loss": self.built.has_loss,
            "parameters": sum(weight.numel() for weight in self.model.parameters()),
            "flops": counter.get_total_flops(),
            "sources_hash": sources_hash(Path(self.job["path"]).parent),
            "refusal": refusal,
        }


def answer(result: Any) -> dict[str, Tensor]:
    return {f"output/{name}": tensor for name, tensor in outputs_of(result).items()}


class Flat(nn.Module):
    """Takes and gives bare tensors, as an ONNX file does."""

    def __init__(self, built: Built) -> None:
        super().__init__()
        self.model, self.given = built.model, built.given

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        positional, keywords = self.given([tensor.clone() for tensor in tensors])
        return tuple(results_of(self.model(*positional, **keywords)))


def export_onnx(built: Built, outputs: list[str], path: Path) -> str | None:
    """Gives why PyTorch cannot, if so. Tracing is not tried: it would drop a branch silently."""
    example = built.named()
    try:
        torch.onnx.export(
            Flat(built).eval(),
            tuple(example.values()),
            path,
            input_names=list(example),
            output_names=outputs,
            dynamo=True,
            verbose=False,
        )
    except ModuleNotFoundError as error:
        return f"{error}; run `pip install onnx onnxscript` in PyTorch's environment"
    except Exception as error:  # noqa: BLE001 - the exporter passes on whatever the module raises
        traceback.print_exc()
        cause = error.__cause__ or error
        return " ".join(f"{type(cause).__name__}: {cause}".split())[:MAX_REASON]
    return None
