"""The CUDA target: the GPU schedules through NVVM to PTX and, where ptxas is found, to CUBINs."""

from hexir.targets.cuda.kernels import compile, ptx, schedule

__all__ = ["compile", "ptx", "schedule"]
