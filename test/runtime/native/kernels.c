/* Hand-written CPU kernels, so that the runtime is tested without the compiler. */
#include <stdint.h>

#define KERNEL(name) \
  int64_t name(const int64_t *args, int64_t begin, int64_t end, int64_t threads, void *scratch)
#define ARGUMENT(type, index) ((type *)args[index])

/* (x, y, out, fault, n) */
KERNEL(add) {
  for (int64_t i = begin; i < end; i++)
    ARGUMENT(float, 2)[i] = ARGUMENT(float, 0)[i] + ARGUMENT(float, 1)[i];
  return args[4];
}

/* (old, x, out, fault, start, n): out is old, which it writes in place. */
KERNEL(put) {
  for (int64_t i = begin; i < end; i++) ARGUMENT(float, 2)[args[4] + i] = ARGUMENT(float, 1)[i];
  return args[5];
}

/* (x, y, sum, difference, fault, n) */
KERNEL(pair) {
  for (int64_t i = begin; i < end; i++) {
    ARGUMENT(float, 2)[i] = ARGUMENT(float, 0)[i] + ARGUMENT(float, 1)[i];
    ARGUMENT(float, 3)[i] = ARGUMENT(float, 0)[i] - ARGUMENT(float, 1)[i];
  }
  return args[5];
}

/* (table, indices, out, fault, rows, n) */
KERNEL(gather) {
  for (int64_t i = begin; i < end; i++) {
    uint64_t row = ARGUMENT(uint64_t, 1)[i];
    if (row >= (uint64_t)args[4]) *ARGUMENT(int32_t, 3) = 1, row = 0;
    ARGUMENT(float, 2)[i] = ARGUMENT(float, 0)[row];
  }
  return args[5];
}

/* (out, fault, a, b, c, d): shows four registers. */
KERNEL(show) {
  for (int64_t i = begin; i < end; i++) ARGUMENT(int64_t, 0)[i] = args[2 + i];
  return 4;
}

/* (out, fault, n) */
KERNEL(clear) {
  for (int64_t i = begin; i < end; i++) ((volatile int64_t *)args[0])[i] = 0;
  return args[2];
}

/* (out, fault, n): each visit adds the thread count, if the 4096 bytes of scratch stay its own. */
KERNEL(visit) {
  volatile int64_t *own = scratch;
  for (int64_t i = begin; i < end; i++) {
    for (int k = 0; k < 512; k++) own[k] = i;
    int64_t intact = (uintptr_t)scratch % 64 == 0;
    for (int k = 0; k < 512; k++) intact &= own[k] == i;
    ARGUMENT(int64_t, 0)[i] += intact * threads;
  }
  return args[2];
}

/* (present, out, fault, own): marks one of 8 places, and waits for other calls to mark the rest. */
KERNEL(meet) {
  if (begin == end) return 1;
  volatile uint64_t *present = ARGUMENT(uint64_t, 0);
  ((volatile uint8_t *)present)[args[3]] = 1;
  for (int64_t patience = 1LL << 33; patience > 0 && *present != 0x0101010101010101;) patience--;
  *ARGUMENT(uint64_t, 1) = *present;
  return 1;
}

/* Tables of data and of pointers, and a call into another section, all need relocations. */
static const int64_t marks[] = {MARK, 10 * MARK};
static const int64_t *const volatile pointers[] = {&marks[0], &marks[1]};
__attribute__((noinline, section(".text.far"))) static double scaled(int64_t i) {
  return (double)*pointers[i] * 1.0625;
}

/* (out, fault): tells which image was loaded. */
KERNEL(mark) {
  for (int64_t i = begin; i < end; i++) ARGUMENT(double, 0)[i] = scaled(i);
  return 2;
}
