/* Changing a host tensor's element type. */
#ifndef HX_TOOLS_CONVERT_H
#define HX_TOOLS_CONVERT_H

#include "base/error.h"

/* Floats are rounded to the nearest. An integer must fit, and a float never becomes one. */
hexir_status hx_convert(hexir_tensor *tensor, hexir_dtype dtype, hexir_error *error);

#endif
