// Correct kernels, of the kinds that programs are made of.
#define KERNEL extern "C" __global__ void

constexpr unsigned kAllLanes = 0xffffffff;

__device__ int global_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL add_one(const float *in, float *out, int count) {
  if (global_thread() < count) out[global_thread()] = in[global_thread()] + 1;
}

KERNEL positions(int *out) {
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] =
      ((((blockIdx.z * 10 + blockIdx.y) * 10 + blockIdx.x) * 10 + threadIdx.z) * 10 + threadIdx.y) *
          10 +
      threadIdx.x;
}

// c = a x b for square matrices. A block of 16 x 16 threads computes 64 x 64 results.
KERNEL matmul(const float *a, const float *b, float *c, int size) {
  __shared__ float a_tile[16][65], b_tile[16][64];
  int thread = threadIdx.y * 16 + threadIdx.x, top = blockIdx.y * 64, left = blockIdx.x * 64;
  float sums[4][4] = {};
  for (int depth = 0; depth < size; depth += 16) {
    for (int i = thread; i < 16 * 64; i += 256) {
      int row = top + i / 16, a_k = depth + i % 16, b_k = depth + i / 64, column = left + i % 64;
      a_tile[i % 16][i / 16] = row < size && a_k < size ? a[row * size + a_k] : 0;
      b_tile[i / 64][i % 64] = b_k < size && column < size ? b[b_k * size + column] : 0;
    }
    __syncthreads();
    for (int k = 0; k < 16; ++k) {
      for (int i = 0; i < 16; ++i) {
        sums[i / 4][i % 4] +=
            a_tile[k][threadIdx.y + i / 4 * 16] * b_tile[k][threadIdx.x + i % 4 * 16];
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < 16; ++i) {
    int row = top + threadIdx.y + i / 4 * 16, column = left + threadIdx.x + i % 4 * 16;
    if (row < size && column < size) c[row * size + column] = sums[i / 4][i % 4];
  }
}

// The lanes leave the loop at different times, and must meet again for the shuffles.
KERNEL collatz_warp_sums(const int *starts, int *sums) {
  int steps = 0;
  for (long long n = starts[global_thread()]; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
  for (int offset = 16; offset; offset /= 2) steps += __shfl_down_sync(kAllLanes, steps, offset);
  if (threadIdx.x % 32 == 0) sums[global_thread() / 32] = steps;
}

KERNEL warp_operations(const int *in, int (*out)[32]) {
  int lane = threadIdx.x, value = in[lane];
  out[0][lane] = __shfl_up_sync(kAllLanes, value, 3, 8);
  out[1][lane] = __shfl_down_sync(kAllLanes, value, 3, 16);
  out[2][lane] = __shfl_xor_sync(kAllLanes, value, 5);
  out[3][lane] = __shfl_sync(kAllLanes, value, 2, 4);
  out[4][lane] = __ballot_sync(kAllLanes, value > 0);
  out[5][lane] = __any_sync(kAllLanes, value > 0) + 2 * __all_sync(kAllLanes, value > 0);
  out[6][lane] = __reduce_max_sync(lane < 16 ? 0xffff : 0xffff0000, value);
  out[7][lane] = __syncthreads_count(value > 0);
}

KERNEL histogram(const unsigned char *in, int *counts, float *total) {
  __shared__ int local[16];
  if (threadIdx.x < 16) local[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&local[in[global_thread()] % 16], 1);
  atomicAdd(total, in[global_thread()]);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

KERNEL reverse_in_dynamic_shared(float4 *values) {
  __shared__ volatile char before[3];
  extern __shared__ float4 staged[];
  if (threadIdx.x < 3) before[threadIdx.x] = 1;
  staged[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  if (before[threadIdx.x % 3]) values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

struct Range {
  int low;
  long long high;
};

// Takes a generic pointer and returns a struct.
__device__ __noinline__ Range range_of(const int *values, int count) {
  Range range{values[0], values[0]};
  for (int i = 1; i < count; ++i)
    range = {min(range.low, values[i]), max(int(range.high), values[i])};
  return range;
}

__constant__ int kWeights[3] = {1, 100, 10000};
__device__ int call_count;

KERNEL spreads(const int *in, long long *out) {
  __shared__ int doubled[32];
  int tripled[32], lane = threadIdx.x;
  doubled[lane] = 2 * in[lane];
  for (int i = 0; i < 32; ++i) tripled[i] = 3 * in[i];
  __syncwarp();
  const int *choices[] = {in, doubled, tripled};
  Range range = range_of(choices[lane % 3], lane + 1);
  out[lane] = (range.high - range.low) * kWeights[lane % 3];
  atomicAdd(&call_count, 1);
}

template <class T>
__device__ void apply_functions(const T *in, T (*out)[256]) {
  int i = threadIdx.x;
  T x = in[i];
  out[0][i] = exp(x);
  out[1][i] = log(fabs(x));
  out[2][i] = sin(x * 1e6f);
  out[3][i] = tanh(x);
  out[4][i] = erf(x);
  out[5][i] = pow(fabs(x), x);
  out[6][i] = fmod(x, T(0.75));
  out[7][i] = atan2(x, T(2));
}

KERNEL library_f32(const float *in, float (*out)[256]) { apply_functions(in, out); }
KERNEL library_f64(const double *in, double (*out)[256]) { apply_functions(in, out); }

KERNEL strided_load(const float *in, float *out, int stride) {
  out[threadIdx.x] = in[threadIdx.x * stride];
}

template <class T>
__device__ void load_shared(T *out, int stride) {
  __shared__ T values[1024];
  if (stride < 0) values[threadIdx.x] = *out;  // Keeps the array from being optimised away.
  out[threadIdx.x] = values[threadIdx.x * stride];
}

KERNEL strided_shared_4(float *out, int stride) { load_shared(out, stride); }
KERNEL strided_shared_16(float4 *out, int stride) { load_shared(out, stride); }

KERNEL read_texture(cudaTextureObject_t texture, float4 *out) {
  out[threadIdx.y * blockDim.x + threadIdx.x] =
      tex2D<float4>(texture, threadIdx.x - 0.5f, threadIdx.y);
}

KERNEL double_surface(cudaSurfaceObject_t surface) {
  int x = threadIdx.x * sizeof(float4);
  float4 v = surf2Dread<float4>(surface, x, threadIdx.y);
  surf2Dwrite(float4{2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w}, surface, x, threadIdx.y);
}
