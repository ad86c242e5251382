"""What travels to the GPU machine. It needs NumPy and Hexir's runtime, and no compiler."""
