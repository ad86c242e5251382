"""Text, a photograph and speech, each prepared by its model's own tokenizer or processor.

Random inputs miss the large activations that trained models have on real ones. The libraries are
imported late, as they take seconds and only the tests of models need them.
"""

import io
import json
import subprocess
import wave
from functools import cache

import numpy as np

MINILM = "Xenova/all-MiniLM-L6-v2"
GPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
RESNET = "microsoft/resnet-50"
DETR = "facebook/detr-resnet-50"
WHISPER = "openai/whisper-tiny"

SENTENCES = [
    "A compiler turns a program into instructions that a machine can run.",
    "The soup needs a little more salt, and perhaps some thyme.",
    "Our train leaves Zürich at 9:30, so don't be late!",
    "Why do cats sleep for most of the day?",
    "Interest rates rose by 0.25% for the third time this year.",
]


@cache
def tokenizer(repository):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(repository)


@cache
def labels(repository):
    from huggingface_hub import hf_hub_download

    with open(hf_hub_download(repository, "config.json")) as file:
        return {int(index): label for index, label in json.load(file)["id2label"].items()}


def sentences(batch, length):
    """MiniLM's inputs. Rows hold less and less text, and are padded."""
    counts = [1 + length // (16 * (row + 1)) for row in range(batch)]
    texts = [
        " ".join(SENTENCES[(row + i) % len(SENTENCES)] for i in range(count))
        for row, count in enumerate(counts)
    ]
    padded = tokenizer(MINILM)(texts, padding="max_length", max_length=2 * length + 32)
    return {name: np.array(rows)[:, :length].copy() for name, rows in padded.items()}


def photograph(repository=RESNET, **options):
    """Of a cat."""
    from skimage.data import chelsea
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(repository, **options)
    return {"pixel_values": processor(chelsea(), return_tensors="np")["pixel_values"]}


def speech(text):
    """Whisper's input for the text, as espeak-ng says it."""
    from scipy.signal import resample_poly
    from transformers import AutoFeatureExtractor

    spoken = subprocess.check_output(["espeak-ng", "--stdout", "-ven-us", "-s140", text])
    with wave.open(io.BytesIO(spoken)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 2**15
        samples = resample_poly(samples, 16000, sound.getframerate())
    extractor = AutoFeatureExtractor.from_pretrained(WHISPER)
    return {
        "input_features": extractor(
            samples, sampling_rate=16000, return_tensors="np"
        ).input_features
    }


def transcript(encoded):
    """What Whisper's decoder, in PyTorch, makes of its encoder's result."""
    import torch
    from transformers import AutoModelForSpeechSeq2Seq
    from transformers.modeling_outputs import BaseModelOutput

    model = AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER)
    heard = BaseModelOutput(last_hidden_state=torch.from_numpy(encoded))
    (tokens,) = model.generate(encoder_outputs=heard, language="en")
    return tokenizer(WHISPER).decode(tokens, skip_special_tokens=True).strip()
