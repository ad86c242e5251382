"""The short syntax of hexir ops. IRDL gives an op only MLIR's generic form, so this rewrites text."""

from hexir.dialect.syntax.printer import format_program
from hexir.dialect.syntax.reader import is_lowered, parse_module

__all__ = ["format_program", "is_lowered", "parse_module"]
