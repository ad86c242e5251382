"""Streams text from a decoder with past keys and values, token by token from one module.

python bench/models.py build/models distilgpt2_decoder
python examples/generate_text.py build/models/distilgpt2_decoder.onnx "Once upon a time"

It needs transformers.
"""

import argparse
import itertools
import os
import sys
from collections.abc import Iterator

import numpy as np
from huggingface_hub import hf_hub_download
from transformers import PreTrainedTokenizerFast

import hexir

STATE = "past_key_values*=present*"
END_OF_TEXT = ("<|endoftext|>", "<|im_end|>")


def generate(module: hexir.Module, prompt: list[int]) -> Iterator[int]:
    """The likeliest next token, for ever."""
    session, tokens = module.session(), prompt
    while True:
        logits = session.run({"input_ids": np.array([tokens])})["logits"]
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


def stream(
    module: hexir.Module, tokenizer: PreTrainedTokenizerFast, prompt: str, most: int
) -> None:
    ends = set(map(tokenizer.get_vocab().get, END_OF_TEXT))
    tokens = tokenizer.encode(prompt)
    print(shown := tokenizer.decode(tokens, skip_special_tokens=True), end="", flush=True)
    for token in itertools.islice(generate(module, list(tokens)), most):
        if token in ends:
            break
        tokens.append(token)
        # A character may span tokens, and decodes as U+FFFD until it is whole.
        text = tokenizer.decode(tokens, skip_special_tokens=True).rstrip("\ufffd")
        print(text[len(shown) :], end="", flush=True)
        shown = text
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="the decoder, as bench/models.py exports it")
    parser.add_argument("prompt")
    parser.add_argument(
        "--tokenizer", default="distilbert/distilgpt2", help="a tokenizer.json, or its repository"
    )
    parser.add_argument("--tokens", type=int, default=32, help="the most to generate")
    parser.add_argument("--placement", help="such as '*=cuda'")
    arguments = parser.parse_args()
    if not arguments.prompt or arguments.tokens < 0:
        parser.error("the prompt may not be empty, nor --tokens negative")

    source = arguments.tokenizer
    path = source if os.path.isfile(source) else hf_hub_download(source, "tokenizer.json")
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=path)
    try:
        module = hexir.compile(
            arguments.model, state=STATE, placement=arguments.placement, cpu="native"
        )
        stream(module, tokenizer, arguments.prompt, arguments.tokens)
    except hexir.HexirError as error:
        sys.exit(f"{parser.prog}: error: {error}")


if __name__ == "__main__":
    main()
