"""The requests that check a source. Each works on a model of its own."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence
from torch.overrides import TorchFunctionMode

from .channel import Message, number
from .torch_draws import Observed, supply, supply_in_order
from .torch_program import LOSS, Program, as_tuple

DONE = {"type": "done"}


def inspect(program: Program, request: Message) -> Message:
    model = program.build(request["weights"])
    found: dict[str, Tensor] = {}
    layers = FirstOutputs(program, model, found) if request["layers"] else nullcontext()
    with layers, supply(program, model, program.read(request["draws"])):
        results = program.forward(model, request["batch"])
    if program.trains:
        found["loss"] = results[0]
        if results[0].requires_grad:
            results[0].backward()
        gradients = [
            (path, torch.zeros_like(parameter) if parameter.grad is None else parameter.grad)
            for path, parameter in model.named_parameters()
            if parameter.requires_grad
        ]
        found |= named(program, "gradient", gradients)
    save(found | outputs(program, results) | buffers(program, model), request["out"])
    return DONE


def update(program: Program, request: Message) -> Message:
    """Runs the source's own training step, on a loss whose gradients are the given ones."""
    model = program.build(request["weights"])
    step = program.stepper(model)
    for file in request["gradients"]:
        setattr(model, LOSS, partial(linear_loss, program, model, program.read(file)))
        step(*program.batches[0])
    save(named(program, "weight", model.named_parameters()), request["out"])
    return DONE


def steps(program: Program, request: Message) -> Message:
    model = program.build(request["weights"])
    program.compile(model)
    last: tuple[Tensor, ...] = ()
    if program.trains:
        compute_loss = getattr(model, LOSS)

        def remember(*batch: Tensor, **named_batch: Tensor) -> Any:
            nonlocal last
            results = compute_loss(*batch, **named_batch)
            last = as_tuple(results)
            return results

        setattr(model, LOSS, remember)
    step = program.stepper(model)
    losses = []
    for index, file in enumerate(request["draws"]):
        batch = index % len(program.batches)
        with supplied(program, model, batch, program.read(file)), program.mode():
            result = step(*program.batches[batch])
        if program.trains:
            losses.append(number(float(result)))
        else:
            last = as_tuple(result)
    weights = named(program, "weight", model.named_parameters())
    save(weights | buffers(program, model) | outputs(program, last), request["out"])
    return {"type": "stepped", "losses": losses}


def draw(program: Program, request: Message) -> Message:
    model = program.build(request["weights"])
    observed = Observed(program, model)
    with observed:
        program.forward(model, request["batch"])
    save({f"draw/{name}": value for name, value in observed.draws.items()}, request["out"])
    return DONE


def supplied(
    program: Program, model: nn.Module, batch: int, draws: dict[str, Tensor]
) -> AbstractContextManager[Any]:
    if not draws:
        return nullcontext()
    if program.compiles:
        return supply_in_order(program, batch, draws)
    return supply(program, model, draws)


def linear_loss(
    program: Program, model: nn.Module, gradients: dict[str, Tensor], *_: Tensor, **__: Tensor
) -> Tensor | tuple[Tensor, ...]:
    parameters = dict(model.named_parameters())
    terms = [(parameters[program.path_of(name)] * given).sum() for name, given in gradients.items()]
    loss = torch.stack(terms).sum()
    count = len(program.job["outputs"])
    return (loss, *[loss.detach()] * count) if count else loss


class FirstOutputs(TorchFunctionMode):
    """Keeps each layer's first output on its first call."""

    def __init__(self, program: Program, model: nn.Module, found: dict[str, Tensor]) -> None:
        super().__init__()
        self.found = found
        self.padded_length: int | None = None
        for path, module in model.named_modules():
            if path and not any(module.children()):
                module.register_forward_hook(partial(self.keep, f"layer/{program.name_of(path)}"))

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # A packed sequence forgets how far its longest row was padded.
        if getattr(func, "__name__", None) == "_pack_padded_sequence":
            padded, _, batch_first = args
            self.padded_length = padded.shape[1 if batch_first else 0]
        return func(*args, **(kwargs or {}))

    def keep(self, name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        first: Any = as_tuple(output)[0]
        if isinstance(first, PackedSequence) and self.padded_length:
            first, _ = pad_packed_sequence(first, batch_first=True, total_length=self.padded_length)
        if isinstance(first, Tensor) and name not in self.found:
            # An in-place activation may follow.
            self.found[name] = first.detach().clone()


def outputs(program: Program, results: tuple[Tensor, ...]) -> dict[str, Tensor]:
    names = [f"output/{name}" for name in program.job["outputs"]]
    return dict(zip(names, results[1:] if program.trains else results, strict=False))


def buffers(program: Program, model: nn.Module) -> dict[str, Tensor]:
    """Leaves out constants, and batch normalisation's count of batches."""
    stored = model.state_dict()
    kept = [
        (path, buffer)
        for path, buffer in model.named_buffers()
        if path in stored and buffer.is_floating_point()
    ]
    return named(program, "buffer", kept)


def named(program: Program, kind: str, tensors: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    return {f"{kind}/{program.name_of(path)}": tensor for path, tensor in tensors}


def save(tensors: Mapping[str, Tensor], file: str) -> None:
    def row_major(tensor: Tensor) -> Tensor:
        dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
        return torch.empty(tensor.shape, dtype=dtype).copy_(tensor.detach())

    save_file({name: row_major(tensor) for name, tensor in tensors.items()}, file)
