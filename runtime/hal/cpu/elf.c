#include "hal/cpu/elf.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/system.h"
#include "hal/cpu/relocate.h"

#define bad_object(error, ...) hx_fail(error, HEXIR_BAD_MODULE, "bad CPU code: " __VA_ARGS__)

enum { MAX_SECTION_ALIGNMENT = 4096 };

static bool is_in_object(const hx_elf *elf, uint64_t offset, uint64_t size, size_t alignment) {
  return offset % alignment == 0 && offset <= elf->size && size <= elf->size - offset;
}

static bool is_loaded(const hx_elf *elf, size_t section) {
  return section != SHN_UNDEF && section < elf->section_count &&
         elf->sections[section].sh_flags & SHF_ALLOC;
}

static bool is_code(const Elf64_Shdr *section) { return section->sh_flags & SHF_EXECINSTR; }

static hexir_status read_sections(hx_elf *elf, hexir_error *error) {
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)elf->bytes;
  if (elf->size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_type != ET_REL ||
      header->e_machine != HX_ELF_MACHINE)
    return bad_object(error, "not an ELF object for this architecture");
  if (!is_in_object(elf, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), 8))
    return bad_object(error, "its section table is out of place");
  elf->sections = (const Elf64_Shdr *)(elf->bytes + header->e_shoff);
  elf->section_count = header->e_shnum;

  for (size_t i = 0; i < elf->section_count; i++) {
    const Elf64_Shdr *section = &elf->sections[i];
    if (section->sh_type == SHT_NOBITS && section->sh_size > 0)
      return bad_object(error, "it has variables, which threads could not share");
    bool is_table = section->sh_type == SHT_SYMTAB || section->sh_type == SHT_RELA;
    if (!is_in_object(elf, section->sh_offset, section->sh_size, is_table ? 8 : 1) ||
        section->sh_addralign > MAX_SECTION_ALIGNMENT)
      return bad_object(error, "section %zu is out of place", i);
  }
  return HEXIR_OK;
}

static hexir_status read_symbols(hx_elf *elf, hexir_error *error) {
  for (size_t i = 0; i < elf->section_count; i++) {
    const Elf64_Shdr *symbols = &elf->sections[i];
    if (symbols->sh_type != SHT_SYMTAB || symbols->sh_link >= elf->section_count) continue;
    elf->symbols = (const Elf64_Sym *)(elf->bytes + symbols->sh_offset);
    elf->symbol_count = symbols->sh_size / sizeof(Elf64_Sym);
    elf->names = (const char *)elf->bytes + elf->sections[symbols->sh_link].sh_offset;
    elf->names_size = elf->sections[symbols->sh_link].sh_size;
    if (elf->names_size > 0 && elf->names[elf->names_size - 1] == '\0') return HEXIR_OK;
  }
  return bad_object(error, "it has no symbols");
}

static const char *name_of(const hx_elf *elf, const Elf64_Sym *symbol) {
  return symbol->st_name < elf->names_size ? elf->names + symbol->st_name : "";
}

static uintptr_t address_of(const hx_elf *elf, const Elf64_Sym *symbol) {
  return (uintptr_t)elf->memory + elf->places[symbol->st_shndx] + symbol->st_value;
}

/* Gives places after `end` to the code sections, or to the others. Returns the new end. */
static size_t lay_out(hx_elf *elf, bool code, size_t end) {
  for (size_t i = 0; i < elf->section_count; i++) {
    const Elf64_Shdr *section = &elf->sections[i];
    if (!is_loaded(elf, i) || is_code(section) != code) continue;
    elf->places[i] = hx_round_up(end, section->sh_addralign ? section->sh_addralign : 1);
    end = elf->places[i] + section->sh_size;
  }
  return hx_round_up(end, (size_t)sysconf(_SC_PAGESIZE));
}

static hexir_status copy_sections(hx_elf *elf, hexir_error *error) {
  elf->places = calloc(elf->section_count + 1, sizeof *elf->places);
  if (!elf->places) return hx_out_of_memory(error);
  elf->code_size = lay_out(elf, true, 0);
  elf->memory_size = lay_out(elf, false, elf->code_size);
  if (elf->code_size == 0) return bad_object(error, "it has no instructions");
  void *memory =
      mmap(NULL, elf->memory_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return hx_out_of_memory(error);
  elf->memory = memory;
  for (size_t i = 0; i < elf->section_count; i++)
    if (is_loaded(elf, i))
      memcpy(elf->memory + elf->places[i], elf->bytes + elf->sections[i].sh_offset,
             elf->sections[i].sh_size);
  return HEXIR_OK;
}

static hexir_status relocate(const hx_elf *elf, const Elf64_Shdr *table, hexir_error *error) {
  const Elf64_Rela *relocations = (const Elf64_Rela *)(elf->bytes + table->sh_offset);
  uint8_t *section = elf->memory + elf->places[table->sh_info];
  size_t size = elf->sections[table->sh_info].sh_size;
  for (size_t i = 0; i < table->sh_size / sizeof *relocations; i++) {
    const Elf64_Rela *relocation = &relocations[i];
    if (ELF64_R_SYM(relocation->r_info) >= elf->symbol_count || relocation->r_offset > size)
      return bad_object(error, "a relocation is out of place");
    const Elf64_Sym *symbol = &elf->symbols[ELF64_R_SYM(relocation->r_info)];
    if (!is_loaded(elf, symbol->st_shndx))
      return bad_object(error, "it needs the symbol '%s' from outside", name_of(elf, symbol));
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
    if (!hx_relocate(type, section + relocation->r_offset, size - relocation->r_offset,
                     address_of(elf, symbol) + (uint64_t)relocation->r_addend))
      return bad_object(error, "cannot apply a relocation of type %u", type);
  }
  return HEXIR_OK;
}

static hexir_status seal(const hx_elf *elf, hexir_error *error) {
  __builtin___clear_cache((char *)elf->memory, (char *)elf->memory + elf->code_size);
  if (mprotect(elf->memory, elf->memory_size, PROT_READ) != 0 ||
      mprotect(elf->memory, elf->code_size, PROT_READ | PROT_EXEC) != 0)
    return hx_fail(error, HEXIR_DEVICE_ERROR, "the system refuses to make code executable: %s",
                   strerror(errno));
  return HEXIR_OK;
}

hexir_status hx_elf_load(hx_elf *elf, const uint8_t *bytes, size_t size, hexir_error *error) {
  *elf = (hx_elf){.bytes = bytes, .size = size};
  HX_TRY(read_sections(elf, error));
  HX_TRY(read_symbols(elf, error));
  HX_TRY(copy_sections(elf, error));
  for (size_t i = 0; i < elf->section_count; i++)
    if (elf->sections[i].sh_type == SHT_RELA && is_loaded(elf, elf->sections[i].sh_info))
      HX_TRY(relocate(elf, &elf->sections[i], error));
  return seal(elf, error);
}

void hx_elf_unload(hx_elf *elf) {
  if (elf->memory) munmap(elf->memory, elf->memory_size);
  free(elf->places);
}

uintptr_t hx_elf_function(const hx_elf *elf, const char *name) {
  for (size_t i = 0; i < elf->symbol_count; i++) {
    const Elf64_Sym *symbol = &elf->symbols[i];
    if (!is_loaded(elf, symbol->st_shndx) || strcmp(name_of(elf, symbol), name) != 0) continue;
    const Elf64_Shdr *section = &elf->sections[symbol->st_shndx];
    if (is_code(section) && symbol->st_value < section->sh_size) return address_of(elf, symbol);
  }
  return 0;
}
