"""densenet121 in PyTorch. Run this file to try it on random inputs."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class DenseLayer(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv1 = nn.Conv2d(channels, 128, kernel_size=1, bias=False)
        self.bn2 = nn.BatchNorm2d(128)
        self.conv2 = nn.Conv2d(128, 32, kernel_size=3, padding=1, bias=False)
        for layer in (self.conv1, self.conv2):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv1(F.relu(self.bn1(x), inplace=True)))
        return torch.cat([x, self.conv2(F.relu(y, inplace=True))], dim=1)


class Transition(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.bn = nn.BatchNorm2d(2 * width)
        self.conv = nn.Conv2d(2 * width, width, kernel_size=1, bias=False)
        nn.init.kaiming_normal_(self.conv.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(F.relu(self.bn(x), inplace=True))
        return F.avg_pool2d(x, 2)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, kernel_size=7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.block1 = nn.ModuleList(
            [DenseLayer(channels=n) for n in range(64, 256, 32)]
        )
        self.transition1 = Transition(width=128)
        self.block2 = nn.ModuleList(
            [DenseLayer(channels=n) for n in range(128, 512, 32)]
        )
        self.transition2 = Transition(width=256)
        self.block3 = nn.ModuleList(
            [DenseLayer(channels=n) for n in range(256, 1024, 32)]
        )
        self.transition3 = Transition(width=512)
        self.block4 = nn.ModuleList(
            [DenseLayer(channels=n) for n in range(512, 1024, 32)]
        )
        self.bn = nn.BatchNorm2d(1024)
        self.fc = nn.Linear(1024, 14)
        nn.init.kaiming_normal_(self.conv1.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, images: Tensor) -> Tensor:
        x = F.relu(self.bn1(self.conv1(images)), inplace=True)
        x = F.max_pool2d(x, 3, stride=2, padding=1)
        for block in self.block1:
            x = block(x)
        x = self.transition1(x)
        for block in self.block2:
            x = block(x)
        x = self.transition2(x)
        for block in self.block3:
            x = block(x)
        x = self.transition3(x)
        for block in self.block4:
            x = block(x)
        features = F.relu(self.bn(x), inplace=True).mean(dim=(2, 3))
        return self.fc(features)

    def compute_loss(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss, and then the outputs."""
        logits = self(images)
        loss = F.binary_cross_entropy_with_logits(logits, labels)
        return loss, logits


def make_optimizer(model: Model) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=0.0001, fused=True)


def train_step(
    model: Model, optimizer: torch.optim.Optimizer, images: Tensor, labels: Tensor
) -> Tensor:
    optimizer.zero_grad()
    loss, _ = model.compute_loss(images, labels)
    loss.backward()
    optimizer.step()
    return loss.detach()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    weights = Path(__file__).with_name("weights.safetensors")
    if weights.exists():
        model.load_state_dict(load_file(weights))
    images = torch.rand((8, 3, 224, 224), device=device)
    labels = torch.rand((8, 14), device=device)
    optimizer = make_optimizer(model)
    for step in range(5):
        loss = train_step(model, optimizer, images, labels)
        print("step", step, "loss", loss.item())


if __name__ == "__main__":
    main()
