#include "hal/cuda/launch.h"

#include "hal/cuda/memory.h"
#include "hal/cuda/program.h"
#include "hal/gpu/limits.h"

/* A launch as the driver takes it. It holds pointers to itself, so it must not move. */
typedef struct {
  CUDA_KERNEL_NODE_PARAMS_v1 node;
  uint64_t values[HX_CUDA_MAX_ARGUMENTS];
  void *arguments[HX_CUDA_MAX_ARGUMENTS];
} call;

static hexir_status spell_out(const hx_cuda_device *device, CUdeviceptr fault_flag,
                              const hx_launch *launch, call *spelled, hexir_error *error) {
  const hx_entry *entry = &launch->kernel->entry;
  HX_TRY(hx_limit_grid(&device->base, entry, launch->grid, device->max_grid, error));
  size_t count = 0;
  for (uint32_t i = 0; i < entry->buffer_count; i++)
    spelled->values[count++] = hx_cuda_argument(launch->buffers[i]);
  spelled->values[count++] = fault_flag;
  for (uint32_t i = 0; i < entry->size_count; i++)
    spelled->values[count++] = (uint64_t)launch->sizes[i];
  for (size_t i = 0; i < count; i++) spelled->arguments[i] = &spelled->values[i];

  spelled->node = (CUDA_KERNEL_NODE_PARAMS_v1){.func = launch->kernel->function,
                                               .gridDimX = (unsigned)launch->grid[0],
                                               .gridDimY = (unsigned)launch->grid[1],
                                               .gridDimZ = (unsigned)launch->grid[2],
                                               .blockDimX = entry->block[0],
                                               .blockDimY = entry->block[1],
                                               .blockDimZ = entry->block[2],
                                               .sharedMemBytes = (unsigned)entry->scratch_bytes,
                                               .kernelParams = spelled->arguments};
  return HEXIR_OK;
}

hexir_status hx_cuda_start_kernels(hx_cuda_stream *stream, CUdeviceptr fault_flag,
                                   const hx_launch *launches, size_t count, hexir_error *error) {
  call next;
  const CUDA_KERNEL_NODE_PARAMS_v1 *node = &next.node;
  for (size_t i = 0; i < count; i++) {
    HX_TRY(spell_out(stream->device, fault_flag, &launches[i], &next, error));
    HX_TRY(HX_CUDA_CALL(stream->device, error, cuLaunchKernel, node->func, node->gridDimX,
                        node->gridDimY, node->gridDimZ, node->blockDimX, node->blockDimY,
                        node->blockDimZ, node->sharedMemBytes, stream->handle, node->kernelParams,
                        NULL));
  }
  return HEXIR_OK;
}

/* Each kernel follows the one before it. */
static hexir_status add_nodes(hx_cuda_device *device, CUgraph graph, CUdeviceptr fault_flag,
                              const hx_launch *launches, size_t count, hexir_error *error) {
  call next;
  CUgraphNode last = NULL;
  for (size_t i = 0; i < count; i++) {
    CUgraphNode before = last;
    HX_TRY(spell_out(device, fault_flag, &launches[i], &next, error));
    HX_TRY(HX_CUDA_CALL(device, error, cuGraphAddKernelNode, &last, graph, before ? &before : NULL,
                        before ? 1 : 0, &next.node));
  }
  return HEXIR_OK;
}

hexir_status hx_cuda_build_graph(hx_cuda_device *device, CUdeviceptr fault_flag,
                                 const hx_launch *launches, size_t count, CUgraphExec *executable,
                                 hexir_error *error) {
  CUgraph graph = NULL;
  HX_TRY(HX_CUDA_CALL(device, error, cuGraphCreate, &graph, 0));
  hexir_status status = add_nodes(device, graph, fault_flag, launches, count, error);
  if (status == HEXIR_OK)
    status = HX_CUDA_CALL(device, error, cuGraphInstantiateWithFlags, executable, graph, 0);
  hx_cuda.cuGraphDestroy(graph);
  return status;
}
