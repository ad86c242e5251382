// Loading images. All of a module's kernels are decoded at once, as a JIT compiler would.
#include <algorithm>
#include <cstring>

#include "driver/driver.h"
#include "driver/queue.h"

namespace sim {
namespace {

unsigned chip_of_cubin(const char *elf) {
  constexpr size_t kAbiVersionOffset = 8, kFlagsOffset = 48;
  // ABI 8 moved the chip to the second byte of the flags.
  return uint8_t(elf[kFlagsOffset + (elf[kAbiVersionOffset] >= 8)]);
}

// Each CUDA release brought one PTX version: 11.0 has 7.0, and 13.0 has 9.0.
unsigned newest_ptx_version(int driver_version) {
  int major = driver_version / 1000, minor = driver_version % 1000 / 10;
  if (major == 10) return 63 + minor;
  if (major == 12 && minor >= 6) --minor;  // 12.6 stayed at 8.5.
  return (major - 4) * 10 + minor;
}

void check_header(const ptx::Header &header, const Chip &chip) {
  unsigned newest = newest_ptx_version(driver().settings.driver_version);
  if (header.version > newest) {
    throw Refusal{kUnsupportedPtx, concat("Unsupported .version ", header.version / 10.0,
                                          "; current version is ", newest / 10.0)};
  }
  if (header.sm > chip.sm || (header.exact_chip && header.sm != chip.sm)) {
    throw Refusal{kInvalidPtx, concat("PTX for sm_", header.sm, " cannot run on sm_", chip.sm)};
  }
  const Chip *target = find_chip(header.sm);
  require(!target || header.version >= target->first_ptx_version, kInvalidPtx,
          "this .version does not know sm_", header.sm);
  require(!header.exact_chip || header.version >= 80, kInvalidPtx,
          "a target that ends in a needs .version 8.0");
}

void create_global(Module &module, const ptx::Variable &variable) {
  require(variable.bytes() && variable.initializer.size() <= variable.elements, kInvalidPtx,
          "the size of ", variable.name, " is unknown or too small");
  uint64_t address = allocate_on(device_at(module.device), variable.bytes(), MemoryUse::kInternal);
  module.globals[variable.name] = address;
  uint8_t *bytes = driver().memory.find(address, 0)->bytes;
  std::memset(bytes, 0, variable.bytes());
  for (const ptx::Operand &element : variable.initializer) {
    require(element.name.empty(), kInvalidPtx, "addresses in initializers are not simulated");
    uint64_t bits = ptx::literal_bits(element, variable.type);
    bytes = std::copy_n(reinterpret_cast<uint8_t *>(&bits), variable.type.bytes(), bytes);
  }
}

void create_function(Module &module, const ptx::Module &syntax, const ptx::Function &entry) {
  try {
    Kernel kernel = KernelBuilder(syntax, module.globals).build(entry);
    unsigned spare_shared_bytes = kDefaultSharedBytes - kernel.static_shared_bytes;
    Handle handle = module.functions[entry.name] = new_handle();
    driver().functions[handle] = {module.device, std::move(kernel), spare_shared_bytes};
  } catch (Violation &violation) {
    violation.message = concat("kernel ", entry.name, ", ", violation.message);
    throw;
  }
}

void release_contents(const Module &module) {
  for (const auto &[name, handle] : module.functions) driver().functions.erase(handle);
  for (const auto &[name, address] : module.globals) {
    release_allocation(device_at(module.device), address);
  }
}

Module compile(const ptx::Module &syntax, int device) {
  Module module{device};
  try {
    for (const ptx::Variable &variable : syntax.variables) {
      if (variable.space != Space::kShared) create_global(module, variable);
    }
    for (const ptx::Function &function : syntax.functions) {
      if (function.is_kernel && function.body) create_function(module, syntax, function);
    }
  } catch (const Refusal &) {
    release_contents(module);
    throw;
  }
  return module;
}

Handle load_image(const char *image, const Device &device, OfferedImage &offer) {
  if (std::strncmp(image, "\177ELF", 4) == 0) {
    offer = {"cubin", chip_of_cubin(image)};
  } else if (std::strncmp(image, "\x50\xed\x55\xba", 4) == 0) {
    offer = {"fatbin"};
  }
  if (offer.kind != "ptx") throw Refusal{kNoBinaryForGpu, "the simulator runs no machine code"};
  require(std::strstr(image, ".version"), kInvalidImage, "the image is neither PTX nor a CUBIN");
  ptx::Header header = ptx::parse_header(image);
  offer.sm = header.sm;
  check_header(header, device.chip);
  return driver().modules.add(compile(ptx::parse(image), device.ordinal));
}

struct JitOptions {
  // CUjit_option. Each log's size option follows its buffer option.
  enum Log { kInfoLog = 3, kErrorLog = 5 };

  unsigned count;
  const int *keys;
  void **values;

  void **find(int key) const {
    const int *found = std::find(keys, keys + count, key);
    return found == keys + count ? nullptr : values + (found - keys);
  }

  void write(Log log, const std::string &text) const {
    void **buffer = find(log), **size = find(log + 1);
    size_t capacity = size ? unsigned(reinterpret_cast<uintptr_t>(*size)) : 0;
    if (!buffer || !*buffer || !capacity) return;
    size_t length = text.copy(static_cast<char *>(*buffer), capacity - 1);
    static_cast<char *>(*buffer)[length] = '\0';
    *size = reinterpret_cast<void *>(length);
  }
};

void load(Handle *module, const char *image, JitOptions options) {
  require(module && image, kInvalidValue, "a pointer argument is null");
  const Device &device = current_device();
  OfferedImage &offer = driver().counters.images.emplace_back(OfferedImage{"ptx"});
  options.write(JitOptions::kInfoLog, "");
  try {
    *module = load_image(image, device, offer);
    options.write(JitOptions::kErrorLog, "");
  } catch (const Refusal &refusal) {
    offer.result = refusal.status;
    options.write(JitOptions::kErrorLog, refusal.message);
    throw;
  }
}

template <class Map>
auto named(const Map &map, const char *name) {
  auto found = map.find(&pointee(name));
  if (found == map.end()) throw Refusal{kNotFound};
  return found->second;
}

}  // namespace

SIM_EXPORT Status cuModuleLoadData(Handle *module, const char *image) {
  return api_call(__func__, [&] { load(module, image, {}); });
}

SIM_EXPORT Status cuModuleLoadDataEx(Handle *module, const char *image, unsigned option_count,
                                     const int *keys, void **values) {
  return api_call(__func__, [&] { load(module, image, {option_count, keys, values}); });
}

SIM_EXPORT Status cuModuleUnload(Handle handle) {
  return api_call(__func__, CallKind::kRelease, [&] {
    std::shared_ptr<Module> module = driver().modules.remove(handle);
    finish_all_work(device_at(module->device));
    release_contents(*module);
  });
}

SIM_EXPORT Status cuModuleGetFunction(Handle *function, Handle module, const char *name) {
  return api_call(__func__,
                  [&] { pointee(function) = named(driver().modules[module]->functions, name); });
}

SIM_EXPORT Status cuModuleGetGlobal_v2(uint64_t *address, size_t *size, Handle module,
                                       const char *name) {
  return api_call(__func__, [&] {
    uint64_t start = named(driver().modules[module]->globals, name);
    if (address) *address = start;
    if (size) *size = driver().memory.find(start, 0)->size;
  });
}

}  // namespace sim
