/* An output file that appears whole or not at all. */
#ifndef HX_TOOLS_DRAFT_H
#define HX_TOOLS_DRAFT_H

#include <limits.h>
#include <signal.h>
#include <stdio.h>

#include "base/error.h"

typedef struct {
  FILE *file;
  const char *target;
  char path[PATH_MAX]; /* Empty if the target is a pipe or a device, and is written directly. */
  sigset_t signals;
} hx_draft;

/* Signals such as Ctrl-C wait until the draft is closed, so that none is left behind. */
hexir_status hx_draft_open(hx_draft *draft, const char *target, hexir_error *error);

/* Puts it in the target's place if every write went well. */
hexir_status hx_draft_close(hx_draft *draft, hexir_error *error);

#endif
