import subprocess
from pathlib import Path

HEADER = Path("/usr/include/vulkan/vulkan_core.h")
VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT:"
    "VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT",
}


def assert_valid(printed):
    """The layers write to standard output."""
    reports = [line for line in printed.splitlines() if "Validation " in line or "VUID" in line]
    assert not reports, "\n".join(reports[:3])


def disassemble(image):
    return subprocess.run(
        ["spirv-dis"], input=image.data, capture_output=True, check=True
    ).stdout.decode()
