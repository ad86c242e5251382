#include "tools/draft.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static hexir_status end(hx_draft *draft, bool is_written, hexir_error *error) {
  int cause = errno;
  if (!is_written && *draft->path) unlink(draft->path);
  pthread_sigmask(SIG_SETMASK, &draft->signals, NULL);
  if (is_written) return HEXIR_OK;
  return hx_fail(error, HEXIR_IO_ERROR, "cannot write %s: %s", draft->target, strerror(cause));
}

hexir_status hx_draft_open(hx_draft *draft, const char *target, hexir_error *error) {
  *draft = (hx_draft){.target = target};
  struct stat about;
  sigset_t held;
  sigemptyset(&held);
  if (stat(target, &about) != 0 || S_ISREG(about.st_mode)) {
    hx_append(draft->path, sizeof draft->path, "%s.%d.part", target, getpid());
    sigfillset(&held);
  }
  pthread_sigmask(SIG_BLOCK, &held, &draft->signals);
  draft->file = *draft->path ? fopen(draft->path, "wbxe") : fopen(target, "wbe");
  return draft->file ? HEXIR_OK : end(draft, false, error);
}

hexir_status hx_draft_close(hx_draft *draft, hexir_error *error) {
  bool is_written = !ferror(draft->file);
  if (fclose(draft->file) != 0) is_written = false;
  if (is_written && *draft->path) is_written = rename(draft->path, draft->target) == 0;
  return end(draft, is_written, error);
}
