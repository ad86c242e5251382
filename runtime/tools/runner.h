/* A loaded module with its inputs, and the things that hexir-run can do with it. */
#ifndef HX_TOOLS_RUNNER_H
#define HX_TOOLS_RUNNER_H

#include "tools/options.h"
#include "vm/context.h"

typedef struct {
  const hx_options *options;
  hexir_module *module;
  size_t entry;
  const hx_file *file; /* As that entry sees it. */
  hexir_context *context;
  hexir_tensor *inputs, *results;
} hx_runner;

/* Close it whether this succeeds or not. */
hexir_status hx_runner_open(hx_runner *runner, const hx_options *options, hexir_error *error);
void hx_runner_close(hx_runner *runner);

/* Replaces the last run's results. The observer may be NULL. */
hexir_status hx_runner_run(hx_runner *runner, hx_observer *observer, void *user,
                           hexir_error *error);

hexir_status hx_read_inputs(hx_runner *runner, hexir_error *error);
void hx_print_results(const hx_runner *runner);
hexir_status hx_write_results(const hx_runner *runner, hexir_error *error);
hexir_status hx_benchmark(hx_runner *runner, hexir_error *error);
hexir_status hx_trace(hx_runner *runner, hexir_error *error);
hexir_status hx_selftest(hx_runner *runner, hexir_error *error);

hexir_printer hx_print_to_stdout;

#endif
