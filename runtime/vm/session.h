/* What lasts from one run to the next. A run changes it only by succeeding: it writes past the
 * length of a state that grows, and into a second buffer for any other. */
#ifndef HX_VM_SESSION_H
#define HX_VM_SESSION_H

#include "device/queues.h"
#include "vm/module.h"

typedef struct {
  hx_memory *current, *next; /* Each is allocated on first use. */
  bool has_value;            /* If not, a state of fixed size is zeroed when it is next read. */
  bool is_replaced;          /* By the run in progress. */
} hx_state;

typedef struct {
  int64_t current, next;
} hx_length;

struct hexir_session {
  hexir_module *module;
  hx_state *states;
  hx_length *lengths;
  uint64_t seed, runs;
  uint64_t random[2]; /* Those two as the last run found them: a GPU may still be reading this. */
};

/* STATE: the state as the run found it. */
hexir_status hx_state_current(hexir_session *session, uint32_t index, hx_device *device,
                              hx_queues *queues, hx_span *span, hexir_error *error);

/* NEXT_STATE: the memory that replaces it. */
hexir_status hx_state_next(hexir_session *session, uint32_t index, hx_device *device, hx_span *span,
                           hexir_error *error);

/* Ends a run: keeps its changes, or forgets them. */
void hx_session_commit(hexir_session *session);
void hx_session_roll_back(hexir_session *session);

#endif
