# SPDX-License-Identifier: Apache-2.0
"""The time that a round trip spends in the vSwitches that serve the port.

Stock's is the host's.  Spillway's is computed, as the sum of the backend's and a frontend's, each
timed while it has a core to itself.  The extra hop's two trips over the underlay come on top.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from . import rig, scene
from .conngen import UNLIMITED, Job
from .results import Benchmark, Case, Sample, in_turns
from .settings import Role, Settings


def _sample(rigs: Sequence[rig.Rig], job: Job, _repeat: int) -> Sample:
    times = {"backend": 0.0, "frontend": 0.0}
    for each in rigs:
        with each.turn():
            times[each.role] = each.measure(job)[0].transit_ns / 1000
    return {"total_us": sum(times.values())} | {f"{role}_us": us for role, us in times.items()}


def _run(settings: Settings, workload: str) -> list[Case]:
    with scene.set_up(settings, workload, 1) as stage, contextlib.ExitStack() as stack:
        roles: list[Role] = ["backend", "frontend"]
        rigs = []
        for role in roles:
            systems = [s for s in settings.systems if s == "spillway" or role == "backend"]
            variant = replace(settings, systems=systems, role=role, frontends=1)
            rigs += stack.enter_context(rig.build_all(replace(stage, settings=variant)))
        for each in rigs:
            each.establish(stage.clients)

        job = Job("exchange", stage.clients, UNLIMITED, settings.duration, window=1)
        labels = {"stock": "stock", "spillway": "Spillway (computed)"}
        trials = [
            (Case(workload, system, labels[system]), partial(_sample, own, job))
            for system in settings.systems
            if (own := [each for each in rigs if each.system == system])
        ]
        return in_turns(trials, settings.repeats)


BENCHMARK = Benchmark(
    name="latency",
    title="Time of a round trip inside vSwitches",
    columns={"total_us": "Total (us)", "backend_us": "Host (us)", "frontend_us": "Frontend (us)"},
    run=_run,
    defaults=Settings(["web"], duration=1.0),
)
