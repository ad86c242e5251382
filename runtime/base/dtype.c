#include "base/dtype.h"

#include <inttypes.h>
#include <string.h>

const hx_dtype_info hx_dtypes[HX_DTYPE_COUNT] = {
    [HEXIR_BOOL] = {"bool", 'b', 1}, [HEXIR_I8] = {"i8", 'i', 1},     [HEXIR_I16] = {"i16", 'i', 2},
    [HEXIR_I32] = {"i32", 'i', 4},   [HEXIR_I64] = {"i64", 'i', 8},   [HEXIR_U8] = {"u8", 'u', 1},
    [HEXIR_U16] = {"u16", 'u', 2},   [HEXIR_U32] = {"u32", 'u', 4},   [HEXIR_U64] = {"u64", 'u', 8},
    [HEXIR_F16] = {"f16", 'f', 2},   [HEXIR_BF16] = {"bf16", 'f', 2}, [HEXIR_F32] = {"f32", 'f', 4},
    [HEXIR_F64] = {"f64", 'f', 8},
};

static uint64_t bits_at(hexir_dtype dtype, const void *data, size_t index) {
  uint64_t bits = 0;
  memcpy(&bits, (const char *)data + index * hx_dtypes[dtype].size, hx_dtypes[dtype].size);
  return bits;
}

int64_t hx_integer_at(hexir_dtype dtype, const void *data, size_t index) {
  uint64_t bits = bits_at(dtype, data, index);
  int unused = hx_dtypes[dtype].kind == 'i' ? 64 - 8 * hx_dtypes[dtype].size : 0;
  return (int64_t)(bits << unused) >> unused;
}

static float float_from_bits(uint64_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static float float_from_half(uint64_t half) {
  uint64_t bits = (half & 0x8000) << 16 | (half & 0x7FFF) << 13;
  bool is_finite = (half & 0x7C00) != 0x7C00;
  /* Scaling corrects the exponent's bias, for subnormals too. */
  return is_finite ? float_from_bits(bits) * 0x1p112F : float_from_bits(bits | 0x7F800000);
}

double hx_number_at(hexir_dtype dtype, const void *data, size_t index) {
  uint64_t bits = bits_at(dtype, data, index);
  double wide = 0;
  switch (dtype) {
    case HEXIR_F16:
      return float_from_half(bits);
    case HEXIR_BF16:
      return float_from_bits(bits << 16);
    case HEXIR_F32:
      return float_from_bits(bits);
    case HEXIR_F64:
      memcpy(&wide, &bits, sizeof wide);
      return wide;
    case HEXIR_U64:
      return (double)bits;
    default:
      return (double)hx_integer_at(dtype, data, index);
  }
}

hexir_status hx_tensor_bytes(const hexir_tensor *tensor, size_t *bytes, hexir_error *error) {
  if ((unsigned)tensor->dtype >= HX_DTYPE_COUNT)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "%d is no element type", tensor->dtype);
  if (tensor->rank > HEXIR_MAX_RANK)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "rank %u is over the limit of %d", tensor->rank,
                   HEXIR_MAX_RANK);
  int64_t total = hx_dtypes[tensor->dtype].size;
  for (uint32_t axis = 0; axis < tensor->rank; axis++)
    if (tensor->shape[axis] < 0 || __builtin_mul_overflow(total, tensor->shape[axis], &total))
      return hx_fail(error, HEXIR_BAD_ARGUMENT, "%s is no possible shape",
                     hx_describe_tensor(tensor).text);
  *bytes = (size_t)total;
  return HEXIR_OK;
}

size_t hx_element_count(const hexir_tensor *tensor) {
  size_t count = 1;
  for (uint32_t axis = 0; axis < tensor->rank; axis++) count *= (size_t)tensor->shape[axis];
  return count;
}

hx_type_text hx_describe_type(hexir_dtype dtype, uint32_t rank, const int64_t *shape,
                              const char *const *dimensions) {
  hx_type_text type = {""};
  hx_append(type.text, sizeof type.text, "%s[", hx_dtypes[dtype].name);
  for (uint32_t axis = 0; axis < rank; axis++) {
    const char *comma = axis ? ", " : "";
    if (dimensions && dimensions[axis])
      hx_append(type.text, sizeof type.text, "%s%s", comma, dimensions[axis]);
    else
      hx_append(type.text, sizeof type.text, "%s%" PRId64, comma, shape[axis]);
  }
  hx_append(type.text, sizeof type.text, "]");
  return type;
}
