/* Places a self-contained, position-independent ELF object in memory, as a linker would. */
#ifndef HX_HAL_CPU_ELF_H
#define HX_HAL_CPU_ELF_H

#include <elf.h>

#include "base/error.h"

typedef struct {
  const uint8_t *bytes; /* The object, which must stay where it is. */
  size_t size;
  const Elf64_Shdr *sections;
  size_t section_count;
  size_t *places; /* Each section's offset in `memory`. */
  const Elf64_Sym *symbols;
  size_t symbol_count;
  const char *names;
  size_t names_size;
  uint8_t *memory; /* Code, then on pages of their own the constants. Nothing stays writable. */
  size_t code_size, memory_size;
} hx_elf;

/* Unload it whether this succeeds or not. */
hexir_status hx_elf_load(hx_elf *elf, const uint8_t *bytes, size_t size, hexir_error *error);
void hx_elf_unload(hx_elf *elf);

/* The address of a function, or 0. */
uintptr_t hx_elf_function(const hx_elf *elf, const char *name);

#endif
