"""What several folders of tests share. conftest.py makes its fixtures known to all."""
