"""What a user's function returns: a module, example inputs, and perhaps a loss and an optimiser."""

import hashlib
import importlib.util
import inspect
import json
import os
import random
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from .channel import Message, UnsupportedError

PARTS = ("model", "inputs", "loss", "optimizer")
FORM = "return (module, example_inputs), and then perhaps a loss and an optimiser"
# Small, as made-up labels must not make a trained model diverge while it is timed.
LEARNING_RATE = 1e-4
NUDGE = 1e-6

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Built:
    """A fresh call of the function, from the job's seed."""

    def __init__(self, job: Message) -> None:
        self.job, self.device = job, torch.device(job["device"])
        parts, made_batch = call(job)
        self.model: nn.Module = parts["model"].to(self.device).train(job["trains"])
        self.has_loss = parts.get("loss") is not None
        self.loss, self.optimizer = parts.get("loss"), parts.get("optimizer")
        self.target: Any = None
        if isinstance(self.loss, tuple | list):
            self.loss, self.target = self.loss
        self.example = arguments(parts["inputs"])
        self.names = names(self.model, self.example)
        if not self.names:
            raise TypeError(f"its example inputs hold no tensor; {FORM}")
        first = tensors_of(self.example)[0]
        self.rows = len(first) if first.dim() else 1
        self.batch = job["build"]["batch"] or made_batch or self.rows
        self.is_resized = not made_batch and self.batch != self.rows
        resize = self.device_copy if made_batch else self.resized
        self.example, self.target = tree_map_only(Tensor, resize, (self.example, self.target))
        if job["options"].get("layout") == "channels_last":
            self.model.to(memory_format=torch.channels_last)
        if job["build"]["nudge"]:
            nudge(self.model, job["build"]["nudge"])

    def device_copy(self, tensor: Tensor) -> Tensor:
        return tensor.detach().to(self.device, copy=True)

    def resized(self, tensor: Tensor) -> Tensor:
        """Goes round the example's rows as often as the batch needs."""
        if tensor.dim() and len(tensor) == self.rows != self.batch:
            tensor = tensor[torch.arange(self.batch) % self.rows]
        return self.device_copy(tensor)

    def named(self) -> dict[str, Tensor]:
        return dict(zip(self.names, tensors_of(self.example), strict=True))

    def given(self, tensors: list[Tensor]) -> Arguments:
        """The example, with these in the place of its tensors."""
        rest = iter(tensors)
        replaced: Arguments = tree_map_only(Tensor, lambda _: next(rest), self.example)
        return replaced

    def criterion(self) -> Callable[[Any], Tensor]:
        """The loss as a function of the model's output. A classifier needs none of its own."""
        loss, target = self.loss, self.target
        takes_labels = isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss) or loss in (
            None,
            nn.functional.cross_entropy,
            nn.functional.nll_loss,
        )
        if target is None and not takes_labels:
            return lambda output: loss(output)  # type: ignore[misc]
        loss, target = (
            loss or nn.functional.cross_entropy,
            self.labels() if target is None else target,
        )
        return lambda output: loss(results_of(output)[0] if takes_labels else output, target)

    def labels(self) -> Tensor:
        positional, keywords = copied(self.example)
        with torch.no_grad():
            scores = results_of(self.model.eval()(*positional, **keywords))[0]
        self.model.train()
        if scores.dim() != 2 or scores.shape[1] < 2:
            raise UnsupportedError(
                f"its output is {list(scores.shape)}, not [batch, classes]; to train it, have the "
                "function return a loss: a function of the output, or (criterion, target)"
            )
        generator = torch.Generator().manual_seed(self.job["seed"])
        return torch.randint(scores.shape[1], scores.shape[:1], generator=generator).to(self.device)

    def optimiser(self) -> Any:
        return self.optimizer or torch.optim.SGD(self.model.parameters(), LEARNING_RATE, 0.9)


def tensors_of(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def results_of(tree: Any) -> list[Tensor]:
    """As `tensors_of`, and from dataclasses too."""
    return [
        tensor
        for leaf in tree_leaves(tree)
        for tensor in (results_of(astuple(leaf)) if is_dataclass(leaf) else tensors_of(leaf))
    ]


def astuple(instance: Any) -> tuple[Any, ...]:
    """The standard library's would copy each tensor."""
    return tuple(getattr(instance, field.name) for field in fields(instance))


def copied(tree: Any) -> Any:
    """For a module that may overwrite its inputs."""
    with torch.inference_mode(False):
        return tree_map_only(Tensor, Tensor.clone, tree)


def sources_hash(folder: Path) -> str:
    """Of the user's own files that have been imported."""
    files = {
        Path(str(vars(module).get("__file__"))) for module in list(sys.modules.values()) if module
    }
    own = [it for it in files if it.is_relative_to(folder) and "site-packages" not in it.parts]
    own = [it for it in own if it.is_file() and it.parent != Path(__file__).parent]
    return hashlib.sha256(b"".join(it.read_bytes() for it in sorted(own))).hexdigest()


def outputs_of(result: Any) -> dict[str, Tensor]:
    found = results_of(result)
    if not found:
        raise TypeError(
            f"the module gives a {type(result).__name__} with no tensor in it; "
            "return tensors, or tuples, lists, dicts or dataclasses of them"
        )
    return {f"output_{at}" if at else "output": tensor for at, tensor in enumerate(found)}


@cache
def imported(file: str, folder: str) -> Any:
    """As `python FILE` would see it from that folder, but not as `__main__`."""
    path = Path(file)
    os.chdir(folder)
    sys.path.insert(0, str(path.parent))
    sys.argv, sys.dont_write_bytecode = [file], True
    name = (
        "fathomer_user" if path.stem in sys.modules or not path.stem.isidentifier() else path.stem
    )
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    seed(0)
    spec.loader.exec_module(module)
    return module


def seed(number: int) -> None:
    random.seed(number)
    np.random.seed(number % (1 << 32))
    torch.manual_seed(number)


def call(job: Message) -> tuple[dict[str, Any], int | None]:
    """Also gives the batch, if it is one of the function's arguments."""
    build = job["build"]
    module = imported(job["path"], build["folder"])
    function = getattr(module, build["function"], None)
    if not callable(function):
        own = [
            n
            for n, it in inspect.getmembers(module, inspect.isfunction)
            if it.__module__ == module.__name__
        ]
        raise TypeError(f"it has no function `{build['function']}`, only {own}")
    keywords = {name: literal(text) for name, text in build["arguments"].items()}
    parameters, batch = inspect.signature(function).parameters, None
    for name in {"batch", "batch_size"} & parameters.keys():
        default = parameters[name].default
        batch = keywords[name] = build["batch"] or (default if isinstance(default, int) else 1)
    seed(job["seed"])
    result = function(**keywords)
    parts = dict(zip(PARTS, result, strict=False)) if isinstance(result, tuple | list) else result
    if (
        not isinstance(parts, Mapping)
        or not isinstance(parts.get("model"), nn.Module)
        or "inputs" not in parts
    ):
        raise TypeError(f"`{build['function']}` gave a {type(result).__name__}; {FORM}")
    if unknown := set(parts) - {*PARTS, "optimiser"}:
        raise TypeError(f"`{build['function']}` gave {sorted(unknown)}; use the keys {PARTS}")
    return {"optimizer": parts.get("optimiser"), **parts}, batch


def literal(text: str) -> Any:
    with suppress(ValueError):
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    return text


def arguments(inputs: Any) -> Arguments:
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    return (tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)), {}


def names(model: nn.Module, example: Arguments) -> list[str]:
    """Of the example's tensors, after the parameters of `forward` that they are given for."""
    formal: list[str] = []
    with suppress(ValueError):
        parameters = inspect.signature(model.forward).parameters.values()
        formal = [it.name for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]
    positional = [
        (formal[at] if at < len(formal) else f"input_{at}", it) for at, it in enumerate(example[0])
    ]
    return [
        name if isinstance(value, Tensor) else f"{name}_{at}"
        for name, value in [*positional, *example[1].items()]
        for at in range(len(tensors_of(value)))
    ]


def nudge(model: nn.Module, number: int) -> None:
    """Moves each weight by about as much as rounding does."""
    generator = torch.Generator().manual_seed(number)
    with torch.no_grad():
        for weight in filter(Tensor.is_floating_point, model.parameters()):
            size = max(NUDGE, torch.finfo(weight.dtype).eps)
            weight.mul_(1 + size * torch.randn(weight.shape, generator=generator).to(weight))
