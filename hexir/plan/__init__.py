"""From a lowered `@main` to a module: the order of the steps, memory for them, and bytecode.

flatten -> ordering -> allocation -> emit
"""

from hexir.plan.module import BufferUse, CompiledPlan, DeviceMemory, build_module, memory_use

__all__ = ["BufferUse", "CompiledPlan", "DeviceMemory", "build_module", "memory_use"]
