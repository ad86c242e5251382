/* An .hxb file in memory. Once it is open, every index and range in it is known to be good. */
#ifndef HX_MODULE_FILE_H
#define HX_MODULE_FILE_H

#include "base/error.h"
#include "module/format.h"

typedef struct hx_mapping hx_mapping;

typedef struct {
  const uint8_t *bytes;
  size_t size;
  hx_mapping *mapping; /* NULL if the bytes cannot change. */
#define HX_TABLE(tag, record, name) \
  struct {                          \
    const record *at;               \
    size_t count;                   \
  } name; /* NOLINT(bugprone-macro-parentheses) */
  HX_TABLES(HX_TABLE)
  HX_BYTES(HX_TABLE)
#undef HX_TABLE
} hx_file;

/* Close the file whether these succeed or not. */
hexir_status hx_file_map(hx_file *file, const char *path, hexir_error *error);
hexir_status hx_file_copy(hx_file *file, const void *bytes, size_t size, hexir_error *error);
void hx_file_close(hx_file *file);

/* Fails if the file on disk was overwritten. Then only the tables may be read, and not `bytes`,
 * the images or the weights. */
hexir_status hx_file_check_unchanged(const hx_file *file, hexir_error *error);

/* The steps of opening, once `bytes` and `size` are set. Each calls the next. */
hexir_status hx_file_parse(hx_file *file, hexir_error *error);
hexir_status hx_verify_tables(const hx_file *file, hexir_error *error);
hexir_status hx_verify_code(const hx_file *file, const hx_plan_record *plan, hexir_error *error);

static inline const hx_header *hx_file_header(const hx_file *file) {
  return (const hx_header *)file->bytes;
}

static inline const char *hx_text(const hx_file *file, hx_string string) {
  return file->strings.at + string;
}

/* A version 1 file has one function, "main", and no record of it. */
static inline size_t hx_function_count(const hx_file *file) {
  return file->functions.count ? file->functions.count : 1;
}

const char *hx_function_name(const hx_file *file, size_t function);

/* The file as one function's bytecode sees it: with only that function's dimensions, inputs,
 * results and plans. It is not to be closed. */
hx_file hx_function_view(const hx_file *file, size_t function);

static inline bool hx_state_grows(const hx_state_record *state) { return state->length >= 0; }

/* SIZE_MAX if that overflows, or a size is not known. */
size_t hx_state_bytes(const hx_file *file, const hx_state_record *state);

/* How many of a kernel's buffers, at the end, are outputs. */
uint32_t hx_output_count(const hx_file *file, uint32_t kernel);
hexir_dtype hx_output_dtype(const hx_file *file, uint32_t kernel, uint32_t output);

hexir_port hx_file_port(const hx_file *file, const hx_port_record *record);

#define hx_damaged(error, ...) hx_fail(error, HEXIR_BAD_MODULE, "damaged module: " __VA_ARGS__)

#endif
