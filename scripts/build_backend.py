"""The package's build backend: scikit-build-core, and then auditwheel, which gives the wheel the
manylinux tag that its binaries need."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename
from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403 - The other hooks are used as they are.


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with TemporaryDirectory() as folder:
        built = Path(folder, build.build_wheel(folder, config_settings, metadata_directory))
        wheel = _audited(built)
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, wheel_directory)
    return wheel.name


def _audited(built: Path) -> Path:
    """Gives `built` if no tag suits it, so that installing from source works on any machine."""
    folder = built.parent / "audited"
    # With no patcher, a library that manylinux does not promise is a failure, and is not bundled.
    repair = ["auditwheel", "repair", "--patcher=none", f"--wheel-dir={folder}", str(built)]
    if subprocess.run([sys.executable, "-m", *repair]).returncode == 0:
        (audited,) = folder.glob("*.whl")
        # Not every glibc has a tag of its own, and the next one is too new for this machine.
        if _installs_here(audited) or not _installs_here(built):
            return audited
    print(f"No manylinux tag suits {built.name}, so it is for this machine only", file=sys.stderr)
    return built


def _installs_here(wheel: Path) -> bool:
    *_, tags = parse_wheel_filename(wheel.name)
    return not tags.isdisjoint(sys_tags())
