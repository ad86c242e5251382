"""Turns the graph into calls of kernels: `grouping` decides, and `fuse` carries it out."""
