import re
import runpy

import onnx
import pytest

from hexir.dialect import limits
from hexir.frontend.onnx.registry import NEWEST_OPSET

from support.paths import CHECKOUT


@pytest.mark.skipif(onnx.defs.onnx_opset_version() != NEWEST_OPSET, reason="another onnx release")
def test_the_op_table_is_what_the_script_writes():
    script = runpy.run_path(str(CHECKOUT / "scripts/op_table.py"))
    assert script["PAGE"].read_text() == script["page"](), "run scripts/op_table.py"


def test_every_limit_is_stated():
    section = (CHECKOUT / "docs/ops.md").read_text().partition("## Limits")[2].partition("##")[0]
    stated = "".join(line.split("|")[2] for line in section.splitlines() if line.startswith("|"))
    for name, limit in vars(limits).items():
        if name.startswith("MAX_"):
            spelled = f"{limit >> 30} GiB" if name.endswith("_BYTES") else f"{limit:,}"
            assert re.search(rf" {spelled}[ ;]", stated), name
