"""Modules that are assembled by hand, around the kernels in native/."""

import platform
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from hexir import hxb
from hexir.hxb import Entry, Image, ImageFormat, Kernel, Label, Opcode, Port, Register

NATIVE = Path(__file__).parent / "native"
BASELINE = {"x86_64": "x86-64", "aarch64": "aarch64"}[platform.machine()]
F32, F64, I64 = map(np.dtype, ("f4", "f8", "i8"))
TABLE = np.array([10, 20, 30, 40, 50], F32)
KERNELS = [
    Kernel("add", F32, 3, 1),
    Kernel("gather", F32, 3, 2),
    Kernel("show", I64, 1, 4),
    Kernel("clear", I64, 1, 1),
    Kernel("visit", I64, 1, 1),
    Kernel("mark", F64, 1),
    Kernel("meet", I64, 2, 1),
]
N, R1, R2, R3, R4, R5 = map(Register, range(6))


def op(name, *operands):
    return hxb.Instruction(Opcode[name], operands)


def dispatch(kernel, buffers, sizes=(), device="cpu"):
    blocks = sizes[-1] if sizes else 1
    return op("DISPATCH", kernel, device, f"the {kernel}", 1000, blocks, 1, 1, buffers, sizes)


@cache
def cpu_image(target=BASELINE, mark=1, compiler="cc", flags=()):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernels.o"
        options = ["-O1", "-fPIC", "-fno-stack-protector", "-fvisibility=hidden", f"-DMARK={mark}"]
        subprocess.run(
            [compiler, *options, *flags, "-c", NATIVE / "kernels.c", "-o", path], check=True
        )
        entries = tuple(Entry(kernel.name, kernel.name, 4096) for kernel in KERNELS)
        return Image(ImageFormat.ELF, target, path.read_bytes(), entries)


def gpu_image(kind=ImageFormat.PTX, target="sm_75"):
    entries = (Entry("add", "add"), Entry("gather", "gather"))
    return Image(kind, target, (NATIVE / "kernels.ptx").read_bytes(), entries)


def with_one_entry(plans, inputs=(), results=(), dimensions=(), **tables):
    return hxb.Module([hxb.Function(plans, inputs, results, dimensions)], **tables)


def module(code, *, arenas=(), images=None, **tables):
    """One plan on the CPU."""
    plan = hxb.Plan([*code, op("RETURN")], [hxb.Arena("cpu") for _ in range(len(arenas))])
    return with_one_entry([plan], kernels=KERNELS, images=images or [cpu_image()], **tables)


def lookup_plan(first="cpu", second=None, name="", peak=None, least=0):
    """y = TABLE[i] + x, with the gather on one device and the add on another or the same."""
    second = second or first
    code = [
        op("MUL", R1, N, 4),
        op("MUL", R2, N, 8),
        *(op("RESERVE", arena, size) for arena, size in enumerate([R2, R1, R1, R1, R1])),
        *(op("SLICE", b, b, 0, size) for b, size in enumerate([R2, R1, R1, R1, R1])),
        op("WEIGHT", 5, 0, first),
        op("UPLOAD_INPUT", 0, 1),
        op("UPLOAD_INPUT", 2, 0),
        dispatch("gather", (5, 0, 1), (len(TABLE), N), first),
        *([op("COPY", 3, 1)] if first != second else []),
        *([op("WAIT", first)] if first != second == "cpu" else []),
        dispatch("add", (1 if first == second else 3, 2, 4), (N,), second),
        op("RESULT", 6, 0, second, (N,)),
        op("COPY", 6, 4),
        op("RETURN"),
    ]
    arenas = [hxb.Arena(device) for device in (first, first, second, second, second)]
    needs = [hxb.Need(device, least, peak) for device in dict.fromkeys((first, second))]
    return hxb.Plan(code, arenas, needs, name)


def streaming_plan():
    """`lookup` with two variants: on the CPU for up to two elements, else on CUDA with TABLE streamed."""
    small, end = Label("small"), Label("end")
    sizes = [R2, R1, R1, R1, TABLE.nbytes]
    code = [
        op("MUL", R1, N, 4),
        op("MUL", R2, N, 8),
        op("WEIGHT", 5, 0, "cpu"),
        op("RESULT", 6, 0, "cpu", (N,)),
        op("FLOOR_DIV", R3, N, 3),
        op("JUMP_IF_ZERO", R3, small),
        *(op("RESERVE", arena, size) for arena, size in enumerate(sizes)),
        *(op("SLICE", b, b, 0, size) for b, size in enumerate(sizes)),
        op("COPY", 4, 5),
        op("UPLOAD_INPUT", 0, 1),
        op("UPLOAD_INPUT", 2, 0),
        dispatch("gather", (4, 0, 1), (len(TABLE), N), "cuda"),
        dispatch("add", (1, 2, 3), (N,), "cuda"),
        op("COPY", 6, 3),
        op("JUMP", end),
        small,
        op("INPUT", 0, 1),
        op("INPUT", 2, 0),
        op("RESERVE", 5, R1),
        op("SLICE", 1, 5, 0, R1),
        dispatch("gather", (5, 0, 1), (len(TABLE), N)),
        dispatch("add", (1, 2, 6), (N,)),
        end,
        op("RETURN"),
    ]
    return hxb.Plan(code, [*[hxb.Arena("cuda")] * 5, hxb.Arena("cpu")], [hxb.Need("cuda")])


def lookup(*plans, images=None):
    return with_one_entry(
        plans or [lookup_plan()],
        inputs=[Port("x", F32, ("n",)), Port("i", I64, ("n",))],
        results=[Port("y", F32, ("n",))],
        dimensions=[hxb.Dimension("n", 0, 1 << 20)],
        kernels=KERNELS[:2],
        images=images or [cpu_image(), gpu_image()],
        weights=[lambda: TABLE],
    )


def lookup_case(n):
    """Inputs for `lookup`, and its result."""
    x, i = np.arange(n, dtype=F32) / 2, np.arange(n) * 3 % len(TABLE)
    return {"x": x, "i": i}, TABLE[i] + x


def identity(dtype, rank=1):
    """y = x."""
    axes = tuple(f"d{axis}" for axis in range(rank))
    sizes = tuple(map(Register, range(rank)))
    code = [op("INPUT", 0, 0), op("RESULT", 1, 0, "cpu", sizes), op("COPY", 1, 0)]
    return with_one_entry(
        [hxb.Plan([*code, op("RETURN")])],
        inputs=[Port("x", np.dtype(dtype), axes)],
        results=[Port("y", np.dtype(dtype), axes)],
        dimensions=list(map(hxb.Dimension, axes)),
    )


def numbered(names, shapes=None, inputs=()):
    """A result of each name that is filled with its number."""
    values = [np.full(shapes[i] if shapes else (), i, I64) for i in range(len(names))]
    code = []
    for i, value in enumerate(values):
        code += [
            op("WEIGHT", 0, i, "cpu"),
            op("RESULT", 1, i, "cpu", value.shape),
            op("COPY", 1, 0),
        ]
    return with_one_entry(
        [hxb.Plan([*code, op("RETURN")])],
        inputs=inputs,
        results=[Port(name, I64, value.shape) for name, value in zip(names, values, strict=True)],
        weights=[value.copy for value in values],
    )


def every_opcode(images):
    """Doubles x, which has 4 * n elements, `times` times. Also prints four sizes and two marks."""
    head, end = Label("head"), Label("end")
    code = [
        op("INPUT", 0, 1),
        op("LOAD", R1, 0, I64),
        op("REQUIRE", R1, "times is negative"),
        op("MUL", R2, N, 16),
        op("MUL", R3, N, 4),
        *(op("RESERVE", arena, R2) for arena in (0, 1)),
        op("SLICE", 1, 0, 0, R2),
        op("UPLOAD_INPUT", 1, 0),
        op("TEXTURE", 2, 2, F32, N, 1),
        op("COPY", 2, 1),
        op("SLICE", 1, 0, 0, R2),
        op("COPY", 1, 2),
        op("MOVE", R4, R1),
        head,
        op("SLICE", 1, 0, 0, R2),
        op("JUMP_IF_ZERO", R4, end),
        op("SLICE", 3, 1, 0, R2),
        dispatch("add", (1, 1, 3), (R3,), "cuda"),
        op("SWAP", 0, 1),
        op("ADD", R4, R4, -1),
        op("JUMP", head),
        end,
        op("RESULT", 4, 0, "cuda", (N, 4)),
        op("COPY", 4, 1),
        op("WAIT", "cuda"),
        op("RESERVE", 3, 64),
        op("SLICE", 5, 3, 0, 32),
        op("FLOOR_DIV", R2, R1, -2),
        op("MIN", R4, R1, N),
        op("MAX", R5, R1, N),
        dispatch("show", (5,), (R2, R3, R4, R5)),
        op("PRINT", 5, I64, (2, 2)),
        op("SLICE", 5, 3, 32, 16),
        dispatch("mark", (5,)),
        op("PRINT", 5, F64, (2,)),
        op("WEIGHT", 6, 0, "cpu"),
        op("PRINT", 6, F32, (5,)),
        op("RETURN"),
    ]
    arenas = [hxb.Arena("cuda"), hxb.Arena("cuda"), hxb.Arena("cuda"), hxb.Arena("cpu", 64)]
    return with_one_entry(
        [hxb.Plan(code, arenas, [hxb.Need("cuda")])],
        inputs=[Port("x", F32, ("n", 4)), Port("times", I64, ())],
        results=[Port("y", F32, ("n", 4))],
        dimensions=[hxb.Dimension("n", 1, 64)],
        kernels=KERNELS,
        images=images,
        weights=[lambda: TABLE],
    )
