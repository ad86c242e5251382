"""Builds a folder that checks and times Hexir on a GPU machine with no MLIR and no network.

`make gpu-check` runs this.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import click

import hexir

from conformance.gpu_check.modules import Modules

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]


def copy_sources(folder: Path) -> None:
    caches = shutil.ignore_patterns("__pycache__", "*.so")
    for tree in ("runtime", "hexir/host", "hexir/hxb", "conformance/gpu_check/bundle"):
        shutil.copytree(CHECKOUT / tree, folder / tree, ignore=caches)
    packages = HERE / "__init__.py", HERE.parent / "__init__.py"
    for path in (*CHECKOUT.glob("hexir/*.py"), *packages, CHECKOUT / "LICENSE"):
        shutil.copy(path, folder / path.relative_to(CHECKOUT))
    shutil.copy(HERE / "check.py", folder)


def apart(job: Callable[[], Any]) -> Any:
    """In a process of its own, so that one of LLVM's assertions costs only this job."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([Modules.__module__])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(job).result()


def compile_parts(modules: Modules, names: list[str], most: int | None) -> dict[str, Any]:
    """What each part's job gave, and why the others failed."""
    jobs, parts, failures, later = modules.jobs(), {}, {}, {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        started = {pool.submit(apart, jobs[name]): name for name in names}
        for future in as_completed(started):
            name = started[future]
            if error := future.exception():
                failures[name] = repr(error)
                continue
            parts[name] = future.result()
            if isinstance(parts[name], list):  # A kernel's candidates.
                parts[name] = parts[name][:most]
                for each in parts[name][1:]:
                    job = partial(modules.candidate, name, **each)
                    later[pool.submit(apart, job)] = each
                    del each["among"]
    for future, each in later.items():
        if error := future.exception():
            each["failure"] = repr(error)
    return {"parts": {name: parts[name] for name in names if name in parts}, "failures": failures}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--chips", default="sm_86,sm_75,sm_80,sm_89,sm_90", help="Tiles suit the first.")
@click.option("--only", default="*", help="Patterns for the parts, as in 'product-f16*,bert*'.")
@click.option("--candidates", type=click.IntRange(1), help="The most for a kernel; by default all.")
@click.option("--small", is_flag=True, help="Few cases and tiny sizes, for the simulator.")
def main(folder: Path, chips: str, only: str, candidates: int | None, small: bool) -> None:
    began, modules = time.monotonic(), Modules(folder / "modules", chips, small)
    known, patterns = list(modules.jobs()), only.split(",")
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in known):
            raise click.ClickException(f"'{pattern}' matches none of: {' '.join(known)}")
    if (folder / "check.py").exists():
        shutil.rmtree(folder)
    elif folder.exists():
        raise click.ClickException(f"{folder} exists, and this script did not build it")
    copy_sources(folder)
    modules.path.mkdir()
    names = [name for name in known if any(fnmatchcase(name, x) for x in patterns)]
    manifest = compile_parts(modules, names, candidates)
    manifest |= {"version": hexir.__version__, "chips": chips, "small": small}
    (modules.path / "manifest.json").write_text(json.dumps(manifest))
    for name, failure in manifest["failures"].items():
        click.echo(f"{name} did not compile: {failure}", err=True)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    count = len(list(modules.path.glob("*.packed")))
    click.echo(f"Built {count} modules in {time.monotonic() - began:.0f} s.")
    click.echo(f"Copy {folder} ({size / 1e6:.1f} MB) to a GPU machine, and run: python3 check.py")


if __name__ == "__main__":
    main()
