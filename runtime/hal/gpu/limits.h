/* What a kernel needs of a GPU, against what the GPU allows. */
#ifndef HX_HAL_GPU_LIMITS_H
#define HX_HAL_GPU_LIMITS_H

#include "hal/hal.h"

typedef struct {
  const char *what; /* Follows the number: "threads in a block". */
  uint64_t needed, allowed;
} hx_limit;

/* At load. Fails with HEXIR_UNAVAILABLE at the first limit that is passed. */
hexir_status hx_limits_at_load(const hx_device *device, const hx_entry *entry,
                               const hx_limit *limits, size_t count, hexir_error *error);

/* For what depends on a run's inputs. */
hexir_status hx_limit_at_run(const hx_device *device, const hx_entry *entry, hx_limit limit,
                             hexir_error *error);

hexir_status hx_limit_grid(const hx_device *device, const hx_entry *entry, const int64_t grid[3],
                           const uint32_t most[3], hexir_error *error);

static inline uint64_t hx_block_threads(const hx_entry *entry) {
  return (uint64_t)entry->block[0] * entry->block[1] * entry->block[2];
}

#endif
