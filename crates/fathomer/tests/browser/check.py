"""Opens a full report in Chromium, offline, wide and narrow, in light and dark, and measures it.

Usage: check.py FATHOMER [FOLDER]. With a folder, it also leaves screenshots there.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

QUICK = "--on native,native:fuse=off --budget 10ms"
COMMANDS = [
    f"profile memnet autoenc deepq-small --batch 2 --threads 1,2 {QUICK}",
    f"kernels gemm --set m=64,256 --set n=1,64 --set k=64 --threads 1 {QUICK}",
    f"run fc --set width=16,64 --batch 4 --threads 1 {QUICK}",
    "export fc --set width=16 --to onnx --out <own>",
    f"run <own>/model.onnx --batch 1,4 --threads 1 --price-per-hour 1 {QUICK}",
    "train fc --set width=16 --batch 4 --limit 8 --epochs 4 --threads 1 --on native",
    "loaders random --limit 32 --side 8 --batch 4 --workers 0,1 --on native --budget 10ms",
    (
        "compress fc --set width=16 --set input=16 --set depth=2 --limit 8 --threads 1 --on native"
        " --prune 0,50% --quantise int8 --scan --budget 10ms"
    ),
    (
        "scale fc --set width=16 --set input=16 --batch 4 --ranks 1 --threads 1 --on native"
        " --link 50us,10Gbit --budget 10ms"
    ),
    "profile trace.json",
    "import entries",
    "study study.toml",
    (
        "infer fc --set width=4 --set input=4 --limit 4 --threads 1 --on native"
        " --scenario server --latency-bound 50ms --duration 100ms"
    ),
]
EVENT = {"ph": "X", "cat": "cpu_op", "name": "<script>" * 20, "pid": 1, "tid": 1, "ts": 0, "dur": 9}
FIGURES = [".stacks rect", ".dendrogram .branch", ".roofline circle", ".curve", "td[style]"]
FIGURES += [".ratios circle", ".scatter circle"]
# Each one's hours and price. The quickest is the dearest.
ENTRIES = {"quick": (1, 9), "cheap": (3, 1), "<middling>": (2, 2)}
STUDY = """workload = "fc"
width = 8
input = 4
classes = 2
limit = 4
threads = 1
target = 0
samples = 8
seeds = 2
[factors]
batch = [2, 4]
optimiser = ["sgd", "adam"]
"""


def main():
    fathomer, browser_path = Path(sys.argv[1]).resolve(), shutil.which("chromium")
    assert browser_path, "install Chromium, so that `chromium` is on PATH"
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        Path(scratch, "trace.json").write_text(json.dumps([EVENT]))
        Path(scratch, "study.toml").write_text(STUDY)
        Path(scratch, "entries").mkdir()
        for name, (hours, price) in ENTRIES.items():
            entry = Path(scratch, "entries", f"{name}.json")
            entry.write_text(json.dumps({"author": "<script>", "costPerHour": price}))
            entry.with_suffix(".tsv").write_text(f"hours\ttop1Accuracy\n0.1\t50\n{hours}\t95")
        for command in COMMANDS:
            subprocess.run(
                [fathomer, *command.split()], cwd=scratch, check=True, capture_output=True
            )
        address = Path(scratch, "fathomer-results/report.html").as_uri()
        browser = playwright.chromium.launch(executable_path=browser_path)
        for scheme in ["light", "dark"]:
            for width in [1280, 400]:
                size = {"width": width, "height": 900}
                page = browser.new_page(color_scheme=scheme, viewport=size, offline=True)
                inspect(page, address, f"{scheme}-{width}")


def standings(page):
    cells = page.locator(".board td:nth-child(2)").all()
    return [cell.inner_text() for cell in sorted(cells, key=lambda cell: cell.bounding_box()["y"])]


def inspect(page, address, name):
    requests, messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(address)
    if len(sys.argv) > 2:
        page.screenshot(path=Path(sys.argv[2], f"{name}.png"), full_page=True)
    faults = page.evaluate(Path(__file__).with_name("faults.js").read_text())
    assert not faults, f"{name}:\n" + "\n".join(faults[:20])
    assert (requests, messages) == ([address], []), (requests, messages)
    for selector in FIGURES:
        assert page.locator(selector).count() > 0, selector
    assert standings(page) == ["quick", "<middling>", "cheap"]
    page.locator(".board label", has_text="cost").click()
    assert standings(page) == ["cheap", "<middling>", "quick"]
    assert page.locator("script").count() == 0
    print(f"{name}: {page.locator('figure').count()} figures are legible")


main()
