#include "hal/cpu/relocate.h"

#include <string.h>

static bool store(uint8_t *place, size_t room, uint64_t value, size_t size) {
  if (size > room) return false;
  memcpy(place, &value, size);
  return true;
}

static bool fits_signed(uint64_t value, int bits) {
  return (value + (1ULL << (bits - 1))) >> bits == 0;
}

#if defined(__x86_64__)

bool hx_relocate(uint32_t type, uint8_t *place, size_t room, uint64_t target) {
  uint64_t distance = target - (uintptr_t)place;
  switch (type) {
    case R_X86_64_64:
      return store(place, room, target, 8);
    case R_X86_64_PC64:
      return store(place, room, distance, 8);
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
      return fits_signed(distance, 32) && store(place, room, distance, 4);
    default:
      return false;
  }
}

#else

/* Sets `width` bits of an instruction, from bit `shift` up. */
static bool patch(uint8_t *place, size_t room, uint64_t value, int shift, int width) {
  uint32_t instruction = 0;
  if (sizeof instruction > room) return false;
  memcpy(&instruction, place, sizeof instruction);
  uint32_t mask = ((1U << width) - 1) << shift;
  return store(place, room, (instruction & ~mask) | (value << shift & mask), 4);
}

bool hx_relocate(uint32_t type, uint8_t *place, size_t room, uint64_t target) {
  uint64_t distance = target - (uintptr_t)place;
  uint64_t pages = (target >> 12) - ((uintptr_t)place >> 12);
  uint64_t in_page = target & 0xFFF;
  switch (type) {
    case R_AARCH64_ABS64:
      return store(place, room, target, 8);
    case R_AARCH64_PREL64:
      return store(place, room, distance, 8);
    case R_AARCH64_PREL32:
      return fits_signed(distance, 32) && store(place, room, distance, 4);
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
      return fits_signed(distance, 28) && patch(place, room, distance >> 2, 0, 26);
    case R_AARCH64_ADR_PREL_PG_HI21:
      return fits_signed(pages, 21) && patch(place, room, pages, 29, 2) &&
             patch(place, room, pages >> 2, 5, 19);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
      return patch(place, room, in_page, 10, 12);
    case R_AARCH64_LDST16_ABS_LO12_NC:
      return patch(place, room, in_page >> 1, 10, 12);
    case R_AARCH64_LDST32_ABS_LO12_NC:
      return patch(place, room, in_page >> 2, 10, 12);
    case R_AARCH64_LDST64_ABS_LO12_NC:
      return patch(place, room, in_page >> 3, 10, 12);
    case R_AARCH64_LDST128_ABS_LO12_NC:
      return patch(place, room, in_page >> 4, 10, 12);
    default:
      return false;
  }
}

#endif
