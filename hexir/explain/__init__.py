"""What the compiler tells of its work: the placement, the report, and the check of its kernels."""
