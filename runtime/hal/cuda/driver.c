#include "hal/cuda/memory.h"
#include "hal/cuda/program.h"
#include "hal/cuda/queue.h"

/* NOLINTNEXTLINE(misc-use-internal-linkage): device/devices.h declares it. */
const hx_driver hx_cuda_driver = {
    .name = "cuda",
    .count = hx_cuda_count,
    .open = hx_cuda_open,
    .describe = hx_cuda_describe,
    .close = hx_cuda_close,
    .allocate = hx_cuda_allocate,
    .wrap = hx_cuda_wrap,
    .release = hx_cuda_release,
    .rank = hx_cuda_rank,
    .load = hx_cuda_load,
    .find = hx_cuda_find,
    .unload = hx_cuda_unload,
    .open_queue = hx_cuda_open_queue,
    .set_stream = hx_cuda_set_stream,
    .close_queue = hx_cuda_close_queue,
    .upload = hx_cuda_upload,
    .download = hx_cuda_download,
    .copy = hx_cuda_copy,
    .launch = hx_cuda_launch,
    .wait = hx_cuda_wait,
    .take_fault = hx_cuda_take_fault,
    .record = hx_cuda_record,
    .replay = hx_cuda_replay,
    .discard = hx_cuda_discard,
};
