"""The three models in plain PyTorch. ResNet-50 is torchvision's."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
from safetensors.torch import load_file
from torch import Tensor, nn

Steps = dict[str, Callable[[], Any]]

torch.set_flush_denormal(True)


def cifar_cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for before, width in ((3, 50), (50, 100)):
        layers += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU(True)]
        layers += [nn.Conv2d(width, width, 3, padding=1), nn.ReLU(True)]
        layers += [nn.MaxPool2d(2), nn.Dropout(0.25)]
    head = nn.Linear(6400, 512), nn.ReLU(True), nn.Dropout(0.5), nn.Linear(512, 10)
    return nn.Sequential(*layers, nn.Flatten(), *head)


class Sentiment(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.gru = nn.Embedding(30000, 125), nn.GRU(125, 100)
        self.classifier = nn.Linear(100, 2)

    def forward(self, tokens: Tensor) -> Any:
        return self.classifier(self.gru(self.embedding(tokens.T))[1][0])


def steps(model: nn.Module, x: Any, labels: Any, train: Callable[[Tensor, Tensor], Any]) -> Steps:
    x, labels = torch.tensor(x), torch.tensor(labels)
    if x.ndim == 4:
        model.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)

    def infer() -> Any:
        if model.training:
            model.eval()
        with torch.inference_mode():
            results = model(x)
        return (results[0] if isinstance(results, tuple) else results).numpy()

    def learn() -> Any:
        if not model.training:
            model.train()
        return train(x, labels).item()

    return {"infer": infer, "train": learn}


def generated(source: Any, weights: str, x: Any, labels: Any) -> Steps:
    model = source.Model()
    model.load_state_dict(load_file(weights))
    optimizer = source.make_optimizer(model)
    return steps(model, x, labels, lambda *batch: source.train_step(model, optimizer, *batch))


def written(name: str, weights: str, x: Any, labels: Any) -> Steps:
    held = load_file(weights)
    if name == "cifar-cnn":
        model = cifar_cnn()
        layers = [f"stages.{stage}.conv{at}" for stage in (0, 1) for at in (1, 2)] + ["fc1", "fc2"]
        tensors = [held[f"{layer}.{part}"] for layer in layers for part in ("weight", "bias")]
        held = dict(zip(model.state_dict(), tensors, strict=True))
    else:
        model = Sentiment() if name == "imdb-gru" else torchvision.models.resnet50()
    model.load_state_dict(held)
    optimizer: torch.optim.Optimizer
    if name == "imdb-gru":
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
    else:
        rate, decay = (0.01, 0.0) if name == "cifar-cnn" else (0.0125, 1e-4)
        optimizer = torch.optim.SGD(model.parameters(), rate, 0.9, weight_decay=decay, fused=True)

    def train(x: Tensor, labels: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return steps(model, x, labels, train)
