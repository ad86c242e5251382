/* For LD_PRELOAD: prints, as the program ends, how many times it asked for memory. */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static atomic_long allocations;

static void *counted(void *memory) {
  allocations++;
  return memory;
}

void *malloc(size_t size) { return counted(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
void *realloc(void *old, size_t size) { return counted(__libc_realloc(old, size)); }
void *aligned_alloc(size_t to, size_t size) { return counted(__libc_memalign(to, size)); }

void *mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
  return counted((void *)syscall(SYS_mmap, at, size, protection, flags, file, offset));
}

__attribute__((destructor)) static void report(void) { fprintf(stderr, "%ld\n", allocations); }
