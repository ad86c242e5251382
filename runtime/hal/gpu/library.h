/* A vendor's library, which is found at run time, started once and never closed. */
#ifndef HX_HAL_GPU_LIBRARY_H
#define HX_HAL_GPU_LIBRARY_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

/* Text to follow a library's name in a message. */
#define HX_FORK_ADVICE                                                                        \
  "does not survive a fork: start worker processes with spawn, or fork them before anything " \
  "uses the GPU"

/* The owner sets the first three. */
typedef struct {
  const char *name;
  hexir_status (*initialise)(hexir_error *);
  pthread_mutex_t mutex;
  _Atomic unsigned generation; /* Of the process that started it. */
  _Atomic bool is_done;
  hexir_status status;
  hexir_error error;
} hx_library;

/* Gives the outcome of the first call. Fails in a child that was forked after that began. */
hexir_status hx_library_start(hx_library *library, hexir_error *error);

typedef struct {
  const char *symbol;
  void *slot; /* The address of a pointer to a function. */
} hx_symbol;

/* Fills each slot with `find(source, symbol)`. Gives the first symbol that is missing, or NULL. */
const char *hx_library_bind(void *(*find)(void *, const char *), void *source,
                            const hx_symbol *symbols, size_t count);

#endif
