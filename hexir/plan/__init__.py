"""From a lowered `@main` to a module: the order of the steps, memory for them, and bytecode.

flatten -> ordering -> streaming -> allocation -> emit
"""

from hexir.plan.memory import BufferUse, DeviceMemory
from hexir.plan.module import CompiledPlan, build_module, memory_use

__all__ = ["BufferUse", "CompiledPlan", "DeviceMemory", "build_module", "memory_use"]
