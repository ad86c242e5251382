"""Every op, and each path through the schedules, against the ops' NumPy meaning."""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest

import hexir
from hexir.dialect import ops
from hexir.dialect.types import BOOL, F16, F32, F64, I8, I16, I32, I64, U8
from hexir.targets.gpu import launch
from hexir.targets.gpu.matmul import TILES
from hexir.targets.vulkan import codegen, kernels

from conformance.framework import Case, check_cases, compile_cases
from conformance.graphs import attention, dense
from conformance.op_cases import FAMILIES, SYMBOLIC_FAMILIES
from conformance.schedule_cases import PLAIN, attentions, products
from support.tiles import forcing
from support.vulkan import disassemble

ON_VULKAN = {"placement": "*=vulkan"}


@pytest.mark.parametrize(
    ("family", "symbolic"),
    [
        *(pytest.param(x, False, marks=[] if x == "types" else pytest.mark.slow) for x in FAMILIES),
        *(pytest.param(family, True, marks=pytest.mark.slow) for family in SYMBOLIC_FAMILIES),
    ],
)
def test_op(vulkan, family, symbolic):
    cases = (SYMBOLIC_FAMILIES if symbolic else FAMILIES)[family]
    check_cases(cases, "vulkan")
    assert len(vulkan) > len(cases) // 3


@pytest.mark.slow
@pytest.mark.parametrize("subgroup", [1, 8])
@pytest.mark.parametrize(
    "cases", [PLAIN, products(F32) | attentions(F32)], ids=["plain", "products"]
)
def test_schedules(vulkan, monkeypatch, cases, subgroup):
    monkeypatch.setattr(kernels, "_SUBGROUP", subgroup)  # Lavapipe's have 8 threads.
    check_cases(cases, "vulkan")
    assert max(image.entries[0].scratch_bytes for image in vulkan) <= 16 << 10


@pytest.mark.parametrize("tile", TILES, ids=str)
def test_products_are_tiled_in_16_kib_of_workgroup_memory(vulkan, tile):
    with forcing(tile) as choose:
        check_cases({"y": Case(dense(136), [(130, 40)])}, "vulkan", choose_config=choose)
    (image,) = vulkan
    assert sum(tile) * 4 < image.entries[0].scratch_bytes <= 16 << 10
    assert "OpControlBarrier" in disassemble(image)


@pytest.mark.parametrize(
    ("dtype", "head"), [(F16, 128), (F16, 256), (F64, 64), (F64, 128)], ids=str
)
def test_attention_is_fused_only_where_it_can_be_tiled(vulkan, dtype, head):
    check_cases({"y": Case(attention, [(9, head)] * 3, dtype)}, "vulkan")
    is_fused = len({image.entries[0].kernel for image in vulkan}) == 1
    assert is_fused == ((dtype, head) in ((F16, 128), (F64, 64)))
    assert not is_fused or 0 < vulkan[0].entries[0].scratch_bytes <= 16 << 10


@dataclass(frozen=True)
class Greedy:
    def emit(self, group):
        with group.grid((1,), 1):
            group.shared(F32, 4097)


def test_a_schedule_that_turns_out_too_large_is_no_candidate(vulkan, monkeypatch):
    usual = launch.candidates
    monkeypatch.setattr(launch, "candidates", lambda *given: [Greedy(), *usual(*given)])
    check_cases({"y": Case(ops.Neg(), [(9,)])}, "vulkan")
    assert vulkan[0].entries[0].scratch_bytes == 0


@pytest.mark.parametrize("subgroup", [1, 4])
def test_reductions_with_and_without_shuffles(vulkan, monkeypatch, subgroup):
    monkeypatch.setattr(kernels, "_SUBGROUP", subgroup)
    sums = ops.Reduce("sum", (1,))
    cases = {str(dtype): Case(sums, [(3, 1100)], dtype) for dtype in (F32, F64, U8)}
    cases["columns"] = Case(ops.Reduce("max", (0,)), [(700, 2)])
    cases["attention"] = Case(attention, [(9, 8)] * 3)
    check_cases(cases, "vulkan")
    shuffling = [image for image in vulkan if "OpGroupNonUniformShuffleXor" in disassemble(image)]
    assert shuffling == [image for image in vulkan if image.target.endswith("+subgroup=4")]
    assert len(shuffling) == (subgroup > 1) * len(cases)
    assert not any("BuiltIn LocalInvocationId" in disassemble(image) for image in shuffling)


def test_f32_kernels_need_no_optional_type(vulkan):
    compile_cases(
        {"y": Case(lambda g, x: g(ops.Softmax(), g(ops.Sin(), x)), [("n5", "n77")])}, **ON_VULKAN
    )
    lines = [line.split() for line in disassemble(vulkan[0]).splitlines()]
    capabilities = {words[1] for words in lines if words[0] == "OpCapability"}
    assert capabilities == {"Matrix", "Shader", "SignedZeroInfNanPreserve", "RoundingModeRTE"}


@pytest.mark.parametrize(("dtype", "widths"), [(F32, ["32"]), (F64, ["32", "64"])])
def test_a_driver_is_told_to_keep_nan_in_each_width_of_float(vulkan, dtype, widths):
    check_cases({"y": Case(ops.Tanh(), [(9,)], dtype)}, "vulkan")
    modes = [line for line in disassemble(vulkan[0]).splitlines() if "OpExecutionMode" in line]
    assert [line.split()[-1] for line in modes if "SignedZeroInfNanPreserve" in line] == widths


@pytest.mark.slow
def test_more_workgroups_than_one_axis_allows(vulkan):
    module = hexir.load(compile_cases({"y": Case(ops.Neg(), [("n0",)], U8)}, **ON_VULKAN))
    x = np.resize(np.arange(251, dtype=U8), 65536 * 1024 + 3)
    assert np.array_equal(module.run({"y.0": x})["y"], -x)


def test_loops_that_the_driver_cuts_short_are_an_error(vulkan):
    module = hexir.load(compile_cases({"y": Case(ops.Scan(), [("n0",)])}, **ON_VULKAN))

    def sums(length):
        return module.run({"y.0": np.ones(length, F32)})["y"]

    try:
        assert sums(100_000)[-1] == 100_000
    except hexir.HexirError as error:
        assert "ended a kernel's loops early" in str(error)
    assert sums(60_000)[-1] == 60_000


def test_widened_integers_keep_their_sign_and_order(vulkan):
    def compare(wide):
        return lambda g, x: g(ops.Less(), g.cast(g(ops.Sub(), x, 50), wide), -3)

    pairs = [(I8, I16), (I8, I32), (I16, I32), (I8, I64), (I16, I64), (I32, I64)]
    check_cases({f"{a} {b}": Case(compare(b), [(41,)], a) for a, b in pairs}, "vulkan")


def test_booleans_are_scattered_with_or(vulkan):
    check_cases(
        {"y": Case(ops.Scatter("sum"), [(100,), (300,), (300,)], [BOOL, I32, BOOL])}, "vulkan"
    )


def test_a_workgroup_shares_a_long_sort(vulkan):
    check_cases({"y": Case(ops.ArgSort(), [(2, 5000)])}, "vulkan")
    image = vulkan[0]
    assert "Coherent" in disassemble(image)
    assert f"%uint_{0x8 | 0x40 | 0x100}\n" in disassemble(image)  # A barrier for buffers too.


def test_indices_have_64_bits_where_32_could_overflow(vulkan):
    def outer_sums(g, a, b):
        g.program.bounds = {"n7": (1, 1 << 20), "n9": (1, 1 << 20)}
        return g(ops.Reduce("sum", (1,)), g(ops.Mul(), a, b))

    check_cases({"y": Case(outer_sums, [("n7", 1), ("n9",)])}, "vulkan")
    assert "OpCapability Int64" in disassemble(vulkan[0])


def test_an_unbounded_index_that_would_overflow_is_an_error(vulkan):
    def last_product(g, a, b):
        flat = g.reshape(g(ops.Mul(), a, b), (a.shape[0] * b.shape[0],))
        return g.slice(flat, 0, flat.shape[0] - 1, 1)

    module = compile_cases({"y": Case(last_product, [("n7", 1), ("n9",)])}, **ON_VULKAN)

    def run(size, device):
        x = np.arange(size, dtype=F32)
        return hexir.load(module, device=device).run({"y.0": x[:, None], "y.1": x})["y"]

    assert run(1 << 15, "vulkan") == np.float32((1 << 15) - 1) ** 2
    assert run(1 << 17, "cpu") == np.float32((1 << 17) - 1) ** 2
    with pytest.raises(hexir.HexirError, match="use smaller inputs"):
        run(1 << 17, "vulkan")


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_needs_no_f64_and_nearest_no_float_division(vulkan, monkeypatch, mode):
    # The division of word pairs is exact, though it has one of floats in it.
    monkeypatch.setattr(codegen, "split_long_integers", lambda _: False)
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 19]>
        resizes (float[n] x, float[m] like, float[1] scales, float[2] roi) => (a, b, c) {{
          sizes = Shape(like)
          a = Resize<mode = "{mode}">(x, , , sizes)
          b = Resize<mode = "{mode}", antialias = {int(mode != "nearest")}>(x, , scales)
          c = Resize<mode = "{mode}", coordinate_transformation_mode = "tf_crop_and_resize">(
            x, roi, , sizes)
        }}""")
    hexir.compile(model, placement="*=vulkan", device="vulkan", cpu="native")
    shaders = "".join(map(disassemble, vulkan))
    assert "Float64" not in shaders
    assert ("OpFDiv" in shaders) == (mode != "nearest")
