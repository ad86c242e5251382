// Looking up error names and entry points. Neither needs cuInit, and neither is counted.
#include <dlfcn.h>

#include "driver/driver.h"

namespace sim {
namespace {

struct StatusText {
  Status status;
  const char *name, *meaning;
};

#define SIM_TEXT(status, code, spelling, meaning) {status, "CUDA_" spelling, meaning},
constexpr StatusText kStatusTexts[] = {SIM_STATUSES(SIM_TEXT)};
#undef SIM_TEXT

Status describe(Status status, const char *StatusText::*field, const char **text) {
  if (!text) return kInvalidValue;
  *text = nullptr;
  for (const StatusText &entry : kStatusTexts) {
    if (entry.status == status) *text = entry.*field;
  }
  return *text ? kSuccess : kInvalidValue;
}

void *exported(const std::string &name) {
  static void *library = [] {
    Dl_info self;
    dladdr(kStatusTexts, &self);
    return dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }();
  return dlsym(library, name.c_str());
}

Status not_simulated() {
  return api_call("cuGetProcAddress", [] {
    violate(kNotSupported, "a function that it gave was called, but is not simulated");
  });
}

// cuda.core refuses a driver that lacks any function, so the missing ones fail only when called.
void *entry_point(const std::string &name, int version, uint64_t flags) {
  constexpr uint64_t kPerThreadDefaultStream = 2;
  if (name.rfind("cu", 0) != 0 || flags == kPerThreadDefaultStream) return nullptr;
  if (name == "cuGetProcAddress" && version < 12000) return exported(name);
  void *address = exported(name + "_v2");
  if (!address) address = exported(name);
  // CUDA 13 gave these two a context argument.
  bool takes_context = version >= 13000 && (name == "cuCtxGetDevice" || name == "cuCtxSynchronize");
  return address && !takes_context ? address : reinterpret_cast<void *>(not_simulated);
}

}  // namespace

SIM_EXPORT Status cuGetErrorName(Status status, const char **name) {
  return describe(status, &StatusText::name, name);
}

SIM_EXPORT Status cuGetErrorString(Status status, const char **meaning) {
  return describe(status, &StatusText::meaning, meaning);
}

SIM_EXPORT Status cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t flags,
                                      int *not_found) {
  if (!name || !address) return kInvalidValue;
  *address = entry_point(name, version, flags);
  if (not_found) *not_found = *address == nullptr;
  return kSuccess;
}

SIM_EXPORT Status cuGetProcAddress(const char *name, void **address, int version, uint64_t flags) {
  Status status = cuGetProcAddress_v2(name, address, version, flags, nullptr);
  return status == kSuccess && !*address ? kNotFound : status;
}

}  // namespace sim
