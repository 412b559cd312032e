"""speech in PyTorch. Run this file to try it on random inputs."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1 = nn.Linear(1539, 2048)
        self.dropout1 = nn.Dropout(0.05)
        self.fc2 = nn.Linear(2048, 2048)
        self.dropout2 = nn.Dropout(0.05)
        self.fc3 = nn.Linear(2048, 2048)
        self.dropout3 = nn.Dropout(0.05)
        self.fc4 = nn.Linear(2048, 2048)
        self.forwards = nn.Linear(2048, 2048, bias=False)
        self.backwards = nn.Linear(2048, 2048, bias=False)
        self.fc5 = nn.Linear(2048, 2048)
        self.dropout5 = nn.Dropout(0.05)
        self.fc6 = nn.Linear(2048, 29)

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        x = self.dropout1(F.hardtanh(self.fc1(features), 0.0, 20.0))
        x = self.dropout2(F.hardtanh(self.fc2(x), 0.0, 20.0))
        x = self.dropout3(F.hardtanh(self.fc3(x), 0.0, 20.0))
        drive = self.fc4(x)
        positions = torch.arange(drive.shape[1], device=lengths.device)
        mask = positions < lengths.unsqueeze(1)
        state = torch.zeros((features.shape[0], 2048), device=features.device)
        history = []
        for step in drive.unbind(1):
            state = F.hardtanh(step + self.forwards(state), 0.0, 20.0)
            history.append(state)
        outputs = torch.where(mask[:, :, None], torch.stack(history, dim=1), 0.0)
        state = torch.zeros((features.shape[0], 2048), device=features.device)
        history = []
        steps = reversed(mask.unbind(1))
        for step, active in zip(reversed(drive.unbind(1)), steps, strict=True):
            x = F.hardtanh(step + self.backwards(state), 0.0, 20.0)
            state = torch.where(active[:, None], x, 0.0)
            history.append(state)
        outputs2 = torch.stack(history[::-1], dim=1)
        x = self.dropout5(F.hardtanh(self.fc5(outputs + outputs2), 0.0, 20.0))
        return self.fc6(x)

    def compute_loss(
        self,
        features: Tensor,
        lengths: Tensor,
        transcript: Tensor,
        transcript_lengths: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return the loss, and then the outputs."""
        logits = self(features, lengths)
        log_probs = logits.log_softmax(dim=2).transpose(0, 1)
        losses = F.ctc_loss(
            log_probs,
            transcript,
            lengths,
            transcript_lengths,
            reduction="none",
            zero_infinity=True,
        )
        loss = losses.mean()
        return loss, logits


def make_optimizer(model: Model) -> torch.optim.Optimizer:
    return torch.optim.SGD(
        model.parameters(), lr=0.0001, momentum=0.99, nesterov=True, fused=True
    )


def train_step(
    model: Model,
    optimizer: torch.optim.Optimizer,
    features: Tensor,
    lengths: Tensor,
    transcript: Tensor,
    transcript_lengths: Tensor,
) -> Tensor:
    optimizer.zero_grad()
    loss, _ = model.compute_loss(features, lengths, transcript, transcript_lengths)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 100.0, foreach=True)
    optimizer.step()
    return loss.detach()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    weights = Path(__file__).with_name("weights.safetensors")
    if weights.exists():
        model.load_state_dict(load_file(weights))
    features = torch.rand((8, 16, 1539), device=device)
    lengths = torch.full((8,), 16, device=device)
    transcript = torch.randint(1, 29, (8, 16), device=device)
    transcript_lengths = torch.full((8,), 8, device=device)
    optimizer = make_optimizer(model)
    for step in range(5):
        loss = train_step(
            model, optimizer, features, lengths, transcript, transcript_lengths
        )
        print("step", step, "loss", loss.item())


if __name__ == "__main__":
    main()
