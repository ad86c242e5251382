"""Rewrites the table at the end of docs/ops.md from the importer's rules."""

from pathlib import Path

from onnx import defs

from hexir.frontend.onnx import schemas
from hexir.frontend.onnx.registry import (
    CONTRIB_RULES,
    MICROSOFT,
    NEWEST_OPSET,
    OLDEST_OPSET,
    OperatorRule,
)

PAGE = Path(__file__).resolve().parents[1] / "docs" / "ops.md"
MARKER = "<!-- scripts/op_table.py writes the rest of this page. -->\n"
# Its expansion needs a loop over a sequence.
_UNUSABLE_FUNCTIONS = {"SequenceMap"}


def _route(op_type: str, opset: int) -> OperatorRule | str | None:
    if not defs.has(op_type, opset):
        return None
    schema = defs.get_schema(op_type, opset)
    expands = schemas.is_function(schema) and op_type not in _UNUSABLE_FUNCTIONS
    return schemas.rule_for(schema) or ("function" if expands else None)


def table() -> str:
    rows, refused = [], []
    for op_type in sorted({schema.name for schema in defs.get_all_schemas() if not schema.domain}):
        routes = {n: _route(op_type, n) for n in range(OLDEST_OPSET, NEWEST_OPSET + 1)}
        opsets = [opset for opset, route in routes.items() if route]
        if not opsets:
            refused.append(op_type)
            continue
        newest = routes[opsets[-1]]
        placed_as = (
            f"`{newest.part_of}`" if isinstance(newest, OperatorRule) and newest.part_of else ""
        )
        how = "rule" if isinstance(newest, OperatorRule) else newest
        rows.append(f"| {op_type} | {opsets[0]} | {how} | {placed_as} |")
    head = ["", "| Operator | From opset | Imported by | Placed as |", "| --- | --- | --- | --- |"]
    contrib = sorted(op_type for domain, op_type in CONTRIB_RULES if domain == MICROSOFT)
    lists = [f"Refused: {', '.join(refused)}.", "", f"From `{MICROSOFT}`: {', '.join(contrib)}."]
    return "\n".join([*head, *rows, "", *lists, ""])


def page() -> str:
    return PAGE.read_text().partition(MARKER)[0] + MARKER + table()


if __name__ == "__main__":
    PAGE.write_text(page())
