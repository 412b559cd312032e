"""An exported file, or a user's edit of one, made ready to run a job."""

import importlib.util
import json
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from .channel import OPTIONS, Message, UnsupportedError
from .torch_cells import unfuse
from .torch_checkpoint import checkpoint_blocks
from .torch_modes import autograd, in_precision
from .torch_ranks import replicated

LOSS = "compute_loss"


class Program:
    def __init__(self, job: Message) -> None:
        if job["entry"] != "infer" and not job["trains"]:
            raise UnsupportedError(f"it runs training and inference, not `{job['entry']}`")
        self.job = job
        self.trains: bool = job["trains"]
        self.compiles: bool = job["options"].get("compile", "off") == "on"
        self.layout: str = job["options"].get("layout", "auto")
        self.device = torch.device(job["device"])
        self.source = import_source(job["source"], self.trains)
        self.renamed: dict[str, str] = getattr(self.source, "RENAMED", {})
        self.model_names = {path: name for name, path in self.renamed.items()}
        self.batches = [
            [batch[name] for name in job["inputs"]] for batch in map(self.read, job["batches"])
        ]

    def read(self, file: str, names: list[str] | None = None) -> dict[str, Tensor]:
        """Copies, since a file's tensors may be unaligned or not yet in memory."""
        held = load_file(file)
        wanted = held if names is None else names
        return {name: held[name].to(self.device, copy=True) for name in wanted}

    def path_of(self, name: str) -> str:
        """Where the file keeps what the model calls `name`."""
        return self.renamed.get(name, name)

    def name_of(self, path: str) -> str:
        return self.model_names.get(path, path)

    def build(self, weights: str | None = None) -> nn.Module:
        """A new model in the job's mode, which leaves the generator as it was."""
        with torch.random.fork_rng(devices=[]):
            model: nn.Module = self.source.Model()
        state = load_file(weights or self.job["weights"])
        model.load_state_dict({self.path_of(name): value for name, value in state.items()})
        model.to(self.device)
        if self.layout == "auto":
            self.layout = "channels_last" if suits_channels_last(model) else "channels_first"
        if self.layout == "channels_last":
            for module in model.modules():
                if isinstance(module, nn.Conv2d):
                    module.to(memory_format=torch.channels_last)
        if OPTIONS.get("rnn") == "cells":
            unfuse(model)
        if OPTIONS.get("checkpoint") == "on" and self.trains:
            if self.compiles:
                raise UnsupportedError("`checkpoint` does not go with `compile`")
            checkpoint_blocks(model, (self.path_of(it["name"]) for it in self.job["random_layers"]))
        if self.job["precision"] != "f32":
            for entry in self.job["entries"]:
                method = {"infer": "forward", "train": LOSS}.get(entry, entry)
                setattr(model, method, in_precision(self.job, getattr(model, method)))
        if "rank" in self.job and self.trains:
            setattr(model, LOSS, replicated(self.job, model, getattr(model, LOSS)))
        return model.train(self.trains)

    def compile(self, model: nn.Module) -> None:
        """Compiles the forward pass and the loss, and with them the backward pass."""
        if self.compiles:
            # Frozen weights are constants, which the compiler can fold and pack.
            freezes = not self.trains and os.environ.get("TORCHINDUCTOR_FREEZING") != "0"
            importlib.import_module("torch._inductor.config").freezing = freezes  # type: ignore[attr-defined]
            method = LOSS if self.trains else "forward"
            setattr(model, method, torch.compile(getattr(model, method)))

    def optimizer(self, model: nn.Module) -> Any:
        optimizer = self.source.make_optimizer(model)
        if OPTIONS.get("update") == "plain":
            for group in optimizer.param_groups:
                group.update({key: None for key in ("fused", "foreach") if key in group})
        self.set_rates(optimizer, self.job["learning_rates"])
        return optimizer

    def set_rates(self, optimizer: Any, rates: dict[str, float]) -> None:
        """Scales the source's rates and does not replace them, so the check sees a wrong one."""
        for group in getattr(optimizer, "param_groups", []):
            # Generated code leaves a lone group unnamed.
            name = group.get("name", next(iter(rates)) if len(rates) == 1 else None)
            if name in rates and self.recipe_rates[name]:
                own_rate = group.setdefault("initial_lr", group["lr"])
                group["lr"] = own_rate * (rates[name] / self.recipe_rates[name])

    @cached_property
    def recipe_rates(self) -> dict[str, float]:
        groups = json.loads(Path(self.job["model"]).read_bytes())["optimiser"]["groups"]
        return {group["name"]: group["learning_rate"] for group in groups}

    def stepper(self, model: nn.Module, optimizer: Any = None) -> Callable[..., Any]:
        """The code that is timed, as a function of a batch's tensors."""
        if not self.trains:
            return model
        return partial(self.source.train_step, model, optimizer or self.optimizer(model))

    def mode(self) -> AbstractContextManager[Any]:
        return autograd(self.trains)

    def forward(self, model: nn.Module, batch: int) -> tuple[Tensor, ...]:
        """One pass: the loss if the job trains, and then the outputs."""
        with self.mode():
            return as_tuple((getattr(model, LOSS) if self.trains else model)(*self.batches[batch]))


def suits_channels_last(model: nn.Module) -> bool:
    """In that layout, oneDNN corrupts memory in a narrow, strided 1x1 convolution's gradient."""
    convs = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
    return bool(convs) and not any(
        conv.kernel_size == (1, 1) and conv.stride != (1, 1) and conv.in_channels < 16
        for conv in convs
    )


def as_tuple(results: Any) -> tuple[Tensor, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def import_source(file: str, trains: bool) -> ModuleType:
    spec = importlib.util.spec_from_file_location("fathomer_source", file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python file")
    source = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(source)
    needed = ["Model", "make_optimizer", "train_step"] if trains else ["Model"]
    missing = [name for name in needed if not hasattr(source, name)]
    if trains and not missing and not hasattr(source.Model, LOSS):
        missing = [f"Model.{LOSS}"]
    if missing:
        raise ImportError(
            f"the source lacks {', '.join(missing)}; keep the names that `fathomer export` writes"
        )
    return source
