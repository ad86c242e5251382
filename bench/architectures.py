"""Networks with random weights, for the zoo. A network's speed does not depend on its training."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import nn


class Recurrent(nn.Module):
    """Two bidirectional layers between projections, as in speech and handwriting recognisers."""

    def __init__(self, cell: type[nn.LSTM | nn.GRU]) -> None:
        super().__init__()
        self.layers = cell(80, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.labels = nn.Linear(512, 64)

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        return [self.labels(self.layers(x)[0]).log_softmax(-1)]


def _convolution(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.SiLU())


class _CrossStage(nn.Module):
    """Half of the channels go through the bottlenecks, and every step's result is kept."""

    def __init__(self, before: int, after: int, depth: int = 1) -> None:
        super().__init__()
        half = after // 2
        self.split = _convolution(before, after, 1)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(_convolution(half, half), _convolution(half, half)) for _ in range(depth)
        )
        self.join = _convolution((2 + depth) * half, after, 1)

    def forward(self, x: torch.Tensor) -> Any:
        parts = list(self.split(x).chunk(2, 1))
        for bottleneck in self.bottlenecks:
            parts.append(parts[-1] + bottleneck(parts[-1]))
        return self.join(torch.cat(parts, 1))


class Yolo(nn.Module):
    """After YOLOv8-nano: boxes and the scores of 80 classes at three scales, before suppression."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _convolution(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_convolution(width // 2, width, 3, 2), _CrossStage(width, width, depth))
            for width, depth in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.narrow, self.pooled = _convolution(256, 128, 1), _convolution(512, 256, 1)
        self.up = nn.ModuleList([_CrossStage(384, 128), _CrossStage(192, 64)])
        self.halve = nn.ModuleList(_convolution(width, width, 3, 2) for width in (64, 128))
        self.down = nn.ModuleList([_CrossStage(192, 128), _CrossStage(384, 256)])
        self.heads = nn.ModuleList(
            nn.Sequential(
                *(_convolution(width, 96), _convolution(96, 96)),
                *(nn.Conv2d(96, 84, 1), nn.BatchNorm2d(84)),
            )
            for width in (64, 128, 256)
        )

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        pools = [self.narrow(maps.pop())]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        rising = [self.pooled(torch.cat(pools, 1))]
        for stage in self.up:
            doubled = nn.functional.interpolate(rising[-1], scale_factor=2.0)
            rising.append(stage(torch.cat([doubled, maps.pop()], 1)))
        levels = [rising.pop()]
        for halve, stage in zip(self.halve, self.down, strict=True):
            levels.append(stage(torch.cat([halve(levels[-1]), rising.pop()], 1)))
        cells = [head(level).flatten(2) for head, level in zip(self.heads, levels, strict=True)]
        found = torch.cat(cells, 2).sigmoid()
        corner, extent, scores = found[:, :2], found[:, 2:4], found[:, 4:]
        boxes = torch.cat([corner, corner + extent / 8], 1).transpose(1, 2)
        return [scores, boxes]


def _upernet() -> Any:
    backbone = transformers.ConvNextConfig(
        hidden_sizes=[40, 80, 160, 320],
        depths=[2, 2, 6, 2],
        out_features=["stage1", "stage2", "stage3", "stage4"],
    )
    # The older exporter can pool a dynamic map only to a single cell.
    config = transformers.UperNetConfig(
        backbone_config=backbone,
        hidden_size=128,
        pool_scales=[1],
        use_auxiliary_head=False,
        num_labels=21,
    )
    return transformers.UperNetForSemanticSegmentation(config)


def _efficientnet() -> Any:
    config = transformers.EfficientNetConfig(
        width_coefficient=1.0, depth_coefficient=1.0, hidden_dim=1280, num_labels=1000
    )
    model = transformers.EfficientNetForImageClassification(config)
    model.efficientnet.pooler = nn.AdaptiveAvgPool2d(1)
    return model


def _detr() -> Any:
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91)
    return transformers.DetrForObjectDetection(config)


def _configured(task: str, family: str, **settings: Any) -> Callable[[], Any]:
    return lambda: getattr(transformers, f"AutoModelFor{task}").from_config(
        transformers.AutoConfig.for_model(family, **settings)
    )


_IMAGE = {"batch": 2, "": 3, "height": 128, "width": 160}
_FRAMES = {"batch": 1, "frames": 20, "": 80}
# How to make each network, and its input's axes with sizes to trace. The nameless axis is fixed.
ARCHITECTURES: dict[str, tuple[Callable[[], Any], dict[str, int]]] = {
    "mobilenet_v2": (
        _configured("ImageClassification", "mobilenet_v2", tf_padding=False, num_labels=1000),
        _IMAGE,
    ),
    "efficientnet_b0": (_efficientnet, _IMAGE),
    "convnext_tiny": (_configured("ImageClassification", "convnext", num_labels=1000), _IMAGE),
    "segformer_b0": (_configured("SemanticSegmentation", "segformer", num_labels=150), _IMAGE),
    "deeplab_v3": (
        _configured(
            "SemanticSegmentation", "mobilenet_v2", tf_padding=False, output_stride=8, num_labels=21
        ),
        _IMAGE,
    ),
    "upernet": (_upernet, _IMAGE),
    "detr_dynamic": (_detr, _IMAGE),
    "yolo": (Yolo, _IMAGE | {"batch": 1, "height": 384, "width": 640}),
    "wav2vec2": (_configured("CTC", "wav2vec2"), {"batch": 1, "samples": 4000}),
    "lstm": (lambda: Recurrent(nn.LSTM), _FRAMES),
    "gru": (lambda: Recurrent(nn.GRU), _FRAMES),
}


def build(name: str) -> tuple[nn.Module, torch.Tensor, dict[int, str]]:
    """The network, an example of its input, and the names of that input's dynamic axes."""
    torch.manual_seed(0)
    make, axes = ARCHITECTURES[name]
    model, example = make().eval(), torch.randn(*axes.values())
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    with torch.no_grad():
        # Untrained biases are all zero, and an exporter would drop or share them.
        for parameter in (x for x in model.parameters() if x.ndim == 1):
            parameter += 0.1 * torch.randn_like(parameter)
        # Without real statistics, activations shrink from layer to layer until they are subnormal.
        for norm in norms:
            norm.train().momentum = 1.0
            norm.weight.uniform_(0.5, 1.0)
        model(example)
    return model.eval(), example, {axis: size for axis, size in enumerate(axes) if size}
