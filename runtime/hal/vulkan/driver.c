#include "hal/vulkan/memory.h"
#include "hal/vulkan/program.h"
#include "hal/vulkan/queue.h"

/* NOLINTNEXTLINE(misc-use-internal-linkage): device/devices.h declares it. */
const hx_driver hx_vulkan_driver = {
    .name = "vulkan",
    .count = hx_vulkan_count,
    .open = hx_vulkan_open,
    .describe = hx_vulkan_describe,
    .close = hx_vulkan_close,
    .allocate = hx_vulkan_allocate,
    .release = hx_vulkan_release,
    .rank = hx_vulkan_rank,
    .load = hx_vulkan_load,
    .find = hx_vulkan_find,
    .unload = hx_vulkan_unload,
    .open_queue = hx_vulkan_open_queue,
    .close_queue = hx_vulkan_close_queue,
    .upload = hx_vulkan_upload,
    .download = hx_vulkan_download,
    .copy = hx_vulkan_copy,
    .launch = hx_vulkan_launch,
    .wait = hx_vulkan_wait,
    .take_fault = hx_vulkan_take_fault,
    .record = hx_vulkan_record,
    .replay = hx_vulkan_replay,
    .discard = hx_vulkan_discard,
};
