/* The hardware abstraction layer: all that the VM knows of a device.
 *
 * A driver's device, memory and queue structs start with the ones below. Devices, memory and
 * kernels are shared between threads; a queue is used by one thread at a time. Drivers are never
 * given an empty allocation, copy or grid, nor a NULL `error`. */
#ifndef HX_HAL_HAL_H
#define HX_HAL_HAL_H

#include "base/error.h"
#include "base/stop.h"
#include "base/vector.h"

typedef struct hx_driver hx_driver;
typedef struct hx_program hx_program;     /* A loaded image. Each driver has its own kind. */
typedef struct hx_kernel hx_kernel;       /* An entry point; it lives as long as its program. */
typedef struct hx_recording hx_recording; /* A CUDA graph, a Vulkan command buffer. */

/* Opened at most once in a process, and closed after all that was made from it is gone. */
typedef struct {
  const hx_driver *driver; /* The caller of `open` sets these three. */
  int index;
  char name[16];
  uint64_t largest_allocation; /* In bytes; 0 if only its memory limits that. */
} hx_device;

/* A buffer, or a texture if `width` is not 0. A texture's texels are four `dtype`s each. */
typedef struct {
  size_t bytes;
  uint32_t width, height;
  hexir_dtype dtype;
} hx_extent;

typedef struct hexir_buffer {
  uint64_t address; /* The driver sets only this: a pointer, a CUdeviceptr, or 0 for none. */
  hx_device *device;
  hx_extent extent;
  uint32_t used_width;  /* A texture's tensor lies in its top left corner, in rows this wide. */
  uint64_t serial;      /* Names it in recordings, since the struct's own address may be reused. */
  _Atomic size_t users; /* Of a user's tensor: the user, and each context at work on it. */
  /* The stream on which another library may still be using it: 0 if there is none, and
   * HEXIR_STREAM_DEFAULT if it could be any. */
  _Atomic hexir_stream lent_to;
  bool is_reusable;
} hx_memory;

/* Part of a buffer, starting at a multiple of 256 on a GPU, or the tensor in a texture. A kernel's
 * argument may be empty, and then `memory` may be NULL. */
typedef struct {
  hx_memory *memory;
  size_t offset, size;
} hx_span;

typedef enum { HX_IMAGE_ELF, HX_IMAGE_CUBIN, HX_IMAGE_PTX, HX_IMAGE_SPIRV } hx_image_format;

/* Compiled code. It is 64-byte aligned, a NUL follows it, and it outlives its program. */
typedef struct {
  hx_image_format format;
  const char *target; /* "x86-64-v3", "sm_86", "vulkan1.1". */
  const uint8_t *bytes;
  size_t size;
} hx_image;

/* A kernel in an image. Its arguments are its buffers, the queue's fault flag, then its sizes. */
typedef struct {
  const char *symbol;    /* It outlives the kernel. */
  uint32_t buffer_count; /* The inputs, then the one output. */
  uint32_t size_count;
  uint32_t block[3];
  uint64_t scratch_bytes; /* Per CPU thread, or the dynamic shared memory of a GPU block. */
} hx_entry;

typedef struct {
  const hx_kernel *kernel;
  const hx_span *buffers;
  const int64_t *sizes;
  int64_t grid[3]; /* Not yet checked against the device's limits. */
  int64_t flops;   /* The compiler's estimate. */
  hx_stop *stop;   /* A driver that can leave a kernel half done then gives HEXIR_CANCELLED. */
} hx_launch;

/* Work on a queue runs in order, each piece seeing all that the earlier ones wrote. The caller of
 * `open_queue` sets all of this, and a driver reads only the first three. */
typedef struct {
  hx_device *device;
  uint32_t threads;                          /* Of the CPU. */
  bool is_second;                            /* It only streams weights, beside the first. */
  bool is_busy, has_downloads, has_launched; /* Since the last wait that covers each. */
  hx_vector launches, buffers, sizes;        /* The batch of launches that is not yet submitted. */
  hx_vector key;                             /* Its arguments, unless recordings can be updated. */
  hx_vector history;                         /* See device/history.h. */
  size_t batches_submitted;                  /* In this run. */
  size_t result_bytes, most_result_bytes; /* Allocated since it was last finished, and at most. */
} hx_queue;

typedef enum {
  HX_WAIT_DOWNLOADS, /* Up to the last download; waiting for more is correct too. */
  HX_WAIT_ALL,
} hx_wait;

struct hx_driver {
  const char *name;
  bool is_cpu;

  /* Loads the vendor's library on first use. Device 0 is the one to prefer. */
  hexir_status (*count)(int *count, hexir_error *);
  hexir_status (*open)(int index, hx_device **, hexir_error *);
  /* Fills a zeroed `info`, but for its name and problem. Fails if the device is now unusable. */
  hexir_status (*describe)(hx_device *, hexir_device_info *info, hexir_error *);
  void (*close)(hx_device *);

  /* Sets only `address`. Memory is released only when no queue still uses it. */
  hexir_status (*allocate)(hx_device *, hx_extent, hx_memory **, hexir_error *);
  /* Optional: adopts the user's memory, which `release` then leaves alone. */
  hexir_status (*wrap)(hx_device *, uint64_t address, size_t bytes, hx_memory **, hexir_error *);
  void (*release)(hx_memory *);
  /* Optional: makes memory that was lent safe to write on the queue or, with NULL, anywhere. */
  hexir_status (*reclaim)(hx_memory *, hx_queue *, hexir_error *);

  /* Optional, both or neither: lets `upload_lasting` read these read-only pages of the host with no
   * staging. It may decline. `unpin` takes the same address. */
  bool (*pin)(hx_device *, const void *pages, size_t bytes);
  void (*unpin)(hx_device *, const void *pages);

  /* Images are tried from the highest rank down, for as long as `load` says HEXIR_UNAVAILABLE.
   * Rank 0 means that the device cannot run it. If PTX is taken over a CUBIN, the user is told. */
  int (*rank)(hx_device *, const hx_image *);
  hexir_status (*load)(hx_device *, const hx_image *, hx_program **, hexir_error *);
  hexir_status (*find)(hx_program *, const hx_entry *, hx_kernel **, hexir_error *);
  void (*unload)(hx_program *);

  /* A new queue is on HEXIR_STREAM_DEFAULT, and has a fault flag of its own that is clear. */
  hexir_status (*open_queue)(hx_device *, hx_queue **, hexir_error *);
  /* Optional. The queue is idle. */
  hexir_status (*set_stream)(hx_queue *, hexir_stream, hexir_error *);
  void (*close_queue)(hx_queue *);
  /* GPUs only. `detach` lets a new queue run beside the device's others, as far as it can. `follow`
   * makes its later work wait, on the GPU, for all that `earlier` has been given so far. */
  hexir_status (*detach)(hx_queue *, hexir_error *);
  hexir_status (*follow)(hx_queue *, hx_queue *earlier, hexir_error *);

  /* `from` may be overwritten as soon as this returns. */
  hexir_status (*upload)(hx_queue *, hx_span to, const void *from, hexir_error *);
  /* Optional: the same, where `from` stays as it is until the queue is idle. */
  hexir_status (*upload_lasting)(hx_queue *, hx_span to, const void *from, hexir_error *);
  /* `to` is filled by the end of the next `wait`, and never written after it, even if it fails. */
  hexir_status (*download)(hx_queue *, void *to, hx_span from, hexir_error *);
  /* Within the device. Between two devices the VM downloads, waits and uploads. */
  hexir_status (*copy)(hx_queue *, hx_span to, hx_span from, hexir_error *);
  /* Starts a batch of kernels, so that they overlap with what the host does next. */
  hexir_status (*launch)(hx_queue *, const hx_launch *launches, size_t count, hexir_error *);
  hexir_status (*wait)(hx_queue *, hx_wait, hexir_error *);
  /* Reads and clears the fault flag. The queue is idle. */
  hexir_status (*take_fault)(hx_queue *, bool *faulted, hexir_error *);

  /* Optional, all three or none. The VM records, without running it, a batch of launches that it
   * has seen twice with the same arguments, and replays it for as long as they stay the same. A
   * driver declines by giving NULL. A replay may be queued while the last is pending. It discards a
   * recording only on an idle queue, but perhaps after the memory that it names is gone. */
  hexir_status (*record)(hx_queue *, const hx_launch *launches, size_t count, hx_recording **,
                         hexir_error *);
  hexir_status (*replay)(hx_queue *, hx_recording *, hexir_error *);
  void (*discard)(hx_queue *, hx_recording *);
  /* Optional. With it, only a batch's kernels need stay the same: before each later replay, this
   * gives the recording its grids, buffers and sizes. Pending replays keep their own. */
  hexir_status (*update)(hx_queue *, hx_recording *, const hx_launch *launches, hexir_error *);
};

#endif
