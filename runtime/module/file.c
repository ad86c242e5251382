#include "module/file.h"

#include <inttypes.h>
#include <string.h>

#include "base/checksum.h"
#include "base/dtype.h"

static const hx_section *sections_of(const hx_file *file) {
  return (const hx_section *)(hx_file_header(file) + 1);
}

static hexir_status check_header(const hx_file *file, hexir_error *error) {
  const hx_header *header = hx_file_header(file);
  if (file->size < sizeof header->magic || memcmp(file->bytes, HX_MAGIC, sizeof header->magic) != 0)
    return hx_fail(error, HEXIR_BAD_MODULE, "not a Hexir module; `hexir -emit=hxb` makes one");
  if (file->size < sizeof *header) return hx_damaged(error, "it ends inside its header");
  if (header->version == 0) return hx_damaged(error, "it has format version 0");
  if (header->version > HX_FORMAT_VERSION)
    return hx_fail(error, HEXIR_BAD_MODULE,
                   "the module has format version %u, but this runtime (%s) reads up to version "
                   "%d; update Hexir",
                   header->version, hexir_version(), HX_FORMAT_VERSION);
  if (header->file_size != file->size)
    return hx_damaged(error, "it has %zu bytes, but should have %" PRIu64, file->size,
                      header->file_size);
  size_t table_size = header->section_count * sizeof(hx_section);
  if (table_size > file->size - sizeof *header)
    return hx_damaged(error, "its section table overruns the file");
  uint32_t checksum = hx_crc32(0, file->bytes, offsetof(hx_header, checksum));
  if (hx_crc32(checksum, file->bytes + sizeof *header, table_size) != header->checksum)
    return hx_damaged(error, "its header fails its checksum");
  return HEXIR_OK;
}

/* Sections with other tags are skipped, so that later compilers can add optional ones. */
static hexir_status find_section(const hx_file *file, const char *tag, size_t record_size,
                                 const void **records, size_t *count, hexir_error *error) {
  const hx_section *section = NULL;
  for (uint32_t i = 0; i < hx_file_header(file)->section_count; i++) {
    if (memcmp(sections_of(file)[i].tag, tag, sizeof section->tag) != 0) continue;
    if (section) return hx_damaged(error, "it has section %s twice", tag);
    section = &sections_of(file)[i];
  }
  if (!section) return hx_damaged(error, "section %s is missing", tag);
  if (section->offset > file->size || section->size > file->size - section->offset)
    return hx_damaged(error, "section %s overruns the file", tag);
  if (section->offset % HX_ALIGNMENT || section->size % record_size)
    return hx_damaged(error, "section %s is misaligned", tag);
  if (hx_crc32(0, file->bytes + section->offset, section->size) != section->checksum)
    return hx_damaged(error, "section %s fails its checksum", tag);
  *records = file->bytes + section->offset;
  *count = section->size / record_size;
  return HEXIR_OK;
}

hexir_status hx_file_parse(hx_file *file, hexir_error *error) {
  HX_TRY(check_header(file, error));
  const void *records = NULL;
#define HX_FIND(tag, record, name)                                                     \
  HX_TRY(find_section(file, tag, sizeof(record), &records, &file->name.count, error)); \
  file->name.at = records;
  HX_VERSION_1_TABLES(HX_FIND)
  HX_BYTES(HX_FIND)
  if (hx_file_header(file)->version >= 2) {
    HX_VERSION_2_TABLES(HX_FIND)
  }
#undef HX_FIND
  return hx_verify_tables(file, error);
}

const char *hx_function_name(const hx_file *file, size_t function) {
  return file->functions.count ? hx_text(file, file->functions.at[function].name) : "main";
}

hx_file hx_function_view(const hx_file *file, size_t function) {
  hx_file view = *file;
  if (file->functions.count == 0) return view;
#define HX_NARROW(table)                                     \
  view.table.at += file->functions.at[function].table.first; \
  view.table.count = file->functions.at[function].table.count
  HX_NARROW(dimensions);
  HX_NARROW(inputs);
  HX_NARROW(results);
  HX_NARROW(plans);
#undef HX_NARROW
  return view;
}

size_t hx_state_bytes(const hx_file *file, const hx_state_record *state) {
  size_t bytes = hx_dtypes[state->port.dtype].size;
  for (uint32_t i = 0; i < state->port.axes.count; i++) {
    int64_t size = file->axes.at[state->port.axes.first + i].size;
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return SIZE_MAX;
  }
  return bytes;
}

uint32_t hx_output_count(const hx_file *file, uint32_t kernel) {
  uint32_t count = 1;
  for (size_t i = 0; i < file->outputs.count; i++) count += file->outputs.at[i].kernel == kernel;
  return count;
}

hexir_dtype hx_output_dtype(const hx_file *file, uint32_t kernel, uint32_t output) {
  for (size_t i = 0; i < file->outputs.count; i++)
    if (file->outputs.at[i].kernel == kernel && output-- == 0)
      return (hexir_dtype)file->outputs.at[i].dtype;
  return (hexir_dtype)file->kernels.at[kernel].dtype;
}

hexir_port hx_file_port(const hx_file *file, const hx_port_record *record) {
  hexir_port port = {.name = hx_text(file, record->name),
                     .dtype = (hexir_dtype)record->dtype,
                     .rank = record->axes.count};
  for (uint32_t i = 0; i < port.rank; i++) {
    const hx_axis_record *axis = &file->axes.at[record->axes.first + i];
    port.shape[i] = axis->size;
    if (axis->size < 0) port.dimensions[i] = hx_text(file, axis->formula);
  }
  return port;
}
