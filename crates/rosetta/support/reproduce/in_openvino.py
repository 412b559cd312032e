"""Runs one layer in OpenVINO, and prints what differs from the expected."""

import openvino

from compare import BATCH, CASE, HERE, compare

settings = {"INFERENCE_PRECISION_HINT": "f32"}
model = openvino.Core().compile_model(HERE / "model.onnx", "CPU", settings)
compare(model([BATCH[name] for name in CASE["inputs"]])[0], {})
