"""Ranks sentences by how near their meaning is to a query's, with all-MiniLM-L6-v2.

python examples/rank_sentences.py ["QUERY" "SENTENCE"...]

It needs transformers.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer, PreTrainedTokenizerBase

import hexir

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SAMPLE = [
    "How do I make my program run faster?",
    "The soup needs a little more salt.",
    "A compiler can optimise slow code.",
    "Our train leaves at half past nine.",
    "She bought a new graphics card.",
]


def embed(
    module: hexir.Module, tokenizer: PreTrainedTokenizerBase, sentences: list[str]
) -> np.ndarray:
    """A unit vector for each sentence: the mean over its tokens."""
    inputs = dict(tokenizer(sentences, padding=True, return_tensors="np"))
    states = module.run(inputs)["last_hidden_state"]
    sums = (states * inputs["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main() -> None:
    query, *candidates = sys.argv[1:] or SAMPLE
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    # With no `dims`, one module serves any number of sentences of any length.
    module = hexir.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"), cpu="native")
    vectors = embed(module, tokenizer, [query, *candidates])
    print(query)
    similarities = vectors[1:] @ vectors[0]
    for similarity, sentence in sorted(zip(similarities, candidates, strict=True), reverse=True):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
