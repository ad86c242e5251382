/* The Hexir runtime: loads a compiled .hxb module and runs it on the CPU, CUDA and Vulkan.
 *
 * The library never prints, aborts or exits. A function that can fail returns a status and, if
 * `error` is not NULL, explains itself there. A module holds machine code: trust it as you would
 * a shared library.
 *
 * Later versions only add: functions, values of the numbered types below, and uses for `reserved`
 * fields. No struct changes its size. So zero each struct that you fill, and take any status but
 * HEXIR_OK as a failure. */
#ifndef HEXIR_H
#define HEXIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HEXIR_API __attribute__((visibility("default")))

/* Such as "0.1.0". */
HEXIR_API const char *hexir_version(void);

/* ---- Errors ---- */

typedef int32_t hexir_status;
enum {
  HEXIR_OK = 0,
  HEXIR_BAD_ARGUMENT = 1, /* A wrong input, option or device name. */
  HEXIR_BAD_MODULE = 2,   /* Not a module, damaged, or of a newer format. */
  HEXIR_IO_ERROR = 3,
  HEXIR_OUT_OF_MEMORY = 4,
  HEXIR_UNAVAILABLE = 5,  /* No such driver or device, or it cannot run this code. */
  HEXIR_DEVICE_ERROR = 6, /* A driver call failed. */
  HEXIR_RUN_ERROR = 7,    /* The program refused its data: an index out of range, say. */
  HEXIR_CANCELLED = 8,    /* By hexir_cancel. */
};

typedef struct {
  char message[512];
} hexir_error;

/* ---- Devices ---- */

typedef struct {
  char name[16];     /* "cpu", "cuda:0"; or "cuda" for a driver that offers no device. */
  char model[128];   /* What its maker calls it. */
  char type[16];     /* "cpu", "discrete", "integrated" or "virtual". */
  char chip[32];     /* "x86-64-v3", "sm_86", "vulkan1.3". */
  char features[64]; /* The optional types that it computes with: "f16 f64 i64". */
  char problem[512]; /* Why it cannot be used; empty if it can. */
  uint64_t total_bytes;
  uint64_t free_bytes;
  uint64_t max_buffer_bytes;
  uint32_t max_threads; /* In a block; on the CPU, the threads that a module uses by default. */
  uint32_t max_shared_bytes;
  uint32_t max_grid[3];
  uint32_t max_texture_size;
  uint64_t reserved[16];
} hexir_device_info;

/* Describes up to `capacity` devices and returns how many there are. Loads every driver. */
HEXIR_API size_t hexir_list_devices(hexir_device_info *devices, size_t capacity);

/* A CUDA stream: a CUstream or cudaStream_t cast to this type, or one of these. */
typedef uintptr_t hexir_stream;
#define HEXIR_STREAM_LEGACY ((hexir_stream)1) /* So is 0. */
#define HEXIR_STREAM_PER_THREAD ((hexir_stream)2)
/* The legacy stream, unless HEXIR_CUDA_PER_THREAD_DEFAULT_STREAM is set. */
#define HEXIR_STREAM_DEFAULT ((hexir_stream)UINTPTR_MAX)

/* ---- Tensors ---- */

typedef int32_t hexir_dtype;
enum {
  HEXIR_BOOL = 0, /* One byte, 0 or 1. */
  HEXIR_I8 = 1,
  HEXIR_I16 = 2,
  HEXIR_I32 = 3,
  HEXIR_I64 = 4,
  HEXIR_U8 = 5,
  HEXIR_U16 = 6,
  HEXIR_U32 = 7,
  HEXIR_U64 = 8,
  HEXIR_F16 = 9,
  HEXIR_BF16 = 10,
  HEXIR_F32 = 11,
  HEXIR_F64 = 12,
};

#define HEXIR_MAX_RANK 16

typedef struct hexir_buffer hexir_buffer;

/* Dense and row-major. To describe your own host memory, set `data` and leave `buffer` NULL. */
typedef struct {
  void *data;           /* Host memory, aligned for its elements; NULL for a tensor on a GPU. */
  hexir_buffer *buffer; /* Set by the library on a tensor that you must release. */
  hexir_dtype dtype;
  uint32_t rank;
  int64_t shape[HEXIR_MAX_RANK];
} hexir_tensor;

typedef int32_t hexir_storage;
enum {
  HEXIR_STORAGE_BUFFER = 0,
  HEXIR_STORAGE_TEXTURE2D = 1, /* [height..., width, 4]: texels of four channels. */
};

/* Gives a tensor whose dtype and shape are set uninitialised memory on "cpu", "cuda:1" etc. */
HEXIR_API hexir_status hexir_tensor_allocate(hexir_tensor *tensor, const char *device,
                                             hexir_storage storage, hexir_error *error);

/* Like allocate, for device memory that stays yours, such as a CUdeviceptr. */
HEXIR_API hexir_status hexir_tensor_wrap(hexir_tensor *tensor, const char *device, uint64_t address,
                                         hexir_error *error);

/* Copies between tensors of one dtype and shape, wherever they are, and waits for the copy. */
HEXIR_API hexir_status hexir_tensor_copy(const hexir_tensor *to, const hexir_tensor *from,
                                         hexir_error *error);

/* The name of the tensor's device, valid as long as the tensor. */
HEXIR_API const char *hexir_tensor_device(const hexir_tensor *tensor);

/* Where the tensor starts in its device's memory; 0 on a device that has no addresses. */
HEXIR_API uint64_t hexir_tensor_address(const hexir_tensor *tensor);

/* Gives back what the library set aside for the tensor, if anything, and zeroes the struct. */
HEXIR_API void hexir_tensor_release(hexir_tensor *tensor);

/* ---- Modules: immutable, and shared freely between threads ---- */

typedef struct hexir_module hexir_module;

typedef struct {
  /* NULL or "auto": as placed, with the CPU standing in for a device that cannot be used.
   * "cuda[:N]" or "vulkan[:N]": that device is required. "cpu": no driver is loaded. */
  const char *device;
  uint32_t threads;      /* 0: as many as affinity and cgroup limits allow. */
  uint32_t reserved[13]; /* Must be zero. */
} hexir_load_options;

/* Maps and verifies a file, then loads its kernels and weights. `options` may be NULL. While the
 * module lives, the file may be deleted or have another renamed over it. If it is overwritten
 * in place, later runs give the old results or HEXIR_BAD_MODULE; a run in progress may crash. */
HEXIR_API hexir_status hexir_module_load(const char *path, const hexir_load_options *options,
                                         hexir_module **module, hexir_error *error);

/* The same from memory, which is copied. */
HEXIR_API hexir_status hexir_module_load_bytes(const void *bytes, size_t size,
                                               const hexir_load_options *options,
                                               hexir_module **module, hexir_error *error);

/* The module lives on until its contexts and sessions are freed too. Tensors need neither. As with
 * the other functions that free or release, NULL is fine. */
HEXIR_API void hexir_module_free(hexir_module *module);

/* The contents of the module's file, valid as long as the module and until the file is overwritten.
 * After that this gives NULL, and a size of 0. */
HEXIR_API const void *hexir_module_bytes(const hexir_module *module, size_t *size);

/* What to tell the user about the load, such as a fallback to the CPU. NULL past the last. */
HEXIR_API const char *hexir_module_notice(const hexir_module *module, size_t index);

/* Which of the file's memory plans was chosen, such as "cuda=2GiB"; NULL if it has only one. */
HEXIR_API const char *hexir_module_plan(const hexir_module *module);

/* What the compiler stored under a key, such as a tokenizer; NULL if nothing. It is valid as long
 * as hexir_module_bytes is. */
HEXIR_API const void *hexir_module_metadata(const hexir_module *module, const char *key,
                                            size_t *size);

/* The name of an entry, which is "main" unless the module was given others. NULL past the last. */
HEXIR_API const char *hexir_module_entry(const hexir_module *module, size_t entry);

/* An input or a result. The strings live as long as the module. */
typedef struct {
  const char *name;
  hexir_dtype dtype;
  uint32_t rank;
  int64_t shape[HEXIR_MAX_RANK];          /* -1 where the size is known only at run time. */
  const char *dimensions[HEXIR_MAX_RANK]; /* The name or formula of such a size, else NULL. */
  uint64_t reserved[4];
} hexir_port;

/* These return false past the last one. The first two describe entry 0. */
HEXIR_API bool hexir_module_input(const hexir_module *module, size_t index, hexir_port *port);
HEXIR_API bool hexir_module_result(const hexir_module *module, size_t index, hexir_port *port);
HEXIR_API bool hexir_entry_input(const hexir_module *module, size_t entry, size_t index,
                                 hexir_port *port);
HEXIR_API bool hexir_entry_result(const hexir_module *module, size_t entry, size_t index,
                                  hexir_port *port);

/* ---- Contexts: the working memory of one run at a time ---- */

typedef struct hexir_context hexir_context;

/* A context runs one entry: the first, or the one given. */
HEXIR_API hexir_status hexir_context_create(hexir_module *module, hexir_context **context,
                                            hexir_error *error);
HEXIR_API hexir_status hexir_entry_context_create(hexir_module *module, size_t entry,
                                                  hexir_context **context, hexir_error *error);
HEXIR_API void hexir_context_free(hexir_context *context);

/* Orders later runs on this stream, on the first CUDA device that the module uses, if any. */
HEXIR_API hexir_status hexir_context_set_stream(hexir_context *context, hexir_stream stream,
                                                hexir_error *error);

/* Receives the text of the program's `hexir.print` ops, which is otherwise dropped. The text comes
 * in pieces, with no NUL after them, on the thread that called hexir_run. */
typedef void hexir_printer(void *user, const char *text, size_t size);
HEXIR_API void hexir_context_set_printer(hexir_context *context, hexir_printer *printer,
                                         void *user);

enum {
  /* A result stays on the device that computed it, and can be an input of the next run. */
  HEXIR_RUN_KEEP_ON_DEVICE = 1,
  /* Return once the work is queued. Until hexir_wait, the results are good only as inputs of this
   * context and, on a CUDA device, for work on its stream. */
  HEXIR_RUN_NO_WAIT = 2,
};

/* Runs the module on inputs given in its own order, which may be on any device. A module that has
 * state starts from fresh state each time.
 *
 * A result that is all zeroes gets memory from the library; release it when you are done. One that
 * has memory already, which must not overlap an input, is written in place if it is large enough.
 * Either way the run sets its shape. After a failure there is nothing to release. */
HEXIR_API hexir_status hexir_run(hexir_context *context, const hexir_tensor *inputs,
                                 size_t input_count, hexir_tensor *results, size_t result_count,
                                 uint32_t flags, hexir_error *error);

/* Waits for the runs started with HEXIR_RUN_NO_WAIT, and reports how they ended. */
HEXIR_API hexir_status hexir_wait(hexir_context *context, hexir_error *error);

/* Asks the context's run to stop, and returns at once. Any thread or signal handler may call it
 * while the context lives. The hexir_run or hexir_wait in progress, or else the next one, returns
 * HEXIR_CANCELLED; after that the context runs as before. Work that a GPU was given ends first. */
HEXIR_API void hexir_cancel(hexir_context *context);

/* Has a run call `poll` about every `milliseconds`, on the thread that called hexir_run, so that it
 * can cancel with no second thread. It may do nothing else with this context. NULL is no poll. */
typedef void hexir_poll(void *user);
HEXIR_API void hexir_context_set_poll(hexir_context *context, hexir_poll *poll, void *user,
                                      uint32_t milliseconds);

/* ---- Sessions: the state that lasts from run to run, such as a decoder's keys and values ---- */

typedef struct hexir_session hexir_session;

/* State starts empty if it grows, and else as zeros. Its memory is taken by the first run that uses
 * it. One thread at a time may use a session, with any context of its module. */
HEXIR_API hexir_status hexir_session_create(hexir_module *module, hexir_session **session,
                                            hexir_error *error);
HEXIR_API void hexir_session_free(hexir_session *session);

/* hexir_run on the session's state, which changes only if this succeeds. A run that would pass the
 * capacity gives HEXIR_RUN_ERROR. HEXIR_RUN_NO_WAIT is refused. */
HEXIR_API hexir_status hexir_session_run(hexir_session *session, hexir_context *context,
                                         const hexir_tensor *inputs, size_t input_count,
                                         hexir_tensor *results, size_t result_count, uint32_t flags,
                                         hexir_error *error);

/* The places that are filled, and that there is room for, in the longest state that grows. */
HEXIR_API int64_t hexir_session_length(const hexir_session *session);
HEXIR_API int64_t hexir_module_capacity(const hexir_module *module);

/* Keeps the first `length` places of each state that grows. Other state stays as it is. */
HEXIR_API hexir_status hexir_session_rewind(hexir_session *session, int64_t length,
                                            hexir_error *error);

/* Makes the session as it was when new, but keeps its memory and its seed. */
HEXIR_API void hexir_session_reset(hexir_session *session);

/* Random operators draw by the seed, and by how many runs have succeeded since it was set or the
 * session was reset. Each new session has another seed. hexir_run draws new numbers each time. */
HEXIR_API uint64_t hexir_session_seed(const hexir_session *session);
HEXIR_API void hexir_session_set_seed(hexir_session *session, uint64_t seed);

#ifdef __cplusplus
}
#endif

#endif
