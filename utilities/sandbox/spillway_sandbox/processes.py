# SPDX-License-Identifier: Apache-2.0
"""Finding and ending processes that are not our children.  Ids are those that the caller sees."""

import contextlib
import fcntl
import os
import select
import signal
import struct
from collections.abc import Iterable
from pathlib import Path

from .errors import SandboxError
from .waiting import TIMEOUT

_FLOCK = struct.Struct("hhqqi4x")


def lock_holder(path: Path) -> int | None:
    """Return the process that has locked `path`.

    Unlike the number in a pidfile, this is never stale, and it is right in any PID namespace.
    """
    try:
        with path.open("rb") as file:
            reply = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
    except FileNotFoundError:
        return None
    kind, _, _, _, pid = _FLOCK.unpack(reply)
    return int(pid) if kind != fcntl.F_UNLCK and pid > 0 else None


def members(kind: str, namespace: Path) -> list[int]:
    """Return the processes in a namespace of the given kind, such as "net"."""
    wanted = namespace.stat()
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            if os.path.samestat(os.stat(f"/proc/{pid}/ns/{kind}"), wanted):
                found.append(int(pid))
    return found


def end(pids: Iterable[int], *signals: signal.Signals) -> None:
    """Send the signals to all the processes, then wait until each has exited."""
    with contextlib.ExitStack() as stack:
        pidfds = {}
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                pidfds[pid] = os.pidfd_open(pid)
                stack.callback(os.close, pidfds[pid])
                for number in signals:
                    signal.pidfd_send_signal(pidfds[pid], number)
        for pid, pidfd in pidfds.items():
            poll = select.poll()
            poll.register(pidfd, select.POLLIN)
            if not poll.poll(TIMEOUT * 1000):
                raise SandboxError(f"process {pid} did not exit within {TIMEOUT:g} s")
