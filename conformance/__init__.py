"""Cases that every device must get right, and the tools that run them.

The tests and `make gpu-check` share this package. It is not installed with Hexir.
"""
