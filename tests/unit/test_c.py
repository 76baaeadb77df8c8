# SPDX-License-Identifier: Apache-2.0
"""Runs the C unit tests, which "make build" compiles from the .c files beside this one."""

import subprocess
from pathlib import Path

import pytest

from spillway_sandbox.stacks import cache_directory

NAMES = sorted(source.stem for source in Path(__file__).parent.glob("*.c"))


@pytest.mark.parametrize("name", NAMES)
def test_program(name, tmp_path):
    assert subprocess.run([cache_directory() / "unit" / name], cwd=tmp_path).returncode == 0
