#include "hal/vulkan/program.h"

#include "hal/gpu/limits.h"
#include "hal/vulkan/spirv.h"

/* What an image's target adds to "vulkan1.2"; 0 for what it does not name. */
typedef struct {
  uint64_t range;    /* The bytes in its largest buffer. */
  uint64_t subgroup; /* It needs full subgroups, of at least this many threads. */
} shader_target;

struct hx_program {
  hx_vulkan_device *device;
  shader_target target;
  hx_vulkan_demands demands;
  VkShaderModule module; /* NULL if the device lacks something; `find` then names the kernel. */
  hx_kernel *kernels;
};

static bool skip(const char **text, const char *prefix) {
  if (strncmp(*text, prefix, strlen(prefix)) != 0) return false;
  *text += strlen(prefix);
  return true;
}

static uint64_t read_number(const char **text, const char *prefix) {
  return skip(text, prefix) ? strtoull(*text, (char **)text, 10) : 0;
}

/* False for a later compiler's target, which may ask for what this runtime cannot check. */
static bool read_target(const char *text, shader_target *target) {
  if (!skip(&text, "vulkan1.2")) return false;
  target->range = read_number(&text, "+range=");
  target->subgroup = read_number(&text, "+subgroup=");
  return *text == '\0';
}

int hx_vulkan_rank(hx_device *base, const hx_image *image) {
  const hx_vulkan_features *features = &hx_vulkan_device_of(base)->features;
  shader_target target = {0};
  if (image->format != HX_IMAGE_SPIRV || !read_target(image->target, &target)) return 0;
  if (target.subgroup == 0) return 1;
  bool has_subgroups = features->size_control.computeFullSubgroups &&
                       features->subgroups.subgroupSize >= target.subgroup;
  return has_subgroups ? 2 : 0;
}

static hexir_status create_module(hx_program *program, const hx_image *image, hexir_error *error) {
  hx_vulkan_device *device = program->device;
  const hx_vulkan_demands *demands = &program->demands;
  read_target(image->target, &program->target);
  HX_TRY(hx_vulkan_read_spirv(image, &device->features, &program->demands, error));
  /* The kernel's other image is tried next. */
  if (program->target.subgroup &&
      (demands->lack || demands->threads % device->features.subgroups.subgroupSize != 0))
    return hx_fail(error, HEXIR_UNAVAILABLE, "a kernel does not suit the subgroups of %s",
                   device->base.name);
  if (demands->lack) return HEXIR_OK;

  uint32_t *words = malloc(image->size);
  if (!words) return hx_out_of_memory(error);
  memcpy(words, image->bytes, image->size);
  VkShaderModuleCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = image->size,
                                   .pCode = words};
  /* A device that cannot be told to round to even most likely does so anyway. */
  if (demands->cannot_round) info.codeSize = hx_vulkan_drop_rounding(words, image->size);
  hexir_status status =
      HX_VULKAN_CREATE(device, error, vkCreateShaderModule, &info, &program->module);
  free(words);
  return status;
}

hexir_status hx_vulkan_load(hx_device *base, const hx_image *image, hx_program **loaded,
                            hexir_error *error) {
  HX_TRY(hx_vulkan_enter(hx_vulkan_device_of(base), error));
  hx_program *program = calloc(1, sizeof *program);
  if (!program) return hx_out_of_memory(error);
  program->device = hx_vulkan_device_of(base);
  hexir_status status = create_module(program, image, error);
  if (status == HEXIR_OK)
    *loaded = program;
  else
    free(program);
  return status;
}

static uint32_t lesser(uint32_t a, uint32_t b) { return a < b ? a : b; }

static hexir_status check_limits(const hx_program *program, const hx_entry *entry,
                                 hexir_error *error) {
  const hx_vulkan_device *device = program->device;
  const VkPhysicalDeviceLimits *limits = &device->properties.limits;
  uint64_t bindings = (uint64_t)entry->buffer_count + 1, textures = 0;
  for (uint32_t i = 0; i < HX_VULKAN_MAX_BINDINGS; i++)
    textures += i < bindings && program->demands.is_texture[i];
  const uint32_t *block = entry->block;
  const hx_limit checks[] = {
      {"bytes in one buffer", program->target.range, hx_vulkan_buffer_range(device)},
      {"bytes of workgroup memory", entry->scratch_bytes, limits->maxComputeSharedMemorySize},
      {"threads along x", block[0], limits->maxComputeWorkGroupSize[0]},
      {"threads along y", block[1], limits->maxComputeWorkGroupSize[1]},
      {"threads along z", block[2], limits->maxComputeWorkGroupSize[2]},
      {"threads in a workgroup", hx_block_threads(entry), limits->maxComputeWorkGroupInvocations},
      {"buffers", bindings - textures, limits->maxPerStageDescriptorStorageBuffers},
      {"textures", textures, limits->maxPerStageDescriptorStorageImages},
      {"bindings", bindings, lesser(limits->maxPerStageResources, HX_VULKAN_MAX_BINDINGS)},
      {"sizes", entry->size_count, lesser(limits->maxPushConstantsSize / 4, HX_VULKAN_MAX_SIZES)},
  };
  if (program->demands.lack)
    return hx_fail(error, HEXIR_UNAVAILABLE, "the kernel %s needs %s, which %s lacks",
                   entry->symbol, program->demands.lack, device->base.name);
  return hx_limits_at_load(&device->base, entry, checks, sizeof checks / sizeof *checks, error);
}

static hexir_status create_layouts(hx_vulkan_device *device, hx_kernel *kernel,
                                   hexir_error *error) {
  VkDescriptorSetLayoutBinding bindings[HX_VULKAN_MAX_BINDINGS];
  uint32_t count = kernel->entry.buffer_count + 1;
  for (uint32_t i = 0; i < count; i++)
    bindings[i] = (VkDescriptorSetLayoutBinding){i, hx_vulkan_binding_type(kernel, i), 1,
                                                 VK_SHADER_STAGE_COMPUTE_BIT, NULL};
  VkDescriptorSetLayoutCreateInfo set = {
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = count,
      .pBindings = bindings};
  HX_TRY(HX_VULKAN_CREATE(device, error, vkCreateDescriptorSetLayout, &set, &kernel->set_layout));
  VkPushConstantRange sizes = {VK_SHADER_STAGE_COMPUTE_BIT, 0, kernel->entry.size_count * 4};
  VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                     .setLayoutCount = 1,
                                     .pSetLayouts = &kernel->set_layout,
                                     .pushConstantRangeCount = sizes.size > 0,
                                     .pPushConstantRanges = &sizes};
  return HX_VULKAN_CREATE(device, error, vkCreatePipelineLayout, &info, &kernel->layout);
}

hexir_status hx_vulkan_find(hx_program *program, const hx_entry *entry, hx_kernel **found,
                            hexir_error *error) {
  hx_vulkan_device *device = program->device;
  HX_TRY(hx_vulkan_enter(device, error));
  HX_TRY(check_limits(program, entry, error));
  hx_kernel *kernel = malloc(sizeof *kernel);
  if (!kernel) return hx_out_of_memory(error);
  *kernel = (hx_kernel){
      .entry = *entry, .is_texture = program->demands.is_texture, .next = program->kernels};
  program->kernels = kernel;

  HX_TRY(create_layouts(device, kernel, error));
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = program->module,
                .pName = entry->symbol},
      .layout = kernel->layout};
  /* They then have the device's `subgroupSize`, as nothing allows that to vary. */
  if (program->target.subgroup)
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  HX_TRY(HX_VULKAN_CALL(device, error, vkCreateComputePipelines, device->handle, device->pipelines,
                        1, &info, NULL, &kernel->pipeline));
  *found = kernel;
  return HEXIR_OK;
}

void hx_vulkan_unload(hx_program *program) {
  VkDevice device = program->device->handle;
  bool is_alive = hx_vulkan_is_alive();
  while (program->kernels) {
    hx_kernel *kernel = program->kernels;
    program->kernels = kernel->next;
    if (is_alive) {
      hx_vulkan.vkDestroyPipeline(device, kernel->pipeline, NULL);
      hx_vulkan.vkDestroyPipelineLayout(device, kernel->layout, NULL);
      hx_vulkan.vkDestroyDescriptorSetLayout(device, kernel->set_layout, NULL);
    }
    free(kernel);
  }
  if (is_alive) hx_vulkan.vkDestroyShaderModule(device, program->module, NULL);
  free(program);
}
