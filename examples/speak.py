"""Turns phonemes into a WAV file, with a Piper voice.

python examples/speak.py [PHONEMES [FILE.wav]]

The phonemes are IPA, as `espeak-ng -q --ipa "Hello"` prints them.
"""

import json
import sys
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import hexir

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SAMPLE = "həlˈoʊ wˈɜːld!"  # noqa: RUF001


def speak(phonemes: str, path: str, seed: int = 0) -> None:
    config = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_bytes())
    table, settings = config["phoneme_id_map"], config["inference"]
    if unknown := set(phonemes) - set(table):
        sys.exit(f"the voice has no phoneme {', '.join(map(repr, sorted(unknown)))}")
    # The voice was trained with a start mark, an end mark, and a blank between any two symbols.
    ids = [number for symbol in "_".join(f"^{phonemes}$") for number in table[symbol]]
    scales = [settings[key] for key in ("noise_scale", "length_scale", "noise_w")]

    session = hexir.compile(hf_hub_download(REPOSITORY, VOICE), cpu="native").session()
    session.seed = seed  # Another gives another intonation.
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.array(scales, np.float32)}
    samples = session.run(inputs)["output"]

    with wave.open(path, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(config["audio"]["sample_rate"])
        file.writeframes((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())


if __name__ == "__main__":
    phonemes, path = [*sys.argv[1:], *[SAMPLE, "speech.wav"][len(sys.argv) - 1 :]]
    speak(phonemes, path)
    print(f"wrote {path}")
