#include "hal/cuda/launch.h"

#include "hal/cuda/memory.h"
#include "hal/cuda/program.h"
#include "hal/gpu/limits.h"

/* All that varies between launches of a kernel. */
typedef struct {
  size_t argument_count;
  int64_t grid[3];
  uint64_t arguments[HX_CUDA_MAX_ARGUMENTS];
} call;

/* A launch as the driver takes it. It points into itself and into its call. */
typedef struct {
  CUDA_KERNEL_NODE_PARAMS_v1 node;
  void *arguments[HX_CUDA_MAX_ARGUMENTS];
} parameters;

static size_t bytes_used(const call *made) {
  return offsetof(call, arguments) + made->argument_count * sizeof *made->arguments;
}

static void spell_out(const hx_launch *launch, CUdeviceptr fault_flag, call *made) {
  const hx_entry *entry = &launch->kernel->entry;
  size_t count = 0;
  for (uint32_t i = 0; i < entry->buffer_count; i++)
    made->arguments[count++] = hx_cuda_argument(launch->buffers[i]);
  made->arguments[count++] = fault_flag;
  for (uint32_t i = 0; i < entry->size_count; i++)
    made->arguments[count++] = (uint64_t)launch->sizes[i];
  made->argument_count = count;
  memcpy(made->grid, launch->grid, sizeof made->grid);
}

static hexir_status point_at(const hx_cuda_device *device, const hx_kernel *kernel, call *made,
                             parameters *given, hexir_error *error) {
  const hx_entry *entry = &kernel->entry;
  HX_TRY(hx_limit_grid(&device->base, entry, made->grid, device->max_grid, error));
  for (size_t i = 0; i < made->argument_count; i++) given->arguments[i] = &made->arguments[i];
  given->node = (CUDA_KERNEL_NODE_PARAMS_v1){.func = kernel->function,
                                             .gridDimX = (unsigned)made->grid[0],
                                             .gridDimY = (unsigned)made->grid[1],
                                             .gridDimZ = (unsigned)made->grid[2],
                                             .blockDimX = entry->block[0],
                                             .blockDimY = entry->block[1],
                                             .blockDimZ = entry->block[2],
                                             .sharedMemBytes = (unsigned)entry->scratch_bytes,
                                             .kernelParams = given->arguments};
  return HEXIR_OK;
}

hexir_status hx_cuda_launch(hx_cuda_stream *stream, CUdeviceptr fault_flag,
                            const hx_launch *launches, size_t count, hexir_error *error) {
  call next;
  parameters given;
  const CUDA_KERNEL_NODE_PARAMS_v1 *node = &given.node;
  for (size_t i = 0; i < count; i++) {
    spell_out(&launches[i], fault_flag, &next);
    HX_TRY(point_at(stream->device, launches[i].kernel, &next, &given, error));
    HX_TRY(HX_CUDA_CALL(stream->device, error, cuLaunchKernel, node->func, node->gridDimX,
                        node->gridDimY, node->gridDimZ, node->blockDimX, node->blockDimY,
                        node->blockDimZ, node->sharedMemBytes, stream->handle, node->kernelParams,
                        NULL));
  }
  return HEXIR_OK;
}

struct hx_recording {
  hx_cuda_device *device;
  CUdeviceptr fault_flag;
  CUgraph source; /* Its nodes name those of the executable graph, so it has to stay. */
  CUgraphExec executable;
  hx_vector calls; /* The used bytes of each node's call, as the executable graph has it. */
  size_t count;
  CUgraphNode nodes[];
};

/* Each kernel follows the one before it. */
static hexir_status add_node(hx_recording *graph, size_t index, const hx_launch *launch,
                             hexir_error *error) {
  call next;
  parameters given;
  spell_out(launch, graph->fault_flag, &next);
  HX_TRY(point_at(graph->device, launch->kernel, &next, &given, error));
  HX_TRY(hx_vector_append(&graph->calls, &next, bytes_used(&next), error));
  CUgraphNode *node = &graph->nodes[index];
  return HX_CUDA_CALL(graph->device, error, cuGraphAddKernelNode, node, graph->source,
                      index > 0 ? node - 1 : NULL, index > 0 ? 1 : 0, &given.node);
}

/* Node by node. Capturing a stream would make another thread's cudaDeviceSynchronize fail. */
static hexir_status build(hx_recording *graph, const hx_launch *launches, hexir_error *error) {
  CUgraph source = NULL;
  CUgraphExec executable = NULL;
  HX_TRY(HX_CUDA_CALL(graph->device, error, cuGraphCreate, &source, 0));
  graph->source = source;
  for (size_t i = 0; i < graph->count; i++) HX_TRY(add_node(graph, i, &launches[i], error));
  HX_TRY(HX_CUDA_CALL(graph->device, error, cuGraphInstantiateWithFlags, &executable, source, 0));
  graph->executable = executable;
  return HEXIR_OK;
}

hexir_status hx_cuda_graph_create(hx_cuda_device *device, CUdeviceptr fault_flag,
                                  const hx_launch *launches, size_t count, hx_recording **created,
                                  hexir_error *error) {
  hx_recording *graph = malloc(sizeof *graph + count * sizeof(CUgraphNode));
  if (!graph) return hx_out_of_memory(error);
  *graph = (hx_recording){.device = device, .fault_flag = fault_flag, .count = count};
  hexir_status status = build(graph, launches, error);
  if (status == HEXIR_OK)
    *created = graph;
  else
    hx_cuda_graph_destroy(graph, true);
  return status;
}

hexir_status hx_cuda_graph_update(hx_recording *graph, const hx_launch *launches,
                                  hexir_error *error) {
  call next;
  parameters given;
  uint8_t *last = graph->calls.data;
  for (size_t i = 0; i < graph->count; i++, last += bytes_used(&next)) {
    spell_out(&launches[i], graph->fault_flag, &next);
    if (memcmp(last, &next, bytes_used(&next)) == 0) continue;
    HX_TRY(point_at(graph->device, launches[i].kernel, &next, &given, error));
    memset(last, 0, bytes_used(&next)); /* After a failure, the node matches no call. */
    HX_TRY(HX_CUDA_CALL(graph->device, error, cuGraphExecKernelNodeSetParams, graph->executable,
                        graph->nodes[i], &given.node));
    memcpy(last, &next, bytes_used(&next));
  }
  return HEXIR_OK;
}

hexir_status hx_cuda_graph_launch(hx_recording *graph, CUstream stream, hexir_error *error) {
  return HX_CUDA_CALL(graph->device, error, cuGraphLaunch, graph->executable, stream);
}

void hx_cuda_graph_destroy(hx_recording *graph, bool has_context) {
  if (has_context && graph->executable) hx_cuda.cuGraphExecDestroy(graph->executable);
  if (has_context && graph->source) hx_cuda.cuGraphDestroy(graph->source);
  free(graph->calls.data);
  free(graph);
}
