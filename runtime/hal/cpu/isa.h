/* Instruction sets. A target is a level and any extensions: "x86-64-v4+avx512vnni". */
#ifndef HX_HAL_CPU_ISA_H
#define HX_HAL_CPU_ISA_H

#include "base/error.h"

typedef struct {
  int level;           /* From 1 up. */
  uint32_t extensions; /* A bit each. */
} hx_isa;

/* What this processor runs, capped by the variable HEXIR_CPU. */
hexir_status hx_host_isa(hx_isa *isa, hexir_error *error);

/* 0 if `host` cannot run code for this target; else the more the target uses, the higher. */
int hx_isa_rank(hx_isa host, const char *target);

const char *hx_isa_level_name(hx_isa isa);

/* The processor's own name for itself. */
void hx_processor_model(char model[static 49]);

#endif
