"""Text, a photograph and speech, each prepared by its model's own tokenizer or processor.

Random inputs miss the large activations that trained models have on real ones. The libraries are
imported late, as they take seconds and only the tests of models need them.
"""

import json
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


def transcripts(recordings):
    """What Whisper, in PyTorch, makes of each array of samples at 16 kHz."""
    from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor

    processor = AutoProcessor.from_pretrained(WHISPER)
    heard = processor(list(recordings), sampling_rate=16000, return_tensors="pt").input_features
    tokens = AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER).generate(heard, language="en")
    return [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]
