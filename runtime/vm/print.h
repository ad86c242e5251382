#ifndef HX_VM_PRINT_H
#define HX_VM_PRINT_H

#include "hexir.h"

/* Writes a host tensor a row per line, with an empty line between matrices. Along each axis longer
 * than twice `edge`, only that many items at either end are shown; 0 shows everything. */
void hx_print_tensor(const hexir_tensor *tensor, int64_t edge, hexir_printer *printer, void *user);

#endif
