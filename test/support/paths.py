import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HEXIR_BUILD_DIR") or CHECKOUT / "build").resolve()
