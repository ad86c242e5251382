"""Kernels as SPIR-V compute shaders."""

from hexir.targets.vulkan.kernels import compile, schedule

__all__ = ["compile", "schedule"]
