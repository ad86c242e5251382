/* The relocations that LLVM emits for self-contained code on this architecture. */
#ifndef HX_HAL_CPU_RELOCATE_H
#define HX_HAL_CPU_RELOCATE_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#define HX_ELF_MACHINE EM_X86_64
#else
#define HX_ELF_MACHINE EM_AARCH64
#endif

/* Makes `place`, which has `room` bytes, refer to `target`. False if that cannot be done. */
bool hx_relocate(uint32_t type, uint8_t *place, size_t room, uint64_t target);

#endif
