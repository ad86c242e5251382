"""mma, ldmatrix, stmatrix and cp.async, against the fragment layouts in the PTX ISA."""

from itertools import product

import numpy as np
import pytest
from sim_client import fails_with, isolated, ptx_kernel, violations

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
rng = np.random.default_rng(0)

# The ISA's groupID and threadID_in_group, for each lane.
GROUP, MEMBER = np.arange(32) >> 2, np.arange(32) % 4

# The (row, column) of each element i of a lane's fragment, written out as the ISA gives them.
ACCUMULATOR = [(GROUP + (8 if i >= 2 else 0), MEMBER * 2 + (i & 1)) for i in range(4)]
HALF_K8 = ACCUMULATOR, [(MEMBER * 2 + i, GROUP) for i in range(2)]
HALF_K16 = (
    [
        (GROUP + (0 if i in (0, 1, 4, 5) else 8), MEMBER * 2 + (i & 1) + (8 if i >= 4 else 0))
        for i in range(8)
    ],
    [(MEMBER * 2 + (i & 1) + (8 if i >= 2 else 0), GROUP) for i in range(4)],
)
TF32_K4 = [(GROUP, MEMBER), (GROUP + 8, MEMBER)], [(MEMBER, GROUP)]
TF32_K8 = (
    [(GROUP, MEMBER), (GROUP + 8, MEMBER), (GROUP, MEMBER + 4), (GROUP + 8, MEMBER + 4)],
    [(MEMBER, GROUP), (MEMBER + 4, GROUP)],
)
BYTE_K32 = (
    [
        (GROUP + (0 if i < 4 or 8 <= i < 12 else 8), MEMBER * 4 + (i & 3) + (16 if i >= 8 else 0))
        for i in range(16)
    ],
    [(MEMBER * 4 + (i & 3) + (16 if i >= 4 else 0), GROUP) for i in range(8)],
)
BYTE_K16 = (
    [(GROUP + (0 if i < 4 else 8), MEMBER * 4 + (i & 3)) for i in range(8)],
    [(MEMBER * 4 + i, GROUP) for i in range(4)],
)
BYTE_M8 = [(GROUP, MEMBER * 4 + i) for i in range(4)], BYTE_K16[1]
DTYPES = {"f16": np.float16, "bf16": bfloat16, "tf32": np.float32, "f32": np.float32}


def fragments(matrix, layout):
    """One row of elements for each lane."""
    return np.stack([matrix[row, column] for row, column in layout], axis=1)


def registers(name, count):
    return "{" + ", ".join(f"{name}{i}" for i in range(count)) + "}"


def run_mma(gpu, opcode, a, b, c):
    lines, operands = [], {}
    for index, (name, fragment) in enumerate(zip("abc", (a, b, c), strict=True)):
        count = fragment[0].nbytes // 4
        operands[name] = registers(name, count)
        lines.append(
            f".reg .b32 {name}<4>; mad.wide.u32 %arg{index}, %t, {4 * count}, %arg{index};"
        )
        lines += [f"ld.global.b32 {name}{i}, [%arg{index}+{4 * i}];" for i in range(count)]
    lines.append(f"{opcode} {operands['c']}, {', '.join(operands.values())};")
    lines.append(f"st.global.v{c[0].nbytes // 4}.b32 [%arg2], {operands['c']};")
    gpu.load(ptx_kernel("\n".join(lines), parameters=3))
    result = gpu.upload(c)
    gpu.run("k", gpu.upload(a), gpu.upload(b), result)
    return result.read()


@isolated()
def test_mma_fragments(gpu):
    for depth, factor, total, (a_layout, b_layout) in [
        (8, "f16", "f32", HALF_K8),
        (8, "bf16", "f32", HALF_K8),
        (16, "f16", "f32", HALF_K16),
        (16, "f16", "f16", HALF_K16),
        (16, "bf16", "f32", HALF_K16),
        (4, "tf32", "f32", TF32_K4),
        (8, "tf32", "f32", TF32_K8),
    ]:
        a, b, c = (rng.integers(-9, 10, shape) for shape in [(16, depth), (depth, 8), (16, 8)])
        opcode = f"mma.sync.aligned.m16n8k{depth}.row.col.{total}.{factor}.{factor}.{total}"
        result = run_mma(
            gpu,
            opcode,
            fragments(a, a_layout).astype(DTYPES[factor]),
            fragments(b, b_layout).astype(DTYPES[factor]),
            fragments(c, ACCUMULATOR).astype(DTYPES[total]),
        )
        np.testing.assert_array_equal(result, fragments(a @ b + c, ACCUMULATOR), err_msg=opcode)


@isolated()
def test_integer_mma_fragments(gpu):
    shapes = [(16, 32, BYTE_K32), (16, 16, BYTE_K16), (8, 16, BYTE_M8)]
    kinds = {"s8": np.int8, "u8": np.uint8}
    for (rows, depth, layouts), p, q, mode in product(shapes, kinds, kinds, ["", ".satfinite"]):
        a = rng.integers(0, 256, (rows, depth)).astype(kinds[p])
        b = rng.integers(0, 256, (depth, 8)).astype(kinds[q])
        c = rng.choice(np.int32([-5, 7, 2**31 - 1, -(2**31)]), (rows, 8))
        exact = a.astype(np.int64) @ b + c
        expected = (np.clip(exact, -(2**31), 2**31 - 1) if mode else exact).astype(np.int32)
        sums = ACCUMULATOR[: rows // 4]
        opcode = f"mma.sync.aligned.m{rows}n8k{depth}.row.col{mode}.s32.{p}.{q}.s32"
        result = run_mma(gpu, opcode, *map(fragments, (a, b, c), (*layouts, sums)))
        np.testing.assert_array_equal(result, fragments(expected, sums), err_msg=opcode)


@isolated()
def test_tf32_drops_the_low_bits(gpu):
    a = np.full((32, 4), 1 + 2**-10 + 2**-11, np.float32)
    b, c = np.ones((32, 2), np.float32), np.zeros((32, 4), np.float32)
    result = run_mma(gpu, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", a, b, c)
    np.testing.assert_array_equal(result, 8 * (1 + 2**-10))


def staging_kernel(source_size, rest, target="sm_86"):
    """Copies 16 bytes a lane from %arg0 to `row` in shared memory; `rest` sets r0 to r3."""
    body = f""".shared .align 16 .b8 rows[512]; .reg .b32 row, r<4>;
        mov.u32 row, rows; mad.lo.u32 row, %t, 16, row;
        mad.wide.u32 %arg0, %t, 16, %arg0; mad.wide.u32 %arg1, %t, 16, %arg1;
        cp.async.cg.shared.global [row], [%arg0], 16, {source_size};
        cp.async.wait_all; bar.sync 0;
        {rest}
        st.global.v4.b32 [%arg1], {registers("r", 4)};"""
    return ptx_kernel(body, parameters=2, target=target)


@isolated()
def test_ldmatrix_fragments(gpu):
    matrices = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    layout = [(GROUP, MEMBER * 2), (GROUP, MEMBER * 2 + 1)]
    out = gpu.empty((32, 4, 2), np.uint16)
    for count, transposed in [(1, ""), (2, ""), (4, ""), (1, ".trans"), (4, ".trans")]:
        opcode = f"ldmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16"
        gpu.load(staging_kernel(16, f"{opcode} {registers('r', count)}, [row];"))
        gpu.run("k", gpu.upload(matrices), out)
        for index, matrix in enumerate(matrices[:count]):
            expected = fragments(matrix.T if transposed else matrix, layout)
            np.testing.assert_array_equal(out.read()[:, index], expected)


@isolated(chip="sm_90")
def test_stmatrix_fragments(gpu):
    matrices = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    layout = [(GROUP, MEMBER * 2), (GROUP, MEMBER * 2 + 1)]
    held = np.stack([fragments(matrix, layout) for matrix in matrices], axis=1)
    out, load = gpu.empty((4, 8, 8), np.uint16), f"ld.shared.v4.b32 {registers('r', 4)}, [row];"
    for count, transposed in [(1, ""), (4, ""), (2, ".trans")]:
        store = f"stmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16"
        body = f"{load} {store} [row], {registers('r', count)}; {load}"
        gpu.load(staging_kernel(16, body, "sm_90a"))
        gpu.run("k", gpu.upload(held), out)
        expected = matrices.transpose(0, 2, 1) if transposed else matrices
        np.testing.assert_array_equal(out.read()[:count], expected[:count])


@isolated()
def test_ldmatrix_needs_a_whole_warp(gpu):
    gpu.load(staging_kernel(16, "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r0}, [row];"))
    with fails_with(719):
        gpu.run("k", gpu.empty(128), gpu.empty(128), block=16)
    assert "all 32 lanes" in violations()


@isolated()
def test_cp_async_fills_with_zeros_past_the_source_size(gpu):
    values, out = rng.integers(1, 256, (17, 16), np.uint8), gpu.empty((17, 16), np.uint8)
    gpu.load(staging_kernel("%t", f"ld.shared.v4.b32 {registers('r', 4)}, [row];"))
    gpu.run("k", gpu.upload(values), out, block=17)
    np.testing.assert_array_equal(out.read(), np.tril(values, -1))


@isolated("tensor_cores.cu")
def test_pipelined_matmul(gpu):
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in [(16, 80), (80, 8)])
    c = gpu.empty((16, 8))
    gpu.run("pipelined_matmul", gpu.upload(a), gpu.upload(b), c, np.int32(80))
    np.testing.assert_allclose(c.read(), a.astype(np.float64) @ b, atol=1e-5)
