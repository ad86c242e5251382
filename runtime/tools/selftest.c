/* --selftest: each GPU kernel's inputs also go through its CPU twin, and the outputs are compared.
 * Since both start from the same inputs, the first that differs is the one at fault. */
#include <math.h>
#include <stdio.h>

#include "base/dtype.h"
#include "hal/memory.h"
#include "tools/runner.h"

typedef struct {
  size_t checked, without_twin;
  size_t copy_count;
  hx_span
      copies[2 * HX_MAX_ARGUMENTS]; /* On the host: the twin's buffers, then the GPU's outputs. */
} tester;

/* As a share of the largest output. It leaves room for sums in another order, and for TF32. */
static double tolerance(const hx_file *file, const hx_kernel_record *kernel, hexir_dtype dtype) {
  for (uint32_t i = 0; i < kernel->entries.count; i++)
    if (file->entries.at[kernel->entries.first + i].may_round) return 4e-2;
  if (dtype == HEXIR_F64) return 1e-9;
  if (dtype == HEXIR_F32) return 2e-3;
  return dtype == HEXIR_F16 ? 1e-2 : 4e-2;
}

static bool agree(hexir_dtype dtype, const void *got, const void *expected, size_t index,
                  double allowed) {
  if (hx_dtypes[dtype].kind != 'f')
    return hx_integer_at(dtype, got, index) == hx_integer_at(dtype, expected, index);
  double a = hx_number_at(dtype, got, index);
  double b = hx_number_at(dtype, expected, index);
  return a == b || (isnan(a) && isnan(b)) || (a - b <= allowed && b - a <= allowed);
}

static hexir_status compare(const hx_file *file, const hx_dispatch *dispatch, hexir_dtype dtype,
                            hx_span from_gpu, hx_span from_twin, hexir_error *error) {
  const hx_kernel_record *kernel = &file->kernels.at[dispatch->kernel];
  const void *got = hx_host_pointer(from_gpu);
  const void *expected = hx_host_pointer(from_twin);
  size_t count = from_gpu.size / hx_dtypes[dtype].size;
  double largest = 0;
  for (size_t i = 0; i < count; i++) {
    double magnitude = __builtin_fabs(hx_number_at(dtype, expected, i));
    if (isfinite(magnitude) && magnitude > largest) largest = magnitude;
  }
  double allowed = tolerance(file, kernel, dtype) * largest;
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < count; i++)
    if (!agree(dtype, got, expected, i, allowed) && wrong++ == 0) first = i;
  if (wrong == 0) return HEXIR_OK;
  return hx_fail(
      error, HEXIR_RUN_ERROR,
      "selftest: %.200s differs on %s (kernel %s) in %zu of %zu elements; element %zu is "
      "%g, and %g on the CPU",
      *dispatch->nodes ? dispatch->nodes : "an unnamed node", dispatch->binding->device->name,
      hx_text(file, kernel->name), wrong, count, first, hx_number_at(dtype, got, first),
      hx_number_at(dtype, expected, first));
}

static hexir_status download(tester *test, hexir_context *context, hx_span buffer,
                             hexir_error *error) {
  hx_span *copy = &test->copies[test->copy_count];
  *copy = (hx_span){.size = buffer.size};
  HX_TRY(hx_allocate(context->queues.cpu, (hx_extent){.bytes = buffer.size}, &copy->memory, error));
  test->copy_count++;
  return hx_queues_copy(&context->queues, *copy, buffer, error);
}

static hexir_status run_both(tester *test, hexir_context *context, const hx_dispatch *dispatch,
                             hexir_error *error) {
  const hx_file *file = context->file;
  uint32_t count = file->kernels.at[dispatch->kernel].buffer_count;
  uint32_t inputs = count - hx_output_count(file, dispatch->kernel);
  const hx_span *buffers = dispatch->launch.buffers;
  for (uint32_t i = 0; i < count; i++) HX_TRY(download(test, context, buffers[i], error));
  HX_TRY(hx_dispatch_start(context, dispatch, error));
  for (uint32_t i = inputs; i < count; i++) HX_TRY(download(test, context, buffers[i], error));
  HX_TRY(hx_queues_finish(&context->queues, HEXIR_OK, error));

  hx_dispatch twin = *dispatch;
  twin.binding = &context->module->bindings[0];
  HX_TRY(hx_binding_load_kernel(twin.binding, twin.kernel, error));
  twin.launch.kernel = twin.binding->kernels[twin.kernel];
  twin.launch.buffers = test->copies;
  HX_TRY(hx_dispatch_start(context, &twin, error));
  for (uint32_t i = 0; inputs + i < count; i++)
    HX_TRY(compare(file, dispatch, hx_output_dtype(file, twin.kernel, i), test->copies[count + i],
                   test->copies[inputs + i], error));
  return HEXIR_OK;
}

static hexir_status check_kernel(void *user, hexir_context *context, const hx_dispatch *dispatch,
                                 hexir_error *error) {
  tester *test = user;
  if (hx_is_cpu(dispatch->binding->device)) return hx_dispatch_start(context, dispatch, error);
  if (!hx_kernel_has_image(context->file, dispatch->kernel, HX_IMAGE_ELF)) {
    test->without_twin++;
    return hx_dispatch_start(context, dispatch, error);
  }
  test->checked++;
  hexir_status status = run_both(test, context, dispatch, error);
  status = hx_queues_finish(&context->queues, status, error);
  while (test->copy_count > 0) hx_release(test->copies[--test->copy_count].memory);
  return status;
}

hexir_status hx_selftest(hx_runner *runner, hexir_error *error) {
  tester test = {0};
  HX_TRY(hx_runner_run(runner, check_kernel, &test, error));
  if (test.checked + test.without_twin == 0)
    return hx_fail(error, HEXIR_UNAVAILABLE,
                   "selftest: no kernel ran on a GPU, so none was tested");
  printf("selftest passed: %zu GPU kernel calls agree with their CPU twins\n", test.checked);
  if (test.without_twin) printf("%zu have no twin, and were not tested\n", test.without_twin);
  return HEXIR_OK;
}
