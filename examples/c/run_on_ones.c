/* Runs a module of f32 and i64 inputs on all ones: run_on_ones model.hxb */
#include <hexir.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_PORTS = 64 };

static hexir_error error;

static void check(hexir_status status) {
  if (status == HEXIR_OK) return;
  fprintf(stderr, "error: %s\n", error.message);
  exit(1);
}

static int64_t element_count(const hexir_tensor *tensor) {
  int64_t count = 1;
  for (uint32_t axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
  return count;
}

/* A size that the module leaves open becomes 1. */
static hexir_tensor ones_for(const hexir_port *port) {
  hexir_tensor tensor = {.dtype = port->dtype == HEXIR_I64 ? HEXIR_I64 : HEXIR_F32,
                         .rank = port->rank};
  for (uint32_t axis = 0; axis < port->rank; axis++)
    tensor.shape[axis] = port->shape[axis] < 0 ? 1 : port->shape[axis];
  check(hexir_tensor_allocate(&tensor, "cpu", HEXIR_STORAGE_BUFFER, &error));
  for (int64_t i = 0; i < element_count(&tensor); i++) {
    if (tensor.dtype == HEXIR_I64)
      ((int64_t *)tensor.data)[i] = 1;
    else
      ((float *)tensor.data)[i] = 1;
  }
  return tensor;
}

int main(int argc, char **argv) {
  hexir_module *module = NULL;
  check(hexir_module_load(argc > 1 ? argv[1] : "model.hxb", NULL, &module, &error));
  for (size_t i = 0; hexir_module_notice(module, i); i++)
    fprintf(stderr, "warning: %s\n", hexir_module_notice(module, i));

  hexir_port port;
  hexir_tensor inputs[MAX_PORTS];
  hexir_tensor results[MAX_PORTS] = {{0}};
  size_t input_count = 0;
  size_t result_count = 0;
  while (input_count < MAX_PORTS && hexir_module_input(module, input_count, &port))
    inputs[input_count++] = ones_for(&port);
  while (result_count < MAX_PORTS && hexir_module_result(module, result_count, &port))
    result_count++;

  hexir_context *context = NULL;
  check(hexir_context_create(module, &context, &error));
  check(hexir_run(context, inputs, input_count, results, result_count, 0, &error));

  for (size_t i = 0; hexir_module_result(module, i, &port); i++) {
    long long count = element_count(&results[i]);
    printf("%s: %lld element%s", port.name, count, count == 1 ? "" : "s");
    if (count > 0 && port.dtype == HEXIR_F32)
      printf(", the first is %g", *(float *)results[i].data);
    putchar('\n');
    hexir_tensor_release(&results[i]);
  }
  for (size_t i = 0; i < input_count; i++) hexir_tensor_release(&inputs[i]);
  hexir_context_free(context);
  hexir_module_free(module);
  return 0;
}
