"""The little that a worker reads from a model's JSON: how to call an entry point."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Signature:
    """Generated code takes and gives tensors in these orders."""

    inputs: list[str]
    outputs: list[str]
    # Of the optimiser's first group, which generated code leaves unnamed if it is the only one.
    first_group: str | None


def read_signature(model_file: str, entry_name: str) -> Signature:
    model = json.loads(Path(model_file).read_bytes())
    entry = next(entry for entry in model["entries"] if entry["name"] == entry_name)
    pending = [value for _, value in entry["outputs"] + entry["assignments"]]
    pending += [entry["loss"]] if entry["loss"] else []
    needed = set()
    while pending:
        index = pending.pop()["node"]
        if index not in needed:
            needed.add(index)
            node = model["nodes"][index]
            pending += node["inputs"] + region_results(node["layer"])
    layers = [model["nodes"][index]["layer"] for index in sorted(needed)]
    return Signature(
        inputs=[layer["input"] for layer in layers if isinstance(layer, dict) and "input" in layer],
        outputs=[name for name, _ in entry["outputs"]],
        first_group=model["optimiser"]["groups"][0]["name"] if model["optimiser"] else None,
    )


def region_results(layer: Any) -> list[Any]:
    match layer:
        case {"scan": {"body": region}} | {"stochastic_depth": {"branch": region}}:
            return list(region["results"])
        case _:
            return []
