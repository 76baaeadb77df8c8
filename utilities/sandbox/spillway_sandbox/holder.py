# SPDX-License-Identifier: Apache-2.0
"""The PID, mount and network namespaces that contain a sandbox, and the way into them."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from . import processes
from .errors import SandboxError

T = TypeVar("T")

_CLONE_FS = 0x200
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _call_inside(namespaces: list[Path], function: Callable[[], T]) -> T:
    """Call `function` in a thread that joins the namespaces, so that the caller never does."""

    def join_and_call() -> T:
        # A thread can change mount namespace only with a root directory of its own.
        _check(_libc.unshare(_CLONE_FS))
        with contextlib.ExitStack() as stack:
            for file in [stack.enter_context(path.open("rb")) for path in namespaces]:
                _check(_libc.setns(file.fileno(), 0))
        return function()

    with ThreadPoolExecutor(max_workers=1) as thread:
        return thread.submit(join_and_call).result()


class Holder:
    """A handle on a sandbox's PID 1 (see init.py)."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._log = directory / "init.log"
        self._unshare: subprocess.Popen[bytes] | None = None
        self._children: list[subprocess.Popen[Any]] = []

    @property
    def pid(self) -> int | None:
        return processes.lock_holder(self.directory / "init.lock")

    def start(self) -> None:
        """Start a holder that lives as long as this process."""
        unshare = ["unshare", "--pid", "--net", "--mount-proc", "--propagation=slave"]
        init = [sys.executable, "-IS", str(Path(__file__).with_name("init.py"))]
        with self._log.open("w") as log:
            self._unshare = subprocess.Popen(
                [*unshare, "--kill-child", *init, self.directory],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                cwd="/",
                start_new_session=True,
            )
        assert self._unshare.stdout
        with self._unshare.stdout as output:
            if not output.readline():
                raise SandboxError(
                    f"cannot create namespaces, which takes root: {self._log.read_text().strip()}"
                )

    def detach(self) -> None:
        """Let the holder outlive this process."""
        if self._unshare and self._unshare.stdin:
            self._unshare.stdin.write(b"\n")

    def stop(self) -> None:
        """End every process in the sandbox, and with them its namespaces."""
        if pid := self.pid:
            others = set(processes.members("pid", Path(f"/proc/{pid}/ns/pid"))) - {pid}
            os.kill(pid, signal.SIGKILL)
            # PID 1 itself lingers until all of these are reaped, which may be up to someone else.
            processes.end(others)
        for child in self._children:
            child.wait()
        if self._unshare and self._unshare.stdin:
            self._unshare.stdin.close()
            self._unshare.wait()

    def exit_status(self, inner_pid: int) -> int | None:
        """Return how a daemon ended, as in Popen.returncode, given its id inside the sandbox."""
        for line in reversed(self._log.read_text().splitlines()):
            pid, _, status = line.partition(" ")
            if pid == str(inner_pid):
                return int(status)
        return None

    def netns_path(self, name: str | None) -> Path:
        """Return the file of a named network namespace, or of the holder's own."""
        return self._proc() / (f"root/run/netns/{name}" if name else "ns/net")

    def call(self, netns: str | None, function: Callable[[], T]) -> T:
        """Call `function` in a network namespace."""
        return _call_inside([self.netns_path(netns)], function)

    def popen(self, argv: list[str], **options: Any) -> "subprocess.Popen[Any]":
        """Start a direct child of this process inside the sandbox."""
        options.setdefault("cwd", Path.cwd())
        proc = self._proc()
        child = _call_inside(
            [proc / "ns/net", proc / "ns/pid", proc / "ns/mnt"],
            lambda: subprocess.Popen(argv, **options),
        )
        self._children.append(child)
        return child

    def forget(self, child: "subprocess.Popen[Any]") -> None:
        """Drop a child that the caller has reaped."""
        self._children.remove(child)

    def require_running(self) -> int:
        if not (pid := self.pid):
            raise SandboxError(f"the sandbox in {self.directory} is not running")
        return pid

    def _proc(self) -> Path:
        return Path(f"/proc/{self.require_running()}")
