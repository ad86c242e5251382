"""How `hexir` and `hexir.compile` take their input, and how they refuse it."""

import os
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import TensorProto, helper, numpy_helper

import hexir
from hexir import pipeline
from hexir.cli import compiler, opt, stages
from hexir.options import Budget, Options, Rule

from support.paths import CHECKOUT

DOUBLE = """func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %twice = hexir.add %x, %x : tensor<?x2xf32>
  return %twice : tensor<?x2xf32>
}"""
WEIGHT = np.arange(120, dtype=np.float32).reshape(10, 12)


@pytest.fixture
def model():
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"], "dense[0]")],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 10])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 12])],
        [numpy_helper.from_array(WEIGHT, "w")],
    )
    return helper.make_model(graph)


def test_options_are_read_as_users_spell_them():
    options = Options.parse(
        placement="auto, name:a=b=gpu:01",
        dims={"a": "3", "b": "1..8", "c": (np.int64(2), 2)},
        gpu_chip=["sm_80,sm_90", "sm_80"],
        memory=["gpu=1.5GiB,cpu=2 MB", "cuda=100"],
    )
    assert (options.auto, options.rules) == (True, (Rule("name:a=b", "cuda:1"),))
    assert options.dims == {"a": 3, "b": (1, 8), "c": 2}
    assert options.gpu_chips == ("sm_80", "sm_90")
    assert options.budgets[0] == Budget((("cuda", 3 << 29), ("cpu", 2_000_000)))
    assert list(map(str, options.budgets)) == ["cuda=1536MiB,cpu=2MB", "cuda=100B"]


@pytest.mark.parametrize("flags", ["-emit=mlir", "--emit=mlir", "-emit mlir", "--emit mlir -o -"])
def test_a_flag_takes_one_dash_or_two(flags, hexir_main):
    assert "hexir.relu" in hexir_main(*flags.split()).stdout


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("", 2, "say what to produce"),
        ("-emit=hbx", 2, "unknown stage 'hbx'; did you mean 'hxb'?"),
        ("-emit=hxb -output=x", 2, "-output"),
        ("-emit=hxb -placment=auto", 2, "-placement"),
        ("-emit=hxb -o", 2, "requires an argument"),
        ("-emit=hxb -placement=cuda", 2, "'cuda' is not a rule"),
        (
            "-emit=hxb -placement=linear=cuda",
            2,
            "unknown op 'linear' in the rule 'linear=cuda'; did you mean 'hexir.linear'?",
        ),
        ("-emit=hxb -placement=*=cude", 2, "unknown device 'cude'; did you mean 'cuda'?"),
        ("-emit=hxb -placement=*=cuda:x", 2, "unknown device 'cuda:x'"),
        ("-emit=hxb -placement=*=cpu,auto", 2, "'auto' can only be the first"),
        ("-emit=hxb -placement=name:prodct=cuda", 1, "matches no node; did you mean 'product'?"),
        ("-emit=hxb -gpu-chip=86", 2, "unknown GPU chip '86'"),
        ("-emit=hxb -cpu=avx2", 2, "unknown CPU 'avx2'; the choices are x86-64, x86-64-v2,"),
        ("-emit=hxb -precision=fp16", 2, "did you mean 'f16'?"),
        ("-emit=hxb -memory=2GiB", 2, "write one as in cuda=2GiB"),
        ("-emit=hxb -memory=cuda=2G", 2, "'2G' is not a size"),
        ("-emit=hxb -dim=n=8..1", 2, "the dimension 'n' needs a size"),
        ("-emit=hxb -dim=n=8", 1, "no input has a dimension 'n'"),
        ("-emit=hxb -input=x=x.npy", 2, "goes with -emit=jit, -emit=costs or"),
        ("-emit=hxb missing.onnx", 1, "cannot read missing.onnx: No such file"),
        ("-emit=hxb .", 1, "cannot read .: it is a directory"),
        ("-emit=mlir -o no/such/folder.mlir", 1, "cannot write no/such/folder.mlir"),
        ("-emit=mlir -o /dev/full", 1, "No space left"),
    ],
)
def test_a_mistake_gets_one_message_and_no_file(flags, status, message, hexir_main, tmp_path):
    done = hexir_main(*flags.split(), status=status)
    (line,) = done.stderr.splitlines()
    assert line.startswith("hexir: error: ") and message in line
    assert (done.stdout, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.parametrize("stage", compiler.STAGES)
def test_rules_are_checked_at_every_stage(stage, hexir_main):
    flags = ["-", f"-emit={stage}", "-placement=name:nothing*=cuda"]
    assert "matches no node" in hexir_main(*flags, input=DOUBLE, status=1).stderr


@pytest.mark.parametrize(
    ("flag", "subject"),
    [
        ("-placement=hexir.conv=cuda", "the rule 'hexir.conv=cuda'"),
        ("-precision=f16", "the precision f16"),
        ("-weights=*=streamed", "-weights"),
        ("-memory=cuda=1GiB", "the budget cuda=1GiB"),
    ],
)
def test_a_flag_with_no_effect_is_a_warning(flag, subject, hexir_main):
    done = hexir_main("-emit=mlir-hetero", "-placement=*=cpu", flag)
    assert done.stderr.startswith(f"hexir: warning: {subject} has no effect")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "there is no function"),
        (b"\0\1\2", "is neither an ONNX model nor MLIR text"),
        (b"\x08\x07\x12", "cut off or damaged"),
        (
            DOUBLE.replace("add %x, %x", 'add %x, %x {device = "tpu"}').encode(),
            ":2:12: hexir.add: unknown device 'tpu'",
        ),
    ],
)
def test_a_failure_keeps_the_old_output(content, message, hexir_main, tmp_path):
    (tmp_path / "input").write_bytes(content)
    (tmp_path / "out.hxb").write_text("old")
    assert message in hexir_main("input", "-emit=hxb", status=1).stderr
    assert (tmp_path / "out.hxb").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_printed_model_reads_its_weights_back(hexir_main, model, tmp_path):
    onnx.save(model, tmp_path / "a model.txt", format="protobuf")
    hexir_main("a model.txt", "-emit=mlir", "-dim=batch=1..4", "-o", "graph.onnx")
    assert (tmp_path / "graph.onnx").stat().st_size < WEIGHT.nbytes * 2
    np.save(tmp_path / "x.npy", np.eye(10, dtype=np.float32)[3:4])
    flags = ["graph.onnx", "-emit=jit", "-input=x=x.npy", "-placement=name:dense[0]=cpu"]
    printed = hexir_main(*flags).stdout.splitlines()
    assert printed == ["y: f32[1, 12]", " ".join(f"{n}.000000" for n in range(36, 48))]
    (tmp_path / "a model.txt").unlink()
    assert "a model.txt" in hexir_main(*flags, status=1).stderr


def test_jit_prints_what_hexir_run_does(hexir_main, hexir_run, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(1200, dtype=np.float32).reshape(600, 2))
    hexir_main("-", "-emit=hxb", "-cpu=native", input=DOUBLE)
    printed = hexir_main("-", "-emit=jit", "-input=arg0=x.npy", input=DOUBLE).stdout
    assert printed == hexir_run("out.hxb", "--input=arg0=x.npy").stdout
    assert "missing input 'arg0'" in hexir_main("-", "-emit=jit", input=DOUBLE, status=1).stderr


@pytest.mark.parametrize(
    ("element", "saved_as"), [("bf16", ml_dtypes.bfloat16), ("f32", ">f8"), ("i64", "int32")]
)
def test_jit_reads_the_files_that_hexir_run_does(
    element, saved_as, hexir_main, hexir_run, tmp_path
):
    np.save(tmp_path / "x.npy", np.asfortranarray(np.array([[1, 2], [3, 4]]).astype(saved_as)))
    source = DOUBLE.replace("f32", element)
    hexir_main("-", "-emit=hxb", "-cpu=native", input=source)
    printed = hexir_main("-", "-emit=jit", "-input=arg0=x.npy", input=source).stdout
    assert list(map(float, printed.split()[-4:])) == [2, 4, 6, 8]
    assert printed == hexir_run("out.hxb", "--input=arg0=x.npy").stdout


def test_the_same_input_gives_the_same_bytes(hexir_cli, tmp_path):
    flags = ["-emit=hxb", "-o", "-", "-cpu=native", "-placement=auto,hexir.add=cuda"]
    modules = []
    for seed, name in enumerate(["one.mlir", "other.mlir"]):
        (tmp_path / name).write_text(DOUBLE)
        env = {**os.environ, "PYTHONHASHSEED": str(seed)}
        modules.append(hexir_cli(tmp_path / name, *flags, text=False, env=env).stdout)
    assert modules[0] == modules[1] != b""


def test_compile_takes_a_proto_a_path_and_text(model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx")
    x = np.eye(10, dtype=np.float32)[:2]
    for source in (model, tmp_path / "model.onnx", str(tmp_path / "model.onnx")):
        module = hexir.compile(source, dims={"batch": (1, 2)}, cpu="native", threads=1)
        np.testing.assert_array_equal(module.run({"x": x})["y"], WEIGHT[:2])
    doubled = hexir.compile(DOUBLE, cpu="native").run({"arg0": x[:, :2]})
    np.testing.assert_array_equal(doubled["result0"], [[2, 0], [0, 2]])


@pytest.mark.parametrize(
    ("source", "keywords"),
    [
        (42, {}),
        ("missing.onnx", {}),
        ("\x08\0", {}),
        (DOUBLE, {"placement": 1}),
        (DOUBLE, {"dims": [1]}),
        (DOUBLE, {"dims": {"arg0:0": 1.5}}),
        (DOUBLE, {"memory": 1 << 30}),
        (DOUBLE, {"costs": 1}),
    ],
)
def test_every_error_of_compile_is_a_hexir_error(source, keywords):
    with pytest.raises(hexir.HexirError):
        hexir.compile(source, **keywords)


def test_loading_imports_no_mlir(hexir_main):
    hexir_main("-", "-emit=hxb", "-cpu=native", input=DOUBLE)
    script = "import sys, hexir; hexir.load('out.hxb'); print({'mlir', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_versions_agree(hexir_main, hexir_run):
    assert hexir_main("--version").stdout == f"hexir {hexir.__version__}\n"
    assert hexir_run("--version").stdout.split()[1] == hexir.__version__
    assert f'\nversion = "{hexir.__version__}"' in (CHECKOUT / "pyproject.toml").read_text()


def test_each_pass_and_each_stage_has_a_lit_test():
    suite = CHECKOUT / "test" / "lit"
    assert set(pipeline.named_passes(Options())) <= {p.stem for p in (suite / "passes").iterdir()}
    assert set(compiler.STAGES) <= {path.stem for path in (suite / "stages").iterdir()}
    assert {*stages.TEXT_STAGES, "hxb", "jit", "costs"} == set(compiler.STAGES)


@pytest.mark.parametrize("command", [compiler.command, opt.command], ids=lambda x: x.name)
def test_help_explains_each_flag_and_version_names_the_program(command):
    for flag in ("-h", "-help", "--help"):
        done = CliRunner().invoke(command, [flag])
        assert (done.exit_code, done.stderr) == (0, "")
        assert done.stdout.startswith(f"Usage: {command.name} ")
    assert all(option.help and option.opts[0] in done.stdout for option in command.params[1:])
    assert CliRunner().invoke(command, ["--version"]).stdout.split() == [
        command.name,
        hexir.__version__,
    ]


def test_the_examples_in_the_help_work(hexir_main, model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.ones((1, 10), np.float32))
    examples = re.findall(r"^ +hexir (model.*)", hexir_main("--help").stdout, re.MULTILINE)
    assert len(examples) == 3
    for example in examples:
        hexir_main(*example.split())


def test_paths_with_spaces_accents_and_stray_bytes(hexir_main, hexir_run, model, tmp_path):
    folder = tmp_path / os.fsdecode("un modèle".encode() + b"\xff")
    folder.mkdir()
    (folder / "a b.onnx").write_bytes(model.SerializeToString())
    np.save(folder / "x=.npy", np.eye(10, dtype=np.float32)[:1])
    hexir_main(folder / "a b.onnx", "-emit=hxb", "-cpu=native", "-o", folder / "a b.hxb")
    (text := folder / f"{folder.name}.mlir").write_text(DOUBLE)
    assert "un modèle" in hexir_main(text, "-emit=report").stdout
    printed = hexir_main(folder / "a b.onnx", "-emit=jit", f"-input=x={folder}/x=.npy").stdout
    assert printed.split()[-12:] == [f"{n}.000000" for n in range(12)]
    assert hexir_run(folder / "a b.hxb", f"--input=x={folder}/x=.npy").stdout == printed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"NUMPY", b"ZIPPY"),
        (b"(3, 2), }            ", b"(500000000000, 2), } "),
        (b"(3, 2)", b"(4, 2)"),
        (b"(3, 2)", b"(3, 2("),
        (b"'<f4'", b"'|O' "),
        (b"'descr'", b"[1,2,3]"),
    ],
)
def test_a_damaged_input_file_gets_a_message(old, new, hexir_main, tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones((3, 2), np.float32))
    path.write_bytes(path.read_bytes().replace(old, new))
    done = hexir_main("-", "-emit=jit", "-input=arg0=x.npy", input=DOUBLE, status=1)
    assert done.stderr.startswith("hexir: error: x.npy is not a whole .npy file")
