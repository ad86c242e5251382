/* The results of hexir-run: printed, or written to a folder. */
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/dtype.h"
#include "tools/drafts.h"
#include "tools/npy.h"
#include "tools/runner.h"
#include "vm/print.h"

enum { MOST_PRINTED_IN_FULL = 1000, SUMMARY_EDGE = 3, MAX_STEM = 200 };

typedef struct {
  char text[MAX_STEM + 32];
} file_stem;

void hx_print_results(const hx_runner *runner) {
  hexir_port port;
  for (size_t i = 0; hexir_entry_result(runner->module, runner->entry, i, &port); i++) {
    const hexir_tensor *result = &runner->results[i];
    printf("%s: %s\n", port.name, hx_describe_tensor(result).text);
    int64_t edge = hx_element_count(result) > MOST_PRINTED_IN_FULL ? SUMMARY_EDGE : 0;
    hx_print_tensor(result, edge, hx_print_to_stdout, NULL);
  }
}

static const char *name_of(const hx_file *file, size_t result) {
  return hx_text(file, file->results.at[result].name);
}

static bool continues_character(char byte) { return (byte & 0xC0) == 0x80; } /* In UTF-8. */

/* The name, with what would hide the file or lead out of its folder turned into "_". */
static file_stem safe_stem(const char *name) {
  file_stem stem = {""};
  int length = (int)strnlen(name, MAX_STEM);
  while (length > 0 && continues_character(name[length])) length--;
  hx_append(stem.text, sizeof stem.text, "%.*s", length ? length : 1, length ? name : "_");
  for (char *c = stem.text; *c; c++)
    if (*c == '/' || *c == '\\' || (unsigned char)*c < ' ' || (*c == '.' && c == stem.text))
      *c = '_';
  return stem;
}

/* A name that is safe as it stands keeps its file, so the others give way to it. */
static bool is_taken(const hx_file *file, const file_stem *stems, size_t result) {
  const char *stem = stems[result].text;
  bool is_own = strcmp(stem, name_of(file, result)) == 0;
  for (size_t i = 0; i < file->results.count; i++) {
    if (i < result && strcmp(stem, stems[i].text) == 0) return true;
    if (i > result && !is_own && strcmp(stem, name_of(file, i)) == 0) return true;
  }
  return false;
}

static hexir_status write_result(const hx_runner *runner, file_stem *stems, size_t index,
                                 hexir_error *error) {
  const char *name = name_of(runner->file, index);
  file_stem safe = stems[index] = safe_stem(name);
  for (size_t copy = 2; is_taken(runner->file, stems, index); copy++) {
    stems[index] = safe;
    hx_append(stems[index].text, sizeof stems[index].text, "-%zu", copy);
  }
  char path[2 * PATH_MAX] = "";
  hx_append(path, sizeof path, "%s/%s.npy", runner->options->output_dir, stems[index].text);
  if (strcmp(name, stems[index].text) != 0)
    hx_note(runner->options, "result '%s' is in %s", name, path);
  FILE *file = NULL;
  HX_TRY(hx_draft_open(path, &file, error));
  hx_npy_write(file, &runner->results[index]);
  return hx_draft_close(file, path, error);
}

static hexir_status make_folders(const char *folder, hexir_error *error) {
  char path[PATH_MAX] = "";
  hx_append(path, sizeof path, "%s/", folder);
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    if (mkdir(path, 0777) != 0 && errno != EEXIST)
      return hx_fail(error, HEXIR_IO_ERROR, "cannot create %s: %s", path, strerror(errno));
    *slash = '/';
  }
  return HEXIR_OK;
}

hexir_status hx_write_results(const hx_runner *runner, hexir_error *error) {
  HX_TRY(make_folders(runner->options->output_dir, error));
  file_stem *stems = calloc(runner->file->results.count + 1, sizeof *stems);
  if (!stems) return hx_out_of_memory(error);
  hexir_status status = HEXIR_OK;
  for (size_t i = 0; status == HEXIR_OK && i < runner->file->results.count; i++)
    status = write_result(runner, stems, i, error);
  free(stems);
  return status;
}
