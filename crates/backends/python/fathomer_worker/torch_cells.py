"""`rnn=cells`: recurrent layers as a Python loop over their cell, on the same weights."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from .channel import UnsupportedError

CELLS: dict[str, Any] = {
    "GRU": torch.gru_cell,
    "LSTM": torch.lstm_cell,
    "RNN_TANH": torch.rnn_tanh_cell,
}


def unfuse(model: nn.Module) -> None:
    for layer in model.modules():
        if isinstance(layer, nn.RNNBase):
            if (
                layer.num_layers > 1
                or layer.proj_size
                or not layer.batch_first
                or layer.mode not in CELLS
            ):
                raise UnsupportedError("rnn=cells is for single layers that have the batch first")
            vars(layer)["forward"] = partial(forward, layer)


def forward(layer: nn.RNNBase, given: Any) -> tuple[Any, Any]:
    x, lengths = (
        pad_packed_sequence(given, True) if isinstance(given, PackedSequence) else (given, None)
    )
    ways = [one_way(layer, x, lengths, way) for way in range(1 + layer.bidirectional)]
    outputs: Any = torch.cat([steps for steps, _ in ways], 2)
    last = [torch.stack(parts) for parts in zip(*(state for _, state in ways), strict=True)]
    if lengths is not None:
        outputs = pack_padded_sequence(outputs, lengths, batch_first=True, enforce_sorted=False)
    return outputs, tuple(last) if layer.mode == "LSTM" else last[0]


def one_way(
    layer: nn.RNNBase, x: Tensor, lengths: Tensor | None, way: int
) -> tuple[Tensor, list[Tensor]]:
    cell, is_lstm, steps = CELLS[layer.mode], layer.mode == "LSTM", list(x.unbind(1))
    state = [x.new_zeros(len(x), layer.hidden_size)] * (1 + is_lstm)
    ends = None if lengths is None else lengths.to(x.device)[:, None]
    for at in range(len(steps))[:: -1 if way else 1]:
        new = cell(steps[at], state if is_lstm else state[0], *layer.all_weights[way])
        new = list(new) if is_lstm else [new]
        steps[at] = new[0]
        state = (
            new
            if ends is None
            else [torch.where(at < ends, *it) for it in zip(new, state, strict=True)]
        )
    return torch.stack(steps, 1), state
