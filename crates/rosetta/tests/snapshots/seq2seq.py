"""seq2seq in PyTorch. Run this file to try it on random inputs."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(40000, 256)
        self.lstm1 = nn.LSTM(256, 256, batch_first=True)
        self.lstm2 = nn.LSTM(256, 256, batch_first=True)
        self.lstm3 = nn.LSTM(256, 256, batch_first=True)
        self.keys = nn.Linear(256, 256, bias=False)

    def forward(self, source: Tensor, source_lengths: Tensor) -> tuple[Tensor, ...]:
        x = self.embedding(source)
        packed = pack_padded_sequence(
            x, source_lengths.cpu(), batch_first=True, enforce_sorted=False
        )
        packed, (h1, c1) = self.lstm1(packed)
        packed, (h2, c2) = self.lstm2(packed)
        packed, (h3, c3) = self.lstm3(packed)
        memory, _ = pad_packed_sequence(
            packed, batch_first=True, total_length=x.shape[1]
        )
        h3 = h3[0]
        c3 = c3[0]
        keys = self.keys(memory)
        return h1[0], c1[0], h2[0], c2[0], memory, h3, c3, keys


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.merge = nn.Linear(512, 256)
        self.lstm1 = nn.LSTMCell(256, 256)
        self.lstm2 = nn.LSTMCell(256, 256)
        self.lstm3 = nn.LSTMCell(256, 256)
        self.query = nn.Linear(1536, 256)
        self.score = nn.Linear(256, 1, bias=False)
        self.output = nn.Linear(512, 256)

    def forward(
        self,
        word: Tensor,
        context: Tensor,
        h1: Tensor,
        c1: Tensor,
        h2: Tensor,
        c2: Tensor,
        h3: Tensor,
        c3: Tensor,
        keys: Tensor,
        is_word: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, ...]:
        x = self.merge(torch.cat([word, context], dim=1))
        h1, c1 = self.lstm1(x, (h1, c1))
        h2, c2 = self.lstm2(h1, (h2, c2))
        h3, c3 = self.lstm3(h2, (h3, c3))
        query = self.query(torch.cat([h1, c1, h2, c2, h3, c3], dim=1))
        x = self.score(torch.tanh(keys + query.unsqueeze(1))).squeeze(2)
        attention = torch.where(is_word, x, -1e9).softmax(dim=1)
        context = (attention.unsqueeze(1) @ memory).squeeze(1)
        output = self.output(torch.cat([h3, context], dim=1))
        return h1, c1, h2, c2, h3, c3, context, output


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.embedding = nn.Embedding(40000, 256)
        self.decoder = Decoder()
        self.word_weight = nn.Parameter(torch.empty(40000, 256))
        self.word_bias = nn.Parameter(torch.zeros(40000))
        nn.init.uniform_(self.word_weight, -0.0625, 0.0625)

    def forward(
        self, source: Tensor, source_lengths: Tensor, previous: Tensor
    ) -> Tensor:
        x = self.compute_features(source, source_lengths, previous)
        return F.linear(x, self.word_weight, self.word_bias)

    def compute_loss(
        self,
        source: Tensor,
        source_lengths: Tensor,
        previous: Tensor,
        target: Tensor,
        samples: Tensor,
    ) -> Tensor:
        x = self.compute_features(source, source_lengths, previous)
        targets = target.flatten(0)
        outputs = x.flatten(0, 1)
        x = targets.float()
        x = torch.log(torch.log((x + 2.0) / (x + 1.0)))
        x = F.embedding(targets, self.word_bias.unsqueeze(1)).squeeze(1) - x
        right = (outputs * F.embedding(targets, self.word_weight)).sum(dim=1) + x
        x = F.embedding(samples, self.word_weight)
        y = samples.float()
        y = torch.log(torch.log((y + 2.0) / (y + 1.0)))
        y = F.embedding(samples, self.word_bias.unsqueeze(1)).squeeze(1) - y
        drawn = F.linear(outputs, x, y)
        x = drawn + (targets.unsqueeze(1) == samples).float() * -1e9
        x = torch.cat([right.unsqueeze(1), x], dim=1)
        labels = (targets == 0).long() * -100
        sentences = torch.ones((source.shape[0],), device=source.device).sum()
        return F.cross_entropy(x, labels, reduction="sum") / sentences

    def encode(self, source: Tensor, source_lengths: Tensor) -> tuple[Tensor, ...]:
        context = torch.zeros((source.shape[0], 256), device=source.device)
        h1, c1, h2, c2, memory, h3, c3, keys = self.encoder(source, source_lengths)
        return context, h1, c1, h2, c2, h3, c3, memory, keys

    def decode_step(
        self,
        source_lengths: Tensor,
        memory: Tensor,
        keys: Tensor,
        context: Tensor,
        h1: Tensor,
        c1: Tensor,
        h2: Tensor,
        c2: Tensor,
        h3: Tensor,
        c3: Tensor,
        token: Tensor,
    ) -> tuple[Tensor, ...]:
        x = F.embedding(token, self.embedding.weight)
        y = torch.arange(memory.shape[1], device=memory.device)
        is_word = source_lengths.unsqueeze(1) > y
        h1, c1, h2, c2, h3, c3, context, output = self.decoder(
            x, context, h1, c1, h2, c2, h3, c3, keys, is_word, memory
        )
        token = F.linear(output, self.word_weight, self.word_bias).argmax(dim=1)
        return context, h1, c1, h2, c2, h3, c3, token

    def compute_features(
        self, source: Tensor, source_lengths: Tensor, previous: Tensor
    ) -> Tensor:
        x = torch.arange(source.shape[1], device=source.device)
        is_word = source_lengths.unsqueeze(1) > x
        h1, c1, h2, c2, memory, h3, c3, keys = self.encoder(source, source_lengths)
        words = self.embedding(previous)
        context = torch.zeros((source.shape[0], 256), device=source.device)
        history = []
        for word in words.unbind(1):
            h1, c1, h2, c2, h3, c3, context, output = self.decoder(
                word, context, h1, c1, h2, c2, h3, c3, keys, is_word, memory
            )
            history.append(output)
        return torch.stack(history, dim=1)


def make_optimizer(model: Model) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.5, fused=True)


def train_step(
    model: Model,
    optimizer: torch.optim.Optimizer,
    source: Tensor,
    source_lengths: Tensor,
    previous: Tensor,
    target: Tensor,
    samples: Tensor,
) -> Tensor:
    optimizer.zero_grad()
    loss = model.compute_loss(source, source_lengths, previous, target, samples)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
    optimizer.step()
    return loss.detach()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    weights = Path(__file__).with_name("weights.safetensors")
    if weights.exists():
        model.load_state_dict(load_file(weights))
    source = torch.randint(0, 40000, (8, 16), device=device)
    source_lengths = torch.full((8,), 16, device=device)
    previous = torch.randint(0, 40000, (8, 16), device=device)
    target = torch.randint(0, 40000, (8, 16), device=device)
    samples = torch.randint(0, 40000, (512,), device=device)
    optimizer = make_optimizer(model)
    for step in range(5):
        loss = train_step(
            model, optimizer, source, source_lengths, previous, target, samples
        )
        print("step", step, "loss", loss.item())


if __name__ == "__main__":
    main()
