"""NVIDIA's assembler, which is optional: without it a module carries PTX alone."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hexir.errors import HexirError

VARIABLE = "HEXIR_PTXAS"
# A CUBIN from CUDA 12 loads on more drivers than one from CUDA 13.
_IN_WHEELS = ("nvidia/cuda_nvcc/bin/ptxas", "nvidia/cu13/bin/ptxas")


def find() -> str | None:
    if chosen := os.environ.get(VARIABLE):
        found = shutil.which(chosen)
        if found is None:
            raise HexirError(
                f"{VARIABLE} is '{chosen}', which is no program: correct it or unset it"
            )
        return found
    installed = (str(Path(folder or ".", name)) for name in _IN_WHEELS for folder in sys.path)
    return next(filter(None, map(shutil.which, (*installed, "ptxas"))), None)


def assemble(ptxas: str, ptx: str, chip: str) -> bytes:
    """A CUBIN. It is the same for the same PTX, since ptxas is given no absolute path."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.ptx").write_text(ptx)
        command = [os.path.abspath(ptxas), f"-arch={chip}", "kernels.ptx", "-o", "kernels.cubin"]
        try:
            subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
            return Path(folder, "kernels.cubin").read_bytes()
        except (subprocess.CalledProcessError, OSError) as error:
            said = (getattr(error, "stderr", "") or str(error)).strip().splitlines()[0]
            raise HexirError(
                f"{ptxas} cannot assemble for {chip} ({said}): "
                f"set {VARIABLE} to a newer ptxas, or choose another -gpu-chip"
            ) from None
