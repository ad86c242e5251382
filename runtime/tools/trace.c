/* --trace: one warm run in the Trace Event format, with a track for each queue. */
#include <inttypes.h>

#include "base/system.h"
#include "tools/drafts.h"
#include "tools/timing.h"

static void write_string(FILE *file, const char *text) {
  fputc('"', file);
  for (; *text; text++) {
    if (*text == '"' || *text == '\\' || (unsigned char)*text < ' ')
      fprintf(file, "\\u%04x", *text);
    else
      fputc(*text, file);
  }
  fputc('"', file);
}

/* Track 0 is the run as a whole. */
static size_t track_of(const hx_queues *queues, const hx_timing *timing) {
  size_t index = 0;
  while (queues->at[index]->device != timing->device ||
         queues->at[index]->is_second != (timing->kernel == hx_streaming))
    index++;
  return index + 1;
}

static void write_event(FILE *file, const hx_timing *timing, size_t track, int64_t origin) {
  bool is_upload = timing->kernel == hx_streaming;
  fputs(",\n{\"name\": ", file);
  if (is_upload)
    fprintf(file, "\"weight c%u\"", timing->weight);
  else
    write_string(file, timing->kernel);
  fprintf(file, ", \"cat\": \"%s\", \"ph\": \"X\", \"pid\": 1, \"tid\": %zu",
          is_upload ? "upload" : "kernel", track);
  fprintf(file, ", \"ts\": %.3f, \"dur\": %.3f", (double)(timing->start - origin) / 1e3,
          (double)timing->duration / 1e3);
  fprintf(file, ", \"args\": {\"device\": \"%s\", ", timing->device->name);
  if (is_upload) {
    fprintf(file, "\"bytes\": %zu", timing->bytes);
  } else {
    fprintf(file, "\"flops\": %" PRId64 ", \"nodes\": ", timing->flops);
    write_string(file, timing->nodes);
  }
  fputs("}}", file);
}

static hexir_status record(hx_runner *runner, hx_vector *timings, hexir_error *error) {
  HX_TRY(hx_runner_run(runner, NULL, NULL, error));
  int64_t start = hx_nanoseconds();
  HX_TRY(hx_time_kernels(runner, timings, error));
  int64_t duration = hx_nanoseconds() - start;

  FILE *file = NULL;
  HX_TRY(hx_draft_open(runner->options->trace_path, &file, error));
  fprintf(file,
          "{\"traceEvents\": [\n{\"name\": \"main\", \"cat\": \"run\", \"ph\": \"X\", \"pid\": 1, "
          "\"tid\": 0, \"ts\": 0, \"dur\": %.3f}",
          (double)duration / 1e3);
  const hx_queues *queues = &runner->context->queues;
  for (size_t track = 0; track <= queues->count; track++)
    fprintf(file,
            ",\n{\"name\": \"thread_name\", \"ph\": \"M\", \"pid\": 1, \"tid\": %zu, "
            "\"args\": {\"name\": \"%s%s\"}}",
            track, track ? queues->at[track - 1]->device->name : "run",
            track && queues->at[track - 1]->is_second ? " uploads" : "");
  const hx_timing *kernels = timings->data;
  for (size_t i = 0; i < timings->size / sizeof *kernels; i++)
    write_event(file, &kernels[i], track_of(queues, &kernels[i]), start);
  fputs("\n]}\n", file);
  return hx_draft_close(file, runner->options->trace_path, error);
}

hexir_status hx_trace(hx_runner *runner, hexir_error *error) {
  hx_vector timings = {0};
  hexir_status status = record(runner, &timings, error);
  free(timings.data);
  return status;
}
