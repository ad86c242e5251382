#include "vm/module.h"

#include <stdatomic.h>

#include "device/devices.h"
#include "hal/cpu/pool.h"

static hexir_status prepare(hexir_module *module, const hexir_load_options *options,
                            hexir_error *error) {
  hexir_load_options chosen = options ? *options : (hexir_load_options){0};
  for (size_t i = 0; i < sizeof chosen.reserved / sizeof *chosen.reserved; i++)
    if (chosen.reserved[i])
      return hx_fail(error, HEXIR_BAD_ARGUMENT,
                     "the load options are not zeroed, or are for a later runtime than %s",
                     hexir_version());
  if (chosen.threads > HX_MAX_THREADS)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "%u threads are more than the limit of %d",
                   chosen.threads, HX_MAX_THREADS);
  module->functions = calloc(hx_function_count(&module->file), sizeof(hx_file));
  if (!module->functions) return hx_out_of_memory(error);
  for (size_t i = 0; i < hx_function_count(&module->file); i++)
    module->functions[i] = hx_function_view(&module->file, i);
  hexir_device_info cpu;
  HX_TRY(hx_device_acquire((hx_device_name){&hx_cpu_driver, 0}, &module->devices[0], error));
  HX_TRY(hx_device_describe(hx_module_cpu(module), &cpu, error));
  module->threads = chosen.threads ? chosen.threads : cpu.max_threads;
  return hx_module_place(module, chosen.device ? chosen.device : "auto", error);
}

/* `status` is that of opening the module's file. */
static hexir_status finish_loading(hexir_module **module, hexir_status status,
                                   const hexir_load_options *options, hexir_error *error) {
  if (status == HEXIR_OK) status = prepare(*module, options, error);
  if (status == HEXIR_OK) return HEXIR_OK;
  hexir_module_free(*module);
  *module = NULL;
  return status;
}

hexir_status hexir_module_load(const char *path, const hexir_load_options *options,
                               hexir_module **module, hexir_error *error) {
  HX_ENSURE_ERROR(error);
  *module = calloc(1, sizeof **module);
  if (!*module) return hx_out_of_memory(error);
  return finish_loading(module, hx_file_map(&(*module)->file, path, error), options, error);
}

hexir_status hexir_module_load_bytes(const void *bytes, size_t size,
                                     const hexir_load_options *options, hexir_module **module,
                                     hexir_error *error) {
  HX_ENSURE_ERROR(error);
  *module = calloc(1, sizeof **module);
  if (!*module) return hx_out_of_memory(error);
  return finish_loading(module, hx_file_copy(&(*module)->file, bytes, size, error), options, error);
}

void hexir_module_free(hexir_module *module) {
  if (!module || atomic_fetch_sub(&module->other_owners, 1) > 0) return;
  for (int slot = 0; slot < HX_MAX_SLOTS; slot++) hx_binding_unload(&module->bindings[slot]);
  for (int slot = 0; slot < HX_MAX_SLOTS; slot++) hx_device_release(module->devices[slot]);
  hx_file_close(&module->file);
  free(module->functions);
  free(module->notices.data);
  free(module);
}

const void *hexir_module_bytes(const hexir_module *module, size_t *size) {
  bool is_intact = hx_file_check_unchanged(&module->file, NULL) == HEXIR_OK;
  *size = is_intact ? module->file.size : 0;
  return is_intact ? module->file.bytes : NULL;
}

const char *hexir_module_notice(const hexir_module *module, size_t index) {
  const hexir_error *notices = module->notices.data;
  return index < module->notices.size / sizeof *notices ? notices[index].message : NULL;
}

const char *hexir_module_plan(const hexir_module *module) {
  const hx_file *file = &module->functions[0];
  return file->plans.count > 1 ? hx_text(file, hx_module_plan(module, 0)->name) : NULL;
}

const void *hexir_module_metadata(const hexir_module *module, const char *key, size_t *size) {
  const hx_file *file = &module->file;
  *size = 0;
  if (hx_file_check_unchanged(file, NULL) != HEXIR_OK) return NULL;
  for (size_t i = 0; i < file->metadata.count; i++) {
    if (strcmp(hx_text(file, file->metadata.at[i].key), key) != 0) continue;
    *size = file->metadata.at[i].size;
    return file->image_bytes.at + file->metadata.at[i].offset;
  }
  return NULL;
}

int64_t hexir_module_capacity(const hexir_module *module) {
  int64_t largest = 0;
  for (size_t i = 0; i < module->file.lengths.count; i++)
    if (module->file.lengths.at[i].capacity > largest)
      largest = module->file.lengths.at[i].capacity;
  return largest;
}

const char *hexir_module_entry(const hexir_module *module, size_t entry) {
  return entry < hx_function_count(&module->file) ? hx_function_name(&module->file, entry) : NULL;
}

bool hexir_entry_input(const hexir_module *module, size_t entry, size_t index, hexir_port *port) {
  if (!hexir_module_entry(module, entry) || index >= module->functions[entry].inputs.count)
    return false;
  *port = hx_file_port(&module->file, &module->functions[entry].inputs.at[index]);
  return true;
}

bool hexir_entry_result(const hexir_module *module, size_t entry, size_t index, hexir_port *port) {
  if (!hexir_module_entry(module, entry) || index >= module->functions[entry].results.count)
    return false;
  *port = hx_file_port(&module->file, &module->functions[entry].results.at[index]);
  return true;
}

bool hexir_module_input(const hexir_module *module, size_t index, hexir_port *port) {
  return hexir_entry_input(module, 0, index, port);
}

bool hexir_module_result(const hexir_module *module, size_t index, hexir_port *port) {
  return hexir_entry_result(module, 0, index, port);
}
