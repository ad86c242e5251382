#include "tools/options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/cpu/pool.h"
#include "hal/devices.h"

#define misuse(error, ...) hx_fail(error, HEXIR_BAD_ARGUMENT, __VA_ARGS__)

enum { MAX_RUNS = 100 * 1000 * 1000 };

const char hx_usage[] =
    "Usage: hexir-run FILE.hxb [OPTIONS]\n"
    "       hexir-run --list-devices\n"
    "\n"
    "Runs a module that `hexir -emit=hxb` compiled.\n"
    "\n"
    "  --device=auto          as placed; the CPU stands in for a device that cannot be used\n"
    "  --device=cuda[:N]      as placed, and that device is required; so with vulkan[:N]\n"
    "  --device=cpu           everything on the CPU\n"
    "  --input=NAME=FILE.npy  an input of the module; give one for each\n"
    "  --output-dir=DIR       write each result to DIR/NAME.npy instead of printing it\n"
    "  --entry=main           the function to run\n"
    "  --threads=N            CPU threads (default: the cores that this process may use)\n"
    "  --quiet                no notes on standard error, only warnings and errors\n"
    "\n"
    "  --benchmark[=RUNS]     time the module and each kernel (default: for about a second)\n"
    "  --trace=FILE.json      record a warm run, for ui.perfetto.dev\n"
    "  --selftest             check each GPU kernel against its CPU twin\n"
    "                         These three make up the inputs that are not given.\n"
    "  --inspect              show the inputs, results, plans, code and bytecode; run nothing\n"
    "  --list-devices         show the devices found, and why one cannot be used\n"
    "  --help, --version\n";

static const struct option known_options[] = {
    {"device", required_argument, NULL, 'd'},     {"input", required_argument, NULL, 'i'},
    {"output-dir", required_argument, NULL, 'o'}, {"entry", required_argument, NULL, 'e'},
    {"threads", required_argument, NULL, 'j'},    {"quiet", no_argument, NULL, 'q'},
    {"benchmark", optional_argument, NULL, 'b'},  {"trace", required_argument, NULL, 't'},
    {"selftest", no_argument, NULL, 's'},         {"inspect", no_argument, NULL, 'n'},
    {"list-devices", no_argument, NULL, 'l'},     {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},          {0},
};

static bool is_number(const char *text) { return *text && !text[strspn(text, "0123456789")]; }

static hexir_status parse_count(const char *option, const char *text, uint32_t most,
                                uint32_t *count, hexir_error *error) {
  unsigned long long value = is_number(text) ? strtoull(text, NULL, 10) : 0;
  if (value < 1 || value > most)
    return misuse(error, "--%s takes a number from 1 to %u, not '%s'", option, most, text);
  *count = (uint32_t)value;
  return HEXIR_OK;
}

static hexir_status apply(hx_options *options, int letter, const char *value, hexir_error *error) {
  hx_device_name device;
  switch (letter) {
    case 'd':
      options->load.device = value;
      return strcmp(value, "auto") == 0 ? HEXIR_OK : hx_parse_device(value, &device, error);
    case 'i':
      options->inputs[options->input_count++] = value;
      return strchr(value, '=') ? HEXIR_OK
                                : misuse(error, "--input takes NAME=FILE.npy, not '%s'", value);
    case 'o':
      options->output_dir = value;
      return *value ? HEXIR_OK : misuse(error, "--output-dir needs a folder");
    case 'j':
      return parse_count("threads", value, HX_MAX_THREADS, &options->load.threads, error);
    case 'b':
      options->benchmark = true;
      return *value ? parse_count("benchmark", value, MAX_RUNS, &options->benchmark_runs, error)
                    : HEXIR_OK;
    case 'e':
      options->entry = value;
      break;
    case 't':
      options->trace_path = value;
      break;
    case 'q':
      options->quiet = true;
      break;
    case 's':
      options->selftest = true;
      break;
    case 'n':
      options->action = HX_INSPECT;
      break;
    case 'l':
      options->action = HX_LIST_DEVICES;
      break;
    case 'h':
      options->action = HX_SHOW_HELP;
      break;
    case 'v':
      options->action = HX_SHOW_VERSION;
      break;
    default:
      if (options->path) return misuse(error, "two modules: '%s' and '%s'", options->path, value);
      options->path = value;
  }
  return HEXIR_OK;
}

hexir_status hx_parse_options(int argc, char **argv, hx_options *options, hexir_error *error) {
  *options = (hx_options){.entry = "main"};
  options->inputs = (const char **)calloc((size_t)argc, sizeof(char *));
  if (!options->inputs) return hx_out_of_memory(error);
  /* The "-" has getopt hand over FILE in its place, and the ":" keeps it silent. */
  for (int letter = 0; (letter = getopt_long_only(argc, argv, "-:h", known_options, NULL)) != -1;) {
    if (letter == ':') return misuse(error, "%s needs a value", argv[optind - 1]);
    if (letter == '?') return misuse(error, "unknown option '%s'", argv[optind - 1]);
    const char *value = optarg ? optarg : "";
    if (letter == 'b' && !optarg && optind < argc && is_number(argv[optind]))
      value = argv[optind++];
    HX_TRY(apply(options, letter, value, error));
  }
  for (; optind < argc; optind++) HX_TRY(apply(options, 0, argv[optind], error));
  bool needs_module = options->action == HX_RUN || options->action == HX_INSPECT;
  return needs_module && !options->path ? misuse(error, "no module was given") : HEXIR_OK;
}

void hx_note(const hx_options *options, const char *format, ...) {
  if (options->quiet) return;
  va_list arguments;
  va_start(arguments, format);
  fputs("hexir-run: note: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
}
