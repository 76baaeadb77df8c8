# SPDX-License-Identifier: Apache-2.0
"""The backend's cycles per connection with few sessions in its table, and with many."""

import contextlib
from dataclasses import replace
from functools import partial

from . import rig, scene
from .cost import QUALITY_COLUMNS
from .new_connections import Load, sample_load
from .results import Benchmark, Case, in_turns
from .settings import Settings

_FEW = 100_000


def _run(settings: Settings, workload: str) -> list[Case]:
    count = settings.connections * (settings.repeats + 1)
    with (
        scene.set_up(settings, workload, count + settings.sessions) as stage,
        contextlib.ExitStack() as stack,
    ):
        trials = []
        for size in (min(_FEW, settings.sessions), settings.sessions):
            each = stack.enter_context(rig.build("spillway", stage))
            each.activate()
            with each.turn():
                each.establish(stage.clients[count:][:size])
            case = Case(workload, "spillway", f"{size:,} sessions")
            load = Load(case, each, replace(settings, background=size), stage.clients[:count])
            trials.append((case, partial(sample_load, load)))
        return in_turns(trials, settings.repeats)


BENCHMARK = Benchmark(
    name="scale",
    title="Cost of a connection as the table grows",
    columns={"cycles": "PMD cycles", "other_cycles": "Other threads' cycles", **QUALITY_COLUMNS},
    run=_run,
    defaults=Settings(["web"], sessions=10_000_000),
)
