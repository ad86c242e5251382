/* Drives the C API through faults and load: stress SCENARIO lookup.hxb DEVICE.
 * It is linked with --wrap, so that the runtime's allocations can be counted and made to fail. */
#include <hexir.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CHECK(condition)                                                                     \
  do {                                                                                       \
    if (!(condition)) {                                                                      \
      fprintf(stderr, "line %d: %s; last error: %s\n", __LINE__, #condition, error.message); \
      exit(1);                                                                               \
    }                                                                                        \
  } while (0)

enum { MOST = 64, THREADS = 8 };

static const char *path;
static hexir_load_options options = {.threads = 3};
static _Thread_local hexir_error error;
static atomic_long allocations, doomed_allocation;

#define WRAP(name, parameters, arguments, failure)                                   \
  void *__real_##name parameters;                                                    \
  void *__wrap_##name parameters {                                                   \
    return ++allocations == doomed_allocation ? (failure) : __real_##name arguments; \
  }
WRAP(malloc, (size_t size), (size), NULL)
WRAP(calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(realloc, (void *old, size_t size), (old, size), NULL)
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP(mmap, (void *at, size_t size, int rights, int flags, int file, off_t offset),
     (at, size, rights, flags, file, offset), MAP_FAILED)

/* Runs y = TABLE[i] + x on n elements, and checks the result if there is one. */
static hexir_status run_into(hexir_context *context, int64_t n, hexir_tensor *y, uint32_t flags) {
  float x[MOST];
  int64_t i[MOST];
  for (int k = 0; k < n; k++) x[k] = (float)k, i[k] = k % 5;
  hexir_tensor inputs[] = {{.data = x, .dtype = HEXIR_F32, .rank = 1, .shape = {n}},
                           {.data = i, .dtype = HEXIR_I64, .rank = 1, .shape = {n}}};
  hexir_status status = hexir_run(context, inputs, 2, y, 1, flags, &error);
  if (status == HEXIR_OK) status = hexir_wait(context, &error);
  if (status != HEXIR_OK) return status;
  hexir_tensor copy = {.data = x, .dtype = HEXIR_F32, .rank = 1, .shape = {n}};
  status = hexir_tensor_copy(&copy, y, &error);
  for (int k = 0; status == HEXIR_OK && k < n; k++) CHECK(x[k] == (float)(k + 10 * (k % 5 + 1)));
  return status;
}

static hexir_status run(hexir_context *context, int64_t n, uint32_t flags) {
  hexir_tensor y = {0};
  hexir_status status = run_into(context, n, &y, flags);
  hexir_tensor_release(&y);
  return status;
}

static hexir_status whole_life(void) {
  hexir_module *module = NULL;
  hexir_context *context = NULL;
  hexir_status status = hexir_module_load(path, &options, &module, &error);
  if (status == HEXIR_OK) status = hexir_context_create(module, &context, &error);
  hexir_module_free(module);
  static const int64_t sizes[] = {3, 3, 3, MOST, 5};
  for (uint32_t k = 0; status == HEXIR_OK && k < 5; k++) status = run(context, sizes[k], k % 4);
  hexir_context_free(context);
  return status;
}

static void fail_each_allocation(void) {
  int failures = 0;
  for (long doomed = 1; allocations >= doomed_allocation; doomed++) {
    allocations = 0;
    doomed_allocation = doomed;
    error.message[0] = '\0';
    if (whole_life() == HEXIR_OK) continue;
    CHECK(allocations >= doomed && error.message[0]);
    failures++;
  }
  CHECK(failures > 20);
}

static void stay_warm(hexir_module *module) {
  hexir_context *context = NULL;
  CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
  for (int k = 0; k < 1000; k++) {
    if (k == 4) allocations = 0;
    CHECK(run(context, MOST, 0) == HEXIR_OK);
  }
  CHECK(allocations == 0);

  float own[4];
  hexir_tensor y = {.data = own, .dtype = HEXIR_F32, .rank = 1, .shape = {4}};
  CHECK(run_into(context, 5, &y, 0) == HEXIR_BAD_ARGUMENT);
  CHECK(strcmp(error.message, "result 'y': it needs 20 bytes, but was given 16") == 0);
  CHECK(run_into(context, 3, &y, 0) == HEXIR_OK && y.data == own && y.shape[0] == 3 && !y.buffer);
  hexir_tensor absent[2] = {{.dtype = HEXIR_F32, .rank = 1, .shape = {1}}};
  CHECK(hexir_run(context, absent, 2, &y, 1, 0, NULL) == HEXIR_BAD_ARGUMENT);
  CHECK(hexir_run(context, absent, 1, &y, 1, 0, NULL) == HEXIR_BAD_ARGUMENT);
  hexir_context_free(context);
}

static void *call_repeatedly(void *module) {
  hexir_context *context = NULL;
  CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
  CHECK(hexir_context_set_stream(context, HEXIR_STREAM_PER_THREAD, &error) == HEXIR_OK);
  for (uint32_t k = 0; k < 200; k++) CHECK(run(context, k % MOST, k % 4) == HEXIR_OK);
  hexir_context_free(context);
  CHECK(whole_life() == HEXIR_OK);
  return NULL;
}

static void share_between_threads(hexir_module *module) {
  pthread_t threads[THREADS];
  for (int k = 0; k < THREADS; k++)
    CHECK(pthread_create(&threads[k], NULL, call_repeatedly, module) == 0);
  for (int k = 0; k < THREADS; k++) pthread_join(threads[k], NULL);
}

int main(int argc, char **argv) {
  CHECK(argc == 4);
  path = argv[2];
  options.device = argv[3];
  if (strcmp(argv[1], "allocations") == 0) {
    fail_each_allocation();
  } else if (strcmp(argv[1], "once") == 0) {
    if (whole_life() != HEXIR_OK) printf("%s", error.message);
  } else {
    hexir_module *module = NULL;
    CHECK(hexir_module_load(path, &options, &module, &error) == HEXIR_OK);
    (strcmp(argv[1], "warm") == 0 ? stay_warm : share_between_threads)(module);
    hexir_module_free(module);
  }
  return 0;
}
