"""autoenc in PyTorch. Run this file to try it on random inputs."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1 = nn.Linear(784, 500)
        self.fc2 = nn.Linear(500, 500)
        self.mean = nn.Linear(500, 20)
        self.log_variance = nn.Linear(500, 20)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        x = F.relu(self.fc1(images.flatten(1)), inplace=True)
        x = F.relu(self.fc2(x), inplace=True)
        mean = self.mean(x)
        log_variance = self.log_variance(x)
        return mean, log_variance


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1 = nn.Linear(20, 500)
        self.fc2 = nn.Linear(500, 500)
        self.pixels = nn.Linear(500, 784)

    def forward(self, latent: Tensor) -> Tensor:
        x = F.relu(self.fc1(latent), inplace=True)
        x = F.relu(self.fc2(x), inplace=True)
        return self.pixels(x)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.decoder = Decoder()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, log_variance = self.encoder(images)
        noise = torch.randn_like(mean)
        latent = mean + torch.exp(0.5 * log_variance) * noise
        logits = self.decoder(latent)
        return logits, mean, log_variance

    def compute_loss(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the loss, and then the outputs."""
        logits, mean, log_variance = self(images)
        x = images.flatten(1)
        x = F.binary_cross_entropy_with_logits(logits, x, reduction="none")
        reconstruction = x.sum(dim=1)
        x = mean.square() + torch.exp(log_variance) - log_variance - 1.0
        divergence = 0.5 * x.sum(dim=1)
        loss = (reconstruction + divergence).mean()
        return loss, logits, mean, log_variance


def make_optimizer(model: Model) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=0.001, fused=True)


def train_step(
    model: Model, optimizer: torch.optim.Optimizer, images: Tensor
) -> Tensor:
    optimizer.zero_grad()
    loss, *_ = model.compute_loss(images)
    loss.backward()
    optimizer.step()
    return loss.detach()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    weights = Path(__file__).with_name("weights.safetensors")
    if weights.exists():
        model.load_state_dict(load_file(weights))
    images = torch.rand((8, 1, 28, 28), device=device)
    optimizer = make_optimizer(model)
    for step in range(5):
        loss = train_step(model, optimizer, images)
        print("step", step, "loss", loss.item())


if __name__ == "__main__":
    main()
