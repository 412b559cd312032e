"""gpt2 in PyTorch. Run this file to try it on random inputs."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(768)
        self.to_heads = nn.Linear(768, 2304)
        self.merge = nn.Linear(768, 768)
        self.dropout1 = nn.Dropout(0.1)
        self.norm2 = nn.LayerNorm(768)
        self.expand = nn.Linear(768, 3072)
        self.contract = nn.Linear(3072, 768)
        self.dropout2 = nn.Dropout(0.1)
        for layer in (self.to_heads, self.merge, self.expand, self.contract):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.to_heads(self.norm1(x))
        query, key, value = heads.chunk(3, dim=2)
        query = query.unflatten(2, (12, 64)).transpose(1, 2)
        key = key.unflatten(2, (12, 64)).transpose(1, 2)
        value = value.unflatten(2, (12, 64)).transpose(1, 2)
        attention = F.scaled_dot_product_attention(
            query, key, value, dropout_p=0.1 if self.training else 0.0, is_causal=True
        )
        x = x + self.dropout1(self.merge(attention.transpose(1, 2).flatten(2)))
        y = F.gelu(self.expand(self.norm2(x)), approximate="tanh")
        return x + self.dropout2(self.contract(y))


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(50257, 768)
        self.positions = nn.Embedding(1024, 768)
        self.dropout = nn.Dropout(0.1)
        self.layers = nn.ModuleList([Layer() for _ in range(12)])
        self.norm = nn.LayerNorm(768)
        for layer in (self.words, self.positions):
            nn.init.normal_(layer.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.positions(torch.arange(tokens.shape[1], device=tokens.device))
        x = self.dropout(self.words(tokens) + x)
        for layer in self.layers:
            x = layer(x)
        return F.linear(self.norm(x), self.words.weight)

    def compute_loss(self, tokens: Tensor, next: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss, and then the outputs."""
        logits = self(tokens)
        loss = F.cross_entropy(logits.flatten(0, 1), next.flatten(0))
        return loss, logits


def make_optimizer(model: Model) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=0.0001, fused=True)


def train_step(
    model: Model, optimizer: torch.optim.Optimizer, tokens: Tensor, next: Tensor
) -> Tensor:
    optimizer.zero_grad()
    loss, _ = model.compute_loss(tokens, next)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimizer.step()
    return loss.detach()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    weights = Path(__file__).with_name("weights.safetensors")
    if weights.exists():
        model.load_state_dict(load_file(weights))
    tokens = torch.randint(0, 50257, (8, 16), device=device)
    next = torch.randint(0, 50257, (8, 16), device=device)
    optimizer = make_optimizer(model)
    for step in range(5):
        loss = train_step(model, optimizer, tokens, next)
        print("step", step, "loss", loss.item())


if __name__ == "__main__":
    main()
