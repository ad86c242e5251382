"""Transcribes English speech with Whisper, from one module with two entries.

python bench/models.py build/models whisper_encode whisper_decode
python examples/transcribe.py build/models recording.wav

It needs transformers and SciPy.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import AutoProcessor, GenerationConfig

import hexir

REPOSITORY = "openai/whisper-tiny"
TASK = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
RATE = 16000
WINDOW = 30 * RATE


def compile_whisper(folder: Path, context: int, placement: str | None) -> hexir.Module:
    """What the encoder heard and the decoder's past are state, so neither leaves its device."""
    return hexir.compile(
        {"encode": folder / "whisper_encode.onnx", "decode": folder / "whisper_decode.onnx"},
        state="heard.*=heard.*,past.*=present.*",
        dims={"context": context},
        placement=placement,
        cpu="native",
    )


def decode(session: Any, task: list[int], config: GenerationConfig) -> Iterator[int]:
    """The likeliest tokens, until the speech or the context ends."""
    tokens, banned = task, config.suppress_tokens + config.begin_suppress_tokens
    for _ in range(config.max_length - len(task)):
        (logits,) = session.run({"input_ids": np.array([tokens])}, entry="decode")["logits"]
        logits[banned] = -np.inf
        tokens, banned = [int(logits.argmax())], config.suppress_tokens
        if tokens[0] == config.eos_token_id:
            return
        yield tokens[0]


def read_recording(path: Path) -> np.ndarray:
    """One channel at Whisper's rate, between -1 and 1."""
    rate, samples = wavfile.read(path)
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        samples = np.interp(samples, (limits.min, limits.max + 1), (-1, 1))
    return resample_poly(samples if samples.ndim == 1 else samples.mean(axis=1), RATE, rate)


def transcribe(folder: Path, samples: np.ndarray, placement: str | None = None) -> Iterator[str]:
    """The text of each 30 seconds. A word that spans two of them may be misheard."""
    processor = AutoProcessor.from_pretrained(REPOSITORY, clean_up_tokenization_spaces=False)
    config = GenerationConfig.from_pretrained(REPOSITORY)
    task = processor.tokenizer.convert_tokens_to_ids(TASK)
    session = compile_whisper(folder, config.max_length, placement).session()
    for start in range(0, len(samples), WINDOW):
        window = processor(samples[start : start + WINDOW], sampling_rate=RATE, return_tensors="np")
        session.reset()
        session.run({"input_features": window.input_features}, entry="encode")
        tokens = list(decode(session, task, config))
        yield processor.decode(tokens, skip_special_tokens=True).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, help="the folder that bench/models.py exported to")
    parser.add_argument("recording", type=Path, help="a WAV file")
    parser.add_argument("--placement", help="such as '*=cuda'")
    arguments = parser.parse_args()
    try:
        samples = read_recording(arguments.recording)
        for text in transcribe(arguments.models, samples, arguments.placement):
            print(text, flush=True)
    except (OSError, ValueError, hexir.HexirError) as error:
        sys.exit(f"{parser.prog}: error: {error}")


if __name__ == "__main__":
    main()
