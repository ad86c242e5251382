#include "hal/gpu/limits.h"

#include <inttypes.h>

static bool is_passed(const hx_device *device, const hx_entry *entry, hx_limit limit,
                      const char *advice, hexir_error *error) {
  if (limit.needed <= limit.allowed) return false;
  hx_explain(error, "the kernel %s needs %" PRIu64 " %s, and %s allows %" PRIu64 "%s",
             entry->symbol, limit.needed, limit.what, device->name, limit.allowed, advice);
  return true;
}

hexir_status hx_limits_at_load(const hx_device *device, const hx_entry *entry,
                               const hx_limit *limits, size_t count, hexir_error *error) {
  for (size_t i = 0; i < count; i++)
    if (is_passed(device, entry, limits[i], "", error)) return HEXIR_UNAVAILABLE;
  return HEXIR_OK;
}

hexir_status hx_limit_at_run(const hx_device *device, const hx_entry *entry, hx_limit limit,
                             hexir_error *error) {
  const char *advice = ": use smaller inputs, or another device";
  return is_passed(device, entry, limit, advice, error) ? HEXIR_RUN_ERROR : HEXIR_OK;
}

hexir_status hx_limit_grid(const hx_device *device, const hx_entry *entry, const int64_t grid[3],
                           const uint32_t most[3], hexir_error *error) {
  for (int axis = 0; axis < 3; axis++) {
    hx_limit blocks = {"blocks along one axis", (uint64_t)grid[axis], most[axis]};
    HX_TRY(hx_limit_at_run(device, entry, blocks, error));
  }
  return HEXIR_OK;
}
