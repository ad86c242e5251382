"""The language models that `language.py` measures: their folders, GGUF files and f32 logits."""

import json
from pathlib import Path
from typing import Any

import gguf_files
import ml_dtypes
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import save_file

PUBLISHED = {
    "smol135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smol360M": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
RANDOM = "random1B"
# The sizes of Llama 3.2 1B, which make 1.24 billion parameters.
_RANDOM_CONFIG: dict[str, Any] = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "tie_word_embeddings": True,
}
_PASSAGE = 256


def folder_of(name: str, models: Path) -> Path:
    if name in PUBLISHED:
        return Path(snapshot_download(PUBLISHED[name], allow_patterns=["*.json", "*.safetensors"]))
    if not (models / name / "config.json").exists():
        _write_random(models / name)
    return models / name


def gguf_of(name: str, kind: str, models: Path) -> Path:
    path, draft = models / f"{name}-{kind}.gguf", models / f"{name}-{kind}.draft"
    if not path.exists():
        if kind == "f16":
            gguf_files.convert(folder_of(name, models), draft)
        else:
            gguf_files.requantize(gguf_of(name, "f16", models), draft, kind.upper())
        draft.rename(path)
    return path


def save_reference(folder: Path, text: str, count: int, path: Path) -> list[Any]:
    """Gives passages from all over the text, and saves f32 logits for the second half of each."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokens = np.array(AutoTokenizer.from_pretrained(folder)(text, verbose=False).input_ids)
    if len(tokens) < _PASSAGE:
        raise SystemExit(f"the text must have at least {_PASSAGE} tokens")
    starts = np.linspace(0, len(tokens) - _PASSAGE, count, dtype=int)
    passages = [tokens[start : start + _PASSAGE] for start in starts]
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        runs = (model(torch.tensor(p[None]), logits_to_keep=_PASSAGE // 2) for p in passages)
        np.save(path, np.concatenate([run.logits.numpy() for run in runs]))
    return passages


def _write_random(folder: Path) -> None:
    config, random = _RANDOM_CONFIG, np.random.default_rng(0)
    width, inner = config["hidden_size"], config["intermediate_size"]
    kv_width = config["num_key_value_heads"] * config["head_dim"]
    layer = {
        **dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (width,)),
        **dict.fromkeys(("self_attn.q_proj", "self_attn.o_proj"), (width, width)),
        **dict.fromkeys(("self_attn.k_proj", "self_attn.v_proj"), (kv_width, width)),
        **dict.fromkeys(("mlp.gate_proj", "mlp.up_proj"), (inner, width)),
        "mlp.down_proj": (width, inner),
    }
    shards = [{"embed_tokens": (config["vocab_size"], width), "norm": (width,)}]
    for index in range(config["num_hidden_layers"]):
        shards.append({f"layers.{index}.{name}": shape for name, shape in layer.items()})

    def weights(shape: tuple[int, ...]) -> Any:
        values = random.standard_normal(shape, np.float32) * 0.02 + (len(shape) == 1)
        return values.astype(ml_dtypes.bfloat16)

    folder.mkdir(parents=True, exist_ok=True)
    files = {}
    for number, shapes in enumerate(shards):
        tensors = {f"model.{name}.weight": weights(shape) for name, shape in shapes.items()}
        save_file(tensors, folder / f"{number}.safetensors")
        files |= dict.fromkeys(tensors, f"{number}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "config.json").write_text(json.dumps(config))
