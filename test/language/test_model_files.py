"""Reading language models: what is refused, what is damaged, and what the hub is asked for."""

import fnmatch
import json
import shutil
import sys
from unittest import mock

import gguf
import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file
from tiny_models import TEMPLATE, logits_of, random_tensors, write_folder

import hexir
from bench.gguf_files import convert
from hexir.frontend import detect

UP = "model.layers.0.mlp.up_proj.weight"


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "model")


@pytest.fixture
def read(ir_context):
    return lambda path, **dims: detect.read_file(path, dims)


@pytest.fixture
def refused(read):
    def check(path, words, **dims):
        with pytest.raises(hexir.HexirError, match=words):
            read(path, **dims)

    return check


def as_gguf(folder, kind="F16", extra=None):
    byte_merges = {"tokenizer.ggml.merges": ["a b"]}  # GGUF has no empty lists.
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["model"]["vocab"]["ab"] = tokenizer["model"]["vocab"].pop("~")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    convert(folder, folder.with_suffix(".gguf"), kind, byte_merges | (extra or {}))
    return folder.with_suffix(".gguf")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"model_type": "gemma2"}, "model_type = 'gemma2' is not supported.*'qwen3'"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "SequenceClassification"),
        ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "'auto_map' names code"),
        ({"hidden_act": "gelu"}, "hidden_act = 'gelu'"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "rope_type = 'yarn'"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ({"layer_types": ["linear_attention"]}, "layer_types"),
        ({"hidden_size": "32"}, "'hidden_size' must be an integer"),
        ({"use_sliding_window": "false"}, "use_sliding_window = 'false'"),
        ({"eos_token_id": [2, "3"]}, "'eos_token_id' must be an integer"),
        ({"vocab_size": None}, "'vocab_size' is missing"),
        ({"num_key_value_heads": 3}, "2 query heads cannot share 3"),
        ({"intermediate_size": 65}, r"gate_proj.weight' has the shape \[64, 32\].*\[65, 32\]"),
        ({"num_hidden_layers": 2}, "'model.layers.1.input_layernorm.weight' is missing"),
        ({"attention_bias": True}, "q_proj.bias' is missing"),
    ],
)
def test_a_config_is_refused_by_its_key(keys, words, refused, tmp_path):
    refused(write_folder(tmp_path, **keys), words)


def test_a_tensor_is_refused_by_name(refused, tmp_path):
    tensors = random_tensors()
    refused(write_folder(tmp_path, tensors | {"extra.bias": tensors[UP]}), "no use.*'extra.bias'")
    refused(write_folder(tmp_path, tensors | {UP: tensors[UP].astype("i1")}), "up_proj.*type I8")
    del tensors["lm_head.weight"]
    refused(write_folder(tmp_path, tensors), "'lm_head.weight' is missing")


@pytest.mark.parametrize(
    ("kind", "extra", "words"),
    [
        ("MXFP4", {}, "has the type MXFP4.*Q4_0"),
        ("F16", {"general.architecture": "mamba"}, "general.architecture = 'mamba'"),
        ("F16", {"llama.expert_count": 8}, "'llama.expert_count' is not supported"),
        ("F16", {"llama.rope.scaling.type": "yarn"}, "type = 'yarn'"),
        ("F16", {"llama.rope.dimension_count": 8}, "dimension_count = 8"),
        ("F16", {"blk.0.other.weight": np.ones(3, "f4")}, "no use.*'blk.0.other.weight'"),
    ],
)
def test_gguf_is_refused_by_name(kind, extra, words, folder, refused):
    refused(as_gguf(folder, kind, extra), words)


def test_a_file_that_is_cut_off_says_so(folder, refused):
    single = as_gguf(folder)
    names = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    for source, file in [(single, single), *((folder, folder / name) for name in names)]:
        whole = file.read_bytes()
        for size in (0, 5, 30, len(whole) // 50, len(whole) // 2, len(whole) - 1):
            file.write_bytes(whole[:size])
            refused(source, "damaged")
        file.write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
        refused(source, "pointer")
        file.write_bytes(whole)
    (folder / "chat_template.jinja").touch()
    refused(folder, "chat_template.jinja is cut off")


@pytest.mark.filterwarnings("ignore::hexir.HexirWarning")
def test_a_damaged_gguf_header_gives_no_other_exception(folder, read):
    path, random, refusals = as_gguf(folder), np.random.default_rng(0), 0
    whole, start = path.read_bytes(), gguf.GGUFReader(path).data_offset
    for place in [*random.integers(0, 700, 40), *random.integers(start - 1100, start, 40)]:
        path.write_bytes(whole[:place] + random.bytes(1) + whole[place + 1 :])
        try:
            read(path)
        except hexir.HexirError:
            refusals += 1
    assert refusals > 40


def test_other_files_get_advice(folder, refused):
    refused(folder.parent, "directory with no config.json")
    refused(folder / "model.safetensors", "name the folder")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    refused(folder, "never pickles")
    index = {"weight_map": {UP: "../other.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    refused(folder, "not a safetensors file beside it")


def test_files_as_windows_saves_them_give_the_same(folder, read):
    clean = read(folder).metadata
    for encoding in ("utf-8-sig", "utf-16"):
        write_folder(folder, template=None)
        (folder / "chat_template.jinja").write_text(TEMPLATE)
        for file in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
            file.write_text(file.read_text(), encoding, newline="\r\n")
        assert read(folder).metadata == clean


def test_a_split_gguf_is_read_from_any_part(folder, read, refused, monkeypatch):
    writer = gguf.GGUFWriter
    monkeypatch.setattr(gguf, "GGUFWriter", lambda *a, **_: writer(*a, split_max_tensors=7))
    as_gguf(folder)
    first, second = sorted(folder.parent.glob("*.gguf"))
    assert read(second).metadata["chat_template"] == TEMPLATE.encode()
    second.unlink()
    refused(first, "cannot read .*00002-of-00002.gguf")


def test_the_context(folder, read, refused):
    assert read(folder).bounds["past"] == (0, 2048)
    with pytest.warns(hexir.HexirWarning, match="made for a context of 2048"):
        assert read(folder, context=5000).bounds["past"] == (0, 5000)
    assert read(write_folder(folder, max_position_embeddings=9000)).bounds["past"] == (0, 4096)
    refused(folder, "one positive number", context=(1, 8))
    refused(folder, "has the dimension 'context', not 'contxt'", contxt=8)


@pytest.mark.parametrize("absent", [None, "lm_head.weight", "model.embed_tokens.weight"])
def test_a_tied_embedding_is_one_tensor(absent, read, tmp_path):
    tensors = random_tensors()
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"]
    tensors.pop(absent, None)
    program = read(write_folder(tmp_path, tensors, tie_word_embeddings=True))
    shapes = [node.result.shape for node in program.main.walk() if node.op.name == "hexir.weight"]
    assert shapes.count((32, 258)) == 1


def test_the_last_mlp_is_computed_for_one_token(folder, hexir_main):
    lines = hexir_main(folder, "-emit=mlir-hetero").stdout.splitlines()
    (down,) = (line for line in lines if "hexir.linear" in line and "mlp.down_proj" in line)
    assert "-> tensor<1x32xf32>" in down


def test_a_model_with_no_tokenizer_takes_ids(folder, tiny, hexir_main):
    (folder / "tokenizer.json").unlink()
    hexir_main(folder, "-o", "bare.hxb", "-cpu=native")
    session = hexir.load("bare.hxb").session()
    assert np.array_equal(logits_of(session, [1, 2]), logits_of(tiny.session(), [1, 2]))
    with pytest.raises(hexir.HexirError, match="has no tokenizer"):
        hexir.generate(session, "Hello")


def test_a_missing_extra_is_named(folder, refused):
    with mock.patch.dict(sys.modules, gguf=None):
        for name in [name for name in sys.modules if name.startswith("hexir.frontend.language.")]:
            del sys.modules[name]
        refused(folder, r'needs the package gguf; run pip install "hexir\[text\]"')


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """Serves `folder` as each repository, and gives the folder that downloads go to."""
    cache = tmp_path / "cache"
    cache.mkdir()

    def download(repository, allow_patterns, tqdm_class):
        for pattern in allow_patterns:
            for name in fnmatch.filter(listing(repository), pattern):
                shutil.copy(folder / name, cache)
        return cache

    def listing(repository):
        return [file.name for file in folder.iterdir()]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", listing)
    return cache


def test_the_hub_is_asked_only_for_what_is_read(folder, hub, hexir_main):
    needed = {file.name for file in folder.iterdir()}
    as_gguf(folder).rename(folder / "q[8].gguf")
    save_file(random_tensors(), folder / "consolidated.safetensors")
    hexir_main("hf:owner/name/q[8].gguf", "-emit=mlir")
    assert [file.name for file in hub.iterdir()] == ["q[8].gguf"]
    hexir_main("hf:owner/name", "-emit=mlir")
    assert {file.name for file in hub.iterdir()} == {*needed, "q[8].gguf"}


def test_the_hub_explains_what_is_wrong(folder, hub, hexir_main, monkeypatch):
    def complaint(address):
        return hexir_main(address, "-o", "m.hxb", status=1).stderr

    as_gguf(folder).rename(folder / "q8.gguf")
    assert "hf:OWNER/NAME[/FILE]" in complaint("hf:name")
    assert "no such file; name one of its GGUF files: 'q8.gguf'" in complaint("hf:a/b/q4.gguf")
    write_folder(folder, model_type="gpt2")
    assert "hf:a/b: model_type = 'gpt2'" in complaint("hf:a/b")
    assert not (hub / "model.safetensors").exists()

    errors, response = huggingface_hub.errors, mock.Mock(headers={})
    for error, words in [
        (errors.GatedRepoError("", response=response), "accept its terms"),
        (errors.RepositoryNotFoundError("", response=response), "no such repository"),
        (errors.LocalEntryNotFoundError("no connection"), "cannot download it: no connection"),
    ]:
        monkeypatch.setattr(huggingface_hub, "snapshot_download", mock.Mock(side_effect=error))
        assert words in complaint("hf:a/b")
