"""Imports graphs of ATen operators, for `torch.compile` and `torch.export` alike.

PyTorch makes a graph functional and decomposes it, so `rules` cover little more than its core
operators. Only `exported` and `program_rules` import MLIR.
"""
