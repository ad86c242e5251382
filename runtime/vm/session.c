#include "vm/session.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/system.h"
#include "device/devices.h"
#include "hal/memory.h"

hexir_status hexir_session_create(hexir_module *module, hexir_session **session,
                                  hexir_error *error) {
  *session = calloc(1, sizeof **session);
  if (!*session) return hx_out_of_memory(error);
  atomic_fetch_add(&module->other_owners, 1);
  **session = (hexir_session){
      .module = module,
      .states = calloc(module->file.states.count + 1, sizeof(hx_state)),
      .lengths = calloc(module->file.lengths.count + 1, sizeof(hx_length)),
      .seed = (uint64_t)hx_nanoseconds() ^ (uint64_t)(uintptr_t)*session << 20,
  };
  if ((*session)->states && (*session)->lengths) return HEXIR_OK;
  hexir_session_free(*session);
  *session = NULL;
  return hx_out_of_memory(error);
}

void hexir_session_free(hexir_session *session) {
  if (!session) return;
  for (size_t i = 0; session->states && i < session->module->file.states.count; i++) {
    hx_release(session->states[i].current);
    hx_release(session->states[i].next);
  }
  free(session->states);
  free(session->lengths);
  hexir_module_free(session->module);
  free(session);
}

int64_t hexir_session_length(const hexir_session *session) {
  int64_t longest = 0;
  for (size_t i = 0; i < session->module->file.lengths.count; i++)
    if (session->lengths[i].current > longest) longest = session->lengths[i].current;
  return longest;
}

static void shorten(hexir_session *session, int64_t length) {
  for (size_t i = 0; i < session->module->file.lengths.count; i++)
    if (session->lengths[i].current > length) session->lengths[i] = (hx_length){length, length};
}

hexir_status hexir_session_rewind(hexir_session *session, int64_t length, hexir_error *error) {
  int64_t held = hexir_session_length(session);
  if (length < 0 || length > held)
    return hx_fail(error, HEXIR_BAD_ARGUMENT,
                   "cannot rewind to %" PRId64 " places: the session holds %" PRId64, length, held);
  shorten(session, length);
  return HEXIR_OK;
}

void hexir_session_reset(hexir_session *session) {
  shorten(session, 0);
  session->runs = 0;
  for (size_t i = 0; i < session->module->file.states.count; i++)
    session->states[i].has_value = false;
}

uint64_t hexir_session_seed(const hexir_session *session) { return session->seed; }

void hexir_session_set_seed(hexir_session *session, uint64_t seed) {
  session->seed = seed;
  session->runs = 0;
}

static hexir_status provide(const hexir_session *session, uint32_t index, hx_device *device,
                            hx_memory **memory, hx_span *span, hexir_error *error) {
  const hx_state_record *record = &session->module->file.states.at[index];
  hx_extent extent = {.bytes = hx_state_bytes(&session->module->file, record)};
  if (!*memory) {
    HX_TRY(hx_allocate_evicting(device, extent, memory, error));
    /* In huge pages, the first place that is written would make megabytes resident. */
    if (hx_state_grows(record) && hx_is_cpu(device) && extent.bytes >= HX_HUGE_PAGE)
      madvise(hx_host_pointer(hx_whole(*memory)), extent.bytes, MADV_NOHUGEPAGE);
  }
  if ((*memory)->device != device) return hx_damaged(error, "it has a state on two devices");
  *span = (hx_span){*memory, 0, extent.bytes};
  return HEXIR_OK;
}

static hexir_status fill_with_zeros(hx_queues *queues, hx_span span, hexir_error *error) {
  static char zeros[256 << 10]; /* Not const, which would put it in the library's file. */
  hx_memory source = hx_borrow(queues->cpu, zeros, sizeof zeros);
  for (size_t offset = 0; offset < span.size; offset += sizeof zeros) {
    size_t size = span.size - offset < sizeof zeros ? span.size - offset : sizeof zeros;
    HX_TRY(hx_queues_copy(queues, (hx_span){span.memory, offset, size}, (hx_span){&source, 0, size},
                          error));
  }
  return HEXIR_OK;
}

static hexir_status fill_with_seed(hexir_session *session, hx_queues *queues, hx_span span,
                                   hexir_error *error) {
  if (span.size != sizeof session->random) return hx_damaged(error, "its seed has the wrong size");
  session->random[0] = session->seed;
  session->random[1] = session->runs;
  hx_memory source = hx_borrow(queues->cpu, session->random, span.size);
  return hx_queues_copy(queues, span, hx_whole(&source), error);
}

hexir_status hx_state_current(hexir_session *session, uint32_t index, hx_device *device,
                              hx_queues *queues, hx_span *span, hexir_error *error) {
  hx_state *state = &session->states[index];
  HX_TRY(provide(session, index, device, &state->current, span, error));
  const hx_file *file = &session->module->file;
  if (strcmp(hx_text(file, file->states.at[index].port.name), "hexir.random") == 0)
    return fill_with_seed(session, queues, *span, error);
  if (state->has_value || hx_state_grows(&file->states.at[index])) return HEXIR_OK;
  return fill_with_zeros(queues, *span, error);
}

hexir_status hx_state_next(hexir_session *session, uint32_t index, hx_device *device, hx_span *span,
                           hexir_error *error) {
  session->states[index].is_replaced = true;
  return provide(session, index, device, &session->states[index].next, span, error);
}

void hx_session_commit(hexir_session *session) {
  const hx_file *file = &session->module->file;
  for (hx_state *state = session->states; state < session->states + file->states.count; state++)
    if (state->is_replaced)
      *state = (hx_state){.current = state->next, .next = state->current, .has_value = true};
  for (size_t i = 0; i < file->lengths.count; i++)
    session->lengths[i].current = session->lengths[i].next;
  session->runs++;
}

void hx_session_roll_back(hexir_session *session) {
  const hx_file *file = &session->module->file;
  for (size_t i = 0; i < file->states.count; i++) session->states[i].is_replaced = false;
  for (size_t i = 0; i < file->lengths.count; i++)
    session->lengths[i].next = session->lengths[i].current;
}
