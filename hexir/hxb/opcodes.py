"""The bytecode's instructions, listed once.

`python hexir/hxb/opcodes.py > runtime/module/opcodes.def` hands the list to the runtime.
"""

from enum import Enum

OPERAND_KINDS = {
    "r": "an integer register that is read",
    "w": "an integer register that is written",
    "b": "a buffer register",
    "a": "an arena",
    "c": "a weight",
    "d": "a device slot",
    "i": "an input",
    "o": "a result",
    "v": "a state",
    "l": "a length",
    "k": "a kernel",
    "s": "a string",
    "t": "an element type",
    "j": "the first word of an instruction",
}
"""A capital letter is a list of that kind."""


class Opcode(Enum):
    """The numbers are part of the format."""

    RETURN = 0, "", "ends the run"
    JUMP = 1, "j", "goes to j"
    JUMP_IF_ZERO = 2, "rj", "goes to j if r is 0"
    REQUIRE = 3, "rs", "fails with the message s if r is negative"
    MOVE = 4, "wr", "w = r"
    ADD = 5, "wrr", "w = r1 + r2; overflow fails the run"
    MUL = 6, "wrr", "w = r1 * r2; overflow fails the run"
    FLOOR_DIV = 7, "wrr", "w = r1 / r2 rounded down, or 0 if r2 is 0"
    MIN = 8, "wrr", "w = the lesser of r1 and r2"
    MAX = 9, "wrr", "w = the greater of r1 and r2"
    LOAD = 10, "wbt", "w = the integer or boolean at the start of host buffer b"
    RESERVE = 11, "ar", "makes a hold at least r bytes; if it grows, what it held is lost"
    SWAP = 12, "aa", "exchanges the memory of two arenas"
    SLICE = 13, "barr", "b = r2 bytes of a, from offset r1"
    TEXTURE = 14, "batrr", "b = all of a, made a texture at least r1 texels wide and r2 high"
    WEIGHT = 15, "bcd", "b = weight c on device d"
    INPUT = 16, "bi", "b = input i in host memory"
    UPLOAD_INPUT = 17, "bi", "copies input i into b, or points b at it if it is on b's device"
    RESULT = 18, "bodR", "b = result o, of shape R: on the host, or on d if the caller asks"
    COPY = 19, "bb", "queues a copy into b1 from b2"
    WAIT = 20, "d", "waits for the copies from d to the host"
    DISPATCH = 21, "kdsrrrrBR", "queues k on d: source nodes s, r1 flops, grid r2-r4, arguments B R"
    PRINT = 22, "btR", "prints host buffer b, of shape R"
    STATE = 23, "bvd", "b = state v, on d"
    NEXT_STATE = 24, "bvd", "b = memory on d that replaces state v if the run succeeds"
    LENGTH = 25, "wl", "w = length l, as the run found it"
    SET_LENGTH = 26, "lr", "length l becomes r if the run succeeds"
    GROW = 27, "ar", "makes a hold at least r bytes, and keeps what it held"
    STREAM = 28, "bcar", "b = weight c, which the second queue uploads into a at offset r"
    ACQUIRE = 29, "d", "later work on d waits for its STREAMs so far"
    RELEASE = 30, "d", "later STREAMs wait for the work on d so far"

    @property
    def version(self) -> int:
        """The first format that has it."""
        return 1 if self.number < Opcode.STATE.number else 2

    def __init__(self, number: int, operands: str, effect: str) -> None:
        self.number = number
        self.operands = operands
        self.effect = effect


def c_table() -> str:
    lines = ["/* Written by `python hexir/hxb/opcodes.py`. The operands, a capital for a list:"]
    lines += [f" *   {letter}  {meaning}" for letter, meaning in OPERAND_KINDS.items()]
    lines += [" */"]
    for opcode in Opcode:
        lines += [f'HX_OPCODE({opcode.name}, {opcode.number}, "{opcode.operands}")']
        lines[-1] = f"{lines[-1]:<37}/* {opcode.effect} */"
    return "\n".join(lines)


if __name__ == "__main__":
    print(c_table())
