"""Runs every example, and every block of Python in the manual."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from support import entry_points, simulator
from support.paths import CHECKOUT

# They need arguments.
TESTED_ELSEWHERE = ("generate_text.py", "transcribe.py")
OPTIONAL = ("torch", "ray", "huggingface_hub", "transformers")


def scripts():
    """A page's blocks make one script, in which each keeps its line number."""
    for path in sorted(CHECKOUT.glob("examples/*.py")):
        if path.name not in TESTED_ELSEWHERE:
            yield path, path.read_text()
    for path in [*CHECKOUT.glob("README.md"), *sorted(CHECKOUT.glob("docs/*.md"))]:
        text, script = path.read_text(), ""
        for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
        if script:
            yield path, script


def case(path, script):
    needs = [
        name for name in OPTIONAL if re.search(rf"^(import|from) {name}\b", script, re.MULTILINE)
    ]
    needs += ["huggingface_hub"] * ('"hf:' in script)
    missing = [name for name in needs if not importlib.util.find_spec(name)]
    if "#version 450" in script and not (shutil.which("glslangValidator") or os.environ.get("CI")):
        missing.append("glslang")
    marks = [pytest.mark.skipif(bool(missing), reason=f"needs {missing}")]
    marks += [pytest.mark.slow] * bool(needs) + [pytest.mark.models] * ("huggingface_hub" in needs)
    return pytest.param(script, marks=marks, id=str(path.relative_to(CHECKOUT)))


def write_model(path):
    """The `model.onnx` that pages may refer to."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        layer (float[batch_size, 4] x) => (float[batch_size, 4] y) {
          product = MatMul(x, w)
          y = Relu(product)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype=np.float32), "w"))
    onnx.save(model, path)


@pytest.mark.parametrize("script", [case(*found) for found in scripts()])
def test_it_runs(script, tmp_path):
    entry_points.declare_in(tmp_path)
    write_model(tmp_path / "model.onnx")
    (tmp_path / "script.py").write_text(script)
    environment = {
        **simulator.environment(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ADDRESS": "local",
    }
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_generate_text_streams_until_the_end_or_the_limit(tmp_path):
    words = ["one", "two", "three", "four", "<|endoftext|>"]
    vocabulary = {
        "type": "WordLevel",
        "vocab": {w: n for n, w in enumerate(words)},
        "unk_token": "one",
    }
    tokenizer = {
        "version": "1.0",
        "model": vocabulary,
        "pre_tokenizer": {"type": "WhitespaceSplit"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    counting = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        counting (int64[1, n] input_ids, int64[1, p] past_key_values) => (logits, present) {
          logits = Gather(next, input_ids)
          present = Concat<axis = 1>(past_key_values, input_ids)
        }""")
    counting.graph.initializer.append(
        onnx.numpy_helper.from_array(np.eye(5, k=1, dtype="f4"), "next")
    )
    onnx.save(counting, tmp_path / "m.onnx")

    def run(*arguments):
        script = [
            sys.executable,
            CHECKOUT / "examples/generate_text.py",
            "--tokenizer=tokenizer.json",
        ]
        done = subprocess.run([*script, *arguments], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    assert run("m.onnx", "four one") == (0, "four one two three four\n")
    assert run("m.onnx", "one", "--tokens=1") == (0, "one two\n")
    assert run("absent.onnx", "one") == (
        1,
        "generate_text.py: error: cannot read absent.onnx: No such file or directory\n",
    )


def test_each_link_in_the_manual_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    broken = []
    for page in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_architecture_page_shows_real_output(build_dir, tmp_path):
    """Each line under a command is in its output, in that order."""
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    text = (CHECKOUT / "docs/architecture.md").read_text()
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    excerpts = blocks.split("$ ")[1:]
    assert len(excerpts) > 5
    for command, *lines in map(str.splitlines, excerpts):
        program, *arguments = shlex.split(command)
        printed = subprocess.check_output(
            [build_dir / program, *arguments], cwd=tmp_path, text=True
        )
        remaining = (" ".join(line.split()) for line in printed.splitlines())
        for line in lines:
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
            assert any(re.fullmatch(pattern, found) for found in remaining), (command, line)
