// The driver's result codes, and the exceptions that carry them to the API's edge.
#pragma once

#include <sstream>
#include <string>

namespace sim {

#define SIM_STATUSES(X)                                                                         \
  X(kSuccess, 0, "SUCCESS", "no error")                                                         \
  X(kInvalidValue, 1, "ERROR_INVALID_VALUE", "invalid argument")                                \
  X(kOutOfMemory, 2, "ERROR_OUT_OF_MEMORY", "out of memory")                                    \
  X(kNotInitialized, 3, "ERROR_NOT_INITIALIZED", "initialization error")                        \
  X(kStubLibrary, 34, "ERROR_STUB_LIBRARY", "the driver is a stub library")                     \
  X(kDeviceUnavailable, 46, "ERROR_DEVICE_UNAVAILABLE", "the device is busy or unavailable")    \
  X(kNoDevice, 100, "ERROR_NO_DEVICE", "no CUDA device was found")                              \
  X(kInvalidDevice, 101, "ERROR_INVALID_DEVICE", "invalid device ordinal")                      \
  X(kInvalidImage, 200, "ERROR_INVALID_IMAGE", "the kernel image is invalid")                   \
  X(kInvalidContext, 201, "ERROR_INVALID_CONTEXT", "invalid device context")                    \
  X(kNoBinaryForGpu, 209, "ERROR_NO_BINARY_FOR_GPU", "no kernel image suits the device")        \
  X(kInvalidPtx, 218, "ERROR_INVALID_PTX", "PTX compilation failed")                            \
  X(kUnsupportedPtx, 222, "ERROR_UNSUPPORTED_PTX_VERSION", "the PTX is newer than the driver")  \
  X(kInvalidHandle, 400, "ERROR_INVALID_HANDLE", "invalid resource handle")                     \
  X(kNotFound, 500, "ERROR_NOT_FOUND", "named symbol not found")                                \
  X(kNotReady, 600, "ERROR_NOT_READY", "device not ready")                                      \
  X(kIllegalAddress, 700, "ERROR_ILLEGAL_ADDRESS", "a kernel accessed an illegal address")      \
  X(kOutOfResources, 701, "ERROR_LAUNCH_OUT_OF_RESOURCES", "too many resources for the launch") \
  X(kLaunchTimeout, 702, "ERROR_LAUNCH_TIMEOUT", "the launch timed out")                        \
  X(kPeerEnabled, 704, "ERROR_PEER_ACCESS_ALREADY_ENABLED", "peer access is already enabled")   \
  X(kAssert, 710, "ERROR_ASSERT", "a kernel's assertion failed")                                \
  X(kAlreadyRegistered, 712, "ERROR_HOST_MEMORY_ALREADY_REGISTERED", "registered already")      \
  X(kMisalignedAddress, 716, "ERROR_MISALIGNED_ADDRESS", "misaligned address")                  \
  X(kLaunchFailed, 719, "ERROR_LAUNCH_FAILED", "unspecified launch failure")                    \
  X(kNotSupported, 801, "ERROR_NOT_SUPPORTED", "operation not supported")                       \
  X(kSystemNotReady, 802, "ERROR_SYSTEM_NOT_READY", "system not yet initialized")               \
  X(kDriverMismatch, 803, "ERROR_SYSTEM_DRIVER_MISMATCH", "driver and library differ")          \
  X(kNoCompat, 804, "ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE", "no forward compatibility")         \
  X(kCaptureUnsupported, 900, "ERROR_STREAM_CAPTURE_UNSUPPORTED", "not allowed in a capture")   \
  X(kCaptureInvalidated, 901, "ERROR_STREAM_CAPTURE_INVALIDATED", "the capture has failed")     \
  X(kCaptureImplicit, 906, "ERROR_STREAM_CAPTURE_IMPLICIT", "the legacy stream is unusable")    \
  X(kUnknown, 999, "ERROR_UNKNOWN", "unknown error")

#define SIM_ENUMERATOR(name, code, spelling, meaning) name = code,
enum Status : int { SIM_STATUSES(SIM_ENUMERATOR) };
#undef SIM_ENUMERATOR

// A failure that a correct program can meet. It is returned quietly.
struct Refusal {
  Status status;
  std::string message = {};
};

// A broken rule. It is also printed, and listed in the report.
struct Violation : Refusal {};

template <class... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void violate(Status status, Parts... parts) {
  throw Violation{{status, concat(parts...)}};
}

template <class... Parts>
void require(bool condition, Status status, const Parts &...parts) {
  if (!condition) violate(status, parts...);
}

}  // namespace sim
