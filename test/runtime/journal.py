"""A module that is assembled by hand, and uses all that format 2 adds."""

from dataclasses import replace

import numpy as np
from handmade import F32, R1, R2, R3, TABLE, N, cpu_image, dispatch, gpu_image, op

from hexir import hxb
from hexir.hxb import Entry, Kernel, Label, Port

CAPACITY = 8
KERNELS = [Kernel("add", F32, 3, 1), Kernel("put", F32, 3, 2), Kernel("pair", F32, 4, 1, (F32,))]


def _push(device):
    """Appends x to the log. Gives total - TABLE, and keeps total + TABLE."""
    return [
        op("LENGTH", R1, "used"),
        op("ADD", R2, R1, N),
        op("MUL", R3, R2, -1),
        op("ADD", R3, R3, CAPACITY),
        op("REQUIRE", R3, "the log is full"),
        op("MUL", R3, N, 4),
        op("RESERVE", 0, 512),
        op("SLICE", 0, 0, 0, R3),
        op("UPLOAD_INPUT", 0, 0),
        op("STATE", 1, "log", device),
        dispatch("put", (1, 0, 1), (R1, N), device),
        op("SET_LENGTH", "used", R2),
        op("STATE", 2, "total", device),
        op("NEXT_STATE", 3, "total", device),
        op("WEIGHT", 4, 0, device),
        op("SLICE", 5, 0, 256, TABLE.nbytes),
        dispatch("pair", (2, 4, 3, 5), (len(TABLE),), device),
        op("RESULT", 6, 0, device, (len(TABLE),)),
        op("COPY", 6, 5),
    ]


def _read(device):
    """Gives total + 2 * TABLE, and twice the log, by one of two variants of a kernel."""
    short, end = Label("short"), Label("end")
    return [
        op("RESERVE", 0, TABLE.nbytes),
        op("SLICE", 0, 0, 0, TABLE.nbytes),
        op("RESERVE", 1, 256 + TABLE.nbytes),
        op("RELEASE", device),
        op("STREAM", 1, 0, 1, 256),
        op("ACQUIRE", device),
        op("COPY", 0, 1),
        op("GROW", 0, 1024),
        *(op("SLICE", b, 0, at, TABLE.nbytes) for b, at in [(0, 0), (2, 256), (3, 512)]),
        op("STATE", 4, "total", device),
        op("WEIGHT", 5, 0, device),
        dispatch("add", (4, 0, 2), (len(TABLE),), device),
        dispatch("add", (2, 5, 3), (len(TABLE),), device),
        op("RESULT", 6, 0, device, (len(TABLE),)),
        op("COPY", 6, 3),
        op("LENGTH", R1, "used"),
        op("MUL", R2, R1, 4),
        *(op("SLICE", b, 0, at, R2) for b, at in [(2, 256), (3, 768)]),
        op("STATE", 4, "log", device),
        op("FLOOR_DIV", R3, R1, 4),
        op("JUMP_IF_ZERO", R3, short),
        dispatch("pair", (4, 4, 2, 3), (R1,), device),
        op("JUMP", end),
        short,
        dispatch("add", (4, 4, 2), (R1,), device),
        end,
        op("RESULT", 6, 1, device, (R1,)),
        op("COPY", 6, 2),
    ]


def journal(*devices, on_gpu=("add", "put", "pair")):
    """With a plan for each device."""

    def plans(code):
        return [
            hxb.Plan([*code(d), op("RETURN")], [hxb.Arena(d)] * 2, [hxb.Need(d)], d)
            for d in devices or ["cpu"]
        ]

    def image(base, names):
        return replace(base, entries=tuple(Entry(name, name) for name in names))

    row = Port("row", F32, TABLE.shape)
    return hxb.Module(
        [
            hxb.Function(
                plans(_push), [Port("x", F32, ("n",))], [row], [hxb.Dimension("n")], "push"
            ),
            hxb.Function(plans(_read), [], [row, Port("log", F32, ("used",))], [], "read"),
        ],
        kernels=KERNELS,
        images=[image(cpu_image(), [k.name for k in KERNELS]), image(gpu_image(), on_gpu)],
        weights=[lambda: TABLE],
        states=[
            hxb.State(Port("log", F32, (CAPACITY,)), "used"),
            hxb.State(replace(row, name="total")),
        ],
        metadata={"note": b"by\0hand"},
    )


def check_journal(run):
    """`run(entry, inputs)` is a new session's."""
    log = np.zeros(0, F32)
    for pushes, x in enumerate([[1, 2], [], [3, 4, 5], [6]]):
        found = run("read", {})
        np.testing.assert_array_equal(found["row"], (pushes + 2) * TABLE)
        np.testing.assert_array_equal(found["log"], 2 * log)
        np.testing.assert_array_equal(
            run("push", {"x": np.array(x, F32)})["row"], (pushes - 1) * TABLE
        )
        log = np.append(log, x)
