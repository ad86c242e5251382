"""From linalg kernels to machine code, a package for each kind of device."""
