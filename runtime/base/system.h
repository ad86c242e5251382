/* What Linux grants this process. */
#ifndef HX_BASE_SYSTEM_H
#define HX_BASE_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

enum { HX_CACHE_LINE = 64, HX_HUGE_PAGE = 2 << 20 };

static inline size_t hx_round_up(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

/* The cores that affinity and the cgroup's quota allow. */
uint32_t hx_usable_cores(void);

/* The machine's memory and swap, or the cgroup's limit if that is less. */
uint64_t hx_usable_memory(void);

/* Zeroed, writable memory, in huge pages where they fit, to be freed by munmap; NULL if none. */
void *hx_map_pages(size_t size);

int64_t hx_nanoseconds(void);

#endif
