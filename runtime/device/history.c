#include "device/history.h"

/* A loop could submit any number of batches. The kernels of each may depend on sizes, as those of
 * a prompt differ from those of a token, so a few variants are remembered. */
enum { MAX_POINTS = 256, VARIANTS = 4 };

typedef struct {
  hx_vector kernels, key;
  hx_recording *recording;
  bool is_stale; /* The recording is of another batch, but may still be running. */
} past_batch;

/* What was submitted at one point of a run, the latest first. */
typedef past_batch point[VARIANTS];

static bool has_kernels(const past_batch *past, const hx_launch *launches, size_t count) {
  if (past->kernels.size != count * sizeof(hx_kernel *)) return false;
  const hx_kernel *const *kernels = (const hx_kernel *const *)past->kernels.data;
  for (size_t i = 0; i < count; i++)
    if (kernels[i] != launches[i].kernel) return false;
  return true;
}

static bool has_key(const past_batch *past, const hx_vector *key) {
  return past->key.size == key->size &&
         (key->size == 0 || memcmp(past->key.data, key->data, key->size) == 0);
}

/* Moves the variant with these kernels to the front, or else the oldest, and says which. */
static bool bring_forward(point variants, const hx_launch *launches, size_t count) {
  size_t index = 0;
  while (index < VARIANTS && !has_kernels(&variants[index], launches, count)) index++;
  bool is_known = index < VARIANTS;
  if (!is_known) index--;
  past_batch chosen = variants[index];
  memmove(variants + 1, variants, index * sizeof chosen);
  variants[0] = chosen;
  return is_known;
}

static hexir_status replace(past_batch *past, const hx_vector *key, const hx_launch *launches,
                            size_t count, hexir_error *error) {
  past->is_stale = past->recording != NULL;
  past->key.size = past->kernels.size = 0;
  HX_TRY(hx_vector_append(&past->key, key->data, key->size, error));
  for (const hx_launch *launch = launches; launch < launches + count; launch++)
    HX_TRY(hx_vector_append(&past->kernels, (const void *)&launch->kernel, sizeof(hx_kernel *),
                            error));
  return HEXIR_OK;
}

hexir_status hx_history_find(hx_queue *queue, const hx_launch *launches, size_t count,
                             hx_recording **recording, hexir_error *error) {
  const hx_driver *driver = queue->device->driver;
  *recording = NULL;
  if (!driver->record || queue->batches_submitted == MAX_POINTS) return HEXIR_OK;
  if (queue->batches_submitted == queue->history.size / sizeof(point))
    HX_TRY(hx_vector_append(&queue->history, (point){0}, sizeof(point), error));
  past_batch *past = ((point *)queue->history.data)[queue->batches_submitted++];
  if (!bring_forward(past, launches, count) || !has_key(past, &queue->key))
    return replace(past, &queue->key, launches, count, error);
  if (past->is_stale) return HEXIR_OK;
  if (!past->recording)
    HX_TRY(driver->record(queue, launches, count, &past->recording, error));
  else if (driver->update)
    HX_TRY(driver->update(queue, past->recording, launches, error));
  *recording = past->recording;
  return HEXIR_OK;
}

static void discard(hx_queue *queue, past_batch *past) {
  if (past->recording) queue->device->driver->discard(queue, past->recording);
  past->recording = NULL;
  past->is_stale = false;
}

void hx_history_discard_stale(hx_queue *queue) {
  past_batch *history = queue->history.data;
  for (size_t i = 0; i < queue->history.size / sizeof *history; i++)
    if (history[i].is_stale) discard(queue, &history[i]);
}

void hx_history_free(hx_queue *queue) {
  past_batch *history = queue->history.data;
  for (size_t i = 0; i < queue->history.size / sizeof *history; i++) {
    discard(queue, &history[i]);
    free(history[i].kernels.data);
    free(history[i].key.data);
  }
  free(history);
}
