"""The Llama family: Llama, Mistral, Qwen2 and Qwen3. Nodes have the names of transformers' modules."""

from __future__ import annotations

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program
from hexir.dialect.types import F16, F32, I64, TensorType
from hexir.frontend.language.checkpoint import Checkpoint
from hexir.frontend.language.parameters import Parameters
from hexir.frontend.tensorlib.attention import attention, rotary
from hexir.frontend.tensorlib.state import GrowingState
from hexir.frontend.tensorlib.tensor import Tensor, concat, constant, iota


def build_program(checkpoint: Checkpoint, context: int) -> Program:
    """Takes new tokens, adds their keys and values to its state, and gives the last one's logits."""
    tokens = TensorType((1, dims.symbol("n")), I64)
    program = Program.create({"input_ids": tokens}, imported=True)
    program.bounds = {"n": (1, context)}
    decoder = _Decoder(Builder(program), checkpoint, context)
    logits = decoder(Tensor(decoder.g, program.main.inputs[0]).squeeze(0))
    decoder.parameters.require_all_used()
    program.set_outputs({"logits": logits.value})
    return program


class _Decoder:
    """Activations are [n, width] in f32, and [heads, n, head size] within attention."""

    def __init__(self, g: Builder, checkpoint: Checkpoint, context: int) -> None:
        self.g, self.config = g, checkpoint.config
        self.parameters = Parameters(g, checkpoint.tensors)
        # The keys' heads and then the values', so that one kernel appends both.
        shape = 2 * self.config.kv_heads, context, self.config.head_size
        self.cache_type = TensorType(shape, F16)

    def __call__(self, ids: Tensor) -> Tensor:
        config, (n,) = self.config, ids.shape
        with self.g.source("model.embed_tokens"):
            x = self.parameters.embedding(config.vocabulary, config.width).take(ids, 1).T.cast(F32)
        for layer in range(config.layers):
            name = f"model.layers.{layer}"
            with self.g.source(name):
                cache = GrowingState(self.g, f"cache.{layer}", self.cache_type, 1, length="past")
                if layer == 0:
                    self.cos, self.sin = self.rope_angles(iota(self.g, n) + cache.length)
                window = None if layer in config.unwindowed_layers else config.window
                normed = self.norm(f"{name}.input_layernorm", x)
                x += self.self_attention(f"{name}.self_attn", normed, cache, window)
                x += self.mlp(f"{name}.mlp", self.norm(f"{name}.post_attention_layernorm", x))
        # The pass `trim` moves this slice up, as far as the last layer's attention.
        last = self.norm("model.norm", x.slice(0, n - 1, 1))
        return self.linear("lm_head", last, config.vocabulary)

    def rope_angles(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        with self.g.source("model.rotary_emb"):
            frequencies = constant(self.g, self.config.frequencies, F32)
            angles = positions.cast(F32).unsqueeze(1) * frequencies
            return angles.apply(ops.Cos()), angles.apply(ops.Sin())

    def self_attention(
        self, name: str, x: Tensor, cache: GrowingState, window: int | None
    ) -> Tensor:
        config, size = self.config, self.config.head_size
        counts = config.heads, config.kv_heads, config.kv_heads
        with self.g.source(name):
            q, k, v = (
                self.linear(f"{name}.{part}_proj", x, heads * size).unflatten(1, (heads, size))
                for part, heads in zip("qkv", counts, strict=True)
            )
            if config.has_qk_norms:
                q, k = self.norm(f"{name}.q_norm", q), self.norm(f"{name}.k_norm", k)
            q, k = (rotary(each.moveaxis(1, 0), self.cos, self.sin) for each in (q, k))
            both = cache.append(concat([k, v.moveaxis(1, 0)], 0))
            k, v = (both.slice(0, start, config.kv_heads) for start in (0, config.kv_heads))
            mixed = attention(q, k, v, scale=size**-0.5, causal=True, window=window)
            return self.linear(f"{name}.o_proj", mixed.moveaxis(0, 1).flatten(1), config.width)

    def mlp(self, name: str, x: Tensor) -> Tensor:
        with self.g.source(name):
            gate = self.linear(f"{name}.gate_proj", x, self.config.mlp_width)
            up = self.linear(f"{name}.up_proj", x, self.config.mlp_width)
            return self.linear(f"{name}.down_proj", gate.apply(ops.Swish()) * up, self.config.width)

    def norm(self, name: str, x: Tensor) -> Tensor:
        with self.g.source(name):
            scale = self.parameters.vector(f"{name}.weight", x.shape[-1])
            return x.apply(ops.LayerNorm(self.config.epsilon, rms=True), scale, x.like(0))

    def linear(self, name: str, x: Tensor, width: int) -> Tensor:
        with self.g.source(name):
            y = self.parameters.product(x, f"{name}.weight", width)
            if name.rpartition(".")[2] in self.config.biased:
                y += self.parameters.vector(f"{name}.bias", width)
            return y
