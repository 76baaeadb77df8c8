# SPDX-License-Identifier: Apache-2.0
"""A paused ovn-controller and a loaded machine must not cost the port a frontend."""

import contextlib
import os
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from spillway_sandbox import Sandbox

from ..errors import BenchError
from . import faults
from .site import Site
from .witness import watch

# Longer than it takes to report and replace a frontend.
_AFTERMATH_SECONDS = 6


@contextlib.contextmanager
def _spinners(sandbox: Sandbox, niceness: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            command = ["nice", f"-n{niceness}", "taskset", "-c", str(core)]
            spinner = sandbox.underlay.spawn(*command, "sh", "-c", "while :; do :; done")
            stack.enter_context(spinner)
            stack.callback(spinner.kill)
        yield


def _jiffies() -> tuple[int, int, int]:
    """Return the machine's idle, low-priority and total CPU time."""
    fields = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return fields[3] + fields[4], fields[1], sum(fields)


def _keep(site: Site, frontends: set[str], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        status = site.status()
        if status["state"] != "offloaded" or site.frontends() != frontends:
            raise BenchError(f"the port had {sorted(frontends)}, and now has the status {status}")
        time.sleep(0.2)


def run(args: Namespace) -> Iterator[str]:
    with Sandbox.up() as sandbox:
        site = Site(sandbox, members=5)  # With a spare, so that a replacement is possible.
        site.offload(4)
        frontends = site.frontends()
        with watch(site, args.connections) as witness:
            with faults.frozen(*(chassis.controller for chassis in sandbox.chassis.values())):
                _keep(site, frontends, args.pause)
            _keep(site, frontends, _AFTERMATH_SECONDS)
            yield f"Every ovn-controller paused for {args.pause} s: no frontend removed"
            yield f"  {witness.check()}"

            with _spinners(sandbox, args.nice):
                before = _jiffies()
                _keep(site, frontends, args.load)
                idle, nice, total = (new - old for new, old in zip(_jiffies(), before, strict=True))
            _keep(site, frontends, _AFTERMATH_SECONDS)
            yield f"Every core loaded for {args.load} s: no frontend removed"
            yield f"  the cores were {idle / total:.2%} idle and {nice / total:.0%} at low priority"
            yield f"  {witness.check()}"
