"""Ways to take a program elsewhere. No module is built from these."""
