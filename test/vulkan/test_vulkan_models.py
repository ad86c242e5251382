"""Real models wholly on Vulkan, against ONNX Runtime."""

import json

import onnxruntime
import pytest

import hexir

from conformance.tolerances import assert_close
from support.real_inputs import photograph, sentences
from support.vulkan import disassemble

pytestmark = pytest.mark.models


def check_model(path, inputs, **options):
    module = hexir.compile(path, placement="*=vulkan", device="vulkan", cpu="native", **options)
    (found,) = module.run(inputs).values()
    assert_close(found, onnxruntime.InferenceSession(path).run(None, inputs)[0], 1e-4)


def test_minilm_with_dynamic_shapes(vulkan, model_path):
    check_model(model_path("minilm"), sentences(2, 21))


def test_resnet50(vulkan, model_path):
    check_model(model_path("resnet50"), photograph())


def test_resnet50_in_textures(vulkan, model_path):
    check_model(model_path("resnet50"), photograph(), storage="*=texture2d")
    convolutions = [image for image in vulkan if image.entries[0].kernel.startswith("conv")]
    assert convolutions
    assert all("OpImageRead" in disassemble(image) for image in convolutions)


def test_resnet50s_textures_share_their_memory(hexir_cli, model_path, tmp_path):
    flags = ["-placement=*=vulkan", "-storage=*=texture2d", "-emit=placement"]
    hexir_cli(model_path("resnet50"), *flags, "-o", tmp_path / "plan.json")
    textures = json.loads((tmp_path / "plan.json").read_text())["textures"]["vulkan"]
    assert 0 < textures["planned_bytes"] <= textures["bytes"] / 2
