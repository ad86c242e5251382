"""The runtime's own declarations of the CUDA driver, against NVIDIA's headers."""

import shutil
import subprocess

import pytest

from support.paths import CHECKOUT

RUNTIME = CHECKOUT / "runtime"

CHECKS = """
#include <cuda.h>
#include <cudaTypedefs.h>
#include "hal/cuda/symbols.h"

#undef cuGraphAddKernelNode /* The older ABIs are meant: their _v2 needs CUDA 12. */
#undef cuGraphExecKernelNodeSetParams

#define FUNCTION(name, suffix, version, parameters) \\
  _Static_assert(__builtin_types_compatible_p(CUresult(*) parameters, PFN_##name##_v##version), \\
                 #name " has other parameters"); \\
  _Static_assert(version <= HX_CUDA_OLDEST_DRIVER, #name " needs a newer driver"); \\
  _Static_assert(sizeof STRING(name) == sizeof #name #suffix, #name " has another suffix");
#define STRING(name) #name
#define CONSTANT(name, value) _Static_assert(name == value, #name " has another value");

HX_CUDA_FUNCTIONS(FUNCTION)
HX_CUDA_CONSTANTS(CONSTANT)

#define MEMBER(type, member) \\
  _Static_assert(sizeof(type) == sizeof(HX_##type) && \\
                 __builtin_offsetof(type, member) == __builtin_offsetof(HX_##type, member), #member);
MEMBER(CUDA_ARRAY3D_DESCRIPTOR, Format) MEMBER(CUDA_ARRAY3D_DESCRIPTOR, Flags)
MEMBER(CUDA_RESOURCE_DESC, res.array.hArray)
MEMBER(CUDA_MEMCPY3D, srcArray) MEMBER(CUDA_MEMCPY3D, srcPitch) MEMBER(CUDA_MEMCPY3D, dstArray)
MEMBER(CUDA_MEMCPY3D, dstPitch) MEMBER(CUDA_MEMCPY3D, Height) MEMBER(CUDA_MEMCPY3D, Depth)
MEMBER(CUDA_KERNEL_NODE_PARAMS_v1, blockDimX) MEMBER(CUDA_KERNEL_NODE_PARAMS_v1, sharedMemBytes)
MEMBER(CUDA_KERNEL_NODE_PARAMS_v1, kernelParams)
"""

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit's headers")


def compile_c(text, folder):
    source = folder / "symbols.c"
    source.write_text(text)
    command = ["nvcc", "-c", f"-I{RUNTIME}", source, "-o", folder / "symbols.o"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_functions_and_constants_match_the_headers(tmp_path):
    result = compile_c(CHECKS, tmp_path)
    assert result.returncode == 0, result.stderr


def test_the_check_notices_an_older_abi(tmp_path):
    result = compile_c(CHECKS + "FUNCTION(cuMemAlloc, , 3020, (CUdeviceptr *, unsigned))", tmp_path)
    assert "cuMemAlloc has other parameters" in result.stderr
    assert "cuMemAlloc has another suffix" in result.stderr
