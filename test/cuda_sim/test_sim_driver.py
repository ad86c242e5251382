"""Settings, counters, devices and images in memory."""

import os
import subprocess
import sys

import numpy as np
import pytest
from sim_client import call, cu, fails_with, isolated, violations

from support import simulator

VALUES = np.arange(32, dtype=np.float32)
FLOAT = cu.CUarray_format.CU_AD_FORMAT_FLOAT


def add_one(gpu, buffer):
    out = gpu.empty(32)
    gpu.run("add_one", buffer, out, np.int32(32))
    return out.read()


def change_settings(**settings):
    os.environ.update(simulator.variables(**settings))
    simulator.reload_settings()


@isolated(init_result=803, driver=12020)
def test_init_can_fail():
    assert call(cu.cuDriverGetVersion) == 12020
    with fails_with(803):
        call(cu.cuInit, 0)
    with fails_with(3):
        call(cu.cuDeviceGetCount)
    change_settings(init_result=0, devices=0)
    with fails_with(100):
        call(cu.cuInit, 0)
    assert call(cu.cuGetErrorName, cu.CUresult(100)) == b"CUDA_ERROR_NO_DEVICE"


@isolated(memory="1GB")
def test_a_malformed_setting_is_named():
    with fails_with(1):
        call(cu.cuInit, 0)
    assert "HEXIR_SIM_MEMORY=1GB" in violations()


@isolated(devices=3, chip="sm_75,sm_90", memory="1MiB,4096")
def test_devices_follow_their_settings():
    def attribute(name, device):
        key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call(cu.cuDeviceGetAttribute, key, device)

    call(cu.cuInit, 0)
    devices = range(call(cu.cuDeviceGetCount))
    assert [attribute("COMPUTE_CAPABILITY_MAJOR", d) for d in devices] == [7, 9, 9]
    assert [call(cu.cuDeviceTotalMem, d) for d in devices] == [2**20, 4096, 4096]
    assert attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", 1) == 227 * 1024
    assert attribute("TEXTURE_PITCH_ALIGNMENT", 0) == 32
    assert b"sm_75" in call(cu.cuDeviceGetName, 64, 0)


@isolated(memory=1000)
def test_memory_runs_out_at_its_size(gpu):
    first = gpu.empty(600, np.uint8)
    assert call(cu.cuMemGetInfo) == [400, 1000]
    with fails_with(2):
        gpu.empty(401, np.uint8)
    gpu.empty(400, np.uint8)
    call(cu.cuMemFree, first.pointer)
    counted = simulator.counters()
    assert (counted["live_bytes"], counted["high_water_bytes"]) == (400, 1000)
    simulator.reset_counters()
    assert simulator.counters()["high_water_bytes"] == 400


@isolated()
def test_bad_pointers_and_handles_are_refused(gpu):
    buffer, stream = gpu.empty(31), call(cu.cuStreamCreate, 0)
    call(cu.cuStreamDestroy, stream)
    for code, function, *arguments in [
        (1, cu.cuMemcpyHtoD, buffer.pointer, VALUES, VALUES.nbytes),
        (1, cu.cuMemcpyHtoD, buffer.pointer, buffer.pointer, 4),
        (1, cu.cuMemsetD32, buffer.pointer, 0, 32),
        (1, cu.cuMemFree, buffer.pointer + 4),
        (1, cu.cuMemAlloc, 0),
        (400, cu.cuStreamSynchronize, stream),
        (801, cu.cuMemAllocManaged, 4, 1),
    ]:
        with fails_with(code):
            call(function, *arguments)


@isolated(fail="cuMemAlloc:2")
def test_the_nth_call_fails_once(gpu):
    gpu.empty(1)
    with fails_with(2):
        gpu.empty(1)
    gpu.empty(1)
    change_settings(fail="*:2:999")
    buffer = gpu.empty(1)
    with fails_with(999):
        call(cu.cuMemFree, buffer.pointer)
    assert simulator.counters()["leaks"]["device_memory"] == 2


@isolated("ordinary.cu", corrupt=2)
def test_corruption_hits_the_chosen_launches(gpu):
    buffer = gpu.upload(VALUES)
    assert [(add_one(gpu, buffer) == VALUES + 1).sum() for _ in range(3)] == [32, 0, 32]
    change_settings(corrupt="add_one")
    assert (add_one(gpu, buffer) != VALUES + 1).all()


@isolated("ordinary.cu", fault=1)
def test_a_fault_lasts_until_a_reset(gpu):
    with fails_with(700):
        add_one(gpu, gpu.upload(VALUES))
    with fails_with(700):
        gpu.empty(1)
    call(cu.cuDevicePrimaryCtxReset, 0)
    gpu.load(gpu.ptx)
    np.testing.assert_array_equal(add_one(gpu, gpu.upload(VALUES)), VALUES + 1)


@isolated("ordinary.cu", devices=2)
def test_another_devices_memory_needs_a_copy_or_peer_access(gpu):
    first, copy = gpu.upload(VALUES), gpu.empty(32)
    call(cu.cuCtxSynchronize)
    second_context = call(cu.cuDevicePrimaryCtxRetain, 1)
    call(cu.cuCtxPushCurrent, second_context)
    with fails_with(400):
        add_one(gpu, first)
    gpu.load(gpu.ptx)
    call(cu.cuCtxEnablePeerAccess, gpu.context, 0)
    np.testing.assert_array_equal(add_one(gpu, first), VALUES + 1)
    second = gpu.upload(VALUES * 2)
    call(cu.cuMemcpyPeer, copy.pointer, gpu.context, second.pointer, second_context, copy.nbytes)
    np.testing.assert_array_equal(copy.read(), VALUES * 2)
    ordinal = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    assert call(cu.cuPointerGetAttribute, ordinal, second.pointer + 4) == 1
    counted = simulator.counters()
    assert (counted["peer_bytes"], [d["launches"] for d in counted["devices"]]) == (128, [0, 1])

    call(cu.cuCtxPopCurrent)
    gpu.load(gpu.ptx)
    with fails_with(700):
        add_one(gpu, second)
    assert "no peer access" in violations()


@isolated()
def test_a_forked_child_has_no_driver(gpu):
    child = os.fork()
    if child == 0:
        os._exit(int(cu.cuInit(0)[0]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    gpu.empty(1)


@pytest.mark.skipif(not simulator.library().exists(), reason="the simulator is not built")
def test_the_report_is_written_at_exit(tmp_path):
    program = """if True:
        import ctypes
        cuda, context, pointer = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
        cuda.cuInit(0)
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        cuda.cuCtxPushCurrent_v2(context)
        cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(8))
        cuda.cuMemcpyHtoD_v2(pointer, b"12345", ctypes.c_size_t(5))
        cuda.cuDevicePrimaryCtxRelease_v2(0)"""
    environment = simulator.environment(report=tmp_path / "report-%p.json")
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    (path,) = tmp_path.glob("report-[0-9]*.json")
    report = simulator.read_report(path)
    assert (report["htod_copies"], report["htod_bytes"], report["calls"]["cuMemAlloc"]) == (1, 5, 1)
    assert report["leaks"] == {"device_memory": 1}


def filled(structure, **fields):
    for name, value in fields.items():
        setattr(structure, name, value)
    return structure


def copy_rows(texels, **destination):
    rows = filled(cu.CUDA_MEMCPY2D(), WidthInBytes=texels[0].nbytes, Height=len(texels))
    filled(rows, srcMemoryType=cu.CUmemorytype.CU_MEMORYTYPE_HOST, srcHost=texels.ctypes.data)
    call(cu.cuMemcpy2DAsync, filled(rows, srcPitch=texels[0].nbytes, **destination), 0)


@isolated()
def test_a_copy_within_the_device_takes_any_pitch_only_in_3d(gpu):
    source, target = gpu.upload(TEXELS), gpu.empty(TEXELS.shape)
    row, on_device = TEXELS[0].nbytes, cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
    fields = {"WidthInBytes": row, "Height": len(TEXELS)}
    for end, buffer in (("src", source), ("dst", target)):
        fields |= {
            f"{end}MemoryType": on_device,
            f"{end}Device": buffer.pointer,
            f"{end}Pitch": row,
        }
    with fails_with(1):
        call(cu.cuMemcpy2DAsync, filled(cu.CUDA_MEMCPY2D(), **fields), 0)
    call(cu.cuMemcpy3DAsync, filled(cu.CUDA_MEMCPY3D(), **fields, Depth=1), 0)
    np.testing.assert_array_equal(target.read(), TEXELS)


def array_resource(texels, flags):
    height, width, channels = texels.shape
    layout = filled(cu.CUDA_ARRAY3D_DESCRIPTOR(), Width=width, Height=height, Flags=flags)
    array = call(cu.cuArray3DCreate, filled(layout, Format=FLOAT, NumChannels=channels))
    copy_rows(texels, dstMemoryType=cu.CUmemorytype.CU_MEMORYTYPE_ARRAY, dstArray=array)
    resource = cu.CUDA_RESOURCE_DESC()
    resource.res.array.hArray = array
    return resource


def read_with_margin(gpu, resource, address_mode):
    """Reads 5 x 3 texels, and one more to the left, to the right and below."""
    mode = getattr(cu.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{address_mode}")
    sampler = filled(cu.CUDA_TEXTURE_DESC(), addressMode=[mode] * 3)
    texture, out = call(cu.cuTexObjectCreate, resource, sampler, None), gpu.empty((4, 7, 4))
    gpu.run("read_texture", int(texture), out, block=(7, 4))
    return out.read()


TEXELS = np.arange(1, 61, dtype=np.float32).reshape(3, 5, 4)
MARGIN = [(0, 1), (1, 1), (0, 0)]


@isolated("ordinary.cu")
def test_a_pitched_texture(gpu):
    address, pitch = call(cu.cuMemAllocPitch, TEXELS[0].nbytes, 3, 16)
    device = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
    copy_rows(TEXELS, dstMemoryType=device, dstDevice=address, dstPitch=pitch)
    resource = filled(cu.CUDA_RESOURCE_DESC(), resType=cu.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D)
    filled(resource.res.pitch2D, devPtr=address, format=FLOAT, numChannels=4)
    filled(resource.res.pitch2D, width=5, height=3, pitchInBytes=pitch)
    np.testing.assert_array_equal(read_with_margin(gpu, resource, "BORDER"), np.pad(TEXELS, MARGIN))
    assert simulator.counters()["texture_reads"] == 28
    resource.res.pitch2D.pitchInBytes = TEXELS[0].nbytes
    with fails_with(1):
        read_with_margin(gpu, resource, "BORDER")


@isolated("ordinary.cu")
def test_an_array_as_surface_and_texture(gpu):
    with fails_with(1):
        call(cu.cuSurfObjectCreate, array_resource(TEXELS, 0))
    resource = array_resource(TEXELS, cu.CUDA_ARRAY3D_SURFACE_LDST)
    surface = int(call(cu.cuSurfObjectCreate, resource))
    gpu.run("double_surface", surface, block=(5, 3))
    expected = np.pad(2 * TEXELS, MARGIN, "edge")
    np.testing.assert_array_equal(read_with_margin(gpu, resource, "CLAMP"), expected)
    with fails_with(700):
        gpu.run("double_surface", surface, block=(6, 3))
    assert "outside the surface" in violations()
