/* Prints the GFLOP/s of one core that does nothing but AVX2 multiply-adds on f32. */
#include <immintrin.h>
#include <stdio.h>
#include <time.h>

enum { CHAINS = 12, STEPS = 20000000, TRIES = 9 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(void) {
  double best = 0;
  for (int try = 0; try < TRIES; try++) {
    __m256 sums[CHAINS];
    __m256 factor = _mm256_set1_ps(1e-3F);
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = _mm256_set1_ps((float)chain);
    double start = now();
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
      for (int chain = 0; chain < CHAINS; chain++) {
        __m256 sum = _mm256_fmadd_ps(factor, factor, sums[chain]);
        __asm__ volatile("" : "+x"(sum)); /* Keeps the compiler from dropping the work. */
        sums[chain] = sum;
      }
    }
    double rate = 16.0 * CHAINS * STEPS / (now() - start) / 1e9;
    best = rate > best ? rate : best;
  }
  printf("%.1f\n", best);
  return 0;
}
