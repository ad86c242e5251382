#include "vm/print.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/dtype.h"

typedef struct {
  const hexir_tensor *tensor;
  int64_t edge;
  hexir_printer *printer;
  void *user;
  size_t used;
  char text[4096];
} writer;

static void flush(writer *w) {
  if (w->used > 0) w->printer(w->user, w->text, w->used);
  w->used = 0;
}

static void write_text(writer *w, const char *text) {
  size_t size = strlen(text);
  if (size > sizeof w->text - w->used) flush(w);
  memcpy(w->text + w->used, text, size);
  w->used += size;
}

static void write_element(writer *w, size_t index) {
  hexir_dtype dtype = w->tensor->dtype;
  char text[DBL_MAX_10_EXP + 16] = "";
  if (hx_dtypes[dtype].kind == 'f') {
    double value = hx_number_at(dtype, w->tensor->data, index);
    hx_append(text, sizeof text, "%f", isnan(value) ? NAN : value); /* Never "-nan". */
  } else {
    hx_append(text, sizeof text, dtype == HEXIR_U64 ? "%" PRIu64 : "%" PRId64,
              hx_integer_at(dtype, w->tensor->data, index));
  }
  write_text(w, text);
}

/* `outer` is the flat index over the axes before this one. */
static void write_axis(writer *w, uint32_t axis, size_t outer) {
  uint32_t axes_left = w->tensor->rank - axis;
  if (axes_left == 0) {
    write_element(w, outer);
    return;
  }
  static const char *const separators[] = {" ", "\n", "\n\n"};
  const char *separator = separators[axes_left < 3 ? axes_left - 1 : 2];
  int64_t size = w->tensor->shape[axis];
  for (int64_t i = 0; i < size; i++) {
    if (i > 0) write_text(w, separator);
    if (w->edge > 0 && i == w->edge && size > 2 * w->edge) {
      write_text(w, "...");
      i = size - w->edge - 1;
    } else {
      write_axis(w, axis + 1, outer * (size_t)size + (size_t)i);
    }
  }
}

void hx_print_tensor(const hexir_tensor *tensor, int64_t edge, hexir_printer *printer, void *user) {
  writer w = {.tensor = tensor, .edge = edge, .printer = printer, .user = user};
  if (hx_element_count(tensor) > 0) write_axis(&w, 0, 0);
  write_text(&w, "\n");
  flush(&w);
}
