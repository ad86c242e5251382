/* A libFuzzer harness for the loader, the verifier and the ELF loader. It runs no kernel. */
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "hexir.h"
#include "module/format.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  uint8_t *bytes = memcpy(malloc(size + 1), data, size);
  repair(bytes, size);
  hexir_module *module = NULL;
  hexir_load_options options = {.device = "cpu", .threads = 1};
  if (hexir_module_load_bytes(bytes, size, &options, &module, NULL) == HEXIR_OK) {
    hexir_port port;
    for (size_t i = 0; hexir_module_input(module, i, &port); i++) continue;
    for (size_t i = 0; hexir_module_result(module, i, &port); i++) continue;
    hexir_context *context = NULL;
    hexir_context_create(module, &context, NULL);
    hexir_context_free(context);
  }
  hexir_module_free(module);
  free(bytes);
  return 0;
}
