"""Images for the kernels whose PTX a user supplied."""

from __future__ import annotations

import re
from collections.abc import Sequence

from hexir.dialect.custom import SuppliedCode
from hexir.errors import HexirError
from hexir.hxb.images import Image, ImageFormat
from hexir.targets.cuda import ptxas
from hexir.targets.gpu.kernels import supplied_entry


def chip_number(chip: str) -> int:
    return int(chip.removeprefix("sm_"))


def supplied_images(kernel: str, code: SuppliedCode, chips: Sequence[str]) -> list[Image]:
    target = re.search(r"\.target\s+(sm_\d+)", code.code)
    if target is None:
        raise HexirError(f"the PTX of '{code.symbol}' has no .target")
    entries = (supplied_entry(kernel, code),)
    images = [Image(ImageFormat.PTX, target[1], code.code.encode(), entries)]
    assembler = ptxas.find()
    for chip in chips:
        if assembler and chip_number(chip) >= chip_number(target[1]):
            try:
                cubin = ptxas.assemble(assembler, code.code, chip)
            except HexirError as error:
                # PTX from a newer toolkit than this ptxas is left for the driver to compile.
                if "Unsupported .version" in str(error):
                    break
                raise HexirError(f"the kernel '{code.symbol}': {error}") from None
            images.insert(0, Image(ImageFormat.CUBIN, chip, cubin, entries))
    return images
