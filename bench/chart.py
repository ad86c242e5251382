"""Draws the ratios that `compare.py` measured."""

from pathlib import Path

from matplotlib import pyplot, rcParams

TITLES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "pytorch": "PyTorch"}
_MOST_LEVEL_NAMES = 6


def draw(ratios: dict[tuple[str, int], dict[str, float]], path: Path) -> None:
    """`ratios` has Hexir's time over each peer's, by model and number of threads."""
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hexir"})
    counts = sorted({threads for _, threads in ratios})
    figure, panels = pyplot.subplots(
        1, len(counts), figsize=(9, 3.2), sharey=True, squeeze=False, layout="constrained"
    )
    for panel, threads in zip(panels[0], counts, strict=True):
        rows = {model: row for (model, count), row in ratios.items() if count == threads}
        peers = list(next(iter(rows.values())))
        width = 0.8 / len(peers)
        for number, peer in enumerate(peers):
            places = [n + (number + 0.5) * width - 0.4 for n in range(len(rows))]
            bars = panel.bar(
                places, [row[peer] for row in rows.values()], width, label=TITLES[peer]
            )
            panel.bar_label(bars, fmt="%.2f", fontsize=7)
        panel.axhline(1, color="black", linewidth=0.8)
        panel.set_xticks(range(len(rows)), list(rows))
        if len(rows) > _MOST_LEVEL_NAMES:
            pyplot.setp(panel.get_xticklabels(), rotation=40, ha="right", rotation_mode="anchor")
        panel.set_title(f"{threads} thread{'s' * (threads > 1)}")
    panels[0][0].set_ylabel("Hexir's time / peer's\n(lower is better)")
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, metadata={"Date": None})
