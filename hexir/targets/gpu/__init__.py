"""Kernel schedules for any GPU.

Each has a `candidates`, which lists a kernel's legal configurations with the likeliest winner
first. A configuration's `emit` builds the body of one `gpu.launch`, and makes no choices.
"""
