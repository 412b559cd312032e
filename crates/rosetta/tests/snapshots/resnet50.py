"""resnet50 in PyTorch. Run this file to try it on random inputs."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class ProjectingBottleneck(nn.Module):
    def __init__(self, in_channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.downsample = nn.Sequential(
            nn.Conv2d(in_channels, 4 * width, kernel_size=1, stride=stride, bias=False),
            nn.BatchNorm2d(4 * width),
        )
        self.conv1 = nn.Conv2d(in_channels, width, kernel_size=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(
            width, width, kernel_size=3, stride=stride, padding=1, bias=False
        )
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = nn.Conv2d(width, 4 * width, kernel_size=1, bias=False)
        self.bn3 = nn.BatchNorm2d(4 * width)
        for layer in (self.downsample[0], self.conv1, self.conv2, self.conv3):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        shortcut = self.downsample(x)
        x = F.relu(self.bn1(self.conv1(x)), inplace=True)
        x = F.relu(self.bn2(self.conv2(x)), inplace=True)
        x = self.bn3(self.conv3(x))
        x += shortcut
        return F.relu(x, inplace=True)


class Bottleneck(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(4 * width, width, kernel_size=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, kernel_size=3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = nn.Conv2d(width, 4 * width, kernel_size=1, bias=False)
        self.bn3 = nn.BatchNorm2d(4 * width)
        for layer in (self.conv1, self.conv2, self.conv3):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self.bn1(self.conv1(x)), inplace=True)
        y = F.relu(self.bn2(self.conv2(y)), inplace=True)
        y = self.bn3(self.conv3(y))
        y += x
        return F.relu(y, inplace=True)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, kernel_size=7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.ModuleList(
            [
                ProjectingBottleneck(in_channels=64, width=64, stride=1),
                *[Bottleneck(width=64) for _ in range(2)],
            ]
        )
        self.layer2 = nn.ModuleList(
            [
                ProjectingBottleneck(in_channels=256, width=128, stride=2),
                *[Bottleneck(width=128) for _ in range(3)],
            ]
        )
        self.layer3 = nn.ModuleList(
            [
                ProjectingBottleneck(in_channels=512, width=256, stride=2),
                *[Bottleneck(width=256) for _ in range(5)],
            ]
        )
        self.layer4 = nn.ModuleList(
            [
                ProjectingBottleneck(in_channels=1024, width=512, stride=2),
                *[Bottleneck(width=512) for _ in range(2)],
            ]
        )
        self.fc = nn.Linear(2048, 1000)
        nn.init.kaiming_normal_(self.conv1.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        x = F.relu(self.bn1(self.conv1(images)), inplace=True)
        x = F.max_pool2d(x, 3, stride=2, padding=1)
        for block in self.layer1:
            x = block(x)
        for block in self.layer2:
            x = block(x)
        for block in self.layer3:
            x = block(x)
        for block in self.layer4:
            x = block(x)
        features = x.mean(dim=(2, 3))
        logits = self.fc(features)
        return logits, features

    def compute_loss(
        self, images: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the loss, and then the outputs."""
        logits, features = self(images)
        loss = F.cross_entropy(logits, labels)
        return loss, logits, features


def make_optimizer(model: Model) -> torch.optim.Optimizer:
    return torch.optim.SGD(
        model.parameters(), lr=0.0125, weight_decay=0.0001, momentum=0.9, fused=True
    )


def train_step(
    model: Model, optimizer: torch.optim.Optimizer, images: Tensor, labels: Tensor
) -> Tensor:
    optimizer.zero_grad()
    loss, *_ = model.compute_loss(images, labels)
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
    labels = torch.randint(0, 1000, (8,), device=device)
    optimizer = make_optimizer(model)
    for step in range(5):
        loss = train_step(model, optimizer, images, labels)
        print("step", step, "loss", loss.item())


if __name__ == "__main__":
    main()
