"""Run by `make check-hexir`, or by `lit --param build=FOLDER test/lit`."""

import os
import shutil
from pathlib import Path

import lit.formats
import llvm

config, lit_config = globals()["config"], globals()["lit_config"]
suite = Path(__file__).resolve().parent
build = Path(lit_config.params.get("build", suite.parents[1] / "build")).resolve()
llvm_tools = Path(next(iter(llvm.__path__))) / "bin"  # FileCheck and not

config.name = "hexir"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = str(suite)
config.test_exec_root = str(build / "lit")
config.environment["PATH"] = os.pathsep.join([str(build), str(llvm_tools), os.environ["PATH"]])
# Lit fills these in afterwards, and would leave a path with spaces as several words.
config.substitutions += [("%s", '"%s"'), ("%t", '"%t"')]

if shutil.which("nvcc"):
    config.available_features.add("cuda")
