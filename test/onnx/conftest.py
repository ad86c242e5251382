import pytest

import hexir


@pytest.fixture(params=["cpu", "cuda", "vulkan"])
def device(request):
    """Each device that is at hand. CUDA is the simulator."""
    if request.param == "cuda":
        request.getfixturevalue("cuda_sim")
    if not any(d.available and d.name.startswith(request.param) for d in hexir.devices()):
        pytest.skip(f"there is no {request.param} device")
    return request.param
