#include "hal/vulkan/library.h"

#include <dlfcn.h>

#include "hal/gpu/library.h"

hx_vulkan_library hx_vulkan;

static PFN_vkGetInstanceProcAddr find;
static VkInstance instance; /* Never destroyed, as the library is never closed. */

static const char *const types_by_preference[] = {"discrete", "integrated", "virtual", "cpu"};

static size_t preference(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return 0;
  if (type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) return 1;
  return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? 3 : 2;
}

const char *hx_vulkan_type_name(VkPhysicalDeviceType type) {
  return types_by_preference[preference(type)];
}

static hexir_status no_driver(const char *call, VkResult result, hexir_error *error) {
  return hx_fail(error, HEXIR_UNAVAILABLE,
                 "no Vulkan driver offers a device (%s gave %d): install your GPU's driver, or "
                 "mesa-vulkan-drivers",
                 call, result);
}

static hexir_status create_instance(hexir_error *error) {
  VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                   .pEngineName = "Hexir",
                                   .apiVersion = HX_VULKAN_1_2};
  VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application};
  PFN_vkCreateInstance create = (PFN_vkCreateInstance)find(NULL, "vkCreateInstance");
  VkResult result = create(&info, NULL, &instance);
  return result == VK_SUCCESS ? HEXIR_OK : no_driver("vkCreateInstance", result, error);
}

static void *find_function(void *source, const char *symbol) {
  return (void *)find(source, symbol);
}

static hexir_status bind_functions(hexir_error *error) {
#define HX_VULKAN_SYMBOL(name) {#name, (void *)&hx_vulkan.name},
  static const hx_symbol symbols[] = {HX_VULKAN_FUNCTIONS(HX_VULKAN_SYMBOL)};
  const char *missing =
      hx_library_bind(find_function, instance, symbols, sizeof symbols / sizeof *symbols);
  if (!missing) return HEXIR_OK;
  return hx_fail(error, HEXIR_UNAVAILABLE, "libvulkan.so.1 is too old (it lacks %s): update it",
                 missing);
}

static hexir_status find_devices(hexir_error *error) {
  VkPhysicalDevice found[HX_VULKAN_MAX_DEVICES];
  uint32_t count = HX_VULKAN_MAX_DEVICES;
  VkResult result = hx_vulkan.vkEnumeratePhysicalDevices(instance, &count, found);
  if (result < VK_SUCCESS || count == 0)
    return no_driver("vkEnumeratePhysicalDevices", result, error);
  for (size_t place = 0; hx_vulkan.device_count < count; place++) {
    for (uint32_t i = 0; i < count; i++) {
      VkPhysicalDeviceProperties2 about = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
      hx_vulkan.vkGetPhysicalDeviceProperties2(found[i], &about);
      if (preference(about.properties.deviceType) == place)
        hx_vulkan.devices[hx_vulkan.device_count++] = found[i];
    }
  }
  return HEXIR_OK;
}

static hexir_status initialise(hexir_error *error) {
  void *library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  find = library ? (PFN_vkGetInstanceProcAddr)dlsym(library, "vkGetInstanceProcAddr") : NULL;
  if (!find)
    return hx_fail(error, HEXIR_UNAVAILABLE,
                   "no Vulkan loader was found (%s): install libvulkan1 and your GPU's driver",
                   dlerror());
  HX_TRY(create_instance(error));
  HX_TRY(bind_functions(error));
  return find_devices(error);
}

hexir_status hx_vulkan_start(hexir_error *error) {
  static hx_library library = {
      .name = "Vulkan", .initialise = initialise, .mutex = PTHREAD_MUTEX_INITIALIZER};
  return hx_library_start(&library, error);
}
