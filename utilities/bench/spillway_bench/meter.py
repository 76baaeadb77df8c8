# SPDX-License-Identifier: Apache-2.0
"""Reading what a chassis has spent."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

from spillway_sandbox import Chassis, Daemon

from .errors import BenchError


@dataclass(frozen=True)
class Usage:
    """Counters of the PMD threads, but for `other_seconds`: all the chassis's other threads."""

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


def resident_bytes(daemon: Daemon) -> int:
    pages = Path(f"/proc/{daemon.pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE")


def _minor_faults(task: Path) -> int:
    return int((task / "stat").read_text().rpartition(") ")[2].split()[7])


class Meter:
    def __init__(self, chassis: Chassis) -> None:
        self._chassis = chassis
        self._threads = [
            task
            for task in Path(f"/proc/{chassis.vswitchd.pid}/task").iterdir()
            if (task / "comm").read_text().startswith("pmd-c")
        ]
        self.pmd_tids = [int(task.name) for task in self._threads]

    def usage(self) -> Usage:
        stats = self._chassis.appctl("dpif-netdev/pmd-stats-show")
        pmds = stats.partition("pmd thread")[2].partition("main thread")[0]
        counters: Counter[str] = Counter()
        for name, n in re.findall(r"(?m)^ +(.+?): (\d+)", pmds):
            counters[name] += int(n)
        seconds = {
            task: int((task / "schedstat").read_text().split()[0]) / 1e9
            for daemon in self._chassis.daemons
            for task in Path(f"/proc/{daemon.pid}/task").iterdir()
        }
        pmd_seconds = sum(map(seconds.pop, self._threads))
        return Usage(
            busy_cycles=counters["processing cycles"],
            packets=counters["packets received"],
            recirculations=counters["packet recirculations"],
            upcalls=counters["miss with success upcall"] + counters["miss with failed upcall"],
            page_faults=sum(map(_minor_faults, self._threads)),
            pmd_seconds=pmd_seconds,
            other_seconds=sum(seconds.values()),
            wall_seconds=time.monotonic(),
        )

    @contextlib.contextmanager
    def profile(self, file: Path) -> Iterator[None]:
        """Run "perf record" on the PMD thread for the length of the block."""
        argv = ["perf", "record", "--quiet", f"--tid={self.pmd_tids[0]}", f"--output={file}"]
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
