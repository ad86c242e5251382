/* A loaded module: its file, the plan chosen from it, and a device behind each of its slots. */
#ifndef HX_VM_MODULE_H
#define HX_VM_MODULE_H

#include "base/vector.h"
#include "vm/binding.h"

struct hexir_module {
  _Atomic size_t other_owners; /* The reference count less one: the user, contexts and sessions. */
  hx_file file;
  hx_file *functions; /* A view of the file for each. */
  size_t plan;        /* Of each function's plans. */
  uint32_t threads;
  hx_device *devices[HX_MAX_SLOTS];  /* What each slot asked for, or NULL. Slot 0 has the CPU. */
  hx_binding bindings[HX_MAX_SLOTS]; /* A device's binding is in its first slot. */
  hx_binding *slots[HX_MAX_SLOTS];   /* Where each slot's work really goes. */
  bool has_fallen_back;              /* Whether the CPU has the work of any GPU slot. */
  hx_vector notices;                 /* Of hexir_error. */
};

/* Chooses the plan and the devices, and loads the module onto them. */
hexir_status hx_module_place(hexir_module *module, const char *device, hexir_error *error);

static inline const hx_plan_record *hx_module_plan(const hexir_module *module, size_t function) {
  return &module->functions[function].plans.at[module->plan];
}

static inline hx_device *hx_module_cpu(const hexir_module *module) { return module->devices[0]; }

#endif
