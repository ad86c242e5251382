from pathlib import Path

import pytest

import hexir


def pytest_collection_modifyitems(items):
    # The simulator takes no CUBIN. Any other warning would mean that a test left its device.
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.filterwarnings("error::hexir.errors.HexirWarning"))
            item.add_marker(pytest.mark.filterwarnings("ignore:.*took none of the module's CUBINs"))


@pytest.fixture(params=["cpu", "cuda", "vulkan"])
def device(request):
    """Each device that is at hand. CUDA is the simulator."""
    if request.param == "cuda":
        request.getfixturevalue("cuda_sim")
    if not any(d.available and d.name.startswith(request.param) for d in hexir.devices()):
        pytest.skip(f"there is no {request.param} device")
    return request.param
