"""A plain PyTorch script that enters a leaderboard from outside, by printing lines of JSON.

fathomer train imdb-gru --data DIR --name "bag of words" -- python plain_pytorch.py imdb
fathomer train memnet --data DIR --name "one hop" -- python plain_pytorch.py babi
"""

import json
import os
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

DATA = Path(os.environ["FATHOMER_DATA"])
BATCH, EPOCHS, MEMORIES = 32, 100, 10
# Each sample's sentences, and its answer.
Samples = list[tuple[list[list[str]], str]]


def words(text: str) -> list[str]:
    return re.findall(r"[a-z']+", text.lower())


def reviews(split: str) -> Samples:
    files = sorted(next(DATA.rglob("aclImdb")).glob(f"{split}/[np][eo][gs]/*.txt"))
    return [([words(file.read_text("utf-8"))[-300:]], file.parent.name) for file in files]


def stories(split: str) -> Samples:
    """The question comes first, and then the facts, from the latest."""
    samples: Samples = []
    facts: list[list[str]] = []
    for line in next(DATA.rglob(f"en/qa1_*_{split}.txt")).read_text().splitlines():
        text, *answer = line.split("\t")
        facts = [] if line.startswith("1 ") else facts
        if answer:
            samples.append(([words(text), *facts[:MEMORIES]], answer[0]))
        else:
            facts.insert(0, words(text))
    return samples


def encode(
    samples: Samples, ids: defaultdict[str, int], answers: list[str], shape: tuple[int, int]
) -> tuple[Tensor, Tensor]:
    tokens = torch.zeros(len(samples), *shape, dtype=torch.long)
    for row, (sentences, _) in zip(tokens, samples, strict=True):
        for place, sentence in zip(row, sentences, strict=False):
            place[: len(sentence)] = torch.tensor([ids[word] for word in sentence])
    return tokens, torch.tensor([answers.index(answer) for _, answer in samples])


class Reader(nn.Module):
    """Sums each sentence's words. The first sentence attends to any others."""

    def __init__(self, vocabulary: int, classes: int) -> None:
        super().__init__()
        self.words = nn.EmbeddingBag(vocabulary, 32, mode="sum", padding_idx=0)
        nn.init.normal_(self.words.weight, std=0.01)
        self.age = nn.Parameter(torch.zeros(MEMORIES, 32))
        self.answer = nn.Linear(32, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        sentences = self.words(tokens.flatten(0, 1)).unflatten(0, tokens.shape[:2])
        state, facts = sentences[:, 0], sentences[:, 1:]
        if facts.shape[1] > 0:
            attention = ((facts + self.age) @ state.unsqueeze(2)).softmax(1)
            state = (attention * facts).sum(1)
        logits: Tensor = self.answer(state)
        return logits


def main() -> None:
    tasks = {"imdb": (reviews, (1, 300), 1e-3), "babi": (stories, (1 + MEMORIES, 8), 1e-2)}
    read, shape, rate = tasks[sys.argv[1]]
    torch.manual_seed(int(os.environ["FATHOMER_SEED"]))
    print(json.dumps({"event": "run_start"}))
    splits = [read("train"), read("test")]
    counts = Counter(word for text, _ in splits[0] for sentence in text for word in sentence)
    common = counts.most_common(20_000)
    ids = defaultdict(int, {word: rank for rank, (word, _) in enumerate(common, 1)})
    answers = sorted({answer for _, answer in splits[0]})
    (tokens, labels), test = (encode(split, ids, answers, shape) for split in splits)
    model = Reader(len(common) + 1, len(answers))
    optimiser = torch.optim.Adam(model.parameters(), rate)
    for epoch in range(1, EPOCHS + 1):
        for rows in torch.randperm(len(labels)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(tokens[rows]), labels[rows]).backward()
            optimiser.step()
        print(json.dumps({"event": "eval_start"}))
        with torch.no_grad():
            quality = int((model(test[0]).argmax(1) == test[1]).sum()) / len(test[1])
        print(json.dumps({"epoch": epoch, "samples": epoch * len(labels), "quality": quality}))
        if quality >= float(os.environ.get("FATHOMER_TARGET", "inf")):
            return


main()
