#include "tools/drafts.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"

typedef struct draft {
  struct draft *next;
  char place[PATH_MAX], path[PATH_MAX + 64];
} draft;

/* Only `writer` changes the list, and with its signals held. */
static draft *drafts;
static pthread_t writer;

static hexir_status cannot_write(const char *target, hexir_error *error) {
  return hx_fail(error, HEXIR_IO_ERROR, "cannot write %s: %s", target, strerror(errno));
}

static void remove_drafts_and_die(int number) {
  if (!pthread_equal(pthread_self(), writer)) { /* A GPU driver's threads take signals too. */
    pthread_kill(writer, number);
    return;
  }
  for (const draft *each = drafts; each; each = each->next) unlink(each->path);
  signal(number, SIG_DFL);
  raise(number);
}

static void watch_for_signals(void) {
  static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};
  writer = pthread_self();
  for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
    struct sigaction action;
    if (sigaction(fatal[i], NULL, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = remove_drafts_and_die;
    sigaction(fatal[i], &action, NULL);
  }
}

/* Returns the mask to go back to. */
static sigset_t hold_signals(void) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  return before;
}

static bool is_open_as(const struct stat *file, int descriptor) {
  struct stat open;
  return fstat(descriptor, &open) == 0 && open.st_dev == file->st_dev &&
         open.st_ino == file->st_ino;
}

/* The file to replace, which may lie behind a link. False for what must not be replaced. */
static bool find_place(const char *target, char place[static PATH_MAX]) {
  struct stat about;
  if (lstat(target, &about) != 0) return snprintf(place, PATH_MAX, "%s", target) < PATH_MAX;
  return realpath(target, place) && stat(place, &about) == 0 && S_ISREG(about.st_mode) &&
         !is_open_as(&about, STDOUT_FILENO) && !is_open_as(&about, STDERR_FILENO);
}

/* Takes `fresh` into the list, or gives NULL and sets errno. */
static FILE *create(draft *fresh) {
  const char *slash = strrchr(fresh->place, '/');
  snprintf(fresh->path, sizeof fresh->path, "%.*s.hexir-%d-%llx",
           slash ? (int)(slash + 1 - fresh->place) : 0, fresh->place, getpid(),
           (unsigned long long)hx_nanoseconds());
  if (!drafts) watch_for_signals();
  sigset_t before = hold_signals();
  FILE *file = fopen(fresh->path, "wbxe");
  if (file) {
    fresh->next = drafts;
    drafts = fresh;
    struct stat old;
    if (stat(fresh->place, &old) == 0) fchmod(fileno(file), old.st_mode & 0777);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return file;
}

hexir_status hx_draft_open(const char *target, FILE **file, hexir_error *error) {
  draft *fresh = malloc(sizeof *fresh);
  if (!fresh) return hx_out_of_memory(error);
  *file = find_place(target, fresh->place) ? create(fresh) : fopen(target, "abe");
  hexir_status status = *file ? HEXIR_OK : cannot_write(target, error);
  if (fresh != drafts) free(fresh);
  return status;
}

hexir_status hx_draft_close(FILE *file, const char *target, hexir_error *error) {
  bool has_failed = ferror(file);
  return fclose(file) != 0 || has_failed ? cannot_write(target, error) : HEXIR_OK;
}

hexir_status hx_drafts_finish(hexir_status status, hexir_error *error) {
  sigset_t before = hold_signals();
  while (drafts) {
    draft *last = drafts;
    if (status == HEXIR_OK && rename(last->path, last->place) != 0)
      status = cannot_write(last->place, error);
    if (status != HEXIR_OK) unlink(last->path);
    drafts = last->next;
    free(last);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return status;
}
