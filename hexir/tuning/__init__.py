"""`-emit=costs`: measures this machine's devices, and the schedules of a model's kernels on them."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hexir import pipeline
from hexir.dialect.graph import Program
from hexir.dialect.types import Array
from hexir.errors import HexirError
from hexir.measurements import HARDWARE, SCHEDULES, CostsFile
from hexir.options import Options
from hexir.tuning.figures import describe_hardware, measure_figures
from hexir.tuning.winners import record_winners


def measure_costs(
    programs: Sequence[Program], options: Options, inputs: Mapping[str, Array]
) -> str:
    """The file's text. It adds to that of `options.costs`, if any. Uses up `programs`."""
    pipeline.check_options(programs, options)
    hardware = describe_hardware()
    figures = _earlier(options.costs, hardware) if options.costs else measure_figures()
    sections: dict[str, Any] = {HARDWARE: hardware} | figures
    if programs:
        # The model is placed by the new figures, as it will be when it is compiled with them.
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "costs.json")).write_text(json.dumps(sections))
            placed = pipeline.make_plans(programs, options.with_costs(path))[0].programs
        record_winners(sections.setdefault(SCHEDULES, {}), placed, options, inputs)
    return json.dumps(sections, indent=2) + "\n"


def _earlier(file: CostsFile, hardware: Mapping[str, str]) -> dict[str, Any]:
    with file.reading() as sections:
        for device, there in sections.get(HARDWARE, {}).items():
            if (here := hardware.get(device, "absent")) != there:
                raise HexirError(
                    f"its {device} is '{there}', but here it is '{here}'; measure without -costs"
                )
        return sections | {HARDWARE: hardware}
