/* The output files of one command. Each is written beside its target, and they take their places
 * together, so that a full disk or Ctrl-C leaves the old files and nothing else. */
#ifndef HX_TOOLS_DRAFTS_H
#define HX_TOOLS_DRAFTS_H

#include <stdio.h>

#include "base/error.h"

/* A target that is a pipe, a device or the standard output is appended to directly. */
hexir_status hx_draft_open(const char *target, FILE **file, hexir_error *error);

/* Fails if any write to the file did. */
hexir_status hx_draft_close(FILE *file, const char *target, hexir_error *error);

/* Puts the drafts in their places if `status` is OK, and removes them if not. */
hexir_status hx_drafts_finish(hexir_status status, hexir_error *error);

#endif
