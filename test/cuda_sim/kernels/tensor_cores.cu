// A pipelined matmul that chains cp.async, ldmatrix and mma as real kernels do.
#include <cuda_pipeline_primitives.h>

using Half = unsigned short;

__device__ unsigned shared_address(const void *pointer) {
  return __cvta_generic_to_shared(pointer);
}

// One warp computes c[16][8] = a[16][depth] x b[depth][8], in steps of 16 with two buffers.
extern "C" __global__ void pipelined_matmul(const Half *a, const Half *b, float2 *c, int depth) {
  __shared__ __align__(16) Half a_tiles[2][16][16], b_tiles[2][16][8];
  int lane = threadIdx.x;
  auto fetch = [&](int step) {
    if (step * 16 < depth) {
      __pipeline_memcpy_async(&a_tiles[step % 2][lane / 2][lane % 2 * 8],
                              a + lane / 2 * depth + step * 16 + lane % 2 * 8, 16);
      __pipeline_memcpy_async(&b_tiles[step % 2][lane / 2][lane % 2 * 4], b + step * 128 + lane * 4,
                              8);
    }
    __pipeline_commit();
  };
  float sums[4] = {};
  fetch(0);
  for (int step = 0; step * 16 < depth; ++step) {
    fetch(step + 1);
    __pipeline_wait_prior(1);
    __syncthreads();
    unsigned x[4], y[2];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                 : "r"(shared_address(&a_tiles[step % 2][lane % 16][lane / 16 * 8])));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(y[0]), "=r"(y[1])
                 : "r"(shared_address(b_tiles[step % 2][lane % 16])));
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
    __syncthreads();
  }
  c[lane] = {sums[0], sums[1]};
  c[lane + 32] = {sums[2], sums[3]};
}
