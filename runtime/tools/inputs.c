/* The inputs of hexir-run: read from files or, for a measurement or a test, made up. */
#include <errno.h>

#include "base/dtype.h"
#include "tools/convert.h"
#include "tools/npy.h"
#include "tools/runner.h"

enum { MADE_UP_SIZE = 8 };

/* A name may itself hold "=", so the longest that fits is the one. */
static hexir_status find_input(const hx_runner *runner, const char *argument, size_t *index,
                               hexir_error *error) {
  hexir_port port;
  size_t longest = 0;
  for (size_t i = 0; hexir_entry_input(runner->module, runner->entry, i, &port); i++) {
    size_t length = strlen(port.name);
    if (length < longest || strncmp(argument, port.name, length) != 0 || argument[length] != '=')
      continue;
    longest = length + 1;
    *index = i;
  }
  if (longest > 0) return HEXIR_OK;
  hx_explain(error, "unknown input '%.*s'; the module has %s", (int)strcspn(argument, "="),
             argument, runner->file->inputs.count ? "" : "none");
  for (size_t i = 0; hexir_entry_input(runner->module, runner->entry, i, &port); i++)
    hx_append(error->message, sizeof error->message, "%s'%s'", i ? ", " : "", port.name);
  return HEXIR_BAD_ARGUMENT;
}

static hexir_status read_file(const hx_options *options, const char *path, const hexir_port *port,
                              hexir_tensor *tensor, hexir_error *error) {
  FILE *file = fopen(path, "rbe");
  if (!file) return hx_fail(error, HEXIR_IO_ERROR, "%s", strerror(errno));
  hexir_status status = hx_npy_read(file, tensor, error);
  fclose(file);
  HX_TRY(status);
  hexir_dtype stored = tensor->dtype;
  HX_TRY(hx_convert(tensor, port->dtype, error));
  if (stored != port->dtype)
    hx_note(options, "input '%s' was converted from %s to %s", port->name, hx_dtypes[stored].name,
            hx_dtypes[port->dtype].name);
  return HEXIR_OK;
}

static hexir_status read_input(hx_runner *runner, const char *argument, hexir_error *error) {
  size_t index = 0;
  hexir_port port;
  HX_TRY(find_input(runner, argument, &index, error));
  hexir_entry_input(runner->module, runner->entry, index, &port);
  if (runner->inputs[index].buffer)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "input '%s' is given twice", port.name);
  const char *path = argument + strlen(port.name) + 1;
  hexir_status status = read_file(runner->options, path, &port, &runner->inputs[index], error);
  if (status != HEXIR_OK) hx_explain(error, "input '%s': %s: %s", port.name, path, error->message);
  return status;
}

/* The size that another input gives the dimension, or else a small one within its bounds. */
static int64_t choose_size(const hx_runner *runner, uint32_t dimension) {
  const hx_file *file = runner->file;
  for (size_t i = 0; i < file->inputs.count; i++) {
    const hexir_tensor *other = &runner->inputs[i];
    hx_range axes = file->inputs.at[i].axes;
    for (uint32_t axis = 0; other->buffer && axis < axes.count && axis < other->rank; axis++) {
      const hx_axis_record *record = &file->axes.at[axes.first + axis];
      if (record->size < 0 && record->dimension == dimension) return other->shape[axis];
    }
  }
  const hx_dimension_record *bounds = &file->dimensions.at[dimension];
  if (bounds->low > MADE_UP_SIZE) return bounds->low;
  return bounds->high < MADE_UP_SIZE ? bounds->high : MADE_UP_SIZE;
}

/* Floats lie between -1 and 1. Integers are 0 or 1, which suits indices and masks alike. */
static hexir_status make_up_input(hx_runner *runner, size_t index, const hexir_port *port,
                                  hexir_error *error) {
  bool is_float = hx_dtypes[port->dtype].kind == 'f';
  hexir_tensor *tensor = &runner->inputs[index];
  *tensor = (hexir_tensor){.dtype = is_float ? HEXIR_F32 : HEXIR_BOOL, .rank = port->rank};
  const hx_axis_record *axes = runner->file->axes.at + runner->file->inputs.at[index].axes.first;
  for (uint32_t i = 0; i < port->rank; i++)
    tensor->shape[i] = axes[i].size >= 0 ? axes[i].size : choose_size(runner, axes[i].dimension);
  HX_TRY(hexir_tensor_allocate(tensor, "cpu", HEXIR_STORAGE_BUFFER, error));

  unsigned short seed[3] = {1, 2, (unsigned short)index};
  for (size_t i = 0, count = hx_element_count(tensor); i < count; i++) {
    double value = 2 * erand48(seed) - 1;
    if (is_float)
      ((float *)tensor->data)[i] = (float)value;
    else
      ((bool *)tensor->data)[i] = value > 0;
  }
  HX_TRY(hx_convert(tensor, port->dtype, error));
  hx_note(runner->options, "made up input '%s': %s", port->name, hx_describe_tensor(tensor).text);
  return HEXIR_OK;
}

hexir_status hx_read_inputs(hx_runner *runner, hexir_error *error) {
  const hx_options *options = runner->options;
  for (size_t i = 0; i < options->input_count; i++)
    HX_TRY(read_input(runner, options->inputs[i], error));
  hexir_port port;
  for (size_t i = 0; hexir_entry_input(runner->module, runner->entry, i, &port); i++) {
    if (runner->inputs[i].buffer) continue;
    if (!options->benchmark && !options->selftest && !options->trace_path)
      return hx_fail(error, HEXIR_BAD_ARGUMENT, "missing input '%s', %s; give --input=%s=FILE.npy",
                     port.name, hx_describe_port(&port).text, port.name);
    HX_TRY(make_up_input(runner, i, &port, error));
  }
  return HEXIR_OK;
}
