"""The OpenVINO worker: `python -m fathomer_worker.openvino_worker`."""

import importlib
import json
import platform
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .channel import Message, exactly, time_steps
from .runtime_session import Arrays, Runner, Shapes, main

# Importing OpenVINO reports its use, unless this cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
ov = importlib.import_module("openvino")
CORE = ov.Core()


class OpenVino(Runner):
    def __init__(self, job: Message, path: Path, shapes: Shapes | None) -> None:
        self.job, self.path, self.shapes = job, path, shapes
        compiled = self.compile(profiles=False)
        self.ports = {name_of(port, job): at for at, port in enumerate(compiled.inputs)}
        self.inputs = {
            n: compiled.input(at).element_type.to_dtype() for n, at in self.ports.items()
        }
        self.names = [port.names for port in compiled.outputs]
        self.request = compiled.create_infer_request()
        self.settings = {
            "hint": "latency",
            "precision": compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name(),
            "threads_used": str(compiled.get_property("INFERENCE_NUM_THREADS")),
        }
        self.counted: Any = None
        self.runs = 0
        self.reported: dict[str, float] = defaultdict(float)

    def compile(self, profiles: bool) -> Any:
        model = CORE.read_model(self.path)
        if self.job["kind"] == "model":
            seed_each_generator(model)
        if self.shapes and model.is_dynamic():
            known = [(port, self.shapes.get(name_of(port, self.job))) for port in model.inputs]
            model.reshape({port: ov.PartialShape(list(it)) for port, it in known if it is not None})
        # Left to itself, it would compute in bf16 where the processor has that.
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": self.job["threads"],
            "ENABLE_HYPER_THREADING": True,
            "INFERENCE_PRECISION_HINT": self.job["precision"],
            # It would also round activations to 8 bits where only weights are quantised.
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
            "CPU_DENORMALS_OPTIMIZATION": True,
            "PERF_COUNT": profiles,
        }
        return CORE.compile_model(model, "CPU", settings)

    def run(self, feeds: Arrays) -> Any:
        return infer(self.request, feeds)

    def named(self, result: Any) -> dict[str, Any]:
        pairs = zip(self.names, result.to_tuple(), strict=True)
        return {name: value for names, value in pairs for name in names}

    def profile(self, batches: Iterator[Arrays], steps: int, out: str) -> tuple[Message, Any]:
        if self.counted is None:
            self.counted = self.compile(profiles=True).create_infer_request()
            infer(self.counted, next(batches))
            self.spent(1)
        reply, result = time_steps(exactly(steps), lambda: infer(self.counted, next(batches)))
        events = timeline([1e6 * seconds for seconds in reply["step_seconds"]], self.spent(steps))
        Path(out).write_text(json.dumps(events))
        return reply, result

    def spent(self, steps: int) -> list[tuple[str, str, float]]:
        """Each node's type, name and microseconds in the last steps. Its counters are means."""
        self.runs += steps
        nodes = []
        for node in self.counted.profiling_info:
            total = 1e6 * node.real_time.total_seconds() * self.runs
            own = max(0.0, total - self.reported[node.node_name])
            self.reported[node.node_name] += own
            if total > 0:
                nodes.append((node.node_type, node.node_name, own))
        return nodes


def seed_each_generator(model: Any) -> None:
    """It would merge the two unseeded uniform draws that it makes each normal one from."""
    generators = [op for op in model.get_ordered_ops() if op.get_type_name() == "RandomUniform"]
    for seed, generator in enumerate(generators, 1):
        generator.set_attribute("op_seed", seed)


def infer(request: Any, feeds: Arrays) -> Any:
    """The feeds are in the order of the model's inputs."""
    return request.infer(list(feeds.values()), share_inputs=True, share_outputs=True)


def name_of(port: Any, job: Message) -> str:
    """It gives a tensor the names of all that it has merged with it."""
    return str(next((name for name in job["inputs"] if name in port.names), port.any_name))


def timeline(steps: list[float], nodes: list[tuple[str, str, float]]) -> list[Message]:
    """Shares each node's time among the steps, and lays the nodes end to end."""
    whole, start = max(sum(steps), sum(spent for _, _, spent in nodes)), 0.0
    events = []
    span = {"ph": "X", "pid": 1, "tid": 1}
    for step in steps:
        events.append(span | {"cat": "step", "name": "step", "ts": start, "dur": step + 1})
        now = start
        for kind, name, spent in nodes:
            own = {"ts": now, "dur": spent * step / whole, "args": {"layer": layer_of(name)}}
            events.append(span | own | {"cat": "operation", "name": kind})
            now += spent * step / whole
        start += step + 2
    return events


def layer_of(node: str) -> str:
    return node.strip("/").rpartition("/")[0].replace("/", ".") or node


if __name__ == "__main__":
    versions = {"openvino": ov.get_version().split("-")[0], "python": platform.python_version()}
    able = CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    low = [ours for ours, theirs in (("bf16", "BF16"), ("f16", "FP16")) if theirs in able]
    main("openvino", versions, OpenVino, precisions=["f32", *low])
