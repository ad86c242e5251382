"""A kernel in CUDA C between two generated ones. With no GPU, its CPU equivalent runs."""

import numpy as np

import hexir

reverse = hexir.kernel(
    """
    __global__ void reverse(const float *x, float *result, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) result[i] = x[n - 1 - i];
    }
    """,
    result=lambda x: (x.shape, x.dtype),
    grid=lambda x: (x.size + 255) // 256,
    block=256,
    sizes=lambda x: x.size,
    cpu=np.flip,
)


@hexir.jit(placement="*=cuda")
def model(x):
    return reverse(x * x) + 1


print(model(np.arange(5, dtype=np.float32)))
