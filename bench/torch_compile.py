"""Times `torch.compile(backend="hexir")` beside eager PyTorch and Inductor. Use an idle machine.

Each has a process of its own, with an empty cache, and they take turns. A ratio is Hexir's time over
the other's, as the median over the rounds. Inductor needs a C++ compiler.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from typing import Any

from compare import PAUSE_SECONDS
from engines import turn
from workloads import PRETRAINED

ENGINES = ("hexir", "eager", "inductor")
_run: Callable[[], Any]


def first_call(name: str, engine: str, threads: int, cache: str) -> tuple[float, Any]:
    """Its seconds and its result. The process then keeps the model."""
    global _run
    os.environ |= dict.fromkeys(("HEXIR_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"), cache)
    import torch
    import transformers

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    loader, repository = PRETRAINED[name]
    model = getattr(transformers, loader).from_pretrained(repository).eval()
    model.config.use_cache = False
    torch.manual_seed(0)
    inputs = {"pixel_values": torch.randn(1, 3, 224, 224)}
    if model.main_input_name == "input_ids":
        ids = torch.randint(1000, 30000, (1, 128))
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    start = time.perf_counter()
    call = model if engine == "eager" else torch.compile(model, backend=engine)
    _run = lambda: call(**inputs)[0].numpy()  # noqa: E731
    result = _run()
    return time.perf_counter() - start, result


def seconds_a_call() -> float:
    time.sleep(PAUSE_SECONDS)
    return turn(_run)


def measure(name: str, engines: list[str], threads: int, rounds: int) -> None:
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        workers = {
            engine: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            for engine in engines
        }
        first = {
            e: w.submit(first_call, name, e, threads, cache).result() for e, w in workers.items()
        }
        times = [
            {engine: worker.submit(seconds_a_call).result() for engine, worker in workers.items()}
            for _ in range(rounds)
        ]
    ours, theirs = first["hexir"][1], first["eager"][1]
    line = f"{name:11}{statistics.median(each['hexir'] for each in times) * 1e3:8.1f} ms"
    for peer in engines[1:]:
        line += f"  {statistics.median(each['hexir'] / each[peer] for each in times):.2f} of {peer}"
    calls = ", ".join(f"{engine} {seconds:.1f} s" for engine, (seconds, _) in first.items())
    difference = abs(ours - theirs).max() / abs(theirs).max()
    print(f"{line}  differs by {difference:.0e}; first call: {calls}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=list(PRETRAINED), choices=PRETRAINED)
    parser.add_argument("--without-inductor", action="store_true")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    engines = list(ENGINES[:2] if arguments.without_inductor else ENGINES)
    for name in arguments.only:
        measure(name, engines, arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
