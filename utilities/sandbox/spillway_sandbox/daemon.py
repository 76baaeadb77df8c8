# SPDX-License-Identifier: Apache-2.0
"""One OVS or OVN daemon, and the nodes that run them."""

import ctypes
import os
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from . import processes
from .errors import SandboxError
from .netns import Arg
from .node import Node
from .waiting import wait_until


class Daemon:
    """A daemon whose pidfile and log are NAME.pid and NAME.log in its node's directory."""

    def __init__(
        self,
        node: Node,
        name: str,
        argv: Sequence[Arg],
        after_start: Callable[[], None] | None = None,
    ) -> None:
        self.node = node
        self.name = name
        self.log = node.directory / f"{name}.log"
        self._argv = argv
        self._after_start = after_start
        self._pidfile = node.directory / f"{name}.pid"
        # Exists while the daemon is meant to run, and holds its id inside the sandbox.
        self._started = node.directory / f"{name}.started"

    def __str__(self) -> str:
        return f"{self.name} on {self.node.name}"

    @property
    def running(self) -> bool:
        return processes.lock_holder(self._pidfile) is not None

    @property
    def pid(self) -> int:
        """The id that the caller's perf, taskset, kill, cgroups and /proc know the daemon by."""
        if not (pid := processes.lock_holder(self._pidfile)):
            raise SandboxError(f"{self} is not running")
        return pid

    @property
    def state(self) -> str:
        """One of "running", "frozen", "stopped" and "crashed"."""
        try:
            stat = Path(f"/proc/{self.pid}/stat").read_text()
        except (SandboxError, FileNotFoundError, ProcessLookupError):
            return "crashed" if self._started.exists() else "stopped"
        return "frozen" if stat.rpartition(") ")[2].startswith("T") else "running"

    def require_running(self) -> None:
        if (state := self.state) != "running":
            raise SandboxError(f"{self} is {state}")

    def start(self) -> None:
        """Start the daemon and wait until it is ready."""
        if self.running:
            raise SandboxError(f"{self} is already running")
        if self.state == "crashed":
            # Starting again must not hide the crash from the health check.
            with self.log.open("a") as log:
                log.write(f"|sandbox|EMER|{self.crash()}\n")
        self.node.run(
            *self._argv,
            "--detach",
            f"--pidfile={self._pidfile}",
            f"--log-file={self.log}",
            "-vconsole:err",
            "-vsyslog:off",
        )
        self._started.write_text(self._pidfile.read_text())
        if self._after_start:
            self._after_start()

    def stop(self) -> None:
        """End the daemon with SIGTERM.  ovn-controller leaves its chassis registered."""
        self._end(signal.SIGTERM, signal.SIGCONT)

    def kill(self) -> None:
        """End the daemon with SIGKILL."""
        self._end(signal.SIGKILL)

    def exit(self, *options: str) -> None:
        """End the daemon with its "exit" command.  ovn-controller unregisters its chassis."""
        pid = self.pid
        self.appctl("exit", *options)
        self.expect_exit()
        processes.end([pid])

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        os.kill(self.pid, signal.SIGSTOP)
        wait_until(lambda: self.state == "frozen", f"{self} to freeze")

    def thaw(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def appctl(self, *args: Arg) -> str:
        self.require_running()
        pid = self._pidfile.read_text().strip()
        control = next(self.node.directory.glob(f"*.{pid}.ctl"))
        return self.node.run("ovs-appctl", "-t", control, *args)

    def cpu_seconds(self) -> float:
        """Return the CPU time that all the daemon's threads have used."""
        clock = ctypes.c_int()
        if error := ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)):
            raise OSError(error, os.strerror(error))
        return time.clock_gettime(clock.value)

    def expect_exit(self) -> None:
        """Do not count the daemon's end as a crash."""
        self._started.unlink(missing_ok=True)

    def crash(self) -> str:
        """Describe the end of a daemon that has crashed."""
        status = self.node.holder.exit_status(int(self._started.read_text()))
        if status is None:
            return f"{self} died"
        if status < 0:
            return f"{self} died of {signal.Signals(-status).name}"
        return f"{self} exited with status {status}"

    def _end(self, *signals: signal.Signals) -> None:
        pid = self.pid
        self.expect_exit()
        processes.end([pid], *signals)


class Host(Node, ABC):
    """A node that runs daemons from one stack, whose tools find them with no options."""

    @property
    def prefix(self) -> Path:
        return Path(self.record["prefix"])

    @property
    @abstractmethod
    def daemons(self) -> list[Daemon]:
        """The node's daemons, in the order in which they start."""

    def daemon(self, name: str) -> Daemon:
        daemons = {daemon.name: daemon for daemon in self.daemons}
        if name not in daemons:
            raise SandboxError(f"{self.name} has no daemon {name!r}: it has {', '.join(daemons)}")
        return daemons[name]

    def environment(self) -> dict[str, str]:
        env = super().environment()
        env["PATH"] = f"{self.prefix}/bin:{self.prefix}/sbin:{env['PATH']}"
        env["PYTHONPATH"] = f"{self.prefix}/share/openvswitch/python"  # For ovn-detrace.
        for project in ("OVS", "OVN"):
            for kind in ("RUN", "LOG", "DB", "SYSCONF"):
                env[f"{project}_{kind}DIR"] = str(self.directory)
        return env
