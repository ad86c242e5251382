/* Not getopt, which takes any prefix of a flag: a new flag would then break old command lines. */
#include "tools/options.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/devices.h"
#include "hal/cpu/pool.h"

#define misuse(error, ...) hx_fail(error, HEXIR_BAD_ARGUMENT, __VA_ARGS__)

enum { MAX_RUNS = 100 * 1000 * 1000, HELP_COLUMN = 23 };

typedef enum {
  INPUT,
  OUTPUT_DIR,
  DEVICE,
  THREADS,
  ENTRY,
  SEED,
  QUIET,
  BENCHMARK,
  TRACE,
  SELFTEST,
  INSPECT,
  LIST_DEVICES,
  VERSION,
  HELP,
  FLAG_COUNT
} flag;

static const struct {
  const char *name;
  const char *value; /* As the help shows it: "=N" if it is needed, "[=N]" if it may be left out. */
  const char *help;
} flags[FLAG_COUNT] = {
    [INPUT] = {"input", "=NAME=FILE.npy", "an input of the module; give one for each"},
    [OUTPUT_DIR] = {"output-dir", "=DIR", "write each result to DIR/NAME.npy, and print none"},
    [DEVICE] = {"device", "=DEVICE", "where to run; see below (default: auto)"},
    [THREADS] = {"threads", "=N", "CPU threads (default: the cores that it may use)"},
    [ENTRY] = {"entry", "=NAME", "the entry to run; by default the first"},
    [SEED] = {"seed", "=N", "makes random operators repeat their numbers"},
    [QUIET] = {"quiet", "", "no notes on standard error, only warnings and errors"},
    [BENCHMARK] = {"benchmark", "[=RUNS]", "time the module and each kernel (default: for 1 s)"},
    [TRACE] = {"trace", "=FILE.json", "record a warm run, for ui.perfetto.dev"},
    [SELFTEST] = {"selftest", "", "check each GPU kernel against its CPU twin"},
    [INSPECT] = {"inspect", "", "show the ports, plans and code; run nothing"},
    [LIST_DEVICES] = {"list-devices", "", "show the devices, and why one cannot be used"},
    [VERSION] = {"version", "", "show the version"},
    [HELP] = {"help", "", "show this"},
};

void hx_print_help(void) {
  puts(
      "Usage: hexir-run FILE.hxb [FLAG...]\n"
      "       hexir-run --list-devices\n"
      "\n"
      "Runs a module that `hexir -emit=hxb` compiled, and prints its results.\n");
  for (int i = 0; i < FLAG_COUNT; i++)
    printf("  --%s%-*s%s\n", flags[i].name, HELP_COLUMN - 2 - (int)strlen(flags[i].name),
           flags[i].value, flags[i].help);
  puts(
      "\n"
      "--benchmark, --trace and --selftest make up the inputs that are not given.\n"
      "\n"
      "Devices:\n"
      "  auto                   as placed; the CPU stands in for an unusable device\n"
      "  cuda[:N], vulkan[:N]   as placed, and that device is required\n"
      "  cpu                    everything on the CPU\n"
      "\n"
      "Example:\n"
      "  hexir-run model.hxb --input=x=x.npy --output-dir=results\n"
      "\n"
      "It exits with 0 on success, 1 on a failure and 2 on wrong usage.");
}

static bool is_number(const char *text) { return *text && !text[strspn(text, "0123456789")]; }

static hexir_status parse_count(const char *option, const char *text, uint32_t most,
                                uint32_t *count, hexir_error *error) {
  unsigned long long value = is_number(text) ? strtoull(text, NULL, 10) : 0;
  if (value < 1 || value > most)
    return misuse(error, "--%s takes a number from 1 to %u, not '%s'", option, most, text);
  *count = (uint32_t)value;
  return HEXIR_OK;
}

static hexir_status apply(hx_options *options, flag given, const char *value, hexir_error *error) {
  hx_device_name device;
  switch (given) {
    case INPUT:
      options->inputs[options->input_count++] = value;
      return strchr(value, '=') ? HEXIR_OK
                                : misuse(error, "--input takes NAME=FILE.npy, not '%s'", value);
    case OUTPUT_DIR:
      options->output_dir = value;
      break;
    case DEVICE:
      options->load.device = value;
      return strcmp(value, "auto") == 0 ? HEXIR_OK : hx_parse_device(value, &device, error);
    case THREADS:
      return parse_count("threads", value, HX_MAX_THREADS, &options->load.threads, error);
    case ENTRY:
      options->entry = value;
      break;
    case SEED:
      errno = 0;
      options->has_seed = true;
      options->seed = strtoull(value, NULL, 10);
      return is_number(value) && !errno
                 ? HEXIR_OK
                 : misuse(error, "--seed takes a number from 0 to 2^64 - 1, not '%s'", value);
    case QUIET:
      options->quiet = true;
      break;
    case BENCHMARK:
      options->benchmark = true;
      return *value ? parse_count("benchmark", value, MAX_RUNS, &options->benchmark_runs, error)
                    : HEXIR_OK;
    case TRACE:
      options->trace_path = value;
      break;
    case SELFTEST:
      options->selftest = true;
      break;
    case INSPECT:
      options->action = HX_INSPECT;
      break;
    case LIST_DEVICES:
      options->action = HX_LIST_DEVICES;
      break;
    case VERSION:
      options->action = HX_SHOW_VERSION;
      break;
    default:
      options->action = HX_SHOW_HELP;
  }
  return HEXIR_OK;
}

/* `argument` is one dash or two, a name, and perhaps "=" and a value. */
static hexir_status find_flag(const char *argument, flag *found, hexir_error *error) {
  const char *name = strcmp(argument, "-h") == 0 ? "help" : argument + 1 + (argument[1] == '-');
  size_t length = strcspn(name, "=");
  hx_explain(error, "unknown flag '%.*s'", (int)strcspn(argument, "="), argument);
  const char *meant = NULL;
  for (*found = 0; *found < FLAG_COUNT; ++*found) {
    if (length == 0 || strncmp(flags[*found].name, name, length) != 0) continue;
    if (flags[*found].name[length] == '\0') return HEXIR_OK;
    if (!meant) meant = flags[*found].name;
  }
  return meant ? misuse(error, "%s; did you mean --%s?", error->message, meant)
               : HEXIR_BAD_ARGUMENT;
}

/* Takes the flag at `**rest`, and its value if that is the next argument. */
static hexir_status take_flag(char ***rest, hx_options *options, hexir_error *error) {
  const char *argument = *(*rest)++;
  flag given = FLAG_COUNT;
  HX_TRY(find_flag(argument, &given, error));
  bool needs_value = flags[given].value[0] == '=';
  bool takes_value = flags[given].value[0] != '\0';
  const char *equals = strchr(argument, '=');
  const char *value = equals ? equals + 1 : "";
  if (!equals && **rest && (needs_value || (takes_value && is_number(**rest)))) value = *(*rest)++;
  if (equals && !takes_value) return misuse(error, "--%s takes no value", flags[given].name);
  if (needs_value && !*value) return misuse(error, "--%s needs a value", flags[given].name);
  return apply(options, given, value, error);
}

hexir_status hx_parse_options(int argc, char **argv, hx_options *options, hexir_error *error) {
  *options = (hx_options){0};
  options->inputs = (const char **)calloc((size_t)argc + 1, sizeof(char *));
  if (!options->inputs) return hx_out_of_memory(error);
  bool takes_flags = true;
  for (char **rest = argv + (argc > 0); *rest;) {
    if (takes_flags && strcmp(*rest, "--") == 0) {
      takes_flags = false;
      rest++;
    } else if (takes_flags && **rest == '-') {
      HX_TRY(take_flag(&rest, options, error));
    } else if (options->path) {
      return misuse(error, "two modules: '%s' and '%s'", options->path, *rest);
    } else {
      options->path = *rest++;
    }
  }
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
