"""`make gpu-check`: build.py writes a folder, in which check.py runs on a machine with a GPU."""
