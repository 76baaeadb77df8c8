# SPDX-License-Identifier: Apache-2.0
"""Growth of the host's ovs-vswitchd per established session."""

import time
from functools import partial

from spillway_sandbox import TIMEOUT

from . import rig, scene
from .conngen import Job
from .errors import BenchError
from .meter import resident_bytes
from .results import Benchmark, Case, Sample, in_turns
from .settings import Settings, System

# Enough to touch every buffer of the memif rings, which would otherwise count as growth.
_PRIMING_CONNECTIONS = 4096

# Lets RCU free the hash tables that were outgrown.
_SETTLING_SECONDS = 1.0


def _sample(system: System, stage: scene.Scene, _repeat: int) -> Sample:
    # Freed memory is reused, so each sample needs a new process.
    with rig.build(system, stage) as each, each.turn():
        each.await_traffic()
        each.play(Job("connect", stage.spare, _PRIMING_CONNECTIONS, TIMEOUT, len(stage.spare) // 2))
        each.flush_sessions()

        # This precedes the limits and the offload, so that what they preallocate is counted.
        before = resident_bytes(each.host.vswitchd)
        each.activate()
        each.establish(stage.clients)
        time.sleep(_SETTLING_SECONDS)
        growth = resident_bytes(each.host.vswitchd) - before

        opened = len(stage.clients)
        if (held := each.session_count()) < opened:
            raise BenchError(f"{each.label} holds only {held} of the {opened} sessions opened")
        sample = {"bytes": growth / opened, "growth_mb": growth / 1e6, "sessions": held}
        if system == "spillway":
            sample["session_bytes"] = each.offload_state()["session_bytes"]
        return sample


def _run(settings: Settings, workload: str) -> list[Case]:
    with scene.set_up(settings, workload, settings.sessions) as stage:
        trials = [
            (Case(workload, system, rig.label(system)), partial(_sample, system, stage))
            for system in settings.systems
        ]
        return in_turns(trials, settings.repeats)


BENCHMARK = Benchmark(
    name="memory",
    title="Resident memory of an established session",
    columns={"bytes": "Bytes", "growth_mb": "Growth (MB)", "sessions": "Sessions"},
    run=_run,
    # It is not a timing, so one repeat says it all, and each takes a minute.
    defaults=Settings(["web"], repeats=1),
)
