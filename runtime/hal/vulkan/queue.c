#include "hal/vulkan/queue.h"

#include "hal/memory.h"
#include "hal/vulkan/dispatch.h"
#include "hal/vulkan/memory.h"
#include "hal/vulkan/pipeline_cache.h"

enum { BATCHES = 8 };
enum { FAULT_LOOP_CUT_SHORT = 2 }; /* Any other fault is a bad index. */

/* Copies gather in a batch until its page is full or kernels follow. */
typedef struct {
  hx_vulkan_commands commands;
  hx_vulkan_memory *staging; /* Behind the page, from its first use. */
  hx_page page;
} batch;

typedef struct {
  hx_queue base;
  hx_vulkan_device *device;
  hx_vulkan_memory *fault_flag;
  batch batches[BATCHES];
  size_t current; /* The one that is being filled, or else the oldest. */
} vulkan_queue;

struct hx_recording {
  hx_vulkan_commands commands;
};

static vulkan_queue *queue_of(hx_queue *base) { return (vulkan_queue *)base; }

static volatile int32_t *flag_of(vulkan_queue *queue) {
  return (volatile int32_t *)queue->fault_flag->slice.mapped;
}

hexir_status hx_vulkan_open_queue(hx_device *base, hx_queue **opened, hexir_error *error) {
  vulkan_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return hx_out_of_memory(error);
  queue->device = hx_vulkan_device_of(base);
  for (size_t i = 0; i < BATCHES; i++) queue->batches[i].commands.device = queue->device;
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

void hx_vulkan_close_queue(hx_queue *base) {
  vulkan_queue *queue = queue_of(base);
  for (batch *each = queue->batches; each < queue->batches + BATCHES; each++) {
    hx_vulkan_destroy_commands(&each->commands);
    if (each->staging) hx_vulkan_release(&each->staging->base);
    hx_page_free(&each->page);
  }
  hx_vulkan_release(&queue->fault_flag->base);
  free(queue);
}

static hexir_status drain(batch *sent, hexir_error *error) {
  HX_TRY(hx_vulkan_finish(&sent->commands, error));
  hx_page_deliver(&sent->page);
  return HEXIR_OK;
}

static hexir_status open_batch(vulkan_queue *queue, batch **opened, hexir_error *error) {
  HX_TRY(hx_vulkan_enter(queue->device, error));
  *opened = &queue->batches[queue->current];
  if ((*opened)->commands.state == HX_VULKAN_RECORDING) return HEXIR_OK;
  HX_TRY(drain(*opened, error));
  return hx_vulkan_begin(&(*opened)->commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, error);
}

static hexir_status send_batch(vulkan_queue *queue, VkCommandBuffer sequel, hexir_error *error) {
  batch *filled = &queue->batches[queue->current];
  if (filled->commands.state != HX_VULKAN_RECORDING) return HEXIR_OK;
  hexir_status status = hx_vulkan_submit(&filled->commands, sequel, error);
  if (status != HEXIR_OK) hx_page_abandon(&filled->page);
  queue->current = (queue->current + 1) % BATCHES;
  return status;
}

/* Sets aside room in a page for the start of `part`, and cuts `part` down to what fits. */
static hexir_status stage(vulkan_queue *queue, hx_span *part, batch **owner, hx_span *slot,
                          hexir_error *error) {
  HX_TRY(open_batch(queue, owner, error));
  if (!hx_page_has_room(&(*owner)->page, *part)) {
    HX_TRY(send_batch(queue, NULL, error));
    HX_TRY(open_batch(queue, owner, error));
  }
  batch *open = *owner;
  if (!open->staging) {
    HX_TRY(hx_vulkan_allocate_staging(queue->device, HX_PAGE_BYTES, &open->staging, error));
    open->page.bytes = open->staging->slice.mapped;
  }
  size_t offset = hx_page_take(&open->page, part);
  *slot = (hx_span){&open->staging->base, offset, part->size};
  return HEXIR_OK;
}

hexir_status hx_vulkan_upload(hx_queue *base, hx_span to, const void *from, hexir_error *error) {
  hx_span slot = {0};
  for (size_t done = 0; done < to.size; done += slot.size) {
    hx_span part = hx_span_after(to, done);
    batch *open = NULL;
    HX_TRY(stage(queue_of(base), &part, &open, &slot, error));
    memcpy(open->page.bytes + slot.offset, (const uint8_t *)from + done, slot.size);
    hx_vulkan_record_copy(open->commands.buffer, part, slot);
  }
  return HEXIR_OK;
}

hexir_status hx_vulkan_download(hx_queue *base, void *to, hx_span from, hexir_error *error) {
  hx_span slot = {0};
  for (size_t done = 0; done < from.size; done += slot.size) {
    hx_span part = hx_span_after(from, done);
    batch *open = NULL;
    HX_TRY(stage(queue_of(base), &part, &open, &slot, error));
    HX_TRY(hx_page_expect(&open->page, slot.offset, (uint8_t *)to + done, slot.size, error));
    hx_vulkan_record_copy(open->commands.buffer, slot, part);
  }
  return HEXIR_OK;
}

hexir_status hx_vulkan_copy(hx_queue *base, hx_span to, hx_span from, hexir_error *error) {
  if (to.memory == from.memory && to.offset == from.offset) return HEXIR_OK;
  batch *open = NULL;
  HX_TRY(open_batch(queue_of(base), &open, error));
  hx_vulkan_record_copy(open->commands.buffer, to, from);
  return HEXIR_OK;
}

/* Downloads go ahead alone, so that waiting for them is not waiting for the kernels. */
static hexir_status open_for_kernels(vulkan_queue *queue, batch **opened, hexir_error *error) {
  HX_TRY(open_batch(queue, opened, error));
  if (!hx_page_is_expected(&(*opened)->page)) return HEXIR_OK;
  HX_TRY(send_batch(queue, NULL, error));
  return open_batch(queue, opened, error);
}

hexir_status hx_vulkan_launch(hx_queue *base, const hx_launch *launches, size_t count,
                              hexir_error *error) {
  vulkan_queue *queue = queue_of(base);
  batch *open = NULL;
  HX_TRY(open_for_kernels(queue, &open, error));
  HX_TRY(hx_vulkan_record_launches(&open->commands, hx_whole(&queue->fault_flag->base), launches,
                                   count, error));
  return send_batch(queue, NULL, error);
}

/* Waits whatever fails, even on a lost device: until then, the work's memory must not be freed.
 * The oldest go first, since two downloads may have one destination. */
static hexir_status synchronise(vulkan_queue *queue, hx_wait what, hexir_error *error) {
  HX_TRY(hx_vulkan_start(error));
  hexir_status status = send_batch(queue, NULL, error);
  for (size_t age = 0; age < BATCHES; age++) {
    batch *sent = &queue->batches[(queue->current + age) % BATCHES];
    if (what != HX_WAIT_ALL && !hx_page_is_expected(&sent->page)) continue;
    hexir_status drained = drain(sent, status == HEXIR_OK ? error : NULL);
    if (status == HEXIR_OK) status = drained;
  }
  /* With all idle, start over: a small run then needs few batches. */
  if (what == HX_WAIT_ALL) queue->current = 0;
  return status == HEXIR_OK ? hx_vulkan_enter(queue->device, error) : status;
}

hexir_status hx_vulkan_wait(hx_queue *base, hx_wait what, hexir_error *error) {
  vulkan_queue *queue = queue_of(base);
  hexir_status status = synchronise(queue, what, error);
  for (size_t i = 0; i < BATCHES; i++) hx_page_abandon(&queue->batches[i].page);
  return status;
}

hexir_status hx_vulkan_take_fault(hx_queue *base, bool *faulted, hexir_error *error) {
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

static hexir_status fill(vulkan_queue *queue, hx_vulkan_commands *commands,
                         const hx_launch *launches, size_t count, hexir_error *error) {
  HX_TRY(hx_vulkan_enter(queue->device, error));
  HX_TRY(hx_vulkan_begin(commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, error));
  HX_TRY(hx_vulkan_record_launches(commands, hx_whole(&queue->fault_flag->base), launches, count,
                                   error));
  return hx_vulkan_end(commands, error);
}

hexir_status hx_vulkan_record(hx_queue *base, const hx_launch *launches, size_t count,
                              hx_recording **recording, hexir_error *error) {
  hx_recording *made = calloc(1, sizeof *made);
  if (!made) return hx_out_of_memory(error);
  made->commands.device = queue_of(base)->device;
  hexir_status status = fill(queue_of(base), &made->commands, launches, count, error);
  if (status == HEXIR_OK)
    *recording = made;
  else
    hx_vulkan_discard(base, made);
  return status == HEXIR_OUT_OF_MEMORY ? HEXIR_OK : status; /* The kernels can run without one. */
}

hexir_status hx_vulkan_replay(hx_queue *base, hx_recording *recording, hexir_error *error) {
  batch *open = NULL;
  HX_TRY(open_for_kernels(queue_of(base), &open, error));
  return send_batch(queue_of(base), recording->commands.buffer, error);
}

void hx_vulkan_discard(hx_queue *base, hx_recording *recording) {
  (void)base;
  hx_vulkan_destroy_commands(&recording->commands);
  free(recording);
}
