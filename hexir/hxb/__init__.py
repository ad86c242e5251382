"""The .hxb module format. Nothing here imports MLIR."""

from hexir.hxb.bytecode import Instruction, Label, Register
from hexir.hxb.module import (
    Arena,
    Dimension,
    Entry,
    Function,
    Image,
    ImageFormat,
    Kernel,
    Module,
    Need,
    Plan,
    Port,
    State,
)
from hexir.hxb.opcodes import Opcode
from hexir.hxb.writer import temporary, to_bytes, write

__all__ = [
    "Arena",
    "Dimension",
    "Entry",
    "Function",
    "Image",
    "ImageFormat",
    "Instruction",
    "Kernel",
    "Label",
    "Module",
    "Need",
    "Opcode",
    "Plan",
    "Port",
    "Register",
    "State",
    "temporary",
    "to_bytes",
    "write",
]
