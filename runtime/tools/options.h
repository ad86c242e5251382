/* The command line of hexir-run. */
#ifndef HX_TOOLS_OPTIONS_H
#define HX_TOOLS_OPTIONS_H

#include "base/error.h"

typedef enum { HX_RUN, HX_INSPECT, HX_LIST_DEVICES, HX_SHOW_HELP, HX_SHOW_VERSION } hx_action;

typedef struct {
  hx_action action;
  const char *path;
  hexir_load_options load;
  const char *entry;
  const char **inputs; /* NAME=FILE each. The caller frees the array. */
  size_t input_count;
  const char *output_dir;
  const char *trace_path;
  bool benchmark, selftest, quiet, has_seed;
  uint64_t seed;
  uint32_t benchmark_runs; /* 0: for about a second. */
} hx_options;

/* Wrong usage gives HEXIR_BAD_ARGUMENT. */
hexir_status hx_parse_options(int argc, char **argv, hx_options *options, hexir_error *error);

void hx_print_help(void);

/* A line on standard error, unless --quiet was given. */
void hx_note(const hx_options *options, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
