/* The drivers that this runtime has, and the names of their devices. */
#ifndef HX_HAL_DRIVERS_H
#define HX_HAL_DRIVERS_H

#include "hal/hal.h"

typedef struct {
  const hx_driver *driver;
  int index; /* -1 if the name has no number. */
} hx_device_name;

/* Reads "cpu", "cuda", "vulkan:1" and so on. "gpu" is "cuda". */
hexir_status hx_parse_device(const char *text, hx_device_name *name, hexir_error *error);

void hx_write_device_name(char name[static 16], const hx_driver *driver, int index);

#endif
