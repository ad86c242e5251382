/* Element types and shapes. */
#ifndef HX_BASE_DTYPE_H
#define HX_BASE_DTYPE_H

#include "base/error.h"

enum { HX_DTYPE_COUNT = HEXIR_F64 + 1 };

typedef struct {
  const char *name;
  char kind; /* As NumPy has it: 'b', 'i', 'u' or 'f'. */
  uint8_t size;
} hx_dtype_info;

extern const hx_dtype_info hx_dtypes[HX_DTYPE_COUNT];

/* Element `index` of an array of booleans or integers. A large u64 wraps around. */
int64_t hx_integer_at(hexir_dtype dtype, const void *data, size_t index);

/* Element `index` of an array of any type. */
double hx_number_at(hexir_dtype dtype, const void *data, size_t index);

/* Checks the dtype and the shape, and gives the size that they imply. */
hexir_status hx_tensor_bytes(const hexir_tensor *tensor, size_t *bytes, hexir_error *error);

/* The number of elements of a tensor that has passed that check. */
size_t hx_element_count(const hexir_tensor *tensor);

typedef struct {
  char text[192];
} hx_type_text;

/* "f32[batch, 3]". `dimensions`, if given, has the names to show in place of sizes. */
hx_type_text hx_describe_type(hexir_dtype dtype, uint32_t rank, const int64_t *shape,
                              const char *const *dimensions);

static inline hx_type_text hx_describe_tensor(const hexir_tensor *tensor) {
  return hx_describe_type(tensor->dtype, tensor->rank, tensor->shape, NULL);
}

static inline hx_type_text hx_describe_port(const hexir_port *port) {
  return hx_describe_type(port->dtype, port->rank, port->shape, port->dimensions);
}

#endif
