/* All that Hexir uses of cuda.h, listed once. test/cuda checks it against the real headers. */
#ifndef HX_HAL_CUDA_SYMBOLS_H
#define HX_HAL_CUDA_SYMBOLS_H

/* X(name, the exported symbol's suffix, the version in cudaTypedefs.h, parameters).
 * Without its _v2 a name is an older ABI, and a newer suffix would need a newer driver. */
/* clang-format off */
#define HX_CUDA_FUNCTIONS(X) \
  X(cuInit, , 2000, (unsigned)) \
  X(cuGetErrorName, , 6000, (CUresult, const char **)) \
  X(cuDeviceGetCount, , 2000, (int *)) \
  X(cuDeviceGet, , 2000, (CUdevice *, int)) \
  X(cuDeviceGetName, , 2000, (char *, int, CUdevice)) \
  X(cuDeviceGetAttribute, , 2000, (int *, CUdevice_attribute, CUdevice)) \
  X(cuDevicePrimaryCtxRetain, , 7000, (CUcontext *, CUdevice)) \
  X(cuDevicePrimaryCtxRelease, _v2, 11000, (CUdevice)) \
  X(cuCtxPushCurrent, _v2, 4000, (CUcontext)) \
  X(cuCtxPopCurrent, _v2, 4000, (CUcontext *)) \
  X(cuCtxSynchronize, , 2000, (void)) \
  X(cuThreadExchangeStreamCaptureMode, , 10010, (CUstreamCaptureMode *)) \
  X(cuMemGetInfo, _v2, 3020, (size_t *, size_t *)) \
  X(cuMemAlloc, _v2, 3020, (CUdeviceptr *, size_t)) \
  X(cuMemFree, _v2, 3020, (CUdeviceptr)) \
  X(cuMemHostAlloc, , 2020, (void **, size_t, unsigned)) \
  X(cuMemHostGetDevicePointer, _v2, 3020, (CUdeviceptr *, void *, unsigned)) \
  X(cuMemHostRegister, _v2, 6050, (void *, size_t, unsigned)) \
  X(cuMemHostUnregister, , 4000, (void *)) \
  X(cuMemFreeHost, , 2000, (void *)) \
  X(cuPointerGetAttribute, , 4000, (void *, CUpointer_attribute, CUdeviceptr)) \
  X(cuPointerGetAttributes, , 7000, (unsigned, CUpointer_attribute *, void **, CUdeviceptr)) \
  X(cuMemcpyHtoDAsync, _v2, 3020, (CUdeviceptr, const void *, size_t, CUstream)) \
  X(cuMemcpyDtoHAsync, _v2, 3020, (void *, CUdeviceptr, size_t, CUstream)) \
  X(cuMemcpyDtoDAsync, _v2, 3020, (CUdeviceptr, CUdeviceptr, size_t, CUstream)) \
  X(cuMemcpy3DAsync, _v2, 3020, (const CUDA_MEMCPY3D *, CUstream)) \
  X(cuArray3DCreate, _v2, 3020, (CUarray *, const CUDA_ARRAY3D_DESCRIPTOR *)) \
  X(cuArrayDestroy, , 2000, (CUarray)) \
  X(cuSurfObjectCreate, , 5000, (CUsurfObject *, const CUDA_RESOURCE_DESC *)) \
  X(cuSurfObjectDestroy, , 5000, (CUsurfObject)) \
  X(cuModuleLoadDataEx, , 2010, (CUmodule *, const void *, unsigned, CUjit_option *, void **)) \
  X(cuModuleGetFunction, , 2000, (CUfunction *, CUmodule, const char *)) \
  X(cuModuleUnload, , 2000, (CUmodule)) \
  X(cuFuncGetAttribute, , 2020, (int *, CUfunction_attribute, CUfunction)) \
  X(cuFuncSetAttribute, , 9000, (CUfunction, CUfunction_attribute, int)) \
  X(cuLaunchKernel, , 4000, (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, \
                             unsigned, unsigned, CUstream, void **, void **)) \
  X(cuStreamCreate, , 2000, (CUstream *, unsigned)) \
  X(cuStreamDestroy, _v2, 4000, (CUstream)) \
  X(cuStreamGetCtx, , 9020, (CUstream, CUcontext *)) \
  X(cuStreamIsCapturing, , 10000, (CUstream, CUstreamCaptureStatus *)) \
  X(cuStreamSynchronize, , 2000, (CUstream)) \
  X(cuStreamWaitEvent, , 3020, (CUstream, CUevent, unsigned)) \
  X(cuEventCreate, , 2000, (CUevent *, unsigned)) \
  X(cuEventDestroy, _v2, 4000, (CUevent)) \
  X(cuEventRecord, , 2000, (CUevent, CUstream)) \
  X(cuEventSynchronize, , 2000, (CUevent)) \
  X(cuGraphCreate, , 10000, (CUgraph *, unsigned)) \
  X(cuGraphAddKernelNode, , 10000, (CUgraphNode *, CUgraph, const CUgraphNode *, size_t, \
                                    const CUDA_KERNEL_NODE_PARAMS_v1 *)) \
  X(cuGraphInstantiateWithFlags, , 11040, (CUgraphExec *, CUgraph, unsigned long long)) \
  X(cuGraphExecKernelNodeSetParams, , 10010, (CUgraphExec, CUgraphNode, \
                                              const CUDA_KERNEL_NODE_PARAMS_v1 *)) \
  X(cuGraphLaunch, , 10000, (CUgraphExec, CUstream)) \
  X(cuGraphDestroy, , 10000, (CUgraph)) \
  X(cuGraphExecDestroy, , 10000, (CUgraphExec))

/* The newest version above. */
#define HX_CUDA_OLDEST_DRIVER 11040

#define HX_CUDA_CONSTANTS(X) \
  X(CUDA_SUCCESS, 0) \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(CUDA_ERROR_NOT_INITIALIZED, 3) \
  X(CUDA_ERROR_STUB_LIBRARY, 34) \
  X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46) \
  X(CUDA_ERROR_NO_DEVICE, 100) \
  X(CUDA_ERROR_INVALID_IMAGE, 200) \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209) \
  X(CUDA_ERROR_ECC_UNCORRECTABLE, 214) \
  X(CUDA_ERROR_INVALID_PTX, 218) \
  X(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221) \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222) \
  X(CUDA_ERROR_JIT_COMPILATION_DISABLED, 223) \
  X(CUDA_ERROR_CONTAINED, 226) \
  X(CUDA_ERROR_INVALID_SOURCE, 300) \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702) \
  X(CUDA_ERROR_ASSERT, 710) \
  X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714) \
  X(CUDA_ERROR_LAUNCH_FAILED, 719) \
  X(CUDA_ERROR_TENSOR_MEMORY_LEAK, 721) \
  X(CUDA_ERROR_SYSTEM_NOT_READY, 802) \
  X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803) \
  X(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804) \
  X(CUDA_ERROR_MPS_CLIENT_TERMINATED, 810) \
  X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906) \
  X(CUDA_ERROR_EXTERNAL_DEVICE, 911) \
  X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1) \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5) \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6) \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7) \
  X(CU_DEVICE_ATTRIBUTE_INTEGRATED, 18) \
  X(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_HEIGHT, 57) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
  X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
  X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
  X(CU_STREAM_NON_BLOCKING, 1) \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
  X(CU_STREAM_CAPTURE_STATUS_NONE, 0) \
  X(CU_AD_FORMAT_UNSIGNED_INT8, 1) \
  X(CU_AD_FORMAT_UNSIGNED_INT16, 2) \
  X(CU_AD_FORMAT_UNSIGNED_INT32, 3) \
  X(CUDA_ARRAY3D_SURFACE_LDST, 2) \
  X(CU_RESOURCE_TYPE_ARRAY, 0) \
  X(CU_MEMORYTYPE_HOST, 1) \
  X(CU_MEMORYTYPE_DEVICE, 2) \
  X(CU_MEMORYTYPE_ARRAY, 3) \
  X(CU_JIT_ERROR_LOG_BUFFER, 5) \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6) \
  X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0) \
  X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1) \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(CU_EVENT_DISABLE_TIMING, 2) \
  X(CU_MEMHOSTREGISTER_PORTABLE, 1) \
  X(CU_MEMHOSTREGISTER_READ_ONLY, 8) \
  X(CU_MEMHOSTALLOC_DEVICEMAP, 2)

#define HX_CUDA_ARRAY3D_DESCRIPTOR \
  struct { size_t Width, Height, Depth; unsigned Format, NumChannels, Flags; }
#define HX_CUDA_RESOURCE_DESC \
  struct { unsigned resType; union { struct { CUarray hArray; } array; int reserved[32]; } res; \
           unsigned flags; }
#define HX_CUDA_MEMCPY3D \
  struct { size_t srcXInBytes, srcY, srcZ, srcLOD; CUmemorytype srcMemoryType; const void *srcHost; \
           CUdeviceptr srcDevice; CUarray srcArray; void *reserved0; size_t srcPitch, srcHeight; \
           size_t dstXInBytes, dstY, dstZ, dstLOD; CUmemorytype dstMemoryType; void *dstHost; \
           CUdeviceptr dstDevice; CUarray dstArray; void *reserved1; size_t dstPitch, dstHeight; \
           size_t WidthInBytes, Height, Depth; }
#define HX_CUDA_KERNEL_NODE_PARAMS_v1 \
  struct { CUfunction func; unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, \
           sharedMemBytes; void **kernelParams, **extra; }
/* clang-format on */

#endif
