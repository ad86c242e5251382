/* A libFuzzer harness for the .npy reader, the conversions after it, and the writer. */
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "tools/convert.h"
#include "tools/npy.h"

static void check_round_trip(const hexir_tensor *tensor) {
  size_t bytes = hx_element_count(tensor) * hx_dtypes[tensor->dtype].size;
  FILE *file = fmemopen(NULL, bytes + 2048, "w+");
  hx_npy_write(file, tensor);
  rewind(file);
  hexir_tensor again;
  if (hx_npy_read(file, &again, NULL) != HEXIR_OK || again.dtype != tensor->dtype ||
      again.rank != tensor->rank || memcmp(again.shape, tensor->shape, sizeof again.shape) != 0 ||
      memcmp(again.data, tensor->data, bytes) != 0)
    abort();
  hexir_tensor_release(&again);
  fclose(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
  if (!file) return 0;
  hexir_tensor tensor;
  hexir_error error;
  if (hx_npy_read(file, &tensor, &error) == HEXIR_OK &&
      hx_convert(&tensor, (hexir_dtype)(size % HX_DTYPE_COUNT), &error) == HEXIR_OK)
    check_round_trip(&tensor);
  hexir_tensor_release(&tensor);
  fclose(file);
  return 0;
}
