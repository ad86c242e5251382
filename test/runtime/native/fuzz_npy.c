/* A libFuzzer harness for the .npy reader and the conversions after it. */
#include "base/dtype.h"
#include "tools/convert.h"
#include "tools/npy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
  if (!file) return 0;
  hexir_tensor tensor;
  hexir_error error;
  if (hx_npy_read(file, &tensor, &error) == HEXIR_OK)
    hx_convert(&tensor, (hexir_dtype)(size % HX_DTYPE_COUNT), &error);
  hexir_tensor_release(&tensor);
  fclose(file);
  return 0;
}
