"""Kernels as SPIR-V compute shaders."""

from hexir.targets.vulkan.kernels import compile_kernels, gpu_ir

__all__ = ["compile_kernels", "gpu_ir"]
