#include "resources.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

atomic_long requests, doomed_request, mapped_pages;

#define IS_DOOMED() (++requests == doomed_request && (errno = ENOMEM))
#define WRAP(type, name, parameters, arguments, failure) \
  type __real_##name parameters;                         \
  type __wrap_##name parameters { return IS_DOOMED() ? (failure) : __real_##name arguments; }

WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL)
WRAP(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP(FILE *, fopen, (const char *path, const char *mode), (path, mode), NULL)
WRAP(int, mprotect, (void *at, size_t size, int rights), (at, size, rights), -1)
WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *how, void *(*start)(void *), void *argument),
     (thread, how, start, argument), EAGAIN)

static long pages(size_t size) { return ((long)size + getpagesize() - 1) / getpagesize(); }

void *__real_mmap(void *at, size_t size, int rights, int flags, int file, off_t offset);
void *__wrap_mmap(void *at, size_t size, int rights, int flags, int file, off_t offset) {
  void *mapped = IS_DOOMED() ? MAP_FAILED : __real_mmap(at, size, rights, flags, file, offset);
  if (mapped != MAP_FAILED) mapped_pages += pages(size);
  return mapped;
}

int __real_munmap(void *at, size_t size);
int __wrap_munmap(void *at, size_t size) {
  mapped_pages -= pages(size);
  return __real_munmap(at, size);
}
