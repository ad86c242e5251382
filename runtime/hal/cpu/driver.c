/* The CPU as a device. Its queue does each piece of work at once. */
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "base/system.h"
#include "hal/cpu/elf.h"
#include "hal/cpu/isa.h"
#include "hal/cpu/pool.h"
#include "hal/memory.h"
#include "module/format.h"

typedef struct {
  hx_device base;
  uint64_t usable_memory;
} cpu_device;

struct hx_kernel {
  hx_cpu_function *function;
  hx_entry entry;
  hx_kernel *next;
};

struct hx_program {
  hx_elf elf;
  hx_kernel *kernels;
};

typedef struct {
  hx_queue base;
  hx_memory *scratch;
  int32_t fault;
  int64_t arguments[HX_MAX_ARGUMENTS + 1]; /* The element after the last is the kernel's own. */
} cpu_queue;

static hexir_status count(int *devices, hexir_error *error) {
  (void)error;
  *devices = 1;
  return HEXIR_OK;
}

static hexir_status open_device(int index, hx_device **opened, hexir_error *error) {
  (void)index;
  cpu_device *device = calloc(1, sizeof *device);
  if (!device) return hx_out_of_memory(error);
  device->usable_memory = hx_usable_memory();
  *opened = &device->base;
  return HEXIR_OK;
}

static hexir_status describe(hx_device *device, hexir_device_info *info, hexir_error *error) {
  hx_isa isa;
  HX_TRY(hx_host_isa(&isa, error));
  hx_processor_model(info->model);
  hx_append(info->type, sizeof info->type, "cpu");
  hx_append(info->chip, sizeof info->chip, "%s", hx_isa_level_name(isa));
  hx_append(info->features, sizeof info->features, "f16 f64 i64");
  info->total_bytes = info->max_buffer_bytes = ((cpu_device *)device)->usable_memory;
  struct sysinfo machine;
  if (sysinfo(&machine) == 0) info->free_bytes = machine.freeram * machine.mem_unit;
  if (info->free_bytes > info->total_bytes) info->free_bytes = info->total_bytes;
  uint32_t cores = hx_usable_cores();
  info->max_threads = cores < HX_MAX_THREADS ? cores : HX_MAX_THREADS;
  return HEXIR_OK;
}

static void close_device(hx_device *device) { free(device); }

static hexir_status allocate(hx_device *device, hx_extent extent, hx_memory **allocated,
                             hexir_error *error) {
  /* Linux overcommits: the allocation would succeed, and using it would kill the process. */
  uint64_t usable = ((cpu_device *)device)->usable_memory;
  if (extent.bytes > usable)
    return hx_fail(error, HEXIR_OUT_OF_MEMORY, "out of memory: %s are needed, and there are %s",
                   hx_describe_bytes(extent.bytes).text, hx_describe_bytes(usable).text);
  hx_memory *memory = calloc(1, sizeof *memory);
  if (!memory) return hx_out_of_memory(error);
  void *data = extent.bytes >= HX_HUGE_PAGE
                   ? hx_map_pages(extent.bytes)
                   : aligned_alloc(HX_CACHE_LINE, hx_round_up(extent.bytes, HX_CACHE_LINE));
  if (!data) {
    free(memory);
    return hx_out_of_memory(error);
  }
  memory->address = (uintptr_t)data;
  *allocated = memory;
  return HEXIR_OK;
}

static void release(hx_memory *memory) {
  void *data = hx_host_pointer(hx_whole(memory));
  if (memory->extent.bytes >= HX_HUGE_PAGE)
    munmap(data, memory->extent.bytes);
  else
    free(data);
  free(memory);
}

static int rank(hx_device *device, const hx_image *image) {
  (void)device;
  hx_isa host;
  if (image->format != HX_IMAGE_ELF || hx_host_isa(&host, NULL) != HEXIR_OK) return 0;
  return hx_isa_rank(host, image->target);
}

static void unload(hx_program *program) {
  while (program->kernels) {
    hx_kernel *kernel = program->kernels;
    program->kernels = kernel->next;
    free(kernel);
  }
  hx_elf_unload(&program->elf);
  free(program);
}

static hexir_status load(hx_device *device, const hx_image *image, hx_program **loaded,
                         hexir_error *error) {
  (void)device;
  hx_program *program = calloc(1, sizeof *program);
  if (!program) return hx_out_of_memory(error);
  hexir_status status = hx_elf_load(&program->elf, image->bytes, image->size, error);
  if (status == HEXIR_OK)
    *loaded = program;
  else
    unload(program);
  return status;
}

static hexir_status find(hx_program *program, const hx_entry *entry, hx_kernel **found,
                         hexir_error *error) {
  uintptr_t address = hx_elf_function(&program->elf, entry->symbol);
  if (!address)
    return hx_fail(error, HEXIR_BAD_MODULE, "bad CPU code: it lacks '%s'", entry->symbol);
  hx_kernel *kernel = malloc(sizeof *kernel);
  if (!kernel) return hx_out_of_memory(error);
  *kernel = (hx_kernel){(hx_cpu_function *)address, *entry, program->kernels};
  *found = program->kernels = kernel;
  return HEXIR_OK;
}

static hexir_status open_queue(hx_device *device, hx_queue **opened, hexir_error *error) {
  (void)device;
  cpu_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return hx_out_of_memory(error);
  *opened = &queue->base;
  return HEXIR_OK;
}

static void close_queue(hx_queue *queue) {
  hx_release(((cpu_queue *)queue)->scratch);
  free(queue);
}

static hexir_status upload(hx_queue *queue, hx_span to, const void *from, hexir_error *error) {
  (void)queue, (void)error;
  memmove(hx_host_pointer(to), from, to.size);
  return HEXIR_OK;
}

static hexir_status download(hx_queue *queue, void *to, hx_span from, hexir_error *error) {
  (void)queue, (void)error;
  memmove(to, hx_host_pointer(from), from.size);
  return HEXIR_OK;
}

static hexir_status copy(hx_queue *queue, hx_span to, hx_span from, hexir_error *error) {
  return upload(queue, to, hx_host_pointer(from), error);
}

static hexir_status reserve_scratch(cpu_queue *queue, size_t bytes, hexir_error *error) {
  if (queue->scratch && bytes <= queue->scratch->extent.bytes) return HEXIR_OK;
  hx_release(queue->scratch);
  queue->scratch = NULL;
  return hx_allocate(queue->base.device, (hx_extent){.bytes = bytes}, &queue->scratch, error);
}

static hexir_status run_kernel(cpu_queue *queue, const hx_launch *launch, hexir_error *error) {
  /* An index clamped into an empty tensor reads this. */
  static const alignas(HX_CACHE_LINE) char nothing[HX_CACHE_LINE];
  const hx_entry *entry = &launch->kernel->entry;
  int64_t *argument = queue->arguments;
  for (uint32_t i = 0; i < entry->buffer_count; i++) {
    hx_span buffer = launch->buffers[i];
    *argument++ = (intptr_t)(buffer.size ? hx_host_pointer(buffer) : nothing);
  }
  *argument++ = (intptr_t)&queue->fault;
  for (uint32_t i = 0; i < entry->size_count; i++) *argument++ = launch->sizes[i];

  /* The spare line keeps one thread's prefetches out of the next one's piece. */
  size_t stride = hx_round_up(entry->scratch_bytes, HX_CACHE_LINE) + HX_CACHE_LINE;
  HX_TRY(reserve_scratch(queue, stride * queue->base.threads, error));
  hx_pool_run(&(hx_job){launch->kernel->function, queue->arguments, queue->base.threads,
                        hx_host_pointer(hx_whole(queue->scratch)), stride, launch->stop});
  if (!launch->stop->is_requested) return HEXIR_OK;
  queue->fault = 0; /* Or the next run would report it. */
  return hx_cancelled(error);
}

static hexir_status launch(hx_queue *queue, const hx_launch *launches, size_t launch_count,
                           hexir_error *error) {
  for (size_t i = 0; i < launch_count; i++)
    HX_TRY(run_kernel((cpu_queue *)queue, &launches[i], error));
  return HEXIR_OK;
}

static hexir_status wait(hx_queue *queue, hx_wait what, hexir_error *error) {
  (void)queue, (void)what, (void)error;
  return HEXIR_OK;
}

static hexir_status take_fault(hx_queue *queue, bool *faulted, hexir_error *error) {
  (void)error;
  int32_t *fault = &((cpu_queue *)queue)->fault;
  *faulted = *fault != 0;
  if (*faulted) *fault = 0;
  return HEXIR_OK;
}

/* NOLINTNEXTLINE(misc-use-internal-linkage): device/devices.h declares it. */
const hx_driver hx_cpu_driver = {
    .name = "cpu",
    .is_cpu = true,
    .count = count,
    .open = open_device,
    .describe = describe,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .rank = rank,
    .load = load,
    .find = find,
    .unload = unload,
    .open_queue = open_queue,
    .close_queue = close_queue,
    .upload = upload,
    .download = download,
    .copy = copy,
    .launch = launch,
    .wait = wait,
    .take_fault = take_fault,
};
