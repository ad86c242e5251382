/* MLIR's mgpu functions over the CUDA driver, so that a test can run what -emit=llvm prints. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void **, int);
int cuDevicePrimaryCtxRelease_v2(int);
int cuCtxSetCurrent(void *);
int cuModuleLoadData(void **, const void *);
int cuModuleUnload(void *);
int cuModuleGetFunction(void **, void *, const char *);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void *, void **, void **);
int cuStreamCreate(void **, unsigned);
int cuStreamSynchronize(void *);
int cuStreamDestroy_v2(void *);
int cuMemAlloc_v2(void **, size_t);
int cuMemFree_v2(void *);
int cuMemcpyAsync(void *, const void *, size_t, void *);

#define CHECK(call)                          \
  do {                                       \
    if ((call) != 0) {                       \
      fprintf(stderr, "%s failed\n", #call); \
      exit(3);                               \
    }                                        \
  } while (0)

void *mgpuModuleLoad(const void *image, size_t size) {
  void *context = NULL, *module = NULL;
  (void)size;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuModuleLoadData(&module, image));
  return module;
}

void mgpuModuleUnload(void *module) {
  CHECK(cuModuleUnload(module));
  CHECK(cuDevicePrimaryCtxRelease_v2(0));
}

void *mgpuModuleGetFunction(void *module, const char *name) {
  void *function = NULL;
  CHECK(cuModuleGetFunction(&function, module, name));
  return function;
}

void mgpuLaunchKernel(void *function, intptr_t grid_x, intptr_t grid_y, intptr_t grid_z,
                      intptr_t block_x, intptr_t block_y, intptr_t block_z, int32_t shared_bytes,
                      void *stream, void **arguments, void **extra, size_t count) {
  (void)count;
  CHECK(cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                       stream, arguments, extra));
}

void *mgpuStreamCreate(void) {
  void *stream = NULL;
  CHECK(cuStreamCreate(&stream, 1));
  return stream;
}

void mgpuStreamSynchronize(void *stream) { CHECK(cuStreamSynchronize(stream)); }

void mgpuStreamDestroy(void *stream) { CHECK(cuStreamDestroy_v2(stream)); }

void *mgpuMemAlloc(uint64_t size, void *stream, uint8_t is_host_shared) {
  void *address = NULL;
  (void)stream, (void)is_host_shared;
  if (size) CHECK(cuMemAlloc_v2(&address, size));
  return address;
}

void mgpuMemFree(void *address, void *stream) {
  (void)stream;
  CHECK(cuMemFree_v2(address));
}

void mgpuMemcpy(void *to, const void *from, size_t size, void *stream) {
  CHECK(cuMemcpyAsync(to, from, size, stream));
}
