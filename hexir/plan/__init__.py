"""From a lowered `@main` to a module: the order of the steps, memory for them, and bytecode.

flatten -> overlap -> results -> lifetimes -> arenas, textures -> emit
"""

from hexir.plan.memory import BufferUse, DeviceMemory, memory_use
from hexir.plan.module import Variant, build_module

__all__ = ["BufferUse", "DeviceMemory", "Variant", "build_module", "memory_use"]
