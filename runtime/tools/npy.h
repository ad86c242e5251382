/* NumPy's .npy files. Two-byte void elements are bfloat16, as NumPy saves it. */
#ifndef HX_TOOLS_NPY_H
#define HX_TOOLS_NPY_H

#include <stdio.h>

#include "base/error.h"

/* Reads any version, byte order and axis order. Release the tensor whether it succeeds or not. */
hexir_status hx_npy_read(FILE *file, hexir_tensor *tensor, hexir_error *error);

/* A failure shows in the file's error flag. */
void hx_npy_write(FILE *file, const hexir_tensor *tensor);

#endif
