"""The CUDA target: the GPU schedules through NVVM to PTX and, where ptxas is found, to CUBINs."""

from hexir.targets.cuda.kernels import compile_kernels
from hexir.targets.cuda.stages import gpu_ir, llvm_dialect_ir, llvm_ir, ptx

__all__ = ["compile_kernels", "gpu_ir", "llvm_dialect_ir", "llvm_ir", "ptx"]
