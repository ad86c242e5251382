/* What Linux grants this process. */
#ifndef HX_BASE_SYSTEM_H
#define HX_BASE_SYSTEM_H

#include <sched.h>
#include <stddef.h>
#include <stdint.h>

enum { HX_CACHE_LINE = 64, HX_HUGE_PAGE = 2 << 20 };

static inline size_t hx_round_up(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

/* Linux has an affinity for each thread, and none for a process. This gives the cores of the
 * calling and the main thread or, if those are fewer than `wanted`, of all threads. It is empty if
 * unknown. */
cpu_set_t hx_process_cores(uint32_t wanted);

/* How many cores affinity and the cgroup's quota allow. */
uint32_t hx_usable_cores(void);

/* The machine's memory and swap, or the cgroup's limit if that is less. */
uint64_t hx_usable_memory(void);

/* In bytes. */
size_t hx_system_page(void);

/* Zeroed, writable memory, in huge pages where they fit, to be freed by munmap; NULL if none. */
void *hx_map_pages(size_t size);

/* The same for a file, which can only be read. If NULL, errno says why. */
void *hx_map_file(int descriptor, size_t size);

/* A file gets huge pages only as it is read from disk. This moves what was in memory already, as
 * after it was written or copied, if the kernel can. */
void hx_gather_huge_pages(const void *pages, size_t size);

int64_t hx_nanoseconds(void);

#endif
