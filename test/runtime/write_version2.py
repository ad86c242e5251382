"""Writes the modules that version2/ lacks. It needs ptxas and aarch64-linux-gnu-gcc."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx.parser
from handmade import cpu_image
from journal import journal
from tokenizers import Tokenizer, models, pre_tokenizers

from hexir import hxb, pipeline
from hexir.api import _readers
from hexir.dialect.context import ir_context
from hexir.frontend.entries import read_entries
from hexir.generation.text_format import TextFormat
from hexir.options import Options

FOLDER = Path(__file__).parent / "version2"
STATE = {"state": "past_*=present_*", "dims": {"context": 16}}


def compiled(*names, **flags):
    options = Options.parse(cpu="x86-64-v2,aarch64", **flags)
    texts = {name: (FOLDER / f"sources/{name}.onnxtxt").read_text() for name in names}
    sources = {name: onnx.parser.parse_model(text) for name, text in texts.items()}
    with ir_context():
        readers = _readers(sources if len(names) > 1 else sources[names[0]])
        return pipeline.compile_module(read_entries(readers, options), options)


def by_hand():
    module = journal("cuda", "cpu")
    arm = cpu_image("aarch64", compiler="aarch64-linux-gnu-gcc")
    return replace(module, images=[*module.images, replace(arm, entries=module.images[0].entries)])


def digits():
    tokenizer = Tokenizer(models.WordLevel({str(n): n for n in range(8)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "{{ bos_token }}{% for message in messages %} {{ message.content }}{% endfor %}"
    text = TextFormat(tokenizer.to_str(), template, {"bos_token": "3"}, frozenset([0]))
    return replace(compiled("digits", **STATE), metadata=text.to_metadata())


MODULES = {"journal": by_hand, "noise": partial(compiled, "noise"), "digits": digits}
for gpu in ("cuda", "vulkan"):
    on_gpu = partial(compiled, placement=f"*={gpu}")
    MODULES[f"streamed_{gpu}"] = partial(
        on_gpu, "layers", weights="*=streamed", dims={"n": (1, 32)}
    )
    MODULES[f"entries_{gpu}"] = partial(on_gpu, "append", "square", **STATE)

if __name__ == "__main__":
    for name, make in sorted(MODULES.items()):
        if not (path := FOLDER / f"{name}.hxb").exists():
            hxb.write(make(), path)
        print(f'    "{name}": "{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}",')
