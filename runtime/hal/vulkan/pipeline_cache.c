/* The file is the driver's data followed by its checksum, since drivers trust what they read. */
#include "hal/vulkan/pipeline_cache.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/checksum.h"

enum { MAX_BYTES = 256 << 20, CHECKSUM_BYTES = sizeof(uint32_t) };

static bool find_path(const hx_vulkan_device *device, char path[static PATH_MAX]) {
  const char *folder = secure_getenv("HEXIR_CACHE_DIR");
  if (!folder || !*folder) return false;
  const VkPhysicalDeviceProperties *about = &device->properties;
  uint32_t driver = hx_crc32(0, about->pipelineCacheUUID, sizeof about->pipelineCacheUUID);
  return snprintf(path, PATH_MAX, "%s/vulkan-%04x-%04x-%08x.pipelines", folder, about->vendorID,
                  about->deviceID, driver) < PATH_MAX;
}

/* The driver's data, to be freed; NULL if the file is missing or damaged. */
static uint8_t *read_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rbe");
  if (!file) return NULL;
  long length = fseek(file, 0, SEEK_END) == 0 ? ftell(file) - CHECKSUM_BYTES : 0;
  uint8_t *data = length > 0 && length <= MAX_BYTES ? malloc((size_t)length) : NULL;
  uint32_t checksum = 0;
  if (data && fseek(file, 0, SEEK_SET) == 0 && fread(data, (size_t)length, 1, file) == 1 &&
      fread(&checksum, CHECKSUM_BYTES, 1, file) == 1 &&
      checksum == hx_crc32(0, data, (size_t)length)) {
    *size = (size_t)length;
  } else {
    free(data);
    data = NULL;
  }
  fclose(file);
  return data;
}

hexir_status hx_vulkan_open_pipeline_cache(hx_vulkan_device *device, hexir_error *error) {
  char path[PATH_MAX];
  size_t size = 0;
  uint8_t *data = find_path(device, path) ? read_file(path, &size) : NULL;
  VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                    .initialDataSize = size,
                                    .pInitialData = data};
  hexir_status status =
      HX_VULKAN_CREATE(device, error, vkCreatePipelineCache, &info, &device->pipelines);
  device->saved_pipeline_bytes = size;
  free(data);
  return status;
}

/* Through a temporary file, so that another process never reads a part. */
static void write_file(const char *path, const uint8_t *data, size_t size) {
  char draft[PATH_MAX + 8];
  snprintf(draft, sizeof draft, "%s.XXXXXX", path);
  int file = mkstemp(draft);
  if (file < 0) return;
  uint32_t checksum = hx_crc32(0, data, size);
  bool is_whole = write(file, data, size) == (ssize_t)size &&
                  write(file, &checksum, CHECKSUM_BYTES) == CHECKSUM_BYTES;
  if (close(file) != 0 || !is_whole || rename(draft, path) != 0) unlink(draft);
}

void hx_vulkan_save_pipeline_cache(hx_vulkan_device *device) {
  char path[PATH_MAX];
  size_t size = 0;
  if (!find_path(device, path) ||
      hx_vulkan.vkGetPipelineCacheData(device->handle, device->pipelines, &size, NULL) !=
          VK_SUCCESS ||
      atomic_exchange(&device->saved_pipeline_bytes, size) == size || size > MAX_BYTES)
    return;
  uint8_t *data = malloc(size);
  if (data && hx_vulkan.vkGetPipelineCacheData(device->handle, device->pipelines, &size, data) ==
                  VK_SUCCESS)
    write_file(path, data, size);
  free(data);
}
