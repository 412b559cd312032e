"""Holds each file in a folder to ONNX's checker, with its strict inference of shapes."""

import sys
from pathlib import Path

import onnx

for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
    print(path.name, file=sys.stderr)
    onnx.checker.check_model(path, full_check=True)
    print(path.name)
