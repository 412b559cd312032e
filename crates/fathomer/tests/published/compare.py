"""Holds `fathomer infer` with published weights to torchvision and transformers, and plays Atari.

Usage: compare.py FATHOMER [DATASETS]. With a folder of datasets, it scores `imagenet`, `squad` and
Multi30k's English captions. Without one, it makes samples of its own.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torchmetrics.functional.text import squad
from torchvision import transforms
from transformers import AutoModelForCausalLM, AutoModelForQuestionAnswering, AutoTokenizer

RESNET = "timm/resnet50.a1_in1k"
DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"
GPT2 = "openai-community/gpt2"
ROOT = Path(__file__).parents[4]
QUESTIONS = 200


def fathomer(scratch, *arguments):
    options = ["--on", "native", "--json", "--results", scratch / "results"]
    command = [sys.argv[1], *arguments, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr + done.stdout[:2000]
    return json.loads(done.stdout)["records"][0]


def own_images(scratch):
    random = np.random.default_rng(0)
    (scratch / "images").mkdir()
    for number, size in enumerate([(500, 375), (333, 501), (200, 224), (641, 257)]):
        pixels = random.integers(0, 256, (9, 9, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize(size, Image.BICUBIC).save(scratch / f"images/{number}.png")
    return scratch / "images"


def resnet50(scratch, data):
    folder = data / "imagenet" if data else own_images(scratch)
    options = ["--weights", f"hf:{RESNET}", "--data", folder, "--features", scratch / "f.npy"]
    record = fathomer(scratch, "infer", "resnet50", *options)

    model = torchvision.models.resnet50().eval()
    model.load_state_dict(load_file(hf_hub_download(RESNET, "model.safetensors")))
    head, model.fc = model.fc, torch.nn.Identity()
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    prepare = transforms.Compose([*steps, normalise])
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".JPEG", ".png"))
    images = (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths)
    features = torch.cat([model(prepare(image)[None]) for image in images])
    ours = torch.from_numpy(np.load(scratch / "f.npy"))
    distance = ((ours - features).norm() / features.norm()).item()
    print(f"resnet50: features {list(ours.shape)} differ from torchvision's by {distance:.1e}")
    # JPEG decoders may round a pixel differently, and PNG's may not.
    assert distance < (2e-3 if data else 1e-4)
    if data:
        index = json.loads((folder / "imagenet_class_index.json").read_text())
        numbers = {name: int(number) for number, (name, _) in index.items()}
        labels = torch.tensor([numbers[path.parent.name] for path in paths])
        hits = head(features).topk(5).indices == labels[:, None]
        for metric, theirs in [("top1", hits[:, 0].sum()), ("top5", hits.sum())]:
            right = round(record["inference"]["scores"][metric] * len(paths))
            print(f"resnet50: {metric} {right} of {len(paths)}; torchvision {theirs}")
            assert abs(right - theirs) <= 2


def own_questions(scratch):
    """The passage needs several windows."""
    context = " ".join((ROOT / "docs/checking.md").read_text().split()[:700])
    asked = [
        ("What status does a contender that differs get?", "mismatch"),
        ("Where does the reference run?", "on the CPU"),
        ("What is an error?", "the L2 distance between two tensors"),
    ]
    answer = lambda text: {"text": text, "answer_start": context.index(text)}  # noqa: E731
    qas = [{"question": question, "answers": [answer(text)]} for question, text in asked]
    file = scratch / "questions.json"
    file.write_text(json.dumps({"data": [{"paragraphs": [{"context": context, "qas": qas}]}]}))
    return file


def best_answer(model, tokenizer, question, context):
    cut = {"truncation": "only_second", "max_length": 384, "stride": 128}
    windows = tokenizer(
        question, context, return_overflowing_tokens=True, return_offsets_mapping=True, **cut
    )
    found = []
    for number, ids in enumerate(windows["input_ids"]):
        logits, offsets = model(torch.tensor([ids])), windows["offset_mapping"][number]
        starts, ends = logits.start_logits[0].tolist(), logits.end_logits[0].tolist()
        inside = [at for at, part in enumerate(windows.sequence_ids(number)) if part == 1]
        spans = [(a, b) for a in inside for b in range(a, min(a + 30, inside[-1] + 1))]
        a, b = max(spans, key=lambda span: starts[span[0]] + ends[span[1]])
        found.append((starts[a] + ends[b], context[offsets[a][0] : offsets[b][1]]))
    return max(found)[1]


def distilbert(scratch, data):
    file = data / "squad/dev-v1.1.json" if data else own_questions(scratch)
    record = fathomer(scratch, "infer", "distilbert", "--data", file, "--limit", str(QUESTIONS))

    model = AutoModelForQuestionAnswering.from_pretrained(DISTILBERT).eval()
    tokenizer = AutoTokenizer.from_pretrained(DISTILBERT)
    paragraphs = [p for it in json.loads(file.read_text())["data"] for p in it["paragraphs"]]
    asked = [(qa, p["context"]) for p in paragraphs for qa in p["qas"]][:QUESTIONS]
    given, truths = [], []
    for number, (qa, context) in enumerate(asked):
        answer = best_answer(model, tokenizer, qa["question"], context)
        given.append({"id": str(number), "prediction_text": answer})
        truths.append({"id": str(number), "answers": {"text": [a["text"] for a in qa["answers"]]}})
    for metric, percent in squad(given, truths).items():
        ours, theirs = record["inference"]["scores"][metric], percent.item() / 100
        print(f"distilbert: {metric} {ours:.5f} on {len(asked)}; transformers {theirs:.5f}")
        assert abs(ours - theirs) <= 0.005 and (theirs > 0 or metric != "f1")


def gpt2(scratch, data):
    file = data / "multi30k/raw/test_2017_mscoco.en" if data else ROOT / "README.md"
    ours = fathomer(scratch, "infer", "gpt2", "--data", file)["quality"]

    model = AutoModelForCausalLM.from_pretrained(GPT2).eval()
    ids = torch.tensor(AutoTokenizer.from_pretrained(GPT2)(file.read_text())["input_ids"])
    nats = 0.0
    for tokens, following in zip(ids[:-1].split(128), ids[1:].split(128), strict=True):
        logits = model(tokens[None]).logits[0]
        nats += torch.nn.functional.cross_entropy(logits, following, reduction="sum").item()
    theirs = math.exp(nats / (len(ids) - 1))
    print(f"gpt2: perplexity {ours:.4f} on {len(ids)} tokens; transformers {theirs:.4f}")
    assert abs(ours / theirs - 1) <= 0.001


def breakout(scratch, data):
    record = fathomer(scratch, "train", "deepq", "--samples", "640")
    print(f"deepq: {record['training']['steps']} steps, reward {record['quality']:.2f}")
    assert record["data"]["name"] == "breakout" and record["model"]["parameters"] == 1_686_180
    assert record["training"]["steps"] == 20 and 0 < record["quality"] < 10


def main():
    data = Path(sys.argv[2]) if len(sys.argv) > 2 else None
    for trial in [resnet50, distilbert, gpt2, breakout]:
        with tempfile.TemporaryDirectory() as scratch, torch.inference_mode():
            trial(Path(scratch), data)


main()
