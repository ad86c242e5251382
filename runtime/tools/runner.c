#include "tools/runner.h"

#include <stdio.h>

/* With no name, the first. */
static hexir_status find_entry(const hexir_module *module, const char *name, size_t *entry,
                               hexir_error *error) {
  for (*entry = 0; hexir_module_entry(module, *entry); ++*entry)
    if (!name || strcmp(name, hexir_module_entry(module, *entry)) == 0) return HEXIR_OK;
  hx_explain(error, "the module has no entry '%s', only", name);
  for (size_t i = 0; i < *entry; i++)
    hx_append(error->message, sizeof error->message, "%s '%s'", i ? "," : "",
              hexir_module_entry(module, i));
  return HEXIR_BAD_ARGUMENT;
}

hexir_status hx_runner_open(hx_runner *runner, const hx_options *options, hexir_error *error) {
  *runner = (hx_runner){.options = options};
  HX_TRY(hexir_module_load(options->path, &options->load, &runner->module, error));
  HX_TRY(find_entry(runner->module, options->entry, &runner->entry, error));
  const hx_file *file = runner->file = &runner->module->functions[runner->entry];
  for (size_t i = 0; hexir_module_notice(runner->module, i); i++)
    fprintf(stderr, "hexir-run: warning: %s\n", hexir_module_notice(runner->module, i));
  const char *plan = hexir_module_plan(runner->module);
  if (plan) hx_note(options, "using the plan %s, one of %zu", plan, file->plans.count);

  runner->inputs = calloc(file->inputs.count + 1, sizeof(hexir_tensor));
  runner->results = calloc(file->results.count + 1, sizeof(hexir_tensor));
  if (!runner->inputs || !runner->results) return hx_out_of_memory(error);
  HX_TRY(hx_read_inputs(runner, error));
  HX_TRY(hexir_entry_context_create(runner->module, runner->entry, &runner->context, error));
  if (options->has_seed) hexir_session_set_seed(runner->context->own_session, options->seed);
  return HEXIR_OK;
}

static void release_all(hexir_tensor *tensors, size_t count) {
  for (size_t i = 0; tensors && i < count; i++) hexir_tensor_release(&tensors[i]);
}

void hx_runner_close(hx_runner *runner) {
  hexir_context_free(runner->context);
  if (runner->file) {
    release_all(runner->inputs, runner->file->inputs.count);
    release_all(runner->results, runner->file->results.count);
  }
  free(runner->inputs);
  free(runner->results);
  hexir_module_free(runner->module);
}

hexir_status hx_runner_run(hx_runner *runner, hx_observer *observer, void *user,
                           hexir_error *error) {
  release_all(runner->results, runner->file->results.count);
  runner->context->observer = observer;
  runner->context->observer_user = user;
  return hexir_run(runner->context, runner->inputs, runner->file->inputs.count, runner->results,
                   runner->file->results.count, 0, error);
}

void hx_print_to_stdout(void *user, const char *text, size_t size) {
  (void)user;
  fwrite(text, 1, size, stdout);
}
