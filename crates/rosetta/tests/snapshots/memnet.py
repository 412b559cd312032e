"""memnet in PyTorch. Run this file to try it on random inputs."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class Memory(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(20, 20, padding_idx=0)
        self.time = nn.Parameter(torch.empty(50, 20))
        nn.init.normal_(self.embedding.weight, std=0.1)
        nn.init.zeros_(self.embedding.weight[0])
        nn.init.normal_(self.time, std=0.1)

    def forward(self, story: Tensor, position: Tensor) -> Tensor:
        return (self.embedding(story) * position).sum(dim=2) + self.time


class Hop(nn.Module):
    def forward(self, state: Tensor, memory: Tensor, memory2: Tensor) -> Tensor:
        scores = state.unsqueeze(1) @ memory.transpose(1, 2)
        return state + (scores.softmax(dim=2) @ memory2).squeeze(1)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.memories = nn.ModuleList([Memory() for _ in range(4)])
        self.hops = nn.ModuleList([Hop() for _ in range(3)])
        j = ((torch.arange(6, dtype=torch.float32) + 1.0) / 6.0).unsqueeze(1)
        k = (torch.arange(20, dtype=torch.float32) + 1.0) / 20.0
        position = 1.0 - j - k * (1.0 - 2.0 * j)
        is_word = (torch.arange(20, dtype=torch.float32) > 0.0).float()
        self.register_buffer("position", position, persistent=False)
        self.register_buffer("is_word", is_word, persistent=False)

    def forward(self, story: Tensor, question: Tensor) -> Tensor:
        memories = [memory(story, self.position) for memory in self.memories]
        x = F.embedding(question, self.memories[0].embedding.weight, padding_idx=0)
        state = (x * self.position).sum(dim=1)
        for i, hop in enumerate(self.hops):
            state = hop(state, memories[i], memories[i + 1])
        return F.linear(state, self.memories[3].embedding.weight) * self.is_word

    def compute_loss(
        self, story: Tensor, question: Tensor, answer: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the loss, and then the outputs."""
        logits = self(story, question)
        loss = F.cross_entropy(logits, answer, reduction="sum")
        return loss, logits


def make_optimizer(model: Model) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.01, fused=True)


def train_step(
    model: Model,
    optimizer: torch.optim.Optimizer,
    story: Tensor,
    question: Tensor,
    answer: Tensor,
) -> Tensor:
    optimizer.zero_grad()
    loss, _ = model.compute_loss(story, question, answer)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 40.0, foreach=True)
    optimizer.step()
    return loss.detach()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    weights = Path(__file__).with_name("weights.safetensors")
    if weights.exists():
        model.load_state_dict(load_file(weights))
    story = torch.randint(0, 20, (8, 50, 6), device=device)
    question = torch.randint(0, 20, (8, 6), device=device)
    answer = torch.randint(0, 20, (8,), device=device)
    optimizer = make_optimizer(model)
    for step in range(5):
        loss = train_step(model, optimizer, story, question, answer)
        print("step", step, "loss", loss.item())


if __name__ == "__main__":
    main()
