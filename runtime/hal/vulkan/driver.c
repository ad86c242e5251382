/* Vulkan's table of functions, and its queue: a ring of command buffers, one of which is recorded
 * while the others run. */
#include "base/system.h"
#include "hal/gpu/limits.h"
#include "hal/memory.h"
#include "hal/vulkan/commands.h"
#include "hal/vulkan/memory.h"
#include "hal/vulkan/pipeline_cache.h"
#include "hal/vulkan/program.h"

static hexir_status bind(const hx_vulkan_device *device, const hx_kernel *kernel,
                         VkDescriptorSet set, uint32_t binding, hx_span span, hexir_error *error) {
  const hx_vulkan_memory *memory = hx_vulkan_memory_of(span);
  if (kernel->is_texture[binding] != (memory->image != NULL))
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "the kernel %s takes a %s as argument %u",
                   kernel->entry.symbol, memory->image ? "buffer" : "texture", binding);
  /* Some drivers check bounds in words, and would drop the last bytes. */
  size_t range = hx_round_up(span.size, sizeof(uint32_t));
  hx_limit bytes = {"bytes in one buffer", range, hx_vulkan_buffer_range(device)};
  if (memory->buffer) HX_TRY(hx_limit_at_run(&device->base, &kernel->entry, bytes, error));
  VkWriteDescriptorSet write = {
      .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
      .dstSet = set,
      .dstBinding = binding,
      .descriptorCount = 1,
      .descriptorType = hx_vulkan_binding_type(kernel, binding),
      .pImageInfo = &(VkDescriptorImageInfo){NULL, memory->view, VK_IMAGE_LAYOUT_GENERAL},
      .pBufferInfo = &(VkDescriptorBufferInfo){memory->buffer, span.offset, range}};
  hx_vulkan.vkUpdateDescriptorSets(device->handle, 1, &write, 0, NULL);
  return HEXIR_OK;
}

static hexir_status bind_buffers(hx_vulkan_commands *commands, hx_span fault_flag,
                                 const hx_launch *launch, hexir_error *error) {
  const hx_kernel *kernel = launch->kernel;
  uint32_t count = kernel->entry.buffer_count;
  VkDescriptorSet set = NULL;
  HX_TRY(hx_vulkan_new_set(commands, kernel->set_layout, count + 1, &set, error));
  for (uint32_t i = 0; i <= count; i++) {
    /* The flag also stands in for an empty tensor, which is never read. */
    hx_span span = i < count && launch->buffers[i].size > 0 ? launch->buffers[i] : fault_flag;
    HX_TRY(bind(commands->device, kernel, set, i, span, error));
  }
  hx_vulkan.vkCmdBindDescriptorSets(commands->buffer, VK_PIPELINE_BIND_POINT_COMPUTE,
                                    kernel->layout, 0, 1, &set, 0, NULL);
  return HEXIR_OK;
}

static hexir_status push_sizes(hx_vulkan_commands *commands, const hx_launch *launch,
                               hexir_error *error) {
  const hx_kernel *kernel = launch->kernel;
  uint32_t count = kernel->entry.size_count;
  int32_t sizes[HX_VULKAN_MAX_SIZES];
  for (uint32_t i = 0; i < count; i++) {
    int64_t size = launch->sizes[i];
    hx_limit magnitude = {"as a size", size < 0 ? -(uint64_t)size : (uint64_t)size, INT32_MAX};
    HX_TRY(hx_limit_at_run(&commands->device->base, &kernel->entry, magnitude, error));
    sizes[i] = (int32_t)size;
  }
  if (count > 0)
    hx_vulkan.vkCmdPushConstants(commands->buffer, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 count * sizeof *sizes, sizes);
  return HEXIR_OK;
}

static hexir_status record_launches(hx_vulkan_commands *commands, hx_span fault_flag,
                                    const hx_launch *launches, size_t count, hexir_error *error) {
  const uint32_t *most = commands->device->properties.limits.maxComputeWorkGroupCount;
  for (const hx_launch *launch = launches; launch < launches + count; launch++) {
    const int64_t *grid = launch->grid;
    HX_TRY(hx_limit_grid(&commands->device->base, &launch->kernel->entry, grid, most, error));
    hx_vulkan.vkCmdBindPipeline(commands->buffer, VK_PIPELINE_BIND_POINT_COMPUTE,
                                launch->kernel->pipeline);
    HX_TRY(bind_buffers(commands, fault_flag, launch, error));
    HX_TRY(push_sizes(commands, launch, error));
    hx_vulkan.vkCmdDispatch(commands->buffer, (uint32_t)grid[0], (uint32_t)grid[1],
                            (uint32_t)grid[2]);
    hx_vulkan_barrier(commands->buffer);
  }
  return HEXIR_OK;
}

/* A driver's watchdog ends a submission that takes 2 to 5 seconds. This many operations, with a few
 * for each byte of an argument, take a slow integrated GPU about half of one. */
static const double MOST_WORK = 1e10, WORK_PER_BYTE = 4;

static double work_of(const hx_launch *launch) {
  double work = (double)launch->flops;
  for (uint32_t i = 0; i < launch->kernel->entry.buffer_count; i++)
    work += WORK_PER_BYTE * (double)launch->buffers[i].size;
  return work;
}

/* How many of the launches go in the next submission: at least one. */
static size_t next_piece(const hx_launch *launches, size_t count) {
  double work = 0;
  for (size_t i = 0; i < count; i++) {
    work += work_of(&launches[i]);
    if (i > 0 && work > MOST_WORK) return i;
  }
  return count;
}

enum { RING_SIZE = 8 };
enum { FAULT_LOOP_CUT_SHORT = 2 }; /* Any other fault is a bad index. */

/* Copies are recorded into a submission until its page is full or kernels follow. */
typedef struct {
  hx_vulkan_commands commands;
  hx_vulkan_memory *staging; /* The page's memory, allocated at its first use. */
  hx_page page;
} submission;

typedef struct {
  hx_queue base;
  hx_vulkan_device *device;
  hx_vulkan_memory *fault_flag;
  submission submissions[RING_SIZE];
  size_t current;           /* The one that is being filled, or else the oldest. */
  hx_vulkan_point timeline; /* The last that it signalled, if another queue has followed it. */
} vulkan_queue;

struct hx_recording {
  size_t count;
  hx_vulkan_commands pieces[]; /* One for each submission. */
};

static vulkan_queue *queue_of(hx_queue *base) { return (vulkan_queue *)base; }

static volatile int32_t *flag_of(vulkan_queue *queue) {
  return (volatile int32_t *)queue->fault_flag->slice.mapped;
}

static hexir_status open_queue(hx_device *base, hx_queue **opened, hexir_error *error) {
  vulkan_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return hx_out_of_memory(error);
  queue->device = hx_vulkan_device_of(base);
  for (size_t i = 0; i < RING_SIZE; i++) queue->submissions[i].commands.device = queue->device;
  hexir_status status =
      hx_vulkan_allocate_staging(queue->device, sizeof(int32_t), &queue->fault_flag, error);
  if (status != HEXIR_OK) {
    free(queue);
    return status;
  }
  *flag_of(queue) = 0;
  hx_vulkan_save_pipeline_cache(queue->device); /* A module's kernels are loaded by now. */
  *opened = &queue->base;
  return HEXIR_OK;
}

static void close_queue(hx_queue *base) {
  vulkan_queue *queue = queue_of(base);
  for (submission *each = queue->submissions; each < queue->submissions + RING_SIZE; each++) {
    hx_vulkan_destroy_commands(&each->commands);
    if (each->staging) hx_vulkan_release(&each->staging->base);
    hx_page_free(&each->page);
  }
  if (hx_vulkan_is_alive())
    hx_vulkan.vkDestroySemaphore(queue->device->handle, queue->timeline.semaphore, NULL);
  hx_vulkan_release(&queue->fault_flag->base);
  free(queue);
}

static hexir_status drain(submission *sent, hexir_error *error) {
  HX_TRY(hx_vulkan_finish(&sent->commands, error));
  hx_page_finish(&sent->page);
  return HEXIR_OK;
}

static hexir_status open_submission(vulkan_queue *queue, submission **opened, hexir_error *error) {
  HX_TRY(hx_vulkan_enter(queue->device, error));
  *opened = &queue->submissions[queue->current];
  if ((*opened)->commands.state == HX_VULKAN_RECORDING) return HEXIR_OK;
  HX_TRY(drain(*opened, error));
  return hx_vulkan_begin(&(*opened)->commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, error);
}

static hexir_status submit(vulkan_queue *queue, VkCommandBuffer replayed, hexir_error *error) {
  submission *filled = &queue->submissions[queue->current];
  if (filled->commands.state != HX_VULKAN_RECORDING) return HEXIR_OK;
  hexir_status status = hx_vulkan_submit(&filled->commands, replayed, error);
  if (status != HEXIR_OK) hx_page_drop_downloads(&filled->page);
  queue->current = (queue->current + 1) % RING_SIZE;
  return status;
}

static hexir_status detach(hx_queue *base, hexir_error *error) {
  (void)error;
  for (size_t i = 0; i < RING_SIZE; i++) queue_of(base)->submissions[i].commands.is_second = true;
  return HEXIR_OK;
}

/* Submits all that the queue has, and moves its timeline on once that has ended. */
static hexir_status signal_end(vulkan_queue *queue, hexir_error *error) {
  VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                    .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
  submission *open = NULL;
  HX_TRY(open_submission(queue, &open, error));
  if (!queue->timeline.semaphore)
    HX_TRY(HX_VULKAN_CREATE(queue->device, error, vkCreateSemaphore, &info,
                            &queue->timeline.semaphore));
  queue->timeline.value++;
  open->commands.signalled = queue->timeline;
  return submit(queue, NULL, error);
}

/* A submission's wait also holds back all later ones. */
static hexir_status follow(hx_queue *base, hx_queue *earlier, hexir_error *error) {
  submission *open = NULL;
  HX_TRY(signal_end(queue_of(earlier), error));
  HX_TRY(submit(queue_of(base), NULL, error));
  HX_TRY(open_submission(queue_of(base), &open, error));
  open->commands.awaited = queue_of(earlier)->timeline;
  return HEXIR_OK;
}

/* Sets aside room in a page for the start of `part`, and cuts `part` down to what fits. */
static hexir_status stage(vulkan_queue *queue, hx_span *part, submission **owner, hx_span *slot,
                          hexir_error *error) {
  HX_TRY(open_submission(queue, owner, error));
  if (!hx_page_has_room(&(*owner)->page, *part)) {
    HX_TRY(submit(queue, NULL, error));
    HX_TRY(open_submission(queue, owner, error));
  }
  submission *open = *owner;
  if (!open->staging) {
    HX_TRY(hx_vulkan_allocate_staging(queue->device, HX_PAGE_BYTES, &open->staging, error));
    open->page.bytes = open->staging->slice.mapped;
  }
  size_t offset = hx_page_take(&open->page, part);
  *slot = (hx_span){&open->staging->base, offset, part->size};
  return HEXIR_OK;
}

static hexir_status upload(hx_queue *base, hx_span to, const void *from, hexir_error *error) {
  hx_span slot = {0};
  for (size_t done = 0; done < to.size; done += slot.size) {
    hx_span part = hx_span_after(to, done);
    submission *open = NULL;
    HX_TRY(stage(queue_of(base), &part, &open, &slot, error));
    memcpy(open->page.bytes + slot.offset, (const uint8_t *)from + done, slot.size);
    hx_vulkan_record_copy(open->commands.buffer, part, slot);
  }
  /* No kernels follow on a second queue, to take the last page along. */
  return base->is_second ? submit(queue_of(base), NULL, error) : HEXIR_OK;
}

static hexir_status download(hx_queue *base, void *to, hx_span from, hexir_error *error) {
  hx_span slot = {0};
  for (size_t done = 0; done < from.size; done += slot.size) {
    hx_span part = hx_span_after(from, done);
    submission *open = NULL;
    HX_TRY(stage(queue_of(base), &part, &open, &slot, error));
    HX_TRY(hx_page_add_download(&open->page, slot.offset, (uint8_t *)to + done, slot.size, error));
    hx_vulkan_record_copy(open->commands.buffer, slot, part);
  }
  return HEXIR_OK;
}

static hexir_status copy(hx_queue *base, hx_span to, hx_span from, hexir_error *error) {
  if (to.memory == from.memory && to.offset == from.offset) return HEXIR_OK;
  submission *open = NULL;
  HX_TRY(open_submission(queue_of(base), &open, error));
  hx_vulkan_record_copy(open->commands.buffer, to, from);
  return HEXIR_OK;
}

/* Submits pending downloads first, so that waiting for them is not waiting for the kernels. */
static hexir_status open_for_kernels(vulkan_queue *queue, submission **opened, hexir_error *error) {
  HX_TRY(open_submission(queue, opened, error));
  if (!hx_page_has_downloads(&(*opened)->page)) return HEXIR_OK;
  HX_TRY(submit(queue, NULL, error));
  return open_submission(queue, opened, error);
}

static hexir_status launch_kernels(hx_queue *base, const hx_launch *launches, size_t count,
                                   hexir_error *error) {
  vulkan_queue *queue = queue_of(base);
  hx_span flag = hx_whole(&queue->fault_flag->base);
  for (size_t done = 0, piece = 0; done < count; done += piece) {
    piece = next_piece(launches + done, count - done);
    submission *open = NULL;
    HX_TRY(open_for_kernels(queue, &open, error));
    HX_TRY(record_launches(&open->commands, flag, launches + done, piece, error));
    HX_TRY(submit(queue, NULL, error));
  }
  return HEXIR_OK;
}

/* Waits whatever fails, even on a lost device: until then, the work's memory must not be freed.
 * The oldest go first, since two downloads may have one destination. */
static hexir_status synchronise(vulkan_queue *queue, hx_wait what, hexir_error *error) {
  HX_TRY(hx_vulkan_start(error));
  hexir_status status = submit(queue, NULL, error);
  for (size_t age = 0; age < RING_SIZE; age++) {
    submission *sent = &queue->submissions[(queue->current + age) % RING_SIZE];
    if (what != HX_WAIT_ALL && !hx_page_has_downloads(&sent->page)) continue;
    hexir_status drained = drain(sent, status == HEXIR_OK ? error : NULL);
    if (status == HEXIR_OK) status = drained;
  }
  /* With all idle, start over: a small run then needs few submissions. */
  if (what == HX_WAIT_ALL) queue->current = 0;
  return status == HEXIR_OK ? hx_vulkan_enter(queue->device, error) : status;
}

static hexir_status wait_for_queue(hx_queue *base, hx_wait what, hexir_error *error) {
  vulkan_queue *queue = queue_of(base);
  hexir_status status = synchronise(queue, what, error);
  for (size_t i = 0; i < RING_SIZE; i++) hx_page_drop_downloads(&queue->submissions[i].page);
  return status;
}

static hexir_status take_fault(hx_queue *base, bool *faulted, hexir_error *error) {
  vulkan_queue *queue = queue_of(base);
  HX_TRY(hx_vulkan_enter(queue->device, error));
  int32_t fault = *flag_of(queue);
  *flag_of(queue) = 0;
  *faulted = fault != 0;
  if (fault != FAULT_LOOP_CUT_SHORT) return HEXIR_OK;
  return hx_fail(
      error, HEXIR_RUN_ERROR,
      "the driver of %s ended a kernel's loops early (lavapipe allows 65535 iterations): "
      "use smaller inputs, or another device",
      queue->device->base.name);
}

static hexir_status fill(vulkan_queue *queue, hx_recording *recording, const hx_launch *launches,
                         size_t count, hexir_error *error) {
  HX_TRY(hx_vulkan_enter(queue->device, error));
  hx_span flag = hx_whole(&queue->fault_flag->base);
  for (size_t done = 0, piece = 0; done < count; done += piece) {
    piece = next_piece(launches + done, count - done);
    hx_vulkan_commands *commands = &recording->pieces[recording->count++];
    commands->device = queue->device;
    HX_TRY(hx_vulkan_begin(commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, error));
    HX_TRY(record_launches(commands, flag, launches + done, piece, error));
    HX_TRY(hx_vulkan_end(commands, error));
  }
  return HEXIR_OK;
}

static void discard(hx_queue *base, hx_recording *recording) {
  (void)base;
  for (size_t i = 0; i < recording->count; i++) hx_vulkan_destroy_commands(&recording->pieces[i]);
  free(recording);
}

static hexir_status record(hx_queue *base, const hx_launch *launches, size_t count,
                           hx_recording **recording, hexir_error *error) {
  size_t pieces = 0;
  for (size_t done = 0; done < count; pieces++) done += next_piece(launches + done, count - done);
  hx_recording *made = calloc(1, sizeof *made + pieces * sizeof *made->pieces);
  if (!made) return hx_out_of_memory(error);
  hexir_status status = fill(queue_of(base), made, launches, count, error);
  if (status == HEXIR_OK)
    *recording = made;
  else
    discard(base, made);
  return status == HEXIR_OUT_OF_MEMORY ? HEXIR_OK : status; /* The kernels can run without one. */
}

static hexir_status replay(hx_queue *base, hx_recording *recording, hexir_error *error) {
  for (size_t i = 0; i < recording->count; i++) {
    submission *open = NULL;
    HX_TRY(open_for_kernels(queue_of(base), &open, error));
    HX_TRY(submit(queue_of(base), recording->pieces[i].buffer, error));
  }
  return HEXIR_OK;
}

/* NOLINTNEXTLINE(misc-use-internal-linkage): device/devices.h declares it. */
const hx_driver hx_vulkan_driver = {
    .name = "vulkan",
    .count = hx_vulkan_count,
    .open = hx_vulkan_open,
    .describe = hx_vulkan_describe,
    .close = hx_vulkan_close,
    .allocate = hx_vulkan_allocate,
    .release = hx_vulkan_release,
    .rank = hx_vulkan_rank,
    .load = hx_vulkan_load,
    .find = hx_vulkan_find,
    .unload = hx_vulkan_unload,
    .open_queue = open_queue,
    .close_queue = close_queue,
    .detach = detach,
    .follow = follow,
    .upload = upload,
    .download = download,
    .copy = copy,
    .launch = launch_kernels,
    .wait = wait_for_queue,
    .take_fault = take_fault,
    .record = record,
    .replay = replay,
    .discard = discard,
};
