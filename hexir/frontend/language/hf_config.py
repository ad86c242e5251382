"""The `config.json` of transformers. Like transformers, it ignores keys that it does not know."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hexir.dialect.op import require
from hexir.dialect.types import Array
from hexir.frontend.language.checkpoint import Config, Settings

_QWEN = {"num_key_value_heads": 32, "max_position_embeddings": 32768, "sliding_window": 4096}
# What transformers takes for a key that is left out. A null is not the same.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {
        "num_key_value_heads": 8,
        "max_position_embeddings": 1 << 17,
        "sliding_window": 4096,
    },
    "qwen2": _QWEN,
    "qwen3": {**_QWEN, "head_dim": 128},
}

# Keys by which related models, or a model's own code, depart from this family; and what is neutral.
_DEPARTURES: dict[str, tuple[object, ...]] = {
    "hidden_act": ("silu", "swish"),
    "partial_rotary_factor": (1,),
    "rope_interleaved": (False,),
    "is_causal": (True,),
    "use_bidirectional_attention": (False,),
    **dict.fromkeys(("embedding_multiplier", "residual_multiplier", "logits_scaling"), (1,)),
    **dict.fromkeys(("attention_multiplier", "query_pre_attn_scalar", "clip_qkv"), ()),
    **dict.fromkeys(("attn_logit_softcapping", "final_logit_softcapping", "no_rope_layers"), ()),
    **dict.fromkeys(("quantization_config", "quantization", "dual_chunk_attention_config"), ()),
}
_SWITCHES = ("attention_bias", "mlp_bias", "tie_word_embeddings", "use_sliding_window")
_QKV = frozenset({"q_proj", "k_proj", "v_proj"})
_MLP = frozenset({"gate_proj", "up_proj", "down_proj"})


def read_config(keys: Mapping[str, Any]) -> Config:
    family = keys.get("model_type")
    require(family, "config.json has no 'model_type'")
    Settings(keys).expect("model_type", *_DEFAULTS)
    settings = Settings({**_DEFAULTS[str(family)], **keys})
    settings.expect("architectures", [f"{str(family).title()}ForCausalLM"])
    require(
        "AutoModelForCausalLM" not in str(keys.get("auto_map")),
        "'auto_map' names code of the model's own, which Hexir never runs",
    )
    for key, neutral in _DEPARTURES.items():
        settings.expect(key, *neutral)
    for key in _SWITCHES:  # Or the text "false" would switch it on.
        settings.expect(key, True, False)

    rope = _rope_settings(keys)
    width, heads = settings.size("hidden_size"), settings.size("num_attention_heads")
    config = Config(
        vocabulary=settings.size("vocab_size"),
        width=width,
        mlp_width=settings.size("intermediate_size"),
        layers=settings.size("num_hidden_layers"),
        heads=heads,
        kv_heads=settings.size("num_key_value_heads", heads),
        head_size=settings.size("head_dim", width // heads),
        context_limit=settings.size("max_position_embeddings"),
        epsilon=settings.number("rms_norm_eps", 1e-6),
        rope_base=rope.number("rope_theta", 10000),
        biased=_biased(keys),
        has_qk_norms=family == "qwen3",
    )
    return replace(_with_window(config, settings), rope_divisors=_rope_divisors(rope, config))


def _biased(keys: Mapping[str, Any]) -> frozenset[str]:
    attention = _QKV | {"o_proj"} if keys.get("attention_bias") else frozenset()
    mlp = _MLP if keys.get("mlp_bias") else frozenset()
    return _QKV if keys["model_type"] == "qwen2" else attention | mlp


def _with_window(config: Config, settings: Settings) -> Config:
    keys = settings.values
    is_qwen = keys["model_type"].startswith("qwen")
    slides = keys.get("use_sliding_window") if is_qwen else keys["model_type"] == "mistral"
    if not slides or keys["sliding_window"] is None:
        settings.expect("layer_types", ["full_attention"] * config.layers)
        return config
    first = keys.get("max_window_layers", 28) if is_qwen else 0
    require(type(first) is int, f"'max_window_layers' must be an integer, not {first!r}")
    unwindowed = frozenset(range(min(first, config.layers)))
    if (kinds := keys.get("layer_types")) is not None:
        known = ("full_attention", "sliding_attention")
        fits = is_qwen and isinstance(kinds, list) and all(kind in known for kind in kinds)
        require(
            fits and len(kinds) == config.layers, f"layer_types = {kinds!r:.80} is not supported"
        )
        unwindowed = frozenset(i for i, kind in enumerate(kinds) if kind == "full_attention")
    return replace(config, window=settings.size("sliding_window"), unwindowed_layers=unwindowed)


def _rope_settings(keys: Mapping[str, Any]) -> Settings:
    """Version 5 of transformers moved these keys, and version 4 renamed one."""
    given = keys.get("rope_scaling") or keys.get("rope_parameters") or {}
    require(isinstance(given, dict), f"the rope scaling {given!r:.80} is not supported")
    rope = Settings({"rope_theta": keys.get("rope_theta"), "rope_type": given.get("type"), **given})
    rope.expect("rope_type", "default", "linear", "llama3")
    rope.expect("partial_rotary_factor", 1)
    for key in ("full_attention", "sliding_attention", "mrope_section"):
        rope.expect(key)
    return rope


def _rope_divisors(rope: Settings, unscaled: Config) -> Array | float:
    if rope.values["rope_type"] in (None, "default"):
        return 1.0
    factor = rope.number("factor")
    if rope.values["rope_type"] == "linear":
        return factor
    # Llama 3 slows the pairs that made few turns over the context it was first trained on.
    trained = rope.size("original_max_position_embeddings", unscaled.context_limit)
    turns = unscaled.frequencies * (trained / (2 * math.pi))
    bounds = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    require(bounds[0] <= bounds[1], "'low_freq_factor' must not exceed 'high_freq_factor'")
    return 1 / np.interp(turns, bounds, (1 / factor, 1))
