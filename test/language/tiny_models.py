"""Small Llamas in the folders of transformers, written without PyTorch."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

START, END = "<|im_start|>", "<|im_end|>"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"
)
VOCABULARY = 258


def byte_tokenizer():
    """A token for each byte, and then START and END."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([START, END])
    return tokenizer


def random_tensors(width=32):
    shapes = {
        "model.embed_tokens": (VOCABULARY, width),
        "model.norm": (width,),
        "lm_head": (VOCABULARY, width),
        "model.layers.0.input_layernorm": (width,),
        "model.layers.0.post_attention_layernorm": (width,),
        **{f"model.layers.0.self_attn.{x}_proj": (16, width) for x in "kv"},
        "model.layers.0.self_attn.q_proj": (32, width),
        "model.layers.0.self_attn.o_proj": (width, 32),
        **{f"model.layers.0.mlp.{x}_proj": (64, width) for x in ("gate", "up")},
        "model.layers.0.mlp.down_proj": (width, 64),
    }
    random = np.random.default_rng(0)
    return {f"{k}.weight": random.normal(0, 0.5, shape).astype("f4") for k, shape in shapes.items()}


def reciting_tensors(answer):
    """A model that follows ":" with `answer`, in which no byte may repeat, and then with END."""
    tensors = {name: np.zeros_like(x) for name, x in random_tensors(VOCABULARY).items()}
    tensors["model.embed_tokens.weight"] += np.eye(VOCABULARY)
    tensors["model.norm.weight"] += 10
    chain = byte_tokenizer().encode(f":{answer}{END}").ids
    assert len(set(chain)) == len(chain)
    tensors["lm_head.weight"][chain[1:], chain[:-1]] = 1
    return tensors


def write_folder(folder, tensors=None, template=TEMPLATE, **keys):
    tensors = tensors or random_tensors()
    config = {
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": len(tensors["model.norm.weight"]),
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 16,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "eos_token_id": VOCABULARY - 1,
    }
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | keys))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    save_file(tensors, folder / "model.safetensors")
    return folder


def logits_of(session, tokens):
    return session.run({"input_ids": np.array([tokens], np.int64)})["logits"][0]


def greedy_tokens(module, prompt, count):
    session, tokens = module.session(), []
    for _ in range(count):
        tokens.append(int(logits_of(session, tokens[-1:] or prompt).argmax()))
    return tokens
