"""Runs one layer in ONNX Runtime, and prints what differs from the expected."""

import onnxruntime

from compare import BATCH, HERE, compare

onnxruntime.disable_telemetry_events()
session = onnxruntime.InferenceSession(HERE / "model.onnx")
feeds = {given.name: BATCH[given.name] for given in session.get_inputs()}
compare(session.run(None, feeds)[0], {})
