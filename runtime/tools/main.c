/* hexir-run: runs a module from the command line. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "tools/drafts.h"
#include "tools/inspect.h"
#include "tools/runner.h"

enum { EXIT_MISUSE = 2 };

static hexir_status run(hx_runner *runner, hexir_error *error) {
  const hx_options *options = runner->options;
  bool is_plain = !options->selftest && !options->benchmark;
  if (is_plain) {
    hexir_context_set_printer(runner->context, hx_print_to_stdout, NULL);
    HX_TRY(hx_runner_run(runner, NULL, NULL, error));
    hexir_context_set_printer(runner->context, NULL, NULL);
  }
  if (options->selftest) HX_TRY(hx_selftest(runner, error));
  if (options->benchmark) HX_TRY(hx_benchmark(runner, error));
  if (options->trace_path) HX_TRY(hx_trace(runner, error));
  if (options->output_dir) return hx_write_results(runner, error);
  if (is_plain) hx_print_results(runner);
  return HEXIR_OK;
}

static hexir_status run_module(const hx_options *options, hexir_error *error) {
  hx_runner runner;
  hexir_status status = hx_runner_open(&runner, options, error);
  if (status == HEXIR_OK) status = hx_drafts_finish(run(&runner, error), error);
  hx_runner_close(&runner);
  return status;
}

/* It loads no code, so it works on a module for another machine too. */
static hexir_status inspect_module(const char *path, hexir_error *error) {
  hx_file file = {0};
  hexir_status status = hx_file_map(&file, path, error);
  if (status == HEXIR_OK) hx_inspect(&file);
  hx_file_close(&file);
  return status;
}

static hexir_status act(const hx_options *options, hexir_error *error) {
  if (options->action == HX_RUN) HX_TRY(run_module(options, error));
  if (options->action == HX_INSPECT) HX_TRY(inspect_module(options->path, error));
  if (options->action == HX_LIST_DEVICES) hx_print_devices();
  if (options->action == HX_SHOW_HELP) hx_print_help();
  if (options->action == HX_SHOW_VERSION) printf("hexir-run %s\n", hexir_version());
  if (fflush(stdout) == 0 && !ferror(stdout)) return HEXIR_OK;
  return hx_fail(error, HEXIR_IO_ERROR, "cannot write to standard output: %s", strerror(errno));
}

int main(int argc, char **argv) {
  signal(SIGXFSZ, SIG_IGN); /* A file that grows too large is an error like a full disk. */
  hx_options options;
  hexir_error error;
  int exit_status = EXIT_SUCCESS;
  hexir_status status = hx_parse_options(argc, argv, &options, &error);
  if (status == HEXIR_BAD_ARGUMENT) {
    fprintf(stderr, "hexir-run: error: %s\nTry 'hexir-run --help'.\n", error.message);
    exit_status = EXIT_MISUSE;
  } else if (status != HEXIR_OK || act(&options, &error) != HEXIR_OK) {
    fprintf(stderr, "hexir-run: error: %s\n", error.message);
    exit_status = EXIT_FAILURE;
  }
  free((void *)options.inputs);
  return exit_status;
}
