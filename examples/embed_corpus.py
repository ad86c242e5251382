"""Embeds each line of a text file with MiniLM, on Ray Data, and writes embeddings/*.parquet.

Usage: python embed_corpus.py [CORPUS.txt]. It needs the [ray] extra and transformers.
"""

import sys

import numpy as np
import ray
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

import hexir
import hexir.ray

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LENGTH = 64
SAMPLE = ["The cat sat on the mat.", "A kitten rests on a rug.", "Interest rates rose again."]

tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)


def tokenize(batch):
    options = {"padding": "max_length", "truncation": True, "max_length": LENGTH}
    return {**batch, **tokenizer(list(batch["text"]), return_tensors="np", **options)}


def pool(batch):
    total = (batch["last_hidden_state"] * batch["attention_mask"][..., None]).sum(1)
    embedding = total / np.linalg.norm(total, axis=1, keepdims=True)
    return {"text": batch["text"], "embedding": embedding.astype(np.float32)}


model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
module = hexir.compile(model, dims={"sequence_length": LENGTH})

ray.init(include_dashboard=False)
if len(sys.argv) > 1:
    corpus = ray.data.read_text(sys.argv[1])
else:
    corpus = ray.data.from_items([{"text": text} for text in SAMPLE])
embeddings = hexir.ray.run(module, corpus.map_batches(tokenize)).map_batches(pool).materialize()
embeddings.write_parquet("embeddings")

first, *others = embeddings.take(3)
for other in others:
    print(f"{first['embedding'] @ other['embedding']:.2f}  {first['text']} | {other['text']}")
