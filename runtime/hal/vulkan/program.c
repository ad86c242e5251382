#include "hal/vulkan/program.h"

#include "hal/gpu/limits.h"
#include "hal/vulkan/commands.h"

typedef struct {
  const char *lack; /* The first capability that the device does not have, or NULL. */
  bool is_texture[HX_VULKAN_MAX_BINDINGS];
} shader_demands;

enum { MAGIC = 0x07230203, HEADER_WORDS = 5 };
enum { OP_EXECUTION_MODE = 16, OP_CAPABILITY = 17, OP_VARIABLE = 59, OP_DECORATE = 71 };
enum { DECORATION_BINDING = 33, STORAGE_UNIFORM_CONSTANT = 0, MODE_EXACT_FLOATS = 4461 };

static uint32_t length_of(const uint32_t *instruction) { return *instruction >> 16; }

static bool is_op(const uint32_t *instruction, uint32_t opcode, uint32_t least_length) {
  return (*instruction & 0xffff) == opcode && length_of(instruction) >= least_length;
}

/* Decorations come before the variables that they name. */
static void mark_texture(const uint32_t *first, const uint32_t *variable, shader_demands *demands) {
  for (const uint32_t *at = first; at < variable; at += length_of(at))
    if (is_op(at, OP_DECORATE, 4) && at[1] == variable[2] && at[2] == DECORATION_BINDING &&
        at[3] < HX_VULKAN_MAX_BINDINGS)
      demands->is_texture[at[3]] = true;
}

/* Reads what a SPIR-V module asks of the device. */
static hexir_status read_spirv(const hx_image *image, const hx_vulkan_features *features,
                               shader_demands *demands, hexir_error *error) {
  const uint32_t *words = (const uint32_t *)image->bytes, *end = words + image->size / 4;
  if (image->size % 4 != 0 || end - words < HEADER_WORDS || *words != MAGIC)
    return hx_fail(error, HEXIR_BAD_MODULE, "the module's code for Vulkan is not SPIR-V");
  for (const uint32_t *at = words + HEADER_WORDS; at < end; at += length_of(at)) {
    if (length_of(at) == 0 || length_of(at) > end - at)
      return hx_fail(error, HEXIR_BAD_MODULE, "the module's SPIR-V is cut short");
    if (is_op(at, OP_CAPABILITY, 2) && !demands->lack)
      demands->lack = hx_vulkan_lack(features, at[1]);
    if (is_op(at, OP_EXECUTION_MODE, 4) && at[2] == MODE_EXACT_FLOATS && !demands->lack)
      demands->lack = hx_vulkan_lack(features, HX_VULKAN_EXACT_FLOATS + at[3]);
    if (is_op(at, OP_VARIABLE, 4) && at[3] == STORAGE_UNIFORM_CONSTANT)
      mark_texture(words + HEADER_WORDS, at, demands);
  }
  return HEXIR_OK;
}

#define TARGET "vulkan1.2"
#define WITH_RANGE TARGET "+range="

struct hx_program {
  hx_vulkan_device *device;
  shader_demands demands;
  uint64_t largest_buffer;
  VkShaderModule module; /* NULL if the device lacks something; `find` then names the kernel. */
  hx_kernel *kernels;
};

/* False for a later compiler's target, which may ask for what this runtime cannot check. */
static bool read_target(const char *text, uint64_t *largest_buffer) {
  if (strcmp(text, TARGET) == 0) return true;
  if (strncmp(text, WITH_RANGE, strlen(WITH_RANGE)) != 0) return false;
  char *end = NULL;
  *largest_buffer = strtoull(text + strlen(WITH_RANGE), &end, 10);
  return *end == '\0';
}

int hx_vulkan_rank(hx_device *base, const hx_image *image) {
  (void)base;
  return image->format == HX_IMAGE_SPIRV && read_target(image->target, &(uint64_t){0});
}

static hexir_status create_module(hx_program *program, const hx_image *image, hexir_error *error) {
  hx_vulkan_device *device = program->device;
  read_target(image->target, &program->largest_buffer);
  HX_TRY(read_spirv(image, &device->features, &program->demands, error));
  if (program->demands.lack) return HEXIR_OK;
  VkShaderModuleCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = image->size,
                                   .pCode = (const uint32_t *)image->bytes};
  return HX_VULKAN_CREATE(device, error, vkCreateShaderModule, &info, &program->module);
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
      {"bytes in one buffer", program->largest_buffer, hx_vulkan_buffer_range(device)},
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
