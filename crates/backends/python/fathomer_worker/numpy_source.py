"""An export for JAX or Keras, or a user's edit of one: its modules, and what the job says of it."""

import importlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .channel import Message

Arrays = dict[str, NDArray[Any]]
MODULES = ("layers", "training", "model")


class Source:
    def __init__(self, job: Message) -> None:
        folder = str(Path(job["source"]).parent)
        for name in MODULES:
            sys.modules.pop(name, None)
        sys.path.insert(0, folder)
        try:
            self.layers, self.training, self.model = map(importlib.import_module, MODULES)
        finally:
            sys.path.remove(folder)
        needed = ["Model", "make_optimizer"] if job["trains"] else ["Model"]
        if missing := [name for name in needed if not hasattr(self.model, name)]:
            raise ImportError(
                f"the source lacks {', '.join(missing)}; keep the names of the export"
            )
        self.renamed: dict[str, str] = getattr(self.model, "RENAMED", {})
        self.frozen: list[str] = getattr(self.model, "FROZEN", [])
        self.copies: dict[str, list[str]] = getattr(self.model, "COPIES", {})


class Definition:
    """What the job's model says of its weights and optimiser."""

    def __init__(self, job: Message) -> None:
        definition = json.loads(Path(job["model"]).read_bytes())
        optimiser = definition.get("optimiser") or {"groups": [], "method": {}}
        self.is_adam = "adam" in optimiser["method"]
        self.rates = {group["name"]: group["learning_rate"] for group in optimiser["groups"]}
        self.roles = {state["name"]: state["role"] for state in definition["state"]}

    def is_buffer(self, name: str) -> bool:
        return self.roles.get(name) in ("buffer", "constant")

    def factors(self, rates: Mapping[str, float]) -> dict[str, float]:
        """By weight. Rates are scaled and not replaced, so the check sees a wrong one."""
        groups = list(self.rates)
        members = {
            name: groups[role["parameter"]["group"]]
            for name, role in self.roles.items()
            if groups and isinstance(role, dict) and "parameter" in role
        }
        return {
            name: rates[group] / self.rates[group]
            for name, group in members.items()
            if group in rates and self.rates[group]
        }


class Watch:
    """Knows which layer is running, so as to supply or see its draw, and keep its output."""

    def __init__(self, job: Message) -> None:
        self.random_layers = {layer["name"] for layer in job["random_layers"]}
        self.turned = set(job.get("channels_last", ()))
        self.running: list[str] = []
        self.supplied: Mapping[str, Any] = {}
        self.drawn: dict[str, Any] | None = None
        self.outputs: dict[str, Any] | None = None

    @contextmanager
    def during(
        self,
        supplied: Mapping[str, Any],
        drawn: dict[str, Any] | None = None,
        outputs: dict[str, Any] | None = None,
    ) -> Iterator[None]:
        self.supplied, self.drawn, self.outputs = supplied, drawn, outputs
        try:
            yield
        finally:
            self.supplied, self.drawn, self.outputs = {}, None, None

    def call(self, name: str, layer: Callable[[], Any]) -> Any:
        self.running.append(name)
        try:
            result = layer()
        finally:
            self.running.pop()
        if self.outputs is not None:
            self.outputs.setdefault(name, result[0] if isinstance(result, tuple) else result)
        return result

    def drawer(self) -> str:
        known = [name for name in self.running if name in self.random_layers]
        return (known or self.running or ["the model"])[-1]

    def draw(self, own: Callable[[], Any]) -> Any:
        """The layer's own draw is made in any case, so that its generator moves on."""
        value = own()
        if self.drawn is not None:
            self.drawn[self.drawer()] = value
        return self.supplied.get(self.drawer(), value)

    def to_worker(self, arrays: Arrays) -> Arrays:
        return {
            n: np.moveaxis(it, 1, -1) if n in self.turned and it.ndim else it
            for n, it in arrays.items()
        }

    def to_file(self, kind: str, arrays: Arrays) -> Arrays:
        return {
            f"{kind}/{name}": np.moveaxis(it, -1, 1) if name in self.turned and it.ndim else it
            for name, it in arrays.items()
        }
