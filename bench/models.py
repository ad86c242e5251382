"""Puts real models in a folder, as NAME.onnx: python bench/models.py FOLDER [NAME...]

Those that are published as ONNX need only huggingface_hub. The rest are exported from PyTorch,
which needs torch, transformers, onnxscript and onnxruntime.
"""

import argparse
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro_int8": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"),
}
_UNTRAINED = (
    *("mobilenet_v2", "efficientnet_b0", "convnext_tiny", "segformer_b0", "deeplab_v3", "upernet"),
    *("detr_dynamic", "wav2vec2", "lstm", "gru"),
)
# Each model's repository, architecture or other model, and the function in exports.py that writes it.
EXPORTED = {
    "resnet50": ("microsoft/resnet-50", "image_classifier"),
    "vit": ("google/vit-base-patch16-224", "image_classifier"),
    "distilgpt2": ("distilbert/distilgpt2", "language_model"),
    "distilgpt2_decoder": ("distilbert/distilgpt2", "decoder"),
    "smollm2_decoder": ("HuggingFaceTB/SmolLM2-135M-Instruct", "decoder"),
    "smollm2_f16": ("HuggingFaceTB/SmolLM2-135M-Instruct", "f16_decoder"),
    "whisper_encoder": ("openai/whisper-tiny", "speech_encoder"),
    "whisper_encode": ("openai/whisper-tiny", "whisper_encode"),
    "whisper_decode": ("openai/whisper-tiny", "whisper_decode"),
    "detr": ("facebook/detr-resnet-50", "object_detector"),
    "minilm_q4": ("minilm", "four_bits"),
    "resnet50_qdq": ("resnet50", "static_int8"),
    "yolo": ("yolo", "suppressing_detector"),
    **{name: (name, "untrained") for name in _UNTRAINED},
}


def fetch(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    if name in PUBLISHED:
        shutil.copyfile(hf_hub_download(*PUBLISHED[name]), path)
    else:
        import exports

        source, export = EXPORTED[name]
        getattr(exports, export)(source, path)
    return path


def main() -> None:
    known = [*PUBLISHED, *EXPORTED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(known)}; by default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"unknown model {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    for name in arguments.names or known:
        print(fetch(name, arguments.folder))


if __name__ == "__main__":
    main()
