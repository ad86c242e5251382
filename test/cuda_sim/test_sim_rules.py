"""Each rule for kernels and images fires, and lets the nearest correct program through."""

import shutil
import subprocess

import numpy as np
import pytest
from sim_client import call, cu, fails_with, isolated, ptx_kernel, violations

from support import simulator

# `own` and `other` are the addresses of this thread's word of shared memory and of its partner's.
PRELUDE = """.shared .align 16 .b32 words[64]; .local .b32 frame[2];
    .reg .b32 own, other, v; .reg .pred odd;
    mov.u32 v, words; mad.lo.u32 own, %t, 4, v; xor.b32 other, own, {partner};
    and.b32 v, %t, 1; setp.ne.u32 odd, v, 0;"""
WRITE, READ = "st.shared.u32 [own], %t;", "ld.shared.u32 v, [other];"
BARRIER, WARP_BARRIER = "bar.sync 0;", "bar.warp.sync -1;"
COPY = "cp.async.ca.shared.global [own], [%arg0], 4; cp.async.commit_group;"
SAME_WARP, OTHER_WARP = 1, 32


def run(gpu, body, partner=SAME_WARP):
    gpu.load(ptx_kernel(PRELUDE.format(partner=4 * partner) + body))
    gpu.run("k", gpu.empty(4), block=64)


@pytest.mark.parametrize(
    ("body", "partner", "code", "message"),
    [
        (WRITE + READ, SAME_WARP, 719, "race: thread 0 reads byte 4, which thread 1 wrote"),
        (WRITE + WARP_BARRIER + READ, OTHER_WARP, 719, "race"),
        (READ + WRITE, SAME_WARP, 719, "which another thread read"),
        ("ld.shared.u32 v, [words]; setp.eq.u32 odd, %t, 0; @odd " + WRITE, 0, 719, "race"),
        ("st.shared.u32 [words], %t;", 0, 719, "race: thread 1 writes"),
        ("red.shared.add.u32 [own], 1;" + READ, SAME_WARP, 719, "race"),
        (COPY + READ, 0, 719, "before the wait"),
        (COPY + "cp.async.wait_group 1;" + BARRIER + READ, 0, 719, "before the wait"),
        (COPY + BARRIER + "cp.async.wait_group 0;" + READ, SAME_WARP, 719, "race"),
        ("ld.global.u32 v, [%arg0+16];", 0, 700, "outside every allocation"),
        ("st.global.u32 [%arg0+-4], v;", 0, 700, "outside every allocation"),
        ("ld.shared.u32 v, [own+4];", 0, 700, "outside the 256 bytes of shared memory"),
        ("st.local.u32 [frame+16], v;", 0, 700, "local memory"),
        ("ld.global.v2.u32 {v, own}, [%arg0+4];", 0, 716, "misaligned"),
        ("@odd bra A; bar.sync 0; ret; A: bar.sync 0;", 0, 719, "different barriers"),
        ("@odd shfl.sync.bfly.b32 v, v, 1, 31, -1; bar.sync 0;", 0, 719, "never reach it"),
        ("shfl.sync.bfly.b32 v, v, 1, 31, 1;", 0, 719, "lane 1 is not in its member mask"),
        ("@odd trap;", 0, 719, "thread 1 trapped"),
        ("A: bra A;", 0, 702, "watchdog"),
    ],
)
@isolated(watchdog=1000)
def test_a_broken_rule_is_a_sticky_error(gpu, body, partner, code, message):
    with fails_with(code):
        run(gpu, body, partner)
    assert "kernel k, PTX line 9" in violations()
    assert message in violations()
    with fails_with(code):
        gpu.empty(1)


@isolated()
def test_ordered_accesses_are_no_race(gpu):
    for body, partner in [
        (WRITE + READ + WRITE, 0),
        (WRITE + BARRIER + READ + BARRIER + WRITE, OTHER_WARP),
        (WRITE + WARP_BARRIER + READ + WARP_BARRIER + WRITE, SAME_WARP),
        ("st.shared.u32 [words], 7;", 0),
        ("red.shared.add.u32 [words], 1;", 0),
        ("shr.u32 own, own, 2; st.shared.u8 [own], %t;", 0),
        (COPY + "cp.async.commit_group; cp.async.wait_group 1;" + BARRIER + READ, OTHER_WARP),
        ("@odd ret;" + BARRIER + WARP_BARRIER, 0),
        (
            "@odd bra A; bar.warp.sync -1; barrier.sync 0; ret; A: bar.warp.sync -1; barrier.sync 0;",
            0,
        ),
    ]:
        run(gpu, body, partner)
    assert not violations()


@isolated()
def test_lanes_wait_for_a_branch_that_is_laid_out_later(gpu):
    body = """@odd bra LATE; JOIN: shfl.sync.bfly.b32 v, v, 1, 31, -1;
        mad.wide.u32 %arg0, %t, 4, %arg0; st.global.u32 [%arg0], v; ret;
        LATE: mov.u32 v, %t; bra JOIN;"""
    gpu.load(ptx_kernel(PRELUDE.format(partner=0) + body))
    out = gpu.empty(32, np.int32)
    gpu.run("k", out)
    lane = np.arange(32)
    np.testing.assert_array_equal(out.read(), np.where(lane % 2, 0, lane + 1))


@isolated()
def test_fresh_memory_holds_garbage(gpu):
    body = ".shared .f32 s; .reg .f32 v; ld.shared.f32 v, [s]; st.global.f32 [%arg0], v;"
    gpu.load(ptx_kernel(body))
    out = gpu.upload(np.zeros(1, np.float32))
    gpu.run("k", out)
    assert np.isnan(out.read()).all()
    assert np.isnan(gpu.empty(100).read()).all()


@isolated()
def test_freed_memory_is_out_of_bounds(gpu):
    gpu.load(ptx_kernel("st.global.u32 [%arg0], 0;"))
    freed = gpu.empty(1)
    call(cu.cuMemFree, freed.pointer)
    gpu.empty(1)
    with fails_with(700):
        gpu.run("k", freed)


@isolated()
def test_launch_limits(gpu):
    for directives, shape in [
        ("", {"grid": (1, 65536)}),
        ("", {"grid": 0}),
        ("", {"block": (33, 32)}),
        ("", {"block": (1, 1, 65)}),
        ("", {"shared": 48 * 1024 + 1}),
        (".maxntid 16, 2", {"block": 33}),
        (".reqntid 16, 2", {"block": 32}),
    ]:
        gpu.load(ptx_kernel("", directives=directives))
        gpu.run("k", 0, block=(16, 2))
        with fails_with(1):
            gpu.launch("k", 0, **shape)


@isolated(chip="sm_86")
def test_more_shared_memory_is_opt_in(gpu):
    gpu.load(ptx_kernel(""))
    limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    with fails_with(1):
        call(cu.cuFuncSetAttribute, gpu.function("k"), limit, 99 * 1024 + 1)
    call(cu.cuFuncSetAttribute, gpu.function("k"), limit, 99 * 1024)
    gpu.run("k", 0, shared=99 * 1024)


@isolated(chip="sm_86", driver=12000)
def test_bad_ptx_is_refused_with_a_log(gpu):
    option = cu.CUjit_option
    keys = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    for ptx, code, message in [
        (ptx_kernel("frob.u32 %t;"), 218, "kernel k, PTX line 6: frob.u32: unknown instruction"),
        (ptx_kernel("add.odd.u32 %t, 1, 2;"), 218, "unknown modifier .odd"),
        (ptx_kernel("add.u32 %t, %u, 2;"), 218, "unknown name %u"),
        (ptx_kernel("add.u64 %t, 1, 2;"), 218, "no register of this type"),
        (ptx_kernel("call __nv_expf;"), 218, "does not define the function __nv_expf"),
        (ptx_kernel("cp.async.wait_all;", target="sm_75"), 218, "needs .target sm_80"),
        (ptx_kernel(".shared .b8 s[49153];"), 218, "over the limit"),
        (ptx_kernel("")[:-1], 218, "ends too early"),
        (ptx_kernel("", version="7.0"), 218, "does not know sm_86"),
        (ptx_kernel("", target="sm_89"), 218, "cannot run on sm_86"),
        (ptx_kernel("", version="8.1"), 222, "Unsupported .version 8.1"),
        ("hello", 200, "neither PTX nor a CUBIN"),
    ]:
        log = bytearray(200)
        with fails_with(code):
            call(cu.cuModuleLoadDataEx, ptx.encode() + b"\0", 2, keys, [log, len(log)])
        assert message in log.decode()


@pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not on PATH")
@isolated()
def test_cubins_are_refused_and_listed(gpu, tmp_path):
    ptx = ptx_kernel("", target="sm_75")
    (tmp_path / "k.ptx").write_text(ptx)
    subprocess.run(["ptxas", "-arch=sm_80", "k.ptx", "-o", "k.cubin"], cwd=tmp_path, check=True)
    with fails_with(209):
        call(cu.cuModuleLoadData, (tmp_path / "k.cubin").read_bytes())
    gpu.load(ptx)
    assert simulator.counters()["images"] == [
        {"kind": "cubin", "chip": "sm_80", "result": 209},
        {"kind": "ptx", "chip": "sm_75", "result": 0},
    ]
    assert not violations()
