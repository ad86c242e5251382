"""Batch inference on Ray Data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hexir.errors import HexirError
from hexir.host import Module, load

if TYPE_CHECKING:
    from ray.data import Dataset

__all__ = ["run"]


def run(
    module: Module,
    dataset: Dataset,
    *,
    workers: int | tuple[int, int] | None = None,
    batch_size: int = 32,
    threads: int = 1,
    device: str = "auto",
    **options: Any,
) -> Dataset:
    """The dataset with each of the module's results as a column. The inputs are columns too.

    Each worker loads the module once, with `threads` and `device`, and reserves as many CPUs as it
    has threads. `workers` is their number, or its bounds. `options` go to `Dataset.map_batches`.
    """
    try:
        import ray.data
    except ImportError as error:
        raise HexirError(f"{error}; install Hexir's [ray] extra") from None
    least, most = (workers, workers) if isinstance(workers, int) else workers or (1, None)
    mapped: Dataset = dataset.map_batches(
        _Worker,
        # By reference, so that each machine receives the weights once.
        fn_constructor_args=(ray.put(bytes(module._contents())), device, threads),
        compute=ray.data.ActorPoolStrategy(min_size=least, max_size=most),
        batch_size=batch_size,
        batch_format="numpy",
        **{"num_cpus": threads, **options},
    )
    return mapped


class _Worker:
    def __init__(self, contents: Any, device: str, threads: int) -> None:
        import ray

        contents = contents if isinstance(contents, bytes) else ray.get(contents)
        self._module = load(contents, device=device, threads=threads)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        inputs = {port.name: batch[port.name] for port in self._module.inputs if port.name in batch}
        return {**batch, **self._module.run(inputs)}
