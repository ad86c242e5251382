"""What happens to a loaded module when its file changes, on each device."""

import os
import pickle
import shutil

import numpy as np
import onnx.parser
import pytest

import hexir

MAPPED, READ = 1 << 17, 1 << 8  # Weights enough for the file to be mapped, and too few.
INDICES = np.array([0, 7, 255])
LOOKUP = """
<ir_version: 8, opset_import: ["": 17]>
lookup (int64[3] i) => (float[3] y) { y = Gather(table, i) }
"""


@pytest.fixture
def save(device, tmp_path):
    """`save(size, first)` gives the file of a module that adds `first` to its indices."""

    def compile_and_save(size, first):
        model, table = onnx.parser.parse_model(LOOKUP), np.arange(first, first + size, dtype="f4")
        model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
        path = tmp_path / f"{size} from {first}.hxb"
        hexir.compile(model, cpu="native", placement=f"*={device}", device=device).save(path)
        return path

    return compile_and_save


def added(module):
    (first,) = set(module.run({"i": INDICES})["y"] - INDICES)
    return first


def test_a_file_overwritten_in_place_is_an_error(save, device, tmp_path):
    old, twin, path = save(MAPPED, 1), save(MAPPED, 2), tmp_path / "live.hxb"
    assert old.stat().st_size == twin.stat().st_size

    def copy_and_keep_the_time():
        before = path.stat()
        shutil.copyfile(twin, path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def change_one_weight():
        with path.open("r+b") as file:
            file.seek(path.stat().st_size // 2)
            file.write(b"oops")

    for overwrite in [
        lambda: shutil.copyfile(twin, path),
        lambda: path.write_bytes(twin.read_bytes() * 2),
        lambda: os.truncate(path, 5000),
        lambda: os.truncate(path, 0),
        copy_and_keep_the_time,
        change_one_weight,
    ]:
        shutil.copyfile(old, path)
        warm, cold = (hexir.load(path, device=device) for _ in range(2))
        assert added(warm) == 1
        overwrite()
        for module in (warm, cold):
            with pytest.raises(hexir.HexirError, match=r"overwritten.*load it again.*live\.hxb"):
                added(module)
        for read in (lambda module: module.save(tmp_path / "saved.hxb"), pickle.dumps):
            with pytest.raises(hexir.HexirError, match="overwritten"):
                read(warm)
        assert not (tmp_path / "saved.hxb").exists()
        assert hexir.host.entry.Entry(warm._handle, 0).inputs == warm.inputs


def test_other_changes_to_the_file_do_no_harm(save, device, tmp_path):
    path, link, moved = save(MAPPED, 1), tmp_path / "link", tmp_path / "moved"
    module, contents = hexir.load(path, device=device), path.read_bytes()
    for change in [
        path.touch,
        lambda: path.write_bytes(contents),
        lambda: path.chmod(0o400),
        lambda: os.link(path, link),
        lambda: link.rename(moved),
        lambda: save(READ, 2).replace(path),
        moved.unlink,
    ]:
        change()
        assert added(module) == 1
    module.save(path)
    assert path.read_bytes() == contents


@pytest.mark.parametrize("device", ["cpu"])
def test_only_a_large_module_holds_on_to_its_file(save):
    def is_open(path):
        return any(os.path.realpath(fd) == str(path) for fd in os.scandir("/proc/self/fd"))

    small, large = save(READ, 1), save(MAPPED, 2)
    modules = [hexir.load(small), hexir.load(large)]
    assert (is_open(small), is_open(large)) == (False, True)
    shutil.copyfile(large, small)
    assert list(map(added, modules)) == [1, 2]
    modules.clear()
    assert not is_open(large)
