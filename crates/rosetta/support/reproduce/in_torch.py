"""Runs one layer in PyTorch, and prints what differs from the expected."""

import torch
from safetensors.torch import load_file

from compare import BATCH, CASE, HERE, compare
from model import Model

model = Model().to(CASE["device"]).train(CASE["trains"])
model.load_state_dict(load_file(HERE / "weights.safetensors"), strict=False)
batch = [torch.tensor(BATCH[name], device=CASE["device"]) for name in CASE["inputs"]]
if CASE["trains"]:
    loss, y = model.compute_loss(*batch)
    loss.backward()
else:
    y = model(*batch)
trained = model.named_parameters()
compare(
    y.detach().cpu(), {n: it.grad.cpu() for n, it in trained if it.grad is not None}
)
