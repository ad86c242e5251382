/* A loaded module with its inputs, and the things that hexir-run can do with it. */
#ifndef HX_TOOLS_SESSION_H
#define HX_TOOLS_SESSION_H

#include "tools/options.h"
#include "vm/context.h"

typedef struct {
  const hx_options *options;
  hexir_module *module;
  const hx_file *file;
  hexir_context *context;
  hexir_tensor *inputs, *results;
} hx_session;

/* Close it whether this succeeds or not. */
hexir_status hx_session_open(hx_session *session, const hx_options *options, hexir_error *error);
void hx_session_close(hx_session *session);

/* Replaces the last run's results. The observer may be NULL. */
hexir_status hx_session_run(hx_session *session, hx_observer *observer, void *user,
                            hexir_error *error);

hexir_status hx_read_inputs(hx_session *session, hexir_error *error);
void hx_print_results(const hx_session *session);
hexir_status hx_write_results(const hx_session *session, hexir_error *error);
hexir_status hx_benchmark(hx_session *session, hexir_error *error);
hexir_status hx_trace(hx_session *session, hexir_error *error);
hexir_status hx_selftest(hx_session *session, hexir_error *error);

hexir_printer hx_print_to_stdout;

#endif
