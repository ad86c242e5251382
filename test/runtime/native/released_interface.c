/* hexir.h as it was released. This file only has to compile: add to it, and change nothing. */
#include <hexir.h>

#define SAME(a, b) _Static_assert((a) == (b), #a)
#define TYPE(name, type) SAME(__builtin_types_compatible_p(name, type), 1)
#define FIELD(owner, name, type, offset)      \
  TYPE(__typeof__(((owner *)0)->name), type); \
  SAME(offsetof(owner, name), offset)

TYPE(hexir_status, int32_t);
SAME(HEXIR_OK, 0);
SAME(HEXIR_BAD_ARGUMENT, 1);
SAME(HEXIR_BAD_MODULE, 2);
SAME(HEXIR_IO_ERROR, 3);
SAME(HEXIR_OUT_OF_MEMORY, 4);
SAME(HEXIR_UNAVAILABLE, 5);
SAME(HEXIR_DEVICE_ERROR, 6);
SAME(HEXIR_RUN_ERROR, 7);
SAME(HEXIR_CANCELLED, 8);

TYPE(hexir_dtype, int32_t);
SAME(HEXIR_BOOL, 0);
SAME(HEXIR_I8, 1);
SAME(HEXIR_I16, 2);
SAME(HEXIR_I32, 3);
SAME(HEXIR_I64, 4);
SAME(HEXIR_U8, 5);
SAME(HEXIR_U16, 6);
SAME(HEXIR_U32, 7);
SAME(HEXIR_U64, 8);
SAME(HEXIR_F16, 9);
SAME(HEXIR_BF16, 10);
SAME(HEXIR_F32, 11);
SAME(HEXIR_F64, 12);

TYPE(hexir_storage, int32_t);
SAME(HEXIR_STORAGE_BUFFER, 0);
SAME(HEXIR_STORAGE_TEXTURE2D, 1);

TYPE(hexir_stream, uintptr_t);
SAME(HEXIR_STREAM_LEGACY, 1);
SAME(HEXIR_STREAM_PER_THREAD, 2);
SAME(HEXIR_STREAM_DEFAULT, UINTPTR_MAX);

SAME(HEXIR_RUN_KEEP_ON_DEVICE, 1);
SAME(HEXIR_RUN_NO_WAIT, 2);
SAME(HEXIR_MAX_RANK, 16);

SAME(sizeof(hexir_error), 512);
FIELD(hexir_error, message, char[512], 0);

SAME(sizeof(hexir_device_info), 944);
FIELD(hexir_device_info, name, char[16], 0);
FIELD(hexir_device_info, model, char[128], 16);
FIELD(hexir_device_info, type, char[16], 144);
FIELD(hexir_device_info, chip, char[32], 160);
FIELD(hexir_device_info, features, char[64], 192);
FIELD(hexir_device_info, problem, char[512], 256);
FIELD(hexir_device_info, total_bytes, uint64_t, 768);
FIELD(hexir_device_info, free_bytes, uint64_t, 776);
FIELD(hexir_device_info, max_buffer_bytes, uint64_t, 784);
FIELD(hexir_device_info, max_threads, uint32_t, 792);
FIELD(hexir_device_info, max_shared_bytes, uint32_t, 796);
FIELD(hexir_device_info, max_grid, uint32_t[3], 800);
FIELD(hexir_device_info, max_texture_size, uint32_t, 812);

SAME(sizeof(hexir_tensor), 152);
FIELD(hexir_tensor, data, void *, 0);
FIELD(hexir_tensor, buffer, hexir_buffer *, 8);
FIELD(hexir_tensor, dtype, hexir_dtype, 16);
FIELD(hexir_tensor, rank, uint32_t, 20);
FIELD(hexir_tensor, shape, int64_t[16], 24);

SAME(sizeof(hexir_load_options), 64);
FIELD(hexir_load_options, device, const char *, 0);
FIELD(hexir_load_options, threads, uint32_t, 8);

SAME(sizeof(hexir_port), 304);
FIELD(hexir_port, name, const char *, 0);
FIELD(hexir_port, dtype, hexir_dtype, 8);
FIELD(hexir_port, rank, uint32_t, 12);
FIELD(hexir_port, shape, int64_t[16], 16);
FIELD(hexir_port, dimensions, const char *[16], 144);

TYPE(hexir_printer, void(void *, const char *, size_t));
TYPE(hexir_poll, void(void *));

const char *hexir_version(void);
size_t hexir_list_devices(hexir_device_info *, size_t);

hexir_status hexir_tensor_allocate(hexir_tensor *, const char *, hexir_storage, hexir_error *);
hexir_status hexir_tensor_wrap(hexir_tensor *, const char *, uint64_t, hexir_error *);
hexir_status hexir_tensor_copy(const hexir_tensor *, const hexir_tensor *, hexir_error *);
const char *hexir_tensor_device(const hexir_tensor *);
uint64_t hexir_tensor_address(const hexir_tensor *);
void hexir_tensor_release(hexir_tensor *);

hexir_status hexir_module_load(const char *, const hexir_load_options *, hexir_module **,
                               hexir_error *);
hexir_status hexir_module_load_bytes(const void *, size_t, const hexir_load_options *,
                                     hexir_module **, hexir_error *);
void hexir_module_free(hexir_module *);
const void *hexir_module_bytes(const hexir_module *, size_t *);
const char *hexir_module_notice(const hexir_module *, size_t);
const char *hexir_module_plan(const hexir_module *);
bool hexir_module_input(const hexir_module *, size_t, hexir_port *);
bool hexir_module_result(const hexir_module *, size_t, hexir_port *);

hexir_status hexir_context_create(hexir_module *, hexir_context **, hexir_error *);
void hexir_context_free(hexir_context *);
hexir_status hexir_context_set_stream(hexir_context *, hexir_stream, hexir_error *);
void hexir_context_set_printer(hexir_context *, hexir_printer *, void *);
hexir_status hexir_run(hexir_context *, const hexir_tensor *, size_t, hexir_tensor *, size_t,
                       uint32_t, hexir_error *);
hexir_status hexir_wait(hexir_context *, hexir_error *);
void hexir_cancel(hexir_context *);
void hexir_context_set_poll(hexir_context *, hexir_poll *, void *, uint32_t);

const void *hexir_module_metadata(const hexir_module *, const char *, size_t *);
const char *hexir_module_entry(const hexir_module *, size_t);
bool hexir_entry_input(const hexir_module *, size_t, size_t, hexir_port *);
bool hexir_entry_result(const hexir_module *, size_t, size_t, hexir_port *);
hexir_status hexir_entry_context_create(hexir_module *, size_t, hexir_context **, hexir_error *);

hexir_status hexir_session_create(hexir_module *, hexir_session **, hexir_error *);
void hexir_session_free(hexir_session *);
hexir_status hexir_session_run(hexir_session *, hexir_context *, const hexir_tensor *, size_t,
                               hexir_tensor *, size_t, uint32_t, hexir_error *);
int64_t hexir_session_length(const hexir_session *);
int64_t hexir_module_capacity(const hexir_module *);
hexir_status hexir_session_rewind(hexir_session *, int64_t, hexir_error *);
void hexir_session_reset(hexir_session *);
uint64_t hexir_session_seed(const hexir_session *);
void hexir_session_set_seed(hexir_session *, uint64_t);
