"""The ONNX Runtime worker: `python -m fathomer_worker.onnxruntime_worker`."""

import json
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from .channel import Message, exactly, time_steps
from .gpu import library_versions
from .runtime_session import Arrays, Runner, Shapes, main

LEVELS = {
    "off": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
ERRORS_ONLY = 3
CUDA = "CUDAExecutionProvider"


class OnnxRuntime(Runner):
    def __init__(self, job: Message, path: Path, shapes: Shapes | None) -> None:
        self.job, self.path = job, path
        self.settings = {
            "optimise": job["options"].get("optimise", "all"),
            "provider": job["device"],
        }
        if job["device"] == "cuda":
            self.settings |= {"autotune": job["options"].get("autotune", "on"), "tf32": "off"}
        self.sizes = symbols(job) if shapes else {}
        self.session = self.start(profiles=False)
        self.inputs = {it.name: numpy_type(it.type) for it in self.session.get_inputs()}

    def start(self, profiles: bool) -> Any:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = self.job["threads"], 1
        options.graph_optimization_level = LEVELS[self.settings["optimise"]]
        options.log_severity_level = ERRORS_ONLY
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        # Left to itself, it would round activations to 8 bits where only weights are quantised.
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
        for name, size in self.sizes.items():
            options.add_free_dimension_override_by_name(name, size)
        options.enable_profiling = profiles
        options.profile_file_prefix = str(Path(self.job["cache"], "profile"))
        if self.job["device"] == "cpu":
            return ort.InferenceSession(str(self.path), options, providers=["CPUExecutionProvider"])
        search = "EXHAUSTIVE" if self.settings["autotune"] == "on" else "HEURISTIC"
        provider = (CUDA, {"cudnn_conv_algo_search": search, "use_tf32": "0"})
        ort.preload_dlls()
        # Otherwise it would quietly run on the CPU whatever the GPU cannot.
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        session = ort.InferenceSession(str(self.path), options, providers=[provider])
        session.disable_fallback()
        if CUDA not in session.get_providers():
            raise RuntimeError("it fell back to the CPU")
        return session

    def run(self, feeds: Arrays) -> Any:
        return self.session.run(None, feeds)

    def named(self, result: Any) -> dict[str, Any]:
        return dict(zip([it.name for it in self.session.get_outputs()], result, strict=True))

    def profile(self, batches: Iterator[Arrays], steps: int, out: str) -> tuple[Message, Any]:
        """A session is profiled from its start and only once, so a new one is warmed up."""
        session = self.start(profiles=True)
        for _ in range(2):
            session.run(None, next(batches))
        timed = time_steps(exactly(steps), lambda: session.run(None, next(batches)))
        file = Path(session.end_profiling())
        events = json.loads(file.read_bytes())
        file.unlink()
        start = [event["ts"] for event in events if event["name"] == "model_run"][-steps]
        Path(out).write_text(json.dumps([event for event in events if event["ts"] >= start]))
        return timed


def symbols(job: Message) -> dict[str, int]:
    return {name: size for name, size in job["dims"].items() if size > 0}


def numpy_type(name: str) -> np.dtype[Any]:
    """Of a name such as `tensor(float)`."""
    element = name.removeprefix("tensor(").removesuffix(")")
    return np.dtype("float32" if element == "float" else element)


if __name__ == "__main__":
    ort.disable_telemetry_events()
    versions = {"onnxruntime": ort.__version__, "python": platform.python_version()}
    if CUDA in ort.get_available_providers():
        main("onnxruntime", versions | library_versions(), OnnxRuntime, devices=["cpu", "cuda"])
    else:
        main("onnxruntime", versions, OnnxRuntime)
