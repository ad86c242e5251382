#include "base/system.h"

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

/* The number in a cgroup's file, or the second one; 0 if there is none, or no limit. */
static uint64_t read_setting(const char *folder, const char *name, bool second) {
  char path[PATH_MAX + 64];
  char line[64] = "";
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  const char *text = fgets(line, sizeof line, file);
  fclose(file);
  if (text && second) text = strchr(text, ' ');
  long long value = text ? strtoll(text, NULL, 10) : 0;
  return value > 0 ? (uint64_t)value : 0;
}

/* These two try the files of cgroup v2, then of v1. */
static uint64_t core_limit(const char *folder) {
  uint64_t quota = read_setting(folder, "cpu.max", false);
  uint64_t period = quota ? read_setting(folder, "cpu.max", true) : 0;
  if (!quota) quota = read_setting(folder, "cpu.cfs_quota_us", false);
  if (quota && !period) period = read_setting(folder, "cpu.cfs_period_us", false);
  return period ? (quota + period - 1) / period : 0;
}

static uint64_t memory_limit(const char *folder) {
  uint64_t limit = read_setting(folder, "memory.max", false);
  return limit ? limit : read_setting(folder, "memory.limit_in_bytes", false);
}

/* Lowers `limit` to the tightest of this process's cgroups and their ancestors. */
static uint64_t apply_cgroups(uint64_t limit, uint64_t (*read_limit)(const char *folder)) {
  FILE *groups = fopen("/proc/self/cgroup", "re");
  if (!groups) return limit;
  char line[PATH_MAX / 2];
  while (fgets(line, sizeof line, groups)) { /* ID:CONTROLLERS:PATH */
    char *rest = line;
    strsep(&rest, ":");
    const char *controllers = strsep(&rest, ":");
    char *path = strsep(&rest, "\n");
    if (!path) continue;
    for (;;) {
      char folder[PATH_MAX];
      snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%s", controllers, path);
      uint64_t found = read_limit(folder);
      if (found && found < limit) limit = found;
      char *slash = strrchr(path, '/');
      if (!slash) break;
      *slash = '\0';
    }
  }
  fclose(groups);
  return limit;
}

static void add_cores_of(pid_t thread, cpu_set_t *cores) {
  cpu_set_t own;
  if (sched_getaffinity(thread, sizeof own, &own) == 0) CPU_OR(cores, cores, &own);
}

cpu_set_t hx_process_cores(uint32_t wanted) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  add_cores_of(0, &cores);
  add_cores_of(getpid(), &cores);
  DIR *threads = (uint32_t)CPU_COUNT(&cores) < wanted ? opendir("/proc/self/task") : NULL;
  if (!threads) return cores;
  for (const struct dirent *entry; (entry = readdir(threads));)
    add_cores_of((pid_t)strtol(entry->d_name, NULL, 10), &cores); /* "." gives 0, the caller. */
  closedir(threads);
  return cores;
}

uint32_t hx_usable_cores(void) {
  cpu_set_t allowed = hx_process_cores(1);
  int cores = CPU_COUNT(&allowed) ? CPU_COUNT(&allowed) : get_nprocs();
  return (uint32_t)apply_cgroups((uint64_t)cores, core_limit);
}

uint64_t hx_usable_memory(void) {
  struct sysinfo machine;
  if (sysinfo(&machine) != 0) return apply_cgroups(INT64_MAX, memory_limit);
  return apply_cgroups((machine.totalram + machine.totalswap) * machine.mem_unit, memory_limit);
}

size_t hx_system_page(void) { return (size_t)sysconf(_SC_PAGESIZE); }

/* Only aligned ranges become huge pages, so map more and trim both ends. */
static void *map_aligned(size_t size, int protection) {
  size_t kept = hx_round_up(size, hx_system_page());
  char *mapped = mmap(NULL, kept + HX_HUGE_PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return NULL;
  size_t skipped = hx_round_up((uintptr_t)mapped, HX_HUGE_PAGE) - (uintptr_t)mapped;
  if (skipped) munmap(mapped, skipped);
  munmap(mapped + skipped + kept, HX_HUGE_PAGE - skipped);
  return mapped + skipped;
}

void *hx_map_pages(size_t size) {
  void *pages = map_aligned(size, PROT_READ | PROT_WRITE);
  if (pages) madvise(pages, size, MADV_HUGEPAGE);
  return pages;
}

static void *map_file(int descriptor, size_t size, int sharing) {
  void *pages = map_aligned(size, PROT_NONE);
  if (!pages) return NULL;
  if (mmap(pages, size, PROT_READ, sharing | MAP_FIXED, descriptor, 0) == MAP_FAILED) {
    munmap(pages, size);
    return NULL;
  }
  madvise(pages, size, MADV_HUGEPAGE);
  return pages;
}

/* Linux copies the pages of a private mapping when a GPU's driver pins them. But some file systems
 * offer no other kind. */
void *hx_map_file(int descriptor, size_t size) {
  void *pages = map_file(descriptor, size, MAP_SHARED);
  return pages ? pages : map_file(descriptor, size, MAP_PRIVATE);
}

void hx_gather_huge_pages(const void *pages, size_t size) {
  enum { COLLAPSE = 25 }; /* Linux 6.1's MADV_COLLAPSE, which older headers lack. */
  madvise((void *)pages, size, COLLAPSE);
}

int64_t hx_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}
