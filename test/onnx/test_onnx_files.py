"""Model files, their look-alikes, and weights in side files."""

import contextlib
import io
import pickle
import random
import resource
import zipfile
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from operator_cases import CASES

import hexir
from hexir import HexirError
from hexir.dialect.verifier import verify
from hexir.frontend.detect import read_bytes
from hexir.frontend.onnx.model_file import parse_model, read_model

from support.onnx_models import numpy_meaning, parse

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90387606\n"
WEIGHTS = np.arange(300, dtype=np.float32)
X = {"x": np.ones(300, np.float32)}


def adding_weights():
    return parse("(float[300] x) => (y) { y = Add(x, w) }", w=WEIGHTS)


def checkpoint():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return content.getvalue()


@pytest.fixture
def model(tmp_path):
    """A model whose weights are in weights.bin, beside it."""
    path = tmp_path / "folder" / "model.onnx"
    path.parent.mkdir()
    onnx.save(adding_weights(), path, save_as_external_data=True, location="weights.bin")
    return path


def point_at(model, **fields):
    proto = onnx.load(model, load_external_data=False)
    for entry in proto.graph.initializer[0].external_data:
        entry.value = fields.get(entry.key, entry.value)
    model.write_bytes(proto.SerializeToString())


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (LFS_POINTER, "a Git LFS pointer"),
        (checkpoint(), "a PyTorch checkpoint"),
        (pickle.dumps({"weight": [1.0]}, 2), "PyTorch checkpoint"),
        (b'\x10\0\0\0\0\0\0\0{"w":{"dtype":1}}', "a safetensors file"),
        (b"<!DOCTYPE html>\n<html>", "a web page"),
        (adding_weights().SerializeToString()[:700], "cut off"),
        (
            onnx.ModelProto(ir_version=10, graph=adding_weights().graph).SerializeToString(),
            "cut off",
        ),
    ],
    ids=["pointer", "checkpoint", "pickle", "safetensors", "page", "cut inside", "cut between"],
)
def test_a_file_that_is_no_model_is_named_as_what_it_is(tmp_path, content, what):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(HexirError, match=f"model.onnx is .*{what}"):
        hexir.compile(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("start", "what"),
    [
        (b"GGUF", "cut off or damaged"),
        (b"\x08\x0a", "over 2 GiB"),
        (b"", "neither an ONNX model nor"),
    ],
)
def test_a_huge_file_that_is_no_model_is_not_read(tmp_path, start, what):
    with (tmp_path / "model.onnx").open("wb") as sparse_file:
        sparse_file.write(start)
        sparse_file.truncate(1 << 40)
    with pytest.raises(HexirError, match=f"model.onnx is {what}"):
        hexir.compile(tmp_path / "model.onnx")


def test_a_model_cut_anywhere_is_refused(ir_context):
    model = parse("(float[2] x) => (y) { y = Add(x, w) }", w=WEIGHTS[:2])
    del model.opset_import[1:]
    content = model.SerializeToString()
    for length in range(len(content)):
        with pytest.raises(HexirError):
            read_bytes(content[:length], "cut", {})


@pytest.mark.parametrize("name", sorted(CASES)[::4])
def test_a_model_with_a_wrong_byte_is_read_or_refused(ir_context, name):
    choose, whole = random.Random(name), CASES[name].SerializeToString()
    for _ in range(12):
        content = bytearray(whole)
        content[choose.randrange(min(len(whole), 600))] = choose.choice([0, 1, 127, 255])
        with contextlib.suppress(HexirError):
            program = read_bytes(bytes(content), "damaged", {})
            try:
                verify(program)
            except HexirError as error:
                pytest.fail(f"the importer built an invalid program: {error}")


def test_external_weights_are_found_from_another_folder(model, monkeypatch):
    monkeypatch.chdir(model.parent.parent)
    result = hexir.compile("folder/model.onnx", cpu="native").run(X)
    np.testing.assert_array_equal(result["y"], WEIGHTS + 1)


def cached(model, cache, targets):
    """The model in Hugging Face's cache. A file with a target is linked on to there."""
    repository = cache / "models--a--b"
    snapshot = repository / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    for name, blob, target in zip(
        ("model.onnx", "weights.bin"), ("7c", "af"), targets, strict=True
    ):
        home = cache / target if target else repository / "blobs" / blob
        home.parent.mkdir(parents=True, exist_ok=True)
        (model.parent / name).rename(home)
        if target:
            (repository / "blobs" / blob).symlink_to(f"../../{target}")
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    return snapshot / "model.onnx"


@pytest.mark.parametrize("model_target", [None, "blobs/0a/0a1b"])
@pytest.mark.parametrize("data_target", [None, "blobs/f3/f3c4"])
def test_the_links_of_hugging_faces_cache_are_followed(model, tmp_path, model_target, data_target):
    path = cached(model, tmp_path / "hub", (model_target, data_target))
    np.testing.assert_array_equal(numpy_meaning(path, X)["y"], WEIGHTS + 1)


@pytest.mark.parametrize("target", ["token", "blobs/private/key", "../other/blobs/f3/f3c4"])
def test_a_link_that_leaves_the_caches_blobs_is_not_followed(model, tmp_path, target):
    with pytest.raises(HexirError, match="outside the model's folder"):
        hexir.compile(cached(model, tmp_path / "hub", ("blobs/0a/0a1b", target)))


def test_there_may_be_more_side_files_than_can_be_open(tmp_path):
    weights = {f"w{i}": WEIGHTS + i for i in range(1100)}
    model = parse(f"() => (y) {{ y = Concat<axis = 0>({', '.join(weights)}) }}", **weights)
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, all_tensors_to_one_file=False)
    assert len(list(tmp_path.iterdir())) == 1101
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        result = hexir.compile(path, cpu="native").run({})
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(result["y"], np.concatenate(list(weights.values())))


@pytest.mark.parametrize("location", ["../outside.bin", "..\\outside.bin", "ABSOLUTE", "link.bin"])
def test_data_outside_the_models_folder_is_not_read(model, tmp_path, location):
    outside = (model.parent / "weights.bin").rename(tmp_path / "outside.bin")
    (model.parent / "link.bin").symlink_to(outside)
    point_at(model, location=location.replace("ABSOLUTE", str(outside)))
    with pytest.raises(HexirError, match=r"tensor 'w' from .*outside the model's folder"):
        hexir.compile(model)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(bytes(1000), "cut off"), (b"", "cut off"), (LFS_POINTER, "Git LFS"), (None, "no such file")],
    ids=["short", "empty", "pointer", "missing"],
)
def test_a_bad_side_file_is_named_with_its_tensor(model, content, cause):
    side = model.parent / "weights.bin"
    side.unlink() if content is None else side.write_bytes(content)
    with pytest.raises(HexirError, match=f"tensor 'w' from 'weights.bin': .*{cause}"):
        hexir.compile(model)


@pytest.mark.parametrize("fields", [{"offset": "-4"}, {"offset": str(2**70)}, {"length": "4"}])
def test_a_bad_range_of_a_side_file_is_refused(model, fields):
    point_at(model, **fields)
    with pytest.raises(HexirError, match="cannot read the tensor 'w'"):
        hexir.compile(model)


def test_a_model_in_memory_has_no_folder_to_read_from(model, monkeypatch):
    monkeypatch.chdir(model.parent)
    with pytest.raises(HexirError, match="the model has no folder"):
        hexir.compile(onnx.load(model, load_external_data=False))


def test_data_that_does_not_fit_its_shape_is_refused():
    model = adding_weights()
    model.graph.initializer[0].raw_data = bytes(100)
    with pytest.raises(HexirError, match="the data of the tensor 'w' does not fit"):
        hexir.compile(model)


def test_weights_beyond_4_gb_are_mapped_and_not_read(tmp_path):
    model = parse("(int64 row) => (y) { y = Gather(table, row) }")
    table = model.graph.initializer.add(name="table", data_type=TensorProto.UINT8, dims=[2**30, 5])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with (tmp_path / "table.bin").open("wb") as sparse_file:
        sparse_file.seek(5 * 2**30 - 5)
        sparse_file.write(bytes([1, 2, 3, 4, 5]))
    result = numpy_meaning(tmp_path / "model.onnx", {"row": np.int64(-1)})
    assert result["y"].tolist() == [1, 2, 3, 4, 5]


def test_emitted_text_refers_to_the_weights_and_reads_back(model, hexir_cli):
    text = hexir_cli(model, "-emit=mlir").stdout
    assert "299" not in text.replace(str(model), "")
    np.testing.assert_array_equal(hexir.compile(text, cpu="native").run(X)["y"], WEIGHTS + 1)
    model.write_bytes(parse("(float x) => (y) { y = Neg(x) }").SerializeToString())
    with pytest.raises(HexirError, match="has no tensor 'w'"):
        hexir.compile(text)
    with pytest.raises(HexirError, match="there is no file"):
        hexir.compile(text.replace(str(model), str(model.parent)))


@pytest.fixture
def large_model(tmp_path):
    """With 1 MiB of weights in the file itself, as `onnx.load` leaves those that were external."""
    table, path = np.arange(1 << 18, dtype=np.float32), tmp_path / "large.onnx"
    proto = parse(
        "(int64[2] i) => (y) { t = Gather(table, i) y = Add(t, w) }", table=table, w=X["x"][:2]
    )
    proto.graph.initializer[0].data_location = TensorProto.DEFAULT
    onnx.save(proto, path)
    return path


def test_large_weights_stay_in_the_models_own_file(large_model, tmp_path):
    assert read_model(large_model).ByteSize() < 1000
    (tmp_path / "elsewhere").mkdir()
    (link := tmp_path / "elsewhere/link.onnx").symlink_to(large_model)
    result = hexir.compile(link, cpu="native").run({"i": np.array([5, -1])})["y"]
    assert result.tolist() == [6, 1 << 18]


def test_a_large_file_is_as_damaged_as_protobuf_finds_it(large_model):
    def outcome(read):
        try:
            proto = read()
        except HexirError as error:
            return str(error)
        return proto.graph.node, [tensor.name for tensor in proto.graph.initializer]

    whole, choose = large_model.read_bytes(), random.Random(0)
    for trial in range(200):
        content, place = bytearray(whole), choose.randrange(-120, 160)
        content[place] = choose.randrange(256)
        content = bytes(content[:place] if trial % 4 == 0 else content)
        large_model.write_bytes(content)
        expected = outcome(partial(parse_model, content, str(large_model)))
        assert outcome(partial(read_model, large_model)) == expected
