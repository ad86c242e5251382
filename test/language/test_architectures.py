"""Small random models of each architecture, at odd sizes, against transformers."""

import gguf
import numpy as np
import pytest
from tiny_models import logits_of

import hexir
from bench.gguf_files import convert

from conformance.tolerances import assert_close

pytestmark = pytest.mark.slow

SIZES = {
    "vocab_size": 131,
    "hidden_size": 60,
    "intermediate_size": 77,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
LINEAR = {"rope_type": "linear", "rope_theta": 500.0, "factor": 3.0}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}
TOKENS = np.random.default_rng(0).integers(0, 131, 23).tolist()


def random_model(family, **keys):
    torch = pytest.importorskip("torch")
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **SIZES | keys))
    # Large enough that each bias, norm and angle shows in the logits; and exact in any float type.
    for name, parameter in model.requires_grad_(False).named_parameters():
        parameter.normal_("norm" in name, 0.2).mul_(128).round_().clamp_(-255, 255).div_(128)
    return model


def assert_agrees(source, model, bound=1e-2):
    """For a prompt, another, and then single tokens."""
    import torch

    expected = model.float()(torch.tensor([TOKENS])).logits[0].numpy()
    session, done = hexir.compile(source, cpu="native").session(), 0
    for end in (13, 20, 21, 22, 23):
        assert_close(logits_of(session, TOKENS[done:end]), expected[end - 1], bound)
        done = end


@pytest.mark.parametrize(
    ("family", "dtype", "keys"),
    [
        ("llama", "bfloat16", {"rope_parameters": LLAMA3, "tie_word_embeddings": True}),
        ("llama", "float32", {"rope_parameters": LINEAR, "attention_bias": True, "mlp_bias": True}),
        ("mistral", "float16", {"sliding_window": 5, "num_key_value_heads": 1}),
        ("qwen2", "float32", QWEN_WINDOW),
        ("qwen3", "bfloat16", {"head_dim": 14, "num_key_value_heads": 6}),
    ],
)
def test_from_safetensors(family, dtype, keys, tmp_path):
    model = random_model(family, **keys)
    stored = type(model)(model.config).to(getattr(pytest.importorskip("torch"), dtype))
    stored.load_state_dict(model.state_dict())
    stored.save_pretrained(tmp_path, max_shard_size="40KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_agrees(tmp_path, model)


@pytest.mark.parametrize(
    ("family", "kind", "keys", "extra"),
    [
        ("llama", "F16", {"rope_parameters": LLAMA3, "tie_word_embeddings": True}, {}),
        (
            "llama",
            "F32",
            {"rope_parameters": LINEAR, "attention_bias": True},
            {"llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 3.0},
        ),
        ("mistral", "BF16", {"sliding_window": 5}, {"llama.attention.sliding_window": 5}),
        ("qwen2", "F16", {}, {}),
        ("qwen3", "F32", {"head_dim": 14}, {}),
    ],
)
def test_from_gguf(family, kind, keys, extra, tmp_path):
    model = random_model(family, **keys)
    model.save_pretrained(tmp_path)
    if keys.get("rope_parameters") is LLAMA3:
        unscaled = LLAMA3["rope_theta"] ** -np.linspace(0, 1, 5, endpoint=False, dtype="f4")
        extra = {"rope_freqs.weight": unscaled / model.model.rotary_emb.inv_freq.numpy()}
    convert(tmp_path, tmp_path / "model.gguf", kind, extra)
    assert_agrees(tmp_path / "model.gguf", model)


def test_from_quantised_gguf(tmp_path):
    """The bound allows for activations in 8 bits. Rows in the wrong order would be far outside."""
    model = random_model(
        "llama",
        hidden_size=96,
        intermediate_size=160,
        tie_word_embeddings=True,
        num_hidden_layers=1,
    )
    model.save_pretrained(tmp_path)
    convert(tmp_path, tmp_path / "model.gguf", "Q4_0")
    kind = gguf.GGMLQuantizationType.Q4_0
    for matrix in (p.numpy() for p in model.parameters() if p.ndim == 2):
        matrix[:] = gguf.dequantize(gguf.quantize(matrix, kind), kind)
    assert_agrees(tmp_path / "model.gguf", model, 5e-2)
