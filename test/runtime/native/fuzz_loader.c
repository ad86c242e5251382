/* A libFuzzer harness for the loader, the verifier, the ELF loader and --inspect. It runs nothing.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "hal/cpu/elf.h"
#include "tools/inspect.h"

/* So that mutations get past the checksums, to the checks behind them. */
static void repair(uint8_t *bytes, size_t size) {
  hx_header *header = (hx_header *)bytes;
  if (size < sizeof *header) return;
  header->file_size = size;
  size_t table_size = header->section_count * sizeof(hx_section);
  if (table_size > size - sizeof *header) return;
  hx_section *sections = (hx_section *)(header + 1);
  for (hx_section *s = sections; s < sections + header->section_count; s++)
    if (s->offset <= size && s->size <= size - s->offset)
      s->checksum = hx_crc32(0, bytes + s->offset, s->size);
  uint32_t checksum = hx_crc32(0, bytes, offsetof(hx_header, checksum));
  header->checksum = hx_crc32(checksum, (uint8_t *)sections, table_size);
}

/* In an allocation of its own, so that a read past the object's end is caught. */
static void load_alone(const uint8_t *image, size_t size) {
  uint8_t *object = memcpy(malloc(size), image, size);
  hx_elf elf;
  if (hx_elf_load(&elf, object, size, NULL) == HEXIR_OK) hx_elf_function(&elf, "absent");
  hx_elf_unload(&elf);
  free(object);
}

static void describe(hexir_module *module, size_t entry) {
  hexir_port port;
  for (size_t i = 0; hexir_entry_input(module, entry, i, &port); i++) continue;
  for (size_t i = 0; hexir_entry_result(module, entry, i, &port); i++) continue;
  hexir_context *context = NULL;
  hexir_entry_context_create(module, entry, &context, NULL);
  hexir_context_free(context);
}

static void open_session(hexir_module *module) {
  hexir_session *session = NULL;
  if (hexir_session_create(module, &session, NULL) != HEXIR_OK) return;
  hexir_session_rewind(session, hexir_module_capacity(module), NULL);
  hexir_session_reset(session);
  hexir_session_free(session);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) { return !freopen("/dev/null", "w", stdout); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  uint8_t *bytes = memcpy(malloc(size), data, size);
  repair(bytes, size);
  /* On the heap, where AddressSanitizer knows its end, which it does not of a mapping. */
  hx_file file = {.bytes = bytes, .size = size};
  bool is_valid = hx_file_parse(&file, NULL) == HEXIR_OK;
  if (is_valid) hx_inspect(&file);
  for (size_t i = 0; is_valid && i < file.images.count; i++)
    load_alone(file.image_bytes.at + file.images.at[i].offset, file.images.at[i].size);

  hexir_module *module = NULL;
  hexir_load_options options = {.device = "cpu", .threads = 1};
  if (is_valid && hexir_module_load_bytes(bytes, size, &options, &module, NULL) == HEXIR_OK) {
    for (size_t entry = 0; hexir_module_entry(module, entry); entry++) describe(module, entry);
    open_session(module);
    size_t note_size = 0;
    const uint8_t *note = hexir_module_metadata(module, "note", &note_size);
    if (note) hx_crc32(0, note, note_size);
  }
  hexir_module_free(module);
  free(bytes);
  return 0;
}
