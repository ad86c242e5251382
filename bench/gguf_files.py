"""Writes GGUF files, since llama.cpp's own converter is not on PyPI. The tests use it too."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  It lets safetensors give bf16 to NumPy.
import numpy as np
from safetensors import safe_open


def convert(
    folder: Path, path: Path, kind: str = "F16", extra: Mapping[str, Any] | None = None
) -> None:
    """From a folder of transformers. Matrices get the type `kind`. `extra` has keys and tensors."""
    config = json.loads((folder / "config.json").read_text())
    family = config["model_type"].replace("mistral", "llama")
    writer = gguf.GGUFWriter(path, family, use_temp_file=True)
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base((config.get("rope_parameters") or config)["rope_theta"])
    _add_tokenizer(writer, folder)
    for key, value in (extra or {}).items():
        if isinstance(value, np.ndarray):
            writer.add_tensor(key, value)
        else:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], config["num_hidden_layers"])
    for shard in sorted(folder.glob("*.safetensors")):
        with safe_open(shard, "numpy") as file:
            for name in file.offset_keys():
                array = file.get_tensor(name).astype(np.float32)
                if family == "llama" and name.split(".")[-2] in ("q_proj", "k_proj"):
                    # llama.cpp rotates neighbouring rows, where transformers pairs the halves.
                    rows = np.arange(len(array)).reshape(-1, 2, head_size // 2)
                    array = array[rows.transpose(0, 2, 1).ravel()]
                stored = gguf.GGMLQuantizationType[kind if array.ndim == 2 else "F32"]
                short = names.get_name(name, try_suffixes=(".weight", ".bias"))
                writer.add_tensor(short, gguf.quantize(array, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    """Only SmolLM2's kind, or none."""
    if not (folder / "tokenizer.json").exists():
        writer.add_tokenizer_model("none")
        return
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=len(tokens)).add_to_gguf(writer)


def requantize(source: Path, path: Path, mixture: str) -> None:
    """As llama.cpp does it, which keeps more bits in some tensors. `mixture` is such as Q4_K_M."""
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = gguf.LlamaFileType[f"MOSTLY_{mixture}"]
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), settings):
        raise RuntimeError(f"llama.cpp could not quantise {source}")
