"""The native tool: its command line, .npy files and reports."""

import json
import os
import re
import resource
import signal
import subprocess
import tempfile
import time

import handmade
import ml_dtypes
import numpy as np
import pytest
from handmade import F32, identity, lookup, lookup_case, lookup_plan

from hexir.hxb import Port
from hexir.hxb.dtypes import DTYPES

INPUTS, EXPECTED = lookup_case(3)


@pytest.fixture
def through(run_tool, files, tmp_path):
    """Passes an array, or a file's bytes, through a module. Gives the result and standard error."""

    def run(x, dtype, rank=1, status=0):
        arguments = files(identity(dtype, rank), x=0 if isinstance(x, bytes) else x)
        if isinstance(x, bytes):
            (tmp_path / "x.npy").write_bytes(x)
        done = run_tool(*arguments, "--output-dir", tmp_path / "new/folder", status=status)
        return None if status else np.load(tmp_path / "new/folder/y.npy").view(dtype), done.stderr

    return run


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


def test_results_are_printed_and_large_ones_in_summary(run_tool, files):
    done = run_tool(*files(lookup(), **INPUTS), "-threads", "2", "-entry=main")
    assert (done.stdout, done.stderr) == ("y: f32[3]\n10.000000 40.500000 21.000000\n", "")
    x = np.arange(2000, dtype=np.int32).reshape(200, 10)
    lines = run_tool(*files(identity(np.int32, 2), x=x)).stdout.splitlines()
    assert lines[:2] + lines[4:6] == [
        "y: i32[200, 10]",
        "0 1 2 ... 7 8 9",
        "...",
        "1970 1971 1972 ... 1977 1978 1979",
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["a", "b"],
        ["m", "--fast"],
        ["m", "--device"],
        ["m", "--device=tpu"],
        ["m", "--device=cuda:-1"],
        ["m", "--threads=0"],
        ["m", "--threads=2x"],
        ["m", "--benchmark=-1"],
        ["m", "--input=x.npy"],
        ["m", "--output-dir="],
        ["m", "--trace="],
        ["m", "--quiet=no"],
        ["m", "-"],
        ["m", "--=1"],
    ],
)
def test_wrong_usage_exits_with_2(run_tool, arguments):
    done = run_tool(*arguments, status=2)
    assert done.stdout == "" and done.stderr.startswith("hexir-run: error: ")


def test_a_flag_must_be_spelled_out(run_tool):
    """Or else the next flag to be added could make an old command line ambiguous."""
    done = run_tool("m", "--dev=cpu", status=2)
    assert "unknown flag '--dev'; did you mean --device?" in done.stderr
    assert "unknown flag '-q'" in run_tool("m", "-q", status=2).stderr


def test_a_module_may_be_called_like_a_flag(run_tool, files, tmp_path):
    module, *inputs = files(lookup(), **INPUTS)
    module.rename(tmp_path / "--help")
    assert run_tool(*inputs, "--", "--help", cwd=tmp_path).stdout.startswith("y: f32[3]")


def test_help_and_version(run_tool):
    lines = run_tool("-h").stdout.splitlines()
    assert lines[0].startswith("Usage: hexir-run") and max(map(len, lines)) <= 80
    assert re.fullmatch(r"hexir-run \d+\.\d+\.\d+\n", run_tool("--version").stdout)


def test_wrong_or_missing_inputs_are_named(run_tool, files, tmp_path):
    module, x, i = files(lookup(), **INPUTS)
    for arguments, message in [
        ([x], "missing input 'i', i64[n]; give --input=i=FILE.npy"),
        ([x, i, x], "input 'x' is given twice"),
        ([x, "--input=j=a.npy"], "unknown input 'j'; the module has 'x', 'i'"),
        ([x, "--input=i=absent.npy"], "input 'i': absent.npy: No such file or directory"),
        ([x, f"--input=i={tmp_path}"], "Is a directory"),
        ([x, x.replace("=x=", "=i=")], "it must be i64, but is f32"),
        ([x, i, "--entry=other"], "no entry 'other'"),
    ]:
        done = run_tool(module, *arguments, f"--output-dir={tmp_path}/out", status=1)
        assert message in done.stderr and done.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_every_type_and_shape_round_trips(through):
    for dtype in DTYPES:
        x = np.array([[0, 1, 1], [1, 0, 0]]).astype(dtype)
        np.testing.assert_array_equal(through(x, dtype, 2)[0], x, strict=True)
    for shape in [(), (0, 3), (1,) * 16]:
        assert through(np.ones(shape, F32), F32, len(shape))[0].shape == shape


def test_npy_files_as_people_save_them(through, tmp_path):
    x = np.arange(24, dtype=F32).reshape(2, 3, 4)
    for version in [(1, 0), (2, 0), (3, 0)]:
        with open(tmp_path / "saved", "wb") as file:
            np.lib.format.write_array(file, np.asfortranarray(x.astype(">f4")), version)
        got, stderr = through((tmp_path / "saved").read_bytes(), F32, 3)
        assert np.array_equal(got, x) and stderr == ""
    old = npy('{"shape": ( 2L,3L , 4L ), "fortran_order":False, "descr":"<f4"}', x.tobytes())
    np.testing.assert_array_equal(through(old, F32, 3)[0], x)


def test_types_are_converted_as_numpy_would(through):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float64)
    halves = np.sort(halves[np.isfinite(halves)])
    ties = (halves[1:] + halves[:-1]) / 2
    x = np.concatenate(
        [halves, ties, np.nextafter(ties, 0), [65520, 1e300, -np.inf, np.nan, 1e-310]]
    )
    with np.errstate(over="ignore"):
        for source, dtype in [(x, np.float16), (x, F32), (x.astype(F32), ml_dtypes.bfloat16)]:
            got, stderr = through(source, dtype)
            np.testing.assert_array_equal(got.astype(F32), source.astype(dtype).astype(F32))
    got, stderr = through(np.array([-(2**31), 7], np.int32), np.int64)
    assert got.tolist() == [-(2**31), 7] and "input 'x' was converted from i32 to i64" in stderr
    assert through(np.array([]), np.int64)[0].shape == (0,)
    for value, source, dtype in [
        (2**31, "i8", "i4"),
        (-1, "i1", "u8"),
        (2**63, "u8", "i8"),
        (2, "u1", "?"),
    ]:
        assert f"{value} does not fit" in through(np.array([value], source), dtype, status=1)[1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not an .npy file"),
        (b"1.0, 2.0\n", "not an .npy file"),
        (b"PK\3\4 and so on", "such as .npz"),
        (b"\x93NUMPY\x09\0", "version 9 is unknown"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", "header is cut short"),
        (npy("{'descr': '<c8', 'shape': (1,)}"), "elements ('<c8') are not"),
        (npy("{'descr': [('a', '<f4')], 'shape': (1,)}"), "are not booleans"),
        (npy("{'descr': '<f4'}"), "has no shape"),
        (npy("{'descr': '<f4', 'shape': (-1,)}"), "shape is malformed"),
        (npy("{'descr': '<f4', 'shape': (1,"), "shape is malformed"),
        (npy("{'descr': '<f4', 'shape': (" + "1," * 17 + ")}"), "over the limit of 16"),
        (npy("{'descr': '<f4', 'shape': (99999999999999999999, 9)}"), "no possible shape"),
        (npy("{'descr': '<f4', 'shape': (250000000000,)}", b"1234"), "takes 1000000000000 bytes"),
    ],
)
def test_a_bad_npy_file_gets_one_message(through, data, message):
    assert message in through(data, F32, status=1)[1]


def test_a_module_that_declares_a_terabyte_gets_a_message(run_tool, files):
    huge = Port("huge", F32, (1 << 38,))
    for module in [
        handmade.module([], inputs=[huge]),
        handmade.module([handmade.op("RESULT", 0, 0, "cpu", huge.shape)], results=[huge]),
        handmade.module([handmade.op("RESERVE", 0, 1 << 40)], arenas=[0]),
    ]:
        done = run_tool(*files(module), "--benchmark", status=1, timeout=60)
        assert "out of memory: 1.0 TiB are needed, and there are " in done.stderr


def test_an_npy_file_may_come_through_a_pipe_but_not_declare_a_terabyte(run_tool, files):
    def send(data, status):
        reader, writer = os.pipe()
        os.write(writer, data)
        os.close(writer)
        with open(reader) as pipe:
            return run_tool(
                *files(identity(F32)), "--input=x=/dev/stdin", stdin=pipe, status=status
            )

    header = "{{'descr': '<f4', 'shape': ({},)}}".format
    assert send(npy(header(1), np.float32(2).tobytes()), 0).stdout == "y: f32[1]\n2.000000\n"
    assert "cut short" in send(npy(header(2), b"1234"), 1).stderr
    assert "out of memory: 1.0 TiB" in send(npy(header(1 << 38)), 1).stderr


def test_names_never_leave_the_output_folder_or_collide(run_tool, files, tmp_path):
    stems = [
        ("../up", "_._up"),
        ("/abs", "_abs"),
        ("a/b", "a_b-2"),
        ("a_b", "a_b"),
        ("a\\b", "a_b-4"),
        ("a_b-3", "a_b-3"),
        ("..", "_."),
        ("", "_"),
        ("q\"'\n", "q\"'_"),
        ("é=:0 %s", "é=:0 %s"),
        ("n" * 300, "n" * 200),
        ("n" * 301, "n" * 200 + "-2"),
        ("語" * 100, "語" * 66),
    ]
    module = handmade.numbered([name for name, _ in stems], inputs=[Port("x=1", F32, (3,))])
    folder = tmp_path / "some where/out"
    done = run_tool(*files(module, **{"x=1": INPUTS["x"]}), "--output-dir", folder)
    written = {path: np.load(path) for path in folder.parent.rglob("*") if path.is_file()}
    assert written == {folder / f"{stem}.npy": number for number, (_, stem) in enumerate(stems)}
    assert f"result '../up' is in {folder}/_._up.npy" in done.stderr


@pytest.fixture
def old_outputs(tmp_path):
    """A folder from an earlier run, and the flags that write over it."""
    folder = tmp_path / "out"
    folder.mkdir()
    for name in ("trace.json", "a.npy", "b.npy"):
        (folder / name).write_text("old")
    return folder, f"--output-dir={folder}", f"--trace={folder}/trace.json"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.is_fifo()}


@pytest.mark.parametrize(("room", "unwritten"), [(100, "trace.json"), (1000, "b.npy")])
def test_a_full_disk_leaves_all_the_old_files(run_tool, files, old_outputs, room, unwritten):
    folder, *flags = old_outputs
    before = contents(folder)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    module = handmade.numbered("ab", shapes=[(1,), (10_000,)])
    done = run_tool(*files(module), *flags, status=1, preexec_fn=limit)
    assert f"cannot write {folder}/{unwritten}: File too large" in done.stderr
    assert contents(folder) == before


def test_a_full_standard_output_is_an_error(run_tool, files):
    with open("/dev/full", "w") as full:
        done = run_tool(*files(lookup(), **INPUTS), status=1, stdout=full)
    assert "cannot write to standard output: No space left" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_an_interruption_leaves_all_the_old_files(build_dir, files, old_outputs, number):
    folder, *flags = old_outputs
    before = contents(folder)
    os.mkfifo(folder / "c.npy")  # Nobody reads it, so the tool stops there with three drafts made.
    line = [build_dir / "hexir-run", *files(handmade.numbered("abc")), *flags]
    # A shell has its background jobs ignore Ctrl-C.
    tool = subprocess.Popen(line, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    try:
        while len(os.listdir(folder)) < 7 and tool.poll() is None:
            time.sleep(0.01)
        tool.send_signal(number)
        assert tool.wait(60) == -number
    finally:
        tool.kill()
    assert contents(folder) == before


def test_a_replaced_file_keeps_its_mode_and_the_links_to_it(run_tool, files, old_outputs):
    folder, *flags = old_outputs
    (folder / "a.npy").chmod(0o600)
    (folder / "trace.json").rename(folder / "real.json")
    (folder / "trace.json").symlink_to("real.json")
    run_tool(*files(handmade.numbered("ab")), *flags)
    assert set(contents(folder)) == {"a.npy", "b.npy", "real.json", "trace.json"}
    assert (np.load(folder / "a.npy"), (folder / "a.npy").stat().st_mode & 0o777) == (0, 0o600)
    assert "traceEvents" in json.loads((folder / "real.json").read_text())


def test_a_link_to_standard_output_is_written_through(run_tool, files, tmp_path):
    (link := tmp_path / "stdout").symlink_to("/proc/self/fd/1")
    arguments = *files(handmade.numbered([])), "--trace", link
    assert "traceEvents" in json.loads(run_tool(*arguments).stdout)
    with tempfile.TemporaryFile() as nameless:
        run_tool(*arguments, stdout=nameless)
        assert "traceEvents" in json.load(nameless) and link.is_symlink()
    (tmp_path / "log").write_text("earlier\n")
    with open(tmp_path / "log", "a") as log:
        run_tool(*arguments, stdout=log)
    assert (tmp_path / "log").read_text().startswith('earlier\n{"traceEvents"')


def test_benchmark_reports_each_kernel_on_made_up_inputs(run_tool, files):
    arguments = files(lookup(), x=INPUTS["x"])
    done = run_tool(*arguments, "--benchmark", "5", "--threads=1")
    assert done.stderr == "hexir-run: note: made up input 'i': i64[3]\n"
    assert re.match(r"median [\d.]+ ms, .* \(5 runs, 1 threads\)", done.stdout)
    for kernel in ("add", "gather"):
        assert re.search(rf"% +1 +[\d.]+ +cpu +{kernel} +the {kernel}\n", done.stdout)
    *shares, total = map(float, re.findall(r"([\d.]+)%", done.stdout))
    assert "between kernels" in done.stdout and sum(shares) == pytest.approx(total, abs=0.2)
    assert run_tool(*arguments, "--benchmark=1", "--quiet").stderr == ""


def test_a_trace_is_json_whatever_the_names(run_tool, files, tmp_path):
    name = 'a"b\\c\n</script>é'
    code = [handmade.op("RESULT", 0, 0, "cpu", (2,))]
    code += [handmade.op("DISPATCH", "mark", "cpu", name, 42, 1, 1, 1, (0,), ())]
    module = handmade.module(code, results=[Port("y", handmade.F64, (2,))])
    run_tool(*files(module), f"--trace={tmp_path}/trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    run, kernel = (event for event in events if event["ph"] == "X")
    assert (kernel["name"], kernel["args"]) == (
        "mark",
        {"device": "cpu", "flops": 42, "nodes": name},
    )
    assert 0 <= kernel["ts"] <= kernel["ts"] + kernel["dur"] <= run["dur"]


def test_inspect_loads_no_code(run_tool, files):
    images = [handmade.cpu_image("another-machine"), handmade.gpu_image()]
    plans = lookup_plan("cuda", name="cuda=2KiB", peak=2048), lookup_plan(name="cuda=0")
    report = run_tool(*files(lookup(*plans, images=images)), "--inspect").stdout
    for text in [
        "inputs:\n  x: f32[n]\n  i: i64[n]\nresults:\n  y: f32[n]\n",
        "  n: 0 to 1048576\n",
        "  CPU code for another-machine: 2 kernels\n",
        "  PTX for sm_75 or later, needs a driver that knows PTX ISA 6.3: 2 kernels\n",
        "plan cuda=2KiB:\n  cuda: at most 2.0 KiB\n",
        'DISPATCH @gather, cuda, "the gather", 1000, n, 1, 1, [b5, b0, b1], [5, n]\n',
    ]:
        assert text in report
