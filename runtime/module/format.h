/* The records of an .hxb file, read in place. docs/format.md explains them. */
#ifndef HX_MODULE_FORMAT_H
#define HX_MODULE_FORMAT_H

#include <stdint.h>

#define HX_MAGIC "\x89HXB\r\n\x1a\n"

enum {
  HX_FORMAT_VERSION = 2,
  HX_ALIGNMENT = 64, /* Of sections, images and weights. */
  HX_MAX_SLOTS = 32,
  HX_MAX_ARGUMENTS = 4096, /* Of a kernel. */
};

typedef uint32_t hx_string; /* An offset into the strings. */

typedef struct {
  uint32_t first, count;
} hx_range;

typedef struct {
  char magic[8];
  uint32_t version;
  uint32_t section_count;
  uint64_t file_size;
  uint32_t reserved;
  uint32_t checksum; /* Of the bytes before it, then the section table. */
} hx_header;

typedef struct {
  char tag[4];
  uint32_t checksum;
  uint64_t offset, size;
} hx_section;

typedef struct {
  int64_t low, high;
  hx_string name;
  uint32_t reserved;
} hx_dimension_record;

typedef struct {
  int64_t size; /* -1 if known only at run time; then the other fields count. */
  hx_string formula;
  uint32_t dimension; /* Inputs only. */
} hx_axis_record;

typedef struct {
  hx_string name;
  uint32_t dtype;
  hx_range axes;
} hx_port_record;

typedef struct {
  hx_string name;
  uint32_t dtype; /* Of its output. */
  uint32_t buffer_count, size_count;
  hx_range entries;
} hx_kernel_record;

typedef struct {
  uint64_t scratch_bytes;
  uint32_t image;
  hx_string symbol;
  uint32_t block[3];
  uint32_t may_round; /* 1 if the kernel's forms may each round its operands in their own way. */
} hx_entry_record;

typedef struct {
  uint64_t offset, size;
  uint32_t format;
  hx_string target;
} hx_image_record;

typedef struct {
  uint64_t offset, size;
} hx_weight_record;

typedef struct {
  int64_t peak_bytes; /* With every dimension at its upper bound; -1 if there is none. */
  uint32_t slot;
  uint32_t reserved;
} hx_arena_record;

typedef struct {
  int64_t least_bytes, peak_bytes;
  uint32_t slot;
  uint32_t reserved;
} hx_need_record;

typedef struct {
  hx_string name;
  uint32_t register_count, buffer_count;
  hx_range code, constants, arenas, needs;
} hx_plan_record;

/* An entry of the module. The runtime says "function", since a kernel has entries too. */
typedef struct {
  hx_string name;
  hx_range dimensions, inputs, results, plans;
} hx_function_record;

typedef struct {
  hx_port_record port; /* Its shape at full capacity. */
  int32_t length;      /* -1 if its size is fixed. */
  uint32_t axis;       /* Along which it grows. */
} hx_state_record;

typedef struct {
  int64_t capacity;
  hx_string name;
  uint32_t reserved;
} hx_length_record;

/* An output of a kernel, other than its last. */
typedef struct {
  uint32_t kernel, dtype;
} hx_output_record;

typedef struct {
  uint64_t offset, size;
  hx_string key;
  uint32_t reserved;
} hx_metadata_record;

#define HX_VERSION_1_TABLES(X)               \
  X("STRS", char, strings)                   \
  X("SLOT", hx_string, slots)                \
  X("DIMS", hx_dimension_record, dimensions) \
  X("AXES", hx_axis_record, axes)            \
  X("INPT", hx_port_record, inputs)          \
  X("RSLT", hx_port_record, results)         \
  X("KERN", hx_kernel_record, kernels)       \
  X("ENTR", hx_entry_record, entries)        \
  X("IMAG", hx_image_record, images)         \
  X("WGHT", hx_weight_record, weights)       \
  X("PLAN", hx_plan_record, plans)           \
  X("ARNA", hx_arena_record, arenas)         \
  X("NEED", hx_need_record, needs)           \
  X("CNST", int64_t, constants)              \
  X("CODE", uint32_t, code)

#define HX_VERSION_2_TABLES(X)             \
  X("FUNC", hx_function_record, functions) \
  X("STAT", hx_state_record, states)       \
  X("LENS", hx_length_record, lengths)     \
  X("OUTS", hx_output_record, outputs)     \
  X("META", hx_metadata_record, metadata)

#define HX_TABLES(X) HX_VERSION_1_TABLES(X) HX_VERSION_2_TABLES(X)

#define HX_BYTES(X) X("BLOB", uint8_t, image_bytes) X("DATA", uint8_t, weight_bytes)

#endif
