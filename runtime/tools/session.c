#include "tools/session.h"

#include <stdio.h>

hexir_status hx_session_open(hx_session *session, const hx_options *options, hexir_error *error) {
  *session = (hx_session){.options = options};
  if (strcmp(options->entry, "main") != 0)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "the module has no entry '%s', only 'main'",
                   options->entry);
  HX_TRY(hexir_module_load(options->path, &options->load, &session->module, error));
  const hx_file *file = session->file = &session->module->file;
  for (size_t i = 0; hexir_module_notice(session->module, i); i++)
    fprintf(stderr, "hexir-run: warning: %s\n", hexir_module_notice(session->module, i));
  const char *plan = hexir_module_plan(session->module);
  if (plan) hx_note(options, "using the plan %s, one of %zu", plan, file->plans.count);

  session->inputs = calloc(file->inputs.count + 1, sizeof(hexir_tensor));
  session->results = calloc(file->results.count + 1, sizeof(hexir_tensor));
  if (!session->inputs || !session->results) return hx_out_of_memory(error);
  HX_TRY(hx_read_inputs(session, error));
  return hexir_context_create(session->module, &session->context, error);
}

static void release_all(hexir_tensor *tensors, size_t count) {
  for (size_t i = 0; tensors && i < count; i++) hexir_tensor_release(&tensors[i]);
}

void hx_session_close(hx_session *session) {
  if (!session->module) return;
  hexir_context_free(session->context);
  release_all(session->inputs, session->file->inputs.count);
  release_all(session->results, session->file->results.count);
  free(session->inputs);
  free(session->results);
  hexir_module_free(session->module);
}

hexir_status hx_session_run(hx_session *session, hx_observer *observer, void *user,
                            hexir_error *error) {
  release_all(session->results, session->file->results.count);
  session->context->observer = observer;
  session->context->observer_user = user;
  return hexir_run(session->context, session->inputs, session->file->inputs.count, session->results,
                   session->file->results.count, 0, error);
}

void hx_print_to_stdout(void *user, const char *text, size_t size) {
  (void)user;
  fwrite(text, 1, size, stdout);
}
