"""`make gpu-check`: build.py writes a folder, in which bundle/ runs on a machine with a GPU."""
