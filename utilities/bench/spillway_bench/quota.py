# SPDX-License-Identifier: Apache-2.0
"""CPU quotas, through the cgroup v1 "cpu" controller."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from .errors import BenchError

_MOUNT = Path("/sys/fs/cgroup/cpu")
_PERIOD_US = 10_000


@contextlib.contextmanager
def limit(pid: int, percent: int) -> Iterator[None]:
    """Hold a process to a share of one core, in a new group below the one that it is in."""
    parent = _group_of(pid)
    group = parent / f"spillway-bench-{os.getpid()}-{pid}"
    group.mkdir()
    try:
        (group / "cpu.cfs_period_us").write_text(str(_PERIOD_US))
        (group / "cpu.cfs_quota_us").write_text(str(_PERIOD_US * percent // 100))
        (group / "cgroup.procs").write_text(str(pid))
        yield
    finally:
        for member in (group / "cgroup.procs").read_text().split():
            (parent / "cgroup.procs").write_text(member)
        group.rmdir()


def _group_of(pid: int) -> Path:
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if "cpu" in controllers.split(","):
            return _MOUNT / path.lstrip("/")
    raise BenchError(f'CPU quotas need the cgroup v1 "cpu" controller at {_MOUNT}')
