"""Every op agrees with its NumPy meaning on every device."""

import ctypes
import mmap

import numpy as np
import pytest

import hexir
from hexir.dialect import ops

from conformance.framework import build, check_results, compile_cases, inputs_of
from conformance.op_cases import FAMILIES, SYMBOLIC_FAMILIES

SIZES = {"static": FAMILIES, "symbolic": SYMBOLIC_FAMILIES}


def test_the_cases_use_every_op(ir_context):
    programs = [build(cases) for cases in FAMILIES.values()]
    computing = {name for name, op in ops.OPS.items() if not op.has_effect} - {ops.Transfer.name}
    computing -= {ops.WinogradInput.name, ops.WinogradOutput.name}  # Made from "images" by a pass.
    computing -= {ops.State.name}  # See test/state.
    assert {node.op.name for program in programs for node in program.main.walk()} == computing


def before_a_guard_page(array):
    """A copy that ends where memory does, so that reading past it is a crash."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(pages.ctypes.data + room)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = pages[room - array.nbytes : room].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize(("family", "sizes"), [(name, key) for key in SIZES for name in SIZES[key]])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_op(family, sizes, device, request):
    simulator = request.getfixturevalue("cuda_sim") if device == "cuda" else None
    cases = SIZES[sizes][family]
    module = compile_cases(cases, placement=f"*={device}")
    inputs = {name: before_a_guard_page(array) for name, array in inputs_of(cases).items()}
    check_results(cases, hexir.load(module, device=device, threads=3).run(inputs))
    assert not simulator or simulator.counters()["launches"] > len(cases) // 2
