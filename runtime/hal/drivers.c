#include "hal/drivers.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/devices.h"

enum { MAX_INDEX = 999 };

static const hx_driver *const drivers[] = {&hx_cpu_driver, &hx_cuda_driver, &hx_vulkan_driver};
enum { DRIVER_COUNT = sizeof drivers / sizeof *drivers };

hexir_status hx_parse_device(const char *text, hx_device_name *name, hexir_error *error) {
  size_t length = strcspn(text, ":");
  *name = (hx_device_name){NULL, -1};
  if (length == 3 && strncmp(text, "gpu", length) == 0) name->driver = &hx_cuda_driver;
  for (int i = 0; i < DRIVER_COUNT; i++)
    if (strlen(drivers[i]->name) == length && strncmp(text, drivers[i]->name, length) == 0)
      name->driver = drivers[i];
  const char *rest = text + length;
  if (*rest && isdigit((unsigned char)rest[1]) && name->driver != &hx_cpu_driver) {
    char *end = NULL;
    long index = strtol(rest + 1, &end, 10);
    name->index = (int)index;
    if (index <= MAX_INDEX) rest = end;
  }
  if (!name->driver || *rest)
    return hx_fail(error, HEXIR_BAD_ARGUMENT,
                   "unknown device '%s'; the devices are cpu, cuda[:N] and vulkan[:N]", text);
  return HEXIR_OK;
}

void hx_write_device_name(char name[static 16], const hx_driver *driver, int index) {
  snprintf(name, 16, driver == &hx_cpu_driver ? "%s" : "%s:%d", driver->name, index);
}

static hexir_device_info describe_by_name(const hx_driver *driver, int index) {
  hexir_device_info info = {0};
  hexir_error error;
  hx_device *device = NULL;
  hx_write_device_name(info.name, driver, index);
  if (hx_device_acquire((hx_device_name){driver, index}, &device, &error) != HEXIR_OK ||
      hx_device_describe(device, &info, &error) != HEXIR_OK)
    hx_append(info.problem, sizeof info.problem, "%s", error.message);
  hx_device_release(device);
  return info;
}

size_t hexir_list_devices(hexir_device_info *devices, size_t capacity) {
  size_t listed = 0;
  for (int i = 0; i < DRIVER_COUNT; i++) {
    hexir_error error = {"the driver offers no device"};
    int count = 0;
    if (drivers[i]->count(&count, &error) != HEXIR_OK) count = 0;
    for (int index = 0; index < count; index++, listed++)
      if (listed < capacity) devices[listed] = describe_by_name(drivers[i], index);
    if (count > 0 || listed++ >= capacity) continue;
    hexir_device_info *absent = &devices[listed - 1];
    *absent = (hexir_device_info){0};
    hx_append(absent->name, sizeof absent->name, "%s", drivers[i]->name);
    hx_append(absent->problem, sizeof absent->problem, "%s", error.message);
  }
  return listed;
}
