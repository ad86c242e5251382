"""A test that lacks a tool is skipped. In CI, which installs them all, it fails."""

import os
import shutil

import pytest


def need(is_present, otherwise):
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(otherwise)


def need_programs(*programs):
    for program in programs:
        need(shutil.which(program), f"{program} is not installed")
