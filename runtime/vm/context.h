/* The state of a run, shared by the parts of the VM. */
#ifndef HX_VM_CONTEXT_H
#define HX_VM_CONTEXT_H

#include "device/queues.h"
#include "vm/module.h"
#include "vm/session.h"

/* One DISPATCH, with its operands looked up. */
typedef struct {
  uint32_t word; /* Where it is in the bytecode. */
  uint32_t kernel;
  hx_binding *binding;
  const char *nodes; /* The source nodes that it computes. */
  hx_launch launch;
} hx_dispatch;

/* Lets a tool time or check each kernel. It takes the place of hx_dispatch_start. */
typedef hexir_status hx_observer(void *user, hexir_context *, const hx_dispatch *, hexir_error *);

/* One STREAM to a GPU. */
typedef struct {
  uint32_t word, weight;
  hx_span to;
  const void *from;
} hx_upload;

/* Likewise, in the place of hx_queues_stream. */
typedef hexir_status hx_upload_observer(void *user, hexir_context *, const hx_upload *,
                                        hexir_error *);

typedef struct {
  hx_memory borrowed;
  hx_span span;
  hx_memory *host_copy; /* Of an input that came on a GPU and is needed on the CPU. */
} hx_input;

typedef struct {
  hx_memory borrowed;
  bool is_set, is_ours; /* In this run: RESULT has run, and it allocated the memory. */
} hx_result;

struct hexir_context {
  hexir_module *module;
  const hx_file *file; /* As the context's function sees it. */
  const hx_plan_record *plan;
  hexir_session *own_session; /* For runs outside a session. It never commits, so it stays fresh. */
  hx_queues queues;
  int64_t *registers;
  hx_span *buffers;
  hx_memory **arenas;
  hx_input *inputs;
  hx_result *results;
  hx_span *argument_buffers; /* Room for the arguments of any kernel. */
  int64_t *argument_sizes;
  hx_memory *fallback_memory; /* Host copies of the buffers of a kernel that its GPU refused. */
  hx_vector held;             /* The user's buffers that queued work refers to. */
  uint32_t runs_in_flight;

  hexir_tensor *result_tensors; /* The arguments of the run in progress. */
  uint32_t flags;
  hexir_session *session;

  hx_stop stop;
  struct {
    uint32_t kernels;
    double flops;
  } backlog; /* What this run has given its GPUs since it last waited for them. */

  hexir_printer *printer;
  void *printer_user;
  hx_observer *observer;
  hx_upload_observer *upload_observer;
  void *observer_user; /* For both. */
};

hexir_status hx_interpret(hexir_context *context, hexir_error *error);

/* Queues a kernel. On the CPU it has run when this returns. */
hexir_status hx_dispatch_start(hexir_context *context, const hx_dispatch *dispatch,
                               hexir_error *error);

/* Called on a loop's back edge. Throttles the GPUs' queues, and fails if the run is to stop. */
hexir_status hx_context_next_iteration(hexir_context *context, hexir_error *error);

/* The device behind an arena's slot. */
hx_device *hx_arena_device(const hexir_context *context, uint32_t arena);

/* Keeps a user's buffer alive until the context is idle. */
hexir_status hx_context_hold(hexir_context *context, hx_memory *buffer, hexir_error *error);

/* Makes an arena at least this large; if it has to grow, what it held is lost. */
hexir_status hx_arena_reserve(hexir_context *context, uint32_t arena, hx_extent extent,
                              hexir_error *error);

/* The same for a buffer, which keeps what it held. */
hexir_status hx_arena_grow(hexir_context *context, uint32_t arena, size_t bytes,
                           hexir_error *error);

/* Replaces `*memory` once the device has finished with it. */
hexir_status hx_reallocate(hexir_context *context, hx_device *device, hx_extent extent,
                           hx_memory **memory, hexir_error *error);

/* Checks the inputs against the module's types, and sets the dimensions' registers from them. */
hexir_status hx_bind_inputs(hexir_context *context, const hexir_tensor *inputs, hexir_error *error);

/* INPUT: finds the input in host memory. */
hexir_status hx_input_on_host(hexir_context *context, uint32_t index, hx_span *span,
                              hexir_error *error);

/* UPLOAD_INPUT: copies the input to `span`, or points `span` at it if it is on that device. */
hexir_status hx_input_into(hexir_context *context, uint32_t index, hx_span *span,
                           hexir_error *error);

/* RESULT: gives the result this dtype and shape, and memory. `home` is where it is computed. */
hexir_status hx_place_result(hexir_context *context, uint32_t index, const hexir_tensor *type,
                             hx_device *home, hx_span *span, hexir_error *error);

hexir_status hx_check_results_set(const hexir_context *context, hexir_error *error);

/* Redirects a kernel that its GPU refused to the kernel's CPU code. Its buffers, which are the
 * context's `argument_buffers`, move to the host; the caller copies the outputs back afterwards. */
hexir_status hx_move_to_cpu(hexir_context *context, hx_dispatch *call, hexir_error *error);

#endif
