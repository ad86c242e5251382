/* What hexir-run can tell without running anything. */
#ifndef HX_TOOLS_INSPECT_H
#define HX_TOOLS_INSPECT_H

#include "module/file.h"

void hx_inspect(const hx_file *file);
void hx_disassemble(const hx_file *file, const hx_plan_record *plan);
void hx_print_devices(void);

#endif
