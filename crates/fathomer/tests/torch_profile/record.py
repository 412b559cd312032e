"""Writes the trace of a few training steps, and prints `key_averages()`'s self milliseconds."""

import json
import sys

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile, record_function

features = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2))
layers = nn.ModuleList([features, nn.GRU(225, 32, batch_first=True), nn.Linear(32, 10)])
optimiser = torch.optim.Adam(layers.parameters())
with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as recorded:
    for _ in range(3):
        with record_function("a step"):
            states, _ = layers[1](features(torch.randn(8, 3, 32, 32)).flatten(2))
            loss = nn.functional.cross_entropy(layers[2](states[:, -1]), torch.arange(8))
            loss.backward()
            optimiser.step()
recorded.export_chrome_trace(sys.argv[1])
operations = [it for it in recorded.key_averages() if not it.is_user_annotation]
print(json.dumps({it.key: it.self_cpu_time_total / 1e3 for it in operations}))
