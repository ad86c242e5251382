/* Decides, at load, which plan runs and on which devices. A slot whose device cannot be used falls
 * back to the CPU, where the same bytecode dispatches each kernel's twin. */
#include "device/devices.h"
#include "hal/memory.h"
#include "module/bytecode.h"
#include "vm/module.h"

typedef struct {
  hx_device_name name;
  hexir_status status; /* Why it cannot be used, if it cannot. */
  hexir_error problem;
  uint64_t free_bytes;
} candidate;

typedef struct {
  hexir_module *module;
  const hx_file *file;     /* As its first function sees it, whose plans state the needs of all. */
  hx_device_name required; /* Its driver is NULL under "auto". */
  candidate candidates[HX_MAX_SLOTS];
  bool
      has_next_plan; /* If so, a GPU that fails to load does not fall back: the plan is given up. */
} placer;

static hexir_status probe(candidate *slot, hx_device **device) {
  hexir_device_info info;
  HX_TRY(hx_device_acquire(slot->name, device, &slot->problem));
  hx_release_cached(*device); /* So that cached memory counts as free. */
  HX_TRY(hx_device_describe(*device, &info, &slot->problem));
  slot->free_bytes = info.free_bytes;
  return HEXIR_OK;
}

static void find_devices(placer *p) {
  for (size_t i = 1; i < p->file->slots.count; i++) {
    candidate *slot = &p->candidates[i];
    if (hx_parse_device(hx_text(p->file, p->file->slots.at[i]), &slot->name, NULL) != HEXIR_OK) {
      slot->name.driver = NULL;
      slot->status = hx_fail(&slot->problem, HEXIR_UNAVAILABLE,
                             "this runtime (%s) has no driver for it", hexir_version());
      continue;
    }
    if (slot->name.driver == p->required.driver && slot->name.index < 0)
      slot->name.index = p->required.index;
    if (p->required.driver == &hx_cpu_driver)
      slot->status = hx_fail(&slot->problem, HEXIR_UNAVAILABLE, "only the CPU was asked for");
    else
      slot->status = probe(slot, &p->module->devices[i]);
  }
}

static const hx_need_record *need_at(const placer *p, const hx_plan_record *plan, uint32_t index) {
  return &p->file->needs.at[plan->needs.first + index];
}

/* The GPU slots that the plan puts work on, a bit each. */
static uint32_t gpu_slots(const placer *p, const hx_plan_record *plan) {
  uint32_t slots = 0;
  for (uint32_t i = 0; i < plan->needs.count; i++) slots |= 1U << need_at(p, plan, i)->slot;
  return slots & ~1U;
}

static uint32_t slots_sharing_device(const placer *p, uint32_t slot) {
  uint32_t slots = 0;
  for (size_t i = 0; i < p->file->slots.count; i++)
    if (p->module->devices[i] == p->module->devices[slot]) slots |= 1U << i;
  return slots;
}

/* What the plan asks of a slot's device: for the largest shapes, or for the smallest. */
static uint64_t bytes_needed(const placer *p, const hx_plan_record *plan, uint32_t slot,
                             bool at_peak) {
  uint32_t sharing = slots_sharing_device(p, slot);
  uint64_t total = 0;
  for (uint32_t i = 0; i < plan->needs.count; i++) {
    const hx_need_record *need = need_at(p, plan, i);
    if (!(sharing >> need->slot & 1)) continue;
    total += (uint64_t)(at_peak && need->peak_bytes >= 0 ? need->peak_bytes : need->least_bytes);
  }
  return total;
}

static bool meets_requirement(const placer *p, const hx_plan_record *plan) {
  if (!p->required.driver || p->required.driver == &hx_cpu_driver) return true;
  for (uint32_t i = 0; i < plan->needs.count; i++)
    if (p->candidates[need_at(p, plan, i)->slot].name.driver == p->required.driver) return true;
  return false;
}

/* Each arena is one allocation. */
static bool can_allocate_arenas(const placer *p, size_t plan, uint32_t slot) {
  for (size_t function = 0; function < hx_function_count(p->file); function++) {
    const hx_plan_record *own = &p->module->functions[function].plans.at[plan];
    const hx_arena_record *arenas = p->file->arenas.at + own->arenas.first;
    for (const hx_arena_record *arena = arenas; arena < arenas + own->arenas.count; arena++)
      if (arena->slot == slot && arena->peak_bytes > 0 &&
          !hx_can_allocate(p->module->devices[slot], (uint64_t)arena->peak_bytes))
        return false;
  }
  return true;
}

/* At least one of its GPUs must be usable, and each usable one must have room for it. */
static bool fits(const placer *p, size_t index) {
  const hx_plan_record *plan = &p->file->plans.at[index];
  uint32_t slots = gpu_slots(p, plan);
  bool has_device = slots == 0;
  for (uint32_t slot = 1; slot < p->file->slots.count; slot++) {
    if (!(slots >> slot & 1) || p->candidates[slot].status != HEXIR_OK) continue;
    if (bytes_needed(p, plan, slot, true) > p->candidates[slot].free_bytes) return false;
    if (!can_allocate_arenas(p, index, slot)) return false;
    has_device = true;
  }
  return has_device;
}

/* Among the plans from `first` on, which are stored best first. If none fits, the smallest is
 * tried. Gives the number of plans if none meets the requirement. */
static size_t choose_plan(const placer *p, size_t first) {
  size_t chosen = p->file->plans.count;
  for (size_t i = first; i < p->file->plans.count; i++) {
    if (!meets_requirement(p, &p->file->plans.at[i])) continue;
    chosen = i;
    if (fits(p, i)) break;
  }
  return chosen;
}

static hexir_status notify(hexir_module *module, const hexir_error *notice, hexir_error *error) {
  return hx_vector_append(&module->notices, notice, sizeof *notice, error);
}

static hexir_status load_onto_gpu(const placer *p, uint32_t slot, hexir_error *problem) {
  hexir_module *module = p->module;
  uint64_t needed = bytes_needed(p, hx_module_plan(module, 0), slot, false);
  uint64_t free_bytes = p->candidates[slot].free_bytes;
  if (needed > free_bytes)
    return hx_fail(problem, HEXIR_OUT_OF_MEMORY,
                   "out of memory: the module needs %s and %s are free; compile it with "
                   "-placement=auto and a -memory budget",
                   hx_describe_bytes(needed).text, hx_describe_bytes(free_bytes).text);
  hx_binding *binding = &module->bindings[slot];
  bool is_optional = p->candidates[slot].name.driver != p->required.driver;
  hexir_status status =
      hx_binding_load(binding, &module->file, module->plan, slots_sharing_device(p, slot),
                      module->devices[slot], hx_module_cpu(module), is_optional, problem);
  if (status != HEXIR_OK) hx_binding_unload(binding);
  return status;
}

/* A kernel that the slot dispatches and that has no CPU code, or NULL. */
static const char *kernel_without_twin(const placer *p, const hx_plan_record *plan, uint32_t slot) {
  const uint32_t *code = p->file->code.at + plan->code.first;
  for (const uint32_t *at = code; at < code + plan->code.count; at += hx_length_of(at)) {
    if (hx_opcode_of(at) != HX_OP_DISPATCH) continue;
    const hx_dispatch_operands *dispatch = (const hx_dispatch_operands *)(at + 1);
    if (dispatch->slot == slot && !hx_kernel_has_image(p->file, dispatch->kernel, HX_IMAGE_ELF))
      return hx_text(p->file, p->file->kernels.at[dispatch->kernel].name);
  }
  return NULL;
}

static hexir_status fall_back(const placer *p, uint32_t slot, hexir_error *error) {
  const candidate *failed = &p->candidates[slot];
  const char *name = hx_text(p->file, p->file->slots.at[slot]);
  /* A user's error, such as a bad environment variable, which falling back would hide. */
  if (failed->status == HEXIR_BAD_ARGUMENT)
    return hx_fail(error, failed->status, "%s", failed->problem.message);
  if (p->required.driver && failed->name.driver == p->required.driver)
    return hx_fail(error, failed->status, "%s is required, but cannot be used: %s", name,
                   failed->problem.message);
  const char *kernel = NULL;
  for (size_t i = 0; !kernel && i < hx_function_count(p->file); i++)
    kernel = kernel_without_twin(p, hx_module_plan(p->module, i), slot);
  if (kernel)
    return hx_fail(error, failed->status, "the module needs %s, as kernel '%s' has no CPU code: %s",
                   name, kernel, failed->problem.message);
  p->module->has_fallen_back = true;
  if (p->required.driver == &hx_cpu_driver) return HEXIR_OK;
  hexir_error notice;
  hx_explain(&notice, "%s cannot be used, so its regions run on the CPU: %s", name,
             failed->problem.message);
  return notify(p->module, &notice, error);
}

static hexir_status bind_gpu_slot(placer *p, uint32_t slot, hexir_error *error) {
  hexir_module *module = p->module;
  for (uint32_t earlier = 1; earlier < slot; earlier++) {
    if (!module->devices[slot] || module->bindings[earlier].device != module->devices[slot])
      continue;
    module->slots[slot] = &module->bindings[earlier];
    return HEXIR_OK;
  }
  candidate *wanted = &p->candidates[slot];
  if (wanted->status == HEXIR_OK) {
    if (p->has_next_plan)
      HX_TRY(load_onto_gpu(p, slot, error));
    else
      wanted->status = load_onto_gpu(p, slot, &wanted->problem);
  }
  if (wanted->status != HEXIR_OK) return fall_back(p, slot, error);

  hx_binding *binding = &module->bindings[slot];
  module->slots[slot] = binding;
  if (!binding->ptx_target) return HEXIR_OK;
  hexir_device_info info;
  HX_TRY(hx_device_describe(binding->device, &info, error));
  hexir_error notice;
  hx_explain(&notice,
             "%s took none of the module's CUBINs, so its driver compiled the PTX for %s; "
             "-gpu-chip=%s makes a CUBIN for this chip",
             info.name, binding->ptx_target, info.chip);
  return notify(module, &notice, error);
}

static hexir_status load_refused_kernels(hexir_module *module, const hx_binding *gpu,
                                         hexir_error *error) {
  if (gpu->refused_count == 0) return HEXIR_OK;
  for (uint32_t kernel = 0; kernel < module->file.kernels.count; kernel++)
    if (gpu->is_refused[kernel])
      HX_TRY(hx_binding_load_kernel(&module->bindings[0], kernel, error));
  hexir_error notice;
  hx_explain(&notice, "%s leaves %zu of its %zu kernels to run on the CPU: %s", gpu->device->name,
             gpu->refused_count, gpu->refused_count + gpu->loaded_count,
             gpu->first_refusal.message);
  return notify(module, &notice, error);
}

static hexir_status bind_gpu_slots(placer *p, hexir_error *error) {
  for (uint32_t slot = 0; slot < p->file->slots.count; slot++) {
    p->module->slots[slot] = &p->module->bindings[0];
    if (gpu_slots(p, hx_module_plan(p->module, 0)) >> slot & 1)
      HX_TRY(bind_gpu_slot(p, slot, error));
  }
  return HEXIR_OK;
}

/* Tries plans from the chosen one down, until one loads. */
static hexir_status load_best_plan(placer *p, hexir_error *error) {
  hexir_module *module = p->module;
  for (;;) {
    size_t next = choose_plan(p, module->plan + 1), notices = module->notices.size;
    p->has_next_plan = next < p->file->plans.count;
    hexir_status status = bind_gpu_slots(p, error);
    bool is_devices_fault = status == HEXIR_OUT_OF_MEMORY || status == HEXIR_UNAVAILABLE ||
                            status == HEXIR_DEVICE_ERROR;
    if (!is_devices_fault || !p->has_next_plan) return status;

    for (int slot = 0; slot < HX_MAX_SLOTS; slot++) hx_binding_unload(&module->bindings[slot]);
    module->has_fallen_back = false;
    module->notices.size = notices;
    hexir_error notice;
    hx_explain(&notice, "the plan %s could not be loaded, so a smaller one is used: %s",
               hexir_module_plan(module), error->message);
    HX_TRY(notify(module, &notice, error));
    module->plan = next;
  }
}

hexir_status hx_module_place(hexir_module *module, const char *device, hexir_error *error) {
  placer p = {.module = module, .file = &module->functions[0]};
  if (strcmp(device, "auto") != 0) HX_TRY(hx_parse_device(device, &p.required, error));
  find_devices(&p);
  module->plan = choose_plan(&p, 0);
  if (module->plan == p.file->plans.count) {
    const char *name = p.required.driver ? p.required.driver->name : "";
    return hx_fail(error, HEXIR_UNAVAILABLE,
                   "%s is required, but nothing in the module is placed on it; compile with "
                   "-placement=OP=%s",
                   name, name);
  }
  HX_TRY(load_best_plan(&p, error));

  hx_binding *cpu = &module->bindings[0];
  uint32_t cpu_slots = 0;
  for (uint32_t slot = 0; slot < p.file->slots.count; slot++)
    if (module->slots[slot] == cpu) cpu_slots |= 1U << slot;
  hx_device *host = hx_module_cpu(module);
  HX_TRY(hx_binding_load(cpu, &module->file, module->plan, cpu_slots, host, host, false, error));
  for (size_t slot = 1; slot < p.file->slots.count; slot++)
    HX_TRY(load_refused_kernels(module, &module->bindings[slot], error));
  return HEXIR_OK;
}
