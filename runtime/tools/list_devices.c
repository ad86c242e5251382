/* --list-devices */
#include <stdio.h>

#include "hal/memory.h"
#include "tools/inspect.h"

enum { MOST_DEVICES = 128 };

static void print_device(const hexir_device_info *device) {
  if (*device->problem) {
    printf("%-9s unavailable: %s\n", device->name, device->problem);
    return;
  }
  printf("%-9s %s (%s, %s), %s free of %s\n", device->name, device->model, device->type,
         device->chip, hx_describe_bytes(device->free_bytes).text,
         hx_describe_bytes(device->total_bytes).text);
  printf("%-9s features: %s; %u threads", "", *device->features ? device->features : "none",
         device->max_threads);
  if (device->max_grid[0] > 0)
    printf(" and %s shared per block; grid %ux%ux%u; buffers to %s; textures to %u",
           hx_describe_bytes(device->max_shared_bytes).text, device->max_grid[0],
           device->max_grid[1], device->max_grid[2],
           hx_describe_bytes(device->max_buffer_bytes).text, device->max_texture_size);
  putchar('\n');
}

void hx_print_devices(void) {
  static hexir_device_info devices[MOST_DEVICES];
  size_t count = hexir_list_devices(devices, MOST_DEVICES);
  for (size_t i = 0; i < count && i < MOST_DEVICES; i++) print_device(&devices[i]);
}
