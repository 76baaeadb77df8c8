# SPDX-License-Identifier: Apache-2.0
"""A barrier: waiting until a sandbox has nothing left to do.

A packet may cross several chassis, go up to ovn-controller and come back as a reject, or be
dropped, so there is no last packet to wait for.  But whoever hands on a packet or a message wakes
its receiver before going to sleep.  So if all threads sleep at one instant, and the
kernel has no packet queued, all is done.
"""

import ctypes
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from spillway_sandbox import Daemon, wait_until

_BACKLOG_COLUMN = 11
_SLEEP = re.compile(rb"poll|futex|nanosleep")  # In the name of the kernel function that waits.


def _cpu_clock(pid: int) -> int:
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return clock.value


def _sleeps(pid: int) -> bool:
    # Threads come and go, so list them each time.
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            if not _SLEEP.search((task / "wchan").read_bytes()):
                return False
        except (FileNotFoundError, ProcessLookupError):
            return False  # It has just ended, so it was running.
    return True


def _kernel_has_packets() -> bool:
    lines = Path("/proc/net/softnet_stat").read_bytes().splitlines()
    return any(int(line.split()[_BACKLOG_COLUMN], 16) for line in lines)


class Idleness:
    """Watches every thread, since one that sleeps may be waiting for any other."""

    def __init__(self, daemons: Iterable[Daemon]) -> None:
        self._pids = [daemon.pid for daemon in daemons]
        self._clocks = [_cpu_clock(pid) for pid in self._pids]

    def wait(self) -> None:
        wait_until(self._is_idle, "the daemons to be idle")

    def _is_idle(self) -> bool:
        # Threads are looked at one by one.  That is as good as an instant if none ran meanwhile.
        # The kernel comes first: its packet could wake a thread that was already looked at.
        before = self._cpu_times()
        return (
            not _kernel_has_packets()
            and all(map(_sleeps, self._pids))
            and self._cpu_times() == before
        )

    def _cpu_times(self) -> list[int]:
        return [time.clock_gettime_ns(clock) for clock in self._clocks]
