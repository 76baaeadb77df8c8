# SPDX-License-Identifier: Apache-2.0
"""Reading what a chassis has spent."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

from spillway_sandbox import Chassis

from .errors import BenchError


@dataclass(frozen=True)
class Usage:
    """Counters of the PMD thread, but for `other_seconds`: all the chassis's other threads."""

    busy_cycles: float
    packets: float
    recirculations: float
    upcalls: float
    page_faults: float
    pmd_seconds: float
    other_seconds: float
    wall_seconds: float

    def __sub__(self, earlier: "Usage") -> "Usage":
        return Usage(*(a - b for a, b in zip(astuple(self), astuple(earlier), strict=True)))


class Meter:
    """For a chassis with one PMD thread."""

    def __init__(self, chassis: Chassis) -> None:
        self._chassis = chassis
        self._process = Path(f"/proc/{chassis.vswitchd.pid}")
        (self._thread,) = (
            task
            for task in (self._process / "task").iterdir()
            if (task / "comm").read_text().startswith("pmd-c")
        )
        self.pmd_tid = int(self._thread.name)

    def usage(self) -> Usage:
        stats = self._chassis.appctl("dpif-netdev/pmd-stats-show")
        pmd = stats.partition("pmd thread")[2].partition("main thread")[0]
        counters = {name: int(n) for name, n in re.findall(r"(?m)^ +(.+?): (\d+)", pmd)}
        seconds = {
            task: int((task / "schedstat").read_text().split()[0]) / 1e9
            for daemon in self._chassis.daemons
            for task in Path(f"/proc/{daemon.pid}/task").iterdir()
        }
        pmd_seconds = seconds.pop(self._thread)
        minor_faults = (self._thread / "stat").read_text().rpartition(") ")[2].split()[7]
        return Usage(
            busy_cycles=counters["processing cycles"],
            packets=counters["packets received"],
            recirculations=counters["packet recirculations"],
            upcalls=counters["miss with success upcall"] + counters["miss with failed upcall"],
            page_faults=int(minor_faults),
            pmd_seconds=pmd_seconds,
            other_seconds=sum(seconds.values()),
            wall_seconds=time.monotonic(),
        )

    def resident_bytes(self) -> int:
        """Return the resident memory of ovs-vswitchd."""
        return int((self._process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    @contextlib.contextmanager
    def profile(self, file: Path) -> Iterator[None]:
        """Run "perf record" on the PMD thread for the length of the block."""
        argv = ["perf", "record", "--quiet", f"--tid={self.pmd_tid}", f"--output={file}"]
        # perf acknowledges "enable" only once it is sampling.
        argv += ["--delay=-1", "--control=fd:0,1"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as perf:
            assert perf.stdin
            assert perf.stdout
            try:
                os.write(perf.stdin.fileno(), b"enable\n")
                if not perf.stdout.readline():
                    raise BenchError(f"perf record exited with status {perf.wait()}")
                yield
            finally:
                perf.send_signal(signal.SIGINT)
                perf.wait()
