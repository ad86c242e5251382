from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    # The simulator takes no CUBIN. Any other warning would mean that a test left its device.
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.filterwarnings("error::hexir.errors.HexirWarning"))
            item.add_marker(pytest.mark.filterwarnings("ignore:.*took none of the module's CUBINs"))
