"""One engine on one workload, in a process of its own. `compare.py` starts and drives these.

After loading it saves its first result and says "ready". For each line that it then reads, it
runs for a moment and prints its median time in seconds.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Run = Callable[[], Any]
TURN_SECONDS = 0.25
TOKENS = 32


def hexir(job: dict[str, Any], inputs: Arrays) -> Run:
    import hexir

    module = hexir.load(job["module"], threads=job["threads"])
    if job["generates"]:
        return _generation(module.run, inputs)
    return lambda: next(iter(module.run(inputs).values()))


def onnxruntime(job: dict[str, Any], inputs: Arrays) -> Run:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job["threads"]
    session = onnxruntime.InferenceSession(job["model"], options, ["CPUExecutionProvider"])
    if job["generates"]:
        names = [output.name for output in session.get_outputs()]
        return _generation(
            lambda feed: dict(zip(names, session.run(None, feed), strict=True)), inputs
        )
    return lambda: session.run(None, inputs)[0]


def openvino(job: dict[str, Any], inputs: Arrays) -> Run:
    import openvino

    core = openvino.Core()
    model = core.read_model(job["model"])
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": job["threads"], "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def pytorch(job: dict[str, Any], inputs: Arrays) -> Run:
    import torch

    torch.set_num_threads(job["threads"])
    torch.set_grad_enabled(False)
    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
    if not job["pretrained"]:
        return lambda: (tensors["a"] @ tensors["b"]).numpy()
    import transformers

    loader, repository = job["pretrained"]
    model = getattr(transformers, loader).from_pretrained(repository).eval()
    model.config.use_cache = False
    return lambda: model(**tensors)[0].numpy()


def numpy(job: dict[str, Any], inputs: Arrays) -> Run:
    return lambda: inputs["a"] @ inputs["b"]


def _generation(step: Callable[[Arrays], Arrays], inputs: Arrays) -> Run:
    def generate() -> Any:
        feed, tokens = inputs, []
        for _ in range(TOKENS):
            results = step(feed)
            tokens.append(results.pop("logits")[0, -1].argmax())
            feed = {name.replace("present", "past_key_values"): x for name, x in results.items()}
            feed["input_ids"] = np.array([tokens[-1:]])
        return np.array(tokens)

    return generate


def turn(run: Run) -> float:
    run()  # Another engine has had the caches.
    times: list[float] = []
    while sum(times) < TURN_SECONDS or len(times) < 2:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    job = json.loads(sys.argv[1])
    engines = {engine.__name__: engine for engine in (hexir, onnxruntime, openvino, pytorch, numpy)}
    run = engines[job["engine"]](job, dict(np.load(job["inputs"])))
    np.save(Path(job["result"]), run())
    print("ready", flush=True)
    for _ in sys.stdin:
        print(turn(run), flush=True)


if __name__ == "__main__":
    main()
