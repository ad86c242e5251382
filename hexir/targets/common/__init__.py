"""What all targets share: reading a kernel, and building the code for its elements."""
