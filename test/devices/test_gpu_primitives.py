"""What a target gives to the schedules, tried with schedules of the test's own."""

import numpy as np
import pytest

from hexir.dialect import ops
from hexir.dialect.types import F32, I32
from hexir.targets.gpu.elementwise import ElementwiseConfig

from conformance.framework import Case, compile_cases, load, random

BLOCKS, THREADS, WIDTH = 6, 32, 4
PART = THREADS * WIDTH


class LastBlockSums:
    """Sums the parts of the first input. The second holds a counter, then a copy of each part."""

    def emit(self, group):
        target, loops = group.target, group.loops
        x, scratch = group.launch.parent.regions[0].blocks[0].arguments[:2]
        parts = target.global_memory(loops, x, F32, read_only=True)
        copies, counter = (target.coherent_memory(loops, scratch, kind) for kind in (F32, I32))
        with group.grid((BLOCKS,), THREADS) as (block,):
            mine, arrived = group.thread * WIDTH, group.shared(I32, 1)
            copies.write(WIDTH + block * PART + mine, parts.read(block * PART + mine, WIDTH))
            target.fence()
            group.barrier()
            with loops.when(loops.less(group.thread, 1)):
                arrived.write(0, target.increment(counter, 0))
            group.barrier()
            with loops.when(arrived.read(0, 1).equals(BLOCKS - 1)):
                target.fence()
                first, *rest = (copies.read(WIDTH + i * PART + mine, WIDTH) for i in range(BLOCKS))
                group.elements.output.write(mine, sum(rest, first))


def on_a_gpu(configs):
    return LastBlockSums() if isinstance(configs[0], ElementwiseConfig) else configs[0]


@pytest.mark.parametrize("device", ["cuda", "vulkan"], indirect=True)
def test_blocks_hand_their_results_to_the_last(device):
    size = WIDTH + BLOCKS * PART
    cases = {"y": Case(ops.Add(), [(size,), (size,)])}
    module = compile_cases(cases, placement=f"*={device}", choose_config=on_a_gpu)
    x = random((size,))
    y = load(module, device).run({"y.0": x, "y.1": np.zeros(size, F32)})["y"]
    np.testing.assert_allclose(y[:PART], x[:-WIDTH].reshape(BLOCKS, PART).sum(0), atol=1e-6)
