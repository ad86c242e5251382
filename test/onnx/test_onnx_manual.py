import runpy
from pathlib import Path

import onnx
import pytest

from hexir.frontend.onnx.registry import NEWEST_OPSET

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.mark.skipif(onnx.defs.onnx_opset_version() != NEWEST_OPSET, reason="another onnx release")
def test_the_op_table_is_what_the_script_writes():
    script = runpy.run_path(str(CHECKOUT / "scripts/op_table.py"))
    assert script["PAGE"].read_text() == script["page"](), "run scripts/op_table.py"
