"""Kernel schedules for any GPU. Each builds the body of one `gpu.launch` for a `Target`."""
