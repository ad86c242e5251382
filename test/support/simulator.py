"""Finds the simulated libcuda.so.1, sets it up and reads its counters. See cuda_sim/README.md."""

import ctypes
import json
import os
from pathlib import Path
from typing import Any

from support.paths import BUILD

PREFIX = "HEXIR_SIM_"


def directory() -> Path:
    return Path(os.environ.get("HEXIR_SIM_DIR") or BUILD / "cuda-sim").resolve()


def library() -> Path:
    return directory() / "libcuda.so.1"


def variables(**settings: object) -> dict[str, str]:
    """Spells `chip="sm_80"` as HEXIR_SIM_CHIP=sm_80, and so on."""
    return {PREFIX + name.upper(): str(value) for name, value in settings.items()}


def environment(**settings: object) -> dict[str, str]:
    """The environment in which a subprocess finds the simulator, with only these settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
    search_path = [str(directory()), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return {
        **inherited,
        **variables(dir=directory(), **settings),
        "LD_LIBRARY_PATH": os.pathsep.join(search_path),
    }


def read_report(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text())


def load() -> ctypes.CDLL:
    """Loads the simulator into this process for good: later dlopens of libcuda.so.1 get it."""
    return ctypes.CDLL(str(library()))


def counters() -> dict[str, Any]:
    read = load().hexir_sim_counters
    read.restype = ctypes.c_char_p
    return json.loads(read())


def reset_counters() -> None:
    load().hexir_sim_reset_counters()


def reload_settings() -> None:
    if load().hexir_sim_reload_settings() != 0:
        raise ValueError(f"a {PREFIX} variable is malformed; stderr names it")
