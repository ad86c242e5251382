/* Every weight is checksummed at load, so this runs at the speed of memory where it can. */
#include "base/checksum.h"

#include <string.h>

/* The CRC's state is a polynomial over GF(2) with x^0 in the top bit. */
static uint32_t times_x(uint32_t state) { return (state >> 1) ^ (state & 1 ? 0xEDB88320U : 0); }

static uint32_t update_portably(uint32_t state, const uint8_t *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) {
    state ^= bytes[i];
    for (int bit = 0; bit < 8; bit++) state = times_x(state);
  }
  return state;
}

#if defined(__x86_64__)
#include <immintrin.h>

enum { LANES = 8, STRIDE = LANES * sizeof(__m128i) };

/* x^power modulo the CRC's polynomial, shifted as a carry-less multiply needs it. */
static long long power_of_x(int power) {
  uint32_t state = 0x80000000U;
  while (power--) state = times_x(state);
  return (long long)state << 1;
}

/* Multiplying a lane by x^(8 * STRIDE) moves it onto the next stride and keeps the remainder. */
__attribute__((target("pclmul"))) static uint32_t fold(uint32_t state, const uint8_t *bytes,
                                                       size_t size) {
  const __m128i factors = _mm_set_epi64x(power_of_x(8 * STRIDE - 32), power_of_x(8 * STRIDE + 32));
  __m128i lanes[LANES];
  memcpy(lanes, bytes, STRIDE);
  lanes[0] ^= _mm_cvtsi32_si128((int)state);
  for (size_t at = STRIDE; at < size; at += STRIDE) {
    __builtin_prefetch(bytes + at + 4096);
#pragma GCC unroll 8
    for (int i = 0; i < LANES; i++)
      lanes[i] = _mm_clmulepi64_si128(lanes[i], factors, 0x00) ^
                 _mm_clmulepi64_si128(lanes[i], factors, 0x11) ^
                 _mm_loadu_si128((const __m128i *)(bytes + at) + i);
  }
  uint8_t folded[STRIDE];
  memcpy(folded, lanes, STRIDE);
  return update_portably(0, folded, STRIDE);
}

/* Returns how many bytes it took. */
static size_t update_quickly(uint32_t *state, const uint8_t *bytes, size_t size) {
  size_t whole = size - size % STRIDE;
  if (whole <= STRIDE || !__builtin_cpu_supports("pclmul")) return 0;
  *state = fold(*state, bytes, whole);
  return whole;
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

static size_t update_quickly(uint32_t *state, const uint8_t *bytes, size_t size) {
  if (!(getauxval(AT_HWCAP) & HWCAP_CRC32)) return 0;
  uint32_t crc = *state;
  size_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= size; at += sizeof word) {
    memcpy(&word, bytes + at, sizeof word);
    __asm__(".arch_extension crc\n crc32x %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  }
  *state = crc;
  return at;
}

#else
#error "Hexir runs on x86-64 and aarch64"
#endif

uint32_t hx_crc32(uint32_t crc, const uint8_t *bytes, size_t size) {
  uint32_t state = ~crc;
  size_t done = update_quickly(&state, bytes, size);
  return ~update_portably(state, bytes + done, size - done);
}
