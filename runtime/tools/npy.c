#include "tools/npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"

#define bad_npy(error, ...) hx_fail(error, HEXIR_BAD_ARGUMENT, __VA_ARGS__)

static const char magic[6] = {'\x93', 'N', 'U', 'M', 'P', 'Y'};
enum { MAX_HEADER = 65535, HEADER_ALIGNMENT = 64 };

typedef struct {
  bool is_big_endian, is_fortran;
} layout;

static char kind_of(hexir_dtype dtype) {
  return (char)(dtype == HEXIR_BF16 ? 'V' : hx_dtypes[dtype].kind);
}

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

/* The header is a Python dict. Finds the text of a key's value, or gives "". */
static const char *value_of(const char *header, const char *key) {
  const char *found = strstr(header, key);
  const char *colon = found ? strchr(found, ':') : NULL;
  return colon ? skip_spaces(colon + 1) : "";
}

static hexir_status parse_dtype(const char *text, hexir_dtype *dtype, layout *stored,
                                hexir_error *error) {
  if ((*text == '\'' || *text == '"') && text[1] && strchr("<>|=", text[1])) {
    stored->is_big_endian = text[1] == '>';
    for (int code = 0; code < HX_DTYPE_COUNT; code++) {
      *dtype = (hexir_dtype)code;
      char name[] = {kind_of(*dtype), (char)('0' + hx_dtypes[code].size), *text};
      if (strncmp(text + 2, name, sizeof name) == 0) return HEXIR_OK;
    }
  }
  return bad_npy(error, "its elements (%.*s) are not booleans, integers or floats",
                 (int)strcspn(text, ","), text);
}

static hexir_status parse_shape(const char *text, hexir_tensor *tensor, hexir_error *error) {
  if (*text != '(') return bad_npy(error, "its header has no shape");
  for (text = skip_spaces(text + 1); *text != ')'; text = skip_spaces(text + (*text == ','))) {
    if (!isdigit((unsigned char)*text)) return bad_npy(error, "its shape is malformed");
    if (tensor->rank == HEXIR_MAX_RANK)
      return bad_npy(error, "its rank is over the limit of %d", HEXIR_MAX_RANK);
    char *end = NULL;
    tensor->shape[tensor->rank++] = strtoll(text, &end, 10);
    text = skip_spaces(end + (*end == 'L')); /* Python 2 wrote 3L. */
  }
  return HEXIR_OK;
}

static hexir_status read_header(FILE *file, hexir_tensor *tensor, layout *stored,
                                hexir_error *error) {
  char start[sizeof magic + 2] = "";
  if (fread(start, sizeof start, 1, file) != 1 && ferror(file))
    return hx_fail(error, HEXIR_IO_ERROR, "%s", strerror(errno));
  if (memcmp(start, "PK", 2) == 0)
    return bad_npy(error, "it is a zip archive, such as .npz; save each array with numpy.save");
  if (memcmp(start, magic, sizeof magic) != 0) return bad_npy(error, "not an .npy file");
  int version = (unsigned char)start[sizeof magic];
  if (version < 1 || version > 3) return bad_npy(error, ".npy version %d is unknown", version);

  uint32_t size = 0;
  char header[MAX_HEADER + 1];
  if (fread(&size, version == 1 ? 2 : 4, 1, file) != 1 || size > MAX_HEADER ||
      fread(header, 1, size, file) != size)
    return bad_npy(error, "its header is cut short or damaged");
  header[size] = '\0';
  stored->is_fortran = strncmp(value_of(header, "fortran_order"), "True", 4) == 0;
  HX_TRY(parse_dtype(value_of(header, "descr"), &tensor->dtype, stored, error));
  return parse_shape(value_of(header, "shape"), tensor, error);
}

static void swap_bytes(const hexir_tensor *tensor) {
  size_t size = hx_dtypes[tensor->dtype].size;
  char *end = (char *)tensor->data + hx_element_count(tensor) * size;
  for (char *element = tensor->data; element < end; element += size) {
    for (size_t i = 0; i < size / 2; i++) {
      char byte = element[i];
      element[i] = element[size - 1 - i];
      element[size - 1 - i] = byte;
    }
  }
}

static hexir_status make_row_major(hexir_tensor *tensor, hexir_error *error) {
  hexir_tensor dense = *tensor;
  HX_TRY(hexir_tensor_allocate(&dense, "cpu", HEXIR_STORAGE_BUFFER, error));
  size_t size = hx_dtypes[tensor->dtype].size;
  size_t count = hx_element_count(tensor);
  for (size_t from = 0; from < count; from++) {
    size_t to = 0;
    size_t rest = from;
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
      size_t length = (size_t)tensor->shape[axis];
      to = to * length + rest % length;
      rest /= length;
    }
    memcpy((char *)dense.data + to * size, (char *)tensor->data + from * size, size);
  }
  hexir_tensor_release(tensor);
  *tensor = dense;
  return HEXIR_OK;
}

/* False only if that is certain, which for a pipe it never is. */
static bool may_have(FILE *file, size_t bytes) {
  long here = ftell(file);
  if (here < 0 || fseek(file, 0, SEEK_END) != 0) return true;
  long end = ftell(file);
  return fseek(file, here, SEEK_SET) == 0 && (size_t)(end - here) >= bytes;
}

hexir_status hx_npy_read(FILE *file, hexir_tensor *tensor, hexir_error *error) {
  *tensor = (hexir_tensor){0};
  layout stored = {0};
  size_t bytes = 0;
  HX_TRY(read_header(file, tensor, &stored, error));
  HX_TRY(hx_tensor_bytes(tensor, &bytes, error));
  bool is_whole = may_have(file, bytes);
  if (is_whole) HX_TRY(hexir_tensor_allocate(tensor, "cpu", HEXIR_STORAGE_BUFFER, error));
  if (!is_whole || fread(tensor->data, 1, bytes, file) != bytes)
    return bad_npy(error, "it is cut short: %s takes %zu bytes", hx_describe_tensor(tensor).text,
                   bytes);
  if (stored.is_big_endian) swap_bytes(tensor);
  return stored.is_fortran ? make_row_major(tensor, error) : HEXIR_OK;
}

void hx_npy_write(FILE *file, const hexir_tensor *tensor) {
  size_t size = hx_dtypes[tensor->dtype].size;
  char header[1024] = "";
  hx_append(header, sizeof header, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
            size == 1 ? '|' : '<', kind_of(tensor->dtype), size);
  for (uint32_t axis = 0; axis < tensor->rank; axis++)
    hx_append(header, sizeof header, "%" PRId64 ", ", tensor->shape[axis]);
  hx_append(header, sizeof header, ")}");
  size_t used = sizeof magic + 4 + strlen(header) + 1;
  hx_append(header, sizeof header, "%*s\n", (int)(-used % HEADER_ALIGNMENT), "");

  uint16_t version_and_length[] = {1, (uint16_t)strlen(header)};
  fwrite(magic, sizeof magic, 1, file);
  fwrite(version_and_length, sizeof version_and_length, 1, file);
  fputs(header, file);
  fwrite(tensor->data, size, hx_element_count(tensor), file);
}
