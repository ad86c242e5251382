/* Takes a module on a GPU through failures and load: module_life SCENARIO FILE DEVICE [NUMBER].
 *
 * The module gives y = -cumsum(x + [1, 2, 3, 4]) for x of [n, 4]. The driver is the CUDA simulator
 * or the fake Vulkan loader. This is linked with --wrap, to count the runtime's own memory. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hexir.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_ROWS = 64, THREADS = 8, OVER_TWO_PAGES = 5 << 19 };

static const char *path, *device;
static bool is_cuda, may_stay_broken;
static void *driver;
static hexir_stream stream = HEXIR_STREAM_PER_THREAD;
static _Thread_local hexir_error error;
static atomic_int errors, fallbacks;

#define CHECK(condition)                                                                     \
  do {                                                                                       \
    if (!(condition)) {                                                                      \
      fprintf(stderr, "line %d: %s; last error: %s\n", __LINE__, #condition, error.message); \
      exit(1);                                                                               \
    }                                                                                        \
  } while (0)

/* ---- What is held, on the host and in the driver ---- */

static atomic_long host_bytes;

static void *counted(void *memory) {
  host_bytes += (long)malloc_usable_size(memory);
  return memory;
}

static void *uncounted(void *memory) {
  host_bytes -= (long)malloc_usable_size(memory);
  return memory;
}

void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
void *__real_aligned_alloc(size_t, size_t), __real_free(void *);
void *__wrap_malloc(size_t size) { return counted(__real_malloc(size)); }
void *__wrap_calloc(size_t count, size_t size) { return counted(__real_calloc(count, size)); }
void *__wrap_realloc(void *old, size_t size) {
  return counted(__real_realloc(uncounted(old), size));
}
void *__wrap_aligned_alloc(size_t to, size_t size) {
  return counted(__real_aligned_alloc(to, size));
}
void __wrap_free(void *memory) { __real_free(uncounted(memory)); }

#define DRIVER(result, name, ...) ((result (*)())dlsym(driver, name))(__VA_ARGS__)

typedef struct {
  char text[1024];
} line;

/* The rest of the line after a key of the simulator's counters. */
static line counter(const char *key) {
  const char *found = strstr(DRIVER(const char *, "hexir_sim_counters"), key) + strlen(key);
  line value = {""};
  memcpy(value.text, found, strcspn(found, "\n"));
  return value;
}

static line holdings(void) {
  line held = {""};
  if (is_cuda)
    snprintf(held.text, sizeof held.text, "%ld host bytes; %.900s %.30s", host_bytes,
             counter("\"leaks\": ").text, strtok(counter("\"live_bytes\": ").text, ","));
  else
    snprintf(held.text, sizeof held.text, "%ld host bytes; %ld objects", host_bytes,
             DRIVER(long, "fake_live_objects"));
  return held;
}

static void require_unchanged(line before) {
  line now = holdings();
  if (strcmp(before.text, now.text) == 0) return;
  fprintf(stderr, "held before: %s\nheld now: %s\n", before.text, now.text);
  exit(1);
}

static void fail_call(long number, int code) {
  char setting[64];
  snprintf(setting, sizeof setting, "*:%ld:%d", number, code);
  if (!is_cuda) return DRIVER(void, "fake_fail", number, code);
  number ? setenv("HEXIR_SIM_FAIL", setting, 1) : unsetenv("HEXIR_SIM_FAIL");
  DRIVER(void, "hexir_sim_reset_counters");
  CHECK(DRIVER(int, "hexir_sim_reload_settings") == 0);
}

static line failed_call(void) {
  line name = {""};
  if (is_cuda) sscanf(counter("\"failed\": \"").text, "%[^\"]", name.text);
  if (!is_cuda) strcpy(name.text, DRIVER(const char *, "fake_failed_call"));
  return name;
}

/* ---- A module's life ---- */

static hexir_status run(hexir_context *context, int64_t rows, uint32_t flags) {
  static atomic_int runs;
  float x[MOST_ROWS][4], first = (float)(runs++ % 1000); /* So that a stale result is wrong. */
  for (int i = 0; i < rows * 4; i++) x[i / 4][i % 4] = first + (float)(i / 4);
  hexir_tensor on_host = {.data = x, .dtype = HEXIR_F32, .rank = 2, .shape = {rows, 4}}, y = {0};
  hexir_status status = hexir_run(context, &on_host, 1, &y, 1, flags, &error);
  if (status == HEXIR_OK) status = hexir_wait(context, &error);
  if (status == HEXIR_OK) status = hexir_tensor_copy(&on_host, &y, &error);
  hexir_tensor_release(&y);
  for (int i = 0; status == HEXIR_OK && i < rows * 4; i++) {
    int row = i / 4, terms = i % 4 + 1;
    CHECK(x[row][i % 4] ==
          -((first + (float)row) * (float)terms + (float)(terms * (terms + 1) / 2)));
  }
  return status;
}

/* Bytes go to a buffer, to a texture, and back. */
static hexir_status copy_around(void) {
  hexir_tensor hops[4];
  hexir_status status = HEXIR_OK;
  for (int k = 0; k < 4; k++) {
    hops[k] =
        (hexir_tensor){.dtype = HEXIR_U8, .rank = 3, .shape = {OVER_TWO_PAGES / 4000, 1000, 4}};
    hexir_storage storage = k == 2 ? HEXIR_STORAGE_TEXTURE2D : HEXIR_STORAGE_BUFFER;
    if (status == HEXIR_OK)
      status = hexir_tensor_allocate(&hops[k], k % 3 ? device : "cpu", storage, &error);
  }
  const size_t size = OVER_TWO_PAGES / 4000 * 4000;
  static atomic_int copies;
  if (status == HEXIR_OK) memset(hops[0].data, copies++, size);
  for (int k = 1; status == HEXIR_OK && k < 4; k++)
    status = hexir_tensor_copy(&hops[k], &hops[k - 1], &error);
  CHECK(status != HEXIR_OK || memcmp(hops[0].data, hops[3].data, size) == 0);
  for (int k = 0; k < 4; k++) hexir_tensor_release(&hops[k]);
  return status;
}

static hexir_status load(const char *choice, hexir_module **module) {
  hexir_status status = hexir_module_load(path, &(hexir_load_options){choice, 1}, module, &error);
  const char *notice = status == HEXIR_OK ? hexir_module_notice(*module, 0) : NULL;
  fallbacks += notice && strstr(notice, "on the CPU");
  return status;
}

/* A step that fails must say why, and then work, unless the device is lost. */
#define STEP(call)                            \
  do {                                        \
    error.message[0] = '\0';                  \
    if (is_over || (call) == HEXIR_OK) break; \
    CHECK(error.message[0]);                  \
    errors++;                                 \
    is_over = (call) != HEXIR_OK;             \
    CHECK(!is_over || may_stay_broken);       \
  } while (0)

static void live(void) {
  bool is_over = false;
  hexir_module *module = NULL;
  hexir_context *context = NULL;
  STEP(load("auto", &module));
  STEP(hexir_context_create(module, &context, &error));
  /* The second call is recorded and the third replayed; then the arenas grow. */
  static const int64_t rows[] = {3, 3, 3, MOST_ROWS, 5};
  for (uint32_t k = 0; k < 5; k++) {
    if (k == 3) STEP(hexir_context_set_stream(context, stream, &error));
    STEP(run(context, rows[k], k < 3 ? 0 : k - 1));
  }
  STEP(copy_around());
  hexir_context_free(context);
  hexir_module_free(module);
}

/* ---- Scenarios ---- */

/* Prints a line for each failure: the call, and what came of it. */
static void fail_each_call(int code) {
  may_stay_broken = !is_cuda && code == -4; /* VK_ERROR_DEVICE_LOST */
  live();
  for (long number = 1;; number++) {
    line before = holdings();
    errors = fallbacks = 0;
    fail_call(number, code);
    live();
    line call = failed_call();
    if (!*call.text) return;
    printf("%s %s\n", call.text, errors ? "error" : fallbacks ? "fallback" : "right");
    fflush(stdout);
    require_unchanged(before);
    CHECK(!is_cuda || strcmp(counter("\"violations\": ").text, "[]") == 0);
  }
}

static void *call_repeatedly(void *module) {
  hexir_context *context = NULL;
  CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
  CHECK(hexir_context_set_stream(context, HEXIR_STREAM_PER_THREAD, &error) == HEXIR_OK);
  for (uint32_t k = 0; k < 100; k++) CHECK(run(context, 1 + k / 5 * 3, k % 4) == HEXIR_OK);
  hexir_context_free(context);
  live();
  return NULL;
}

static void share_between_threads(hexir_module *module) {
  pthread_t threads[THREADS];
  for (int k = 0; k < THREADS; k++)
    CHECK(pthread_create(&threads[k], NULL, call_repeatedly, module) == 0);
  for (int k = 0; k < THREADS; k++) pthread_join(threads[k], NULL);
}

/* Every few calls the size changes, so that recordings come and go. */
static void call_often(hexir_context *context, long calls) {
  enum { PERIOD = 100 };
  line warm = {""};
  for (long k = 0; k < calls + 2 * PERIOD; k++) {
    if (k == 2 * PERIOD) warm = holdings();
    CHECK(run(context, 1 + k % PERIOD / 5, (uint32_t)(k % PERIOD / 25)) == HEXIR_OK);
  }
  require_unchanged(warm);
}

/* The device stays open throughout, so closing it cannot hide what is left on it. */
static void load_often(long loads) {
  line warm = {""};
  for (long k = -2; k < loads; k++) {
    if (k == 0) warm = holdings();
    hexir_module *module = NULL;
    hexir_context *context = NULL;
    CHECK(load(device, &module) == HEXIR_OK);
    CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
    for (int again = 0; again < 2; again++) CHECK(run(context, 3, 0) == HEXIR_OK);
    hexir_context_free(context);
    hexir_module_free(module);
  }
  require_unchanged(warm);
}

static void be_the_child(hexir_module *module, hexir_context *context) {
  alarm(60);
  CHECK(run(context, 3, 0) == HEXIR_UNAVAILABLE && strstr(error.message, "not survive a fork"));
  hexir_context_free(context);
  hexir_module_free(module);
  CHECK(load(device, &module) == HEXIR_UNAVAILABLE && strstr(error.message, "not survive a fork"));
  CHECK(load("auto", &module) == HEXIR_OK && fallbacks == 1);
  CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
  CHECK(run(context, 3, 0) == HEXIR_OK);
  exit(0);
}

/* While other threads are at work on the GPU. */
static void fork_often(hexir_module *module, hexir_context *context, long children) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, call_repeatedly, module) == 0);
  for (long k = 0; k < children; k++) {
    CHECK(run(context, 3, 0) == HEXIR_OK);
    int status = 0;
    pid_t child = fork();
    if (child == 0) be_the_child(module, context);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  pthread_join(thread, NULL);
}

static void use_one_module(const char *scenario, long number) {
  hexir_module *module = NULL;
  hexir_context *context = NULL;
  CHECK(load(device, &module) == HEXIR_OK);
  CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
  if (strcmp(scenario, "threads") == 0)
    share_between_threads(module);
  else if (strcmp(scenario, "calls") == 0)
    call_often(context, number);
  else if (strcmp(scenario, "loads") == 0)
    load_often(number);
  else
    fork_often(module, context, number);
  hexir_context_free(context);
  hexir_module_free(module);
  CHECK(errors == 0 && fallbacks == 0);
}

/* A stream of the caller's, which keeps the device's context alive too. */
static void create_stream(void) {
  void *context = NULL;
  CHECK(DRIVER(int, "cuInit", 0) == 0 && DRIVER(int, "cuDevicePrimaryCtxRetain", &context, 0) == 0);
  CHECK(DRIVER(int, "cuCtxPushCurrent_v2", context) == 0);
  CHECK(DRIVER(int, "cuStreamCreate", &stream, 1) == 0);
  CHECK(DRIVER(int, "cuCtxPopCurrent_v2", &context) == 0);
}

int main(int argc, char **argv) {
  CHECK(argc >= 4);
  path = argv[2];
  device = argv[3];
  long number = argc > 4 ? atol(argv[4]) : 0;
  is_cuda = strcmp(device, "cuda") == 0;
  CHECK(driver = dlopen(is_cuda ? "libcuda.so.1" : "libvulkan.so.1", RTLD_NOW));
  if (strcmp(argv[1], "failures") == 0) {
    if (is_cuda) create_stream();
    fail_each_call((int)number);
  } else if (strcmp(argv[1], "once") == 0) {
    may_stay_broken = true;
    live();
    printf("%d errors, %d fallbacks\n", errors, fallbacks);
  } else {
    use_one_module(argv[1], number);
  }
  return 0;
}
