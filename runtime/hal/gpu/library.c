#include "hal/gpu/library.h"

#include <string.h>

static unsigned generation = 1; /* Counts forks: one more in a child than in its parent. */

static void note_fork(void) { generation++; }

__attribute__((constructor)) static void watch_for_fork(void) {
  pthread_atfork(NULL, NULL, note_fork);
}

static void initialise_once(hx_library *library) {
  pthread_mutex_lock(&library->mutex);
  if (!library->is_done) library->status = library->initialise(&library->error);
  library->is_done = true;
  pthread_mutex_unlock(&library->mutex);
}

hexir_status hx_library_start(hx_library *library, hexir_error *error) {
  if (!library->generation) library->generation = generation;
  /* A child leaves the mutex alone: it may be held by a thread that the child does not have. */
  bool is_inherited = library->generation != generation;
  if (!is_inherited && !library->is_done) initialise_once(library);
  if (library->is_done && library->status != HEXIR_OK)
    return hx_fail(error, library->status, "%s", library->error.message);
  if (is_inherited) return hx_fail(error, HEXIR_UNAVAILABLE, "%s " HX_FORK_ADVICE, library->name);
  return HEXIR_OK;
}

const char *hx_library_bind(void *(*find)(void *, const char *), void *source,
                            const hx_symbol *symbols, size_t count) {
  for (const hx_symbol *each = symbols; each < symbols + count; each++) {
    void *function = find(source, each->symbol);
    if (!function) return each->symbol;
    memcpy(each->slot, (const void *)&function, sizeof function);
  }
  return NULL;
}
