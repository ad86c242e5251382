"""The back ends, which turn kernels in linalg into code. `gpu/` has the schedules that GPUs share."""
