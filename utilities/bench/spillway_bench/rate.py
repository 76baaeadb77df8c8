# SPDX-License-Identifier: Apache-2.0
"""Connections per second, by the wall clock, when all vSwitches are equally small.

The host and each frontend get the same CPU quota, and share the core that a measured PMD thread
would have.  The sender has no quota, because it stands for the many hosts that clients are on.
"""

import contextlib
import os

from . import quota
from .errors import BenchError
from .meter import Meter
from .new_connections import Load, compare
from .results import Benchmark, Case, Sample
from .settings import Settings


def _sample(load: Load, repeat: int) -> Sample:
    rig = load.rig
    with contextlib.ExitStack() as stack:
        for chassis in (rig.host, *rig.frontends):
            (tid,) = Meter(chassis).pmd_tids
            os.sched_setaffinity(tid, {rig.cores.measured})
            stack.callback(os.sched_setaffinity, tid, {rig.cores.shared})
        load.warm_up()
        for chassis in (rig.host, *rig.frontends):
            stack.enter_context(quota.limit(chassis.vswitchd.pid, load.settings.quota))
        outcome, usage = rig.measure(load.job(repeat))
    return {
        "rate": outcome.completed / outcome.seconds,
        "host_share": 100 * (usage.pmd_seconds + usage.other_seconds) / usage.wall_seconds,
        "burst": outcome.measured_packets / outcome.measured_bursts,
        "lost": outcome.lost,
    }


def _run(settings: Settings, workload: str) -> list[Case]:
    if settings.quota * (settings.frontends + 1) > 100:
        raise BenchError(
            f"the host and {settings.frontends} frontends do not fit on one core"
            f" with {settings.quota}% each: lower --quota"
        )
    return compare(_sample, settings, workload)


BENCHMARK = Benchmark(
    name="rate",
    title="Connection rate under equal CPU quotas",
    columns={
        "rate": "Connections per second",
        "host_share": "Host's CPU %",
        "burst": "Burst",
        "lost": "Lost",
    },
    run=_run,
    defaults=Settings(["web", "allowlist", "firewall"], window=1024),
    higher_is_better=True,
)
