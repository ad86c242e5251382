#include "tools/convert.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/dtype.h"

enum { DOUBLE_FRACTION = 52, DOUBLE_BIAS = 1023 };

/* The nearest 16-bit float with this many bits of fraction, ties to even. */
static uint64_t narrow_float(double value, int fraction_bits) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  uint64_t sign = bits >> 63 << 15;
  uint64_t infinity = 0x7FFFU >> fraction_bits << fraction_bits;
  if (isnan(value)) return sign | 0x7FFF;

  int bias = (1 << (14 - fraction_bits)) - 1;
  int exponent = (int)(bits >> DOUBLE_FRACTION & 0x7FF) - DOUBLE_BIAS + bias;
  int dropped = DOUBLE_FRACTION - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
  if (dropped > DOUBLE_FRACTION + 1) return sign;
  uint64_t one = 1ULL << DOUBLE_FRACTION;
  uint64_t digits = one | (bits & (one - 1));
  digits = (digits + (1ULL << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
  /* The leading one, and any carry out of it, adds to the exponent. */
  uint64_t magnitude = digits + (exponent < 1 ? 0 : (uint64_t)(exponent - 1) << fraction_bits);
  return sign | (magnitude < infinity ? magnitude : infinity);
}

static uint64_t float_bits(double value, hexir_dtype dtype) {
  if (dtype == HEXIR_F16 || dtype == HEXIR_BF16)
    return narrow_float(value, dtype == HEXIR_F16 ? 10 : 7);
  uint64_t bits = 0;
  float single = (float)value;
  memcpy(&bits, dtype == HEXIR_F32 ? (void *)&single : (void *)&value, hx_dtypes[dtype].size);
  return bits;
}

/* Whether cutting the integer down to `to` keeps its value. */
static bool fits(int64_t value, hexir_dtype from, hexir_dtype to) {
  if (value < 0 && (from == HEXIR_U64 || to == HEXIR_U64)) return false;
  if (to == HEXIR_BOOL) return value == 0 || value == 1;
  return hx_integer_at(to, &value, 0) == value;
}

static hexir_status convert_into(const hexir_tensor *to, const hexir_tensor *from,
                                 hexir_error *error) {
  size_t size = hx_dtypes[to->dtype].size;
  size_t count = hx_element_count(from);
  for (size_t i = 0; i < count; i++) {
    uint64_t bits = 0;
    if (hx_dtypes[to->dtype].kind == 'f') {
      bits = float_bits(hx_number_at(from->dtype, from->data, i), to->dtype);
    } else {
      int64_t value = hx_integer_at(from->dtype, from->data, i);
      if (!fits(value, from->dtype, to->dtype))
        return hx_fail(error, HEXIR_BAD_ARGUMENT,
                       from->dtype == HEXIR_U64 ? "%" PRIu64 " does not fit in %s"
                                                : "%" PRId64 " does not fit in %s",
                       value, hx_dtypes[to->dtype].name);
      bits = (uint64_t)value;
    }
    memcpy((char *)to->data + i * size, &bits, size);
  }
  return HEXIR_OK;
}

hexir_status hx_convert(hexir_tensor *tensor, hexir_dtype dtype, hexir_error *error) {
  if (tensor->dtype == dtype) return HEXIR_OK;
  if (hx_dtypes[tensor->dtype].kind == 'f' && hx_dtypes[dtype].kind != 'f' &&
      hx_element_count(tensor) > 0)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "it must be %s, but is %s", hx_dtypes[dtype].name,
                   hx_dtypes[tensor->dtype].name);
  hexir_tensor converted = *tensor;
  converted.dtype = dtype;
  HX_TRY(hexir_tensor_allocate(&converted, "cpu", HEXIR_STORAGE_BUFFER, error));
  hexir_status status = convert_into(&converted, tensor, error);
  hexir_tensor_release(tensor);
  *tensor = converted;
  return status;
}
