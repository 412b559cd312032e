"""imdb-gru in PyTorch. Run this file to try it on random inputs."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(30000, 125)
        self.gru = nn.GRU(125, 100, batch_first=True)
        self.classifier = nn.Linear(100, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        _, hidden = self.gru(x)
        return self.classifier(hidden[0])

    def compute_loss(self, tokens: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss, and then the outputs."""
        logits = self(tokens)
        loss = F.cross_entropy(logits, labels)
        return loss, logits


def make_optimizer(model: Model) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=0.001, fused=True)


def train_step(
    model: Model, optimizer: torch.optim.Optimizer, tokens: Tensor, labels: Tensor
) -> Tensor:
    optimizer.zero_grad()
    loss, _ = model.compute_loss(tokens, labels)
    loss.backward()
    optimizer.step()
    return loss.detach()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    weights = Path(__file__).with_name("weights.safetensors")
    if weights.exists():
        model.load_state_dict(load_file(weights))
    tokens = torch.randint(0, 30000, (8, 16), device=device)
    labels = torch.randint(0, 2, (8,), device=device)
    optimizer = make_optimizer(model)
    for step in range(5):
        loss = train_step(model, optimizer, tokens, labels)
        print("step", step, "loss", loss.item())


if __name__ == "__main__":
    main()
