"""The language in which kernels are built: scalars, loops, and the elements of tensors."""
