/* A growing array. Setting `size` to 0 empties it and keeps its memory for the next run. */
#ifndef HX_BASE_VECTOR_H
#define HX_BASE_VECTOR_H

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

typedef struct {
  void *data;
  size_t size, capacity; /* In bytes. */
} hx_vector;

static inline hexir_status hx_vector_append(hx_vector *vector, const void *items, size_t size,
                                            hexir_error *error) {
  if (size == 0) return HEXIR_OK;
  if (!vector->data || size > vector->capacity - vector->size) {
    size_t capacity = 2 * (vector->size + size);
    void *data = realloc(vector->data, capacity);
    if (!data) return hx_out_of_memory(error);
    vector->data = data;
    vector->capacity = capacity;
  }
  memcpy((char *)vector->data + vector->size, items, size);
  vector->size += size;
  return HEXIR_OK;
}

#endif
