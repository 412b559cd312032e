"""deepq in PyTorch. Run this file to try it on random inputs."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class QNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(4, 32, kernel_size=8, stride=4)
        self.conv2 = nn.Conv2d(32, 64, kernel_size=4, stride=2)
        self.conv3 = nn.Conv2d(64, 64, kernel_size=3)
        self.fc1 = nn.Linear(3136, 512)
        self.fc2 = nn.Linear(512, 4)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(self.conv1(x), inplace=True)
        x = F.relu(self.conv2(x), inplace=True)
        x = F.relu(self.conv3(x), inplace=True).flatten(1)
        x = F.relu(self.fc1(x), inplace=True)
        return self.fc2(x)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.online = QNetwork()
        self.target = QNetwork()
        self.target.requires_grad_(False)
        choices = torch.arange(4)
        self.register_buffer("choices", choices, persistent=False)

    def forward(self, states: Tensor) -> Tensor:
        return self.online(states)

    def compute_loss(
        self,
        states: Tensor,
        next_states: Tensor,
        actions: Tensor,
        rewards: Tensor,
        continues: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return the loss, and then the outputs."""
        values = self(states)
        x = rewards + 0.99 * continues * self.target(next_states).amax(dim=1)
        expected = x.detach()
        x = torch.where(actions.unsqueeze(1) == self.choices, values, 0.0)
        taken = x.sum(dim=1)
        loss = F.huber_loss(taken, expected)
        return loss, values

    def sync_target(self) -> None:
        self.target.load_state_dict(self.online.state_dict())


def make_optimizer(model: Model) -> torch.optim.Optimizer:
    return torch.optim.RMSprop(
        model.parameters(),
        lr=0.00025,
        alpha=0.95,
        eps=0.003,
        centered=True,
        foreach=True,
    )


def train_step(
    model: Model,
    optimizer: torch.optim.Optimizer,
    states: Tensor,
    next_states: Tensor,
    actions: Tensor,
    rewards: Tensor,
    continues: Tensor,
) -> Tensor:
    optimizer.zero_grad()
    loss, _ = model.compute_loss(states, next_states, actions, rewards, continues)
    loss.backward()
    optimizer.step()
    return loss.detach()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    weights = Path(__file__).with_name("weights.safetensors")
    if weights.exists():
        model.load_state_dict(load_file(weights))
    states = torch.rand((8, 4, 84, 84), device=device)
    next_states = torch.rand((8, 4, 84, 84), device=device)
    actions = torch.randint(0, 2, (8,), device=device)
    rewards = torch.rand((8,), device=device)
    continues = torch.rand((8,), device=device)
    optimizer = make_optimizer(model)
    for step in range(5):
        loss = train_step(
            model, optimizer, states, next_states, actions, rewards, continues
        )
        print("step", step, "loss", loss.item())


if __name__ == "__main__":
    main()
