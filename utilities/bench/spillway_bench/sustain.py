# SPDX-License-Identifier: Apache-2.0
"""Connections at full rate for a long time, and whether the session table keeps up."""

import time
from functools import partial

from spillway_sandbox import wait_until

from . import rig, scene
from .conngen import Job
from .results import Benchmark, Case, Sample, in_turns
from .settings import Settings

# The table's size is read between stretches of this many seconds.
_STRETCH = 5.0


def _sample(each: rig.Rig, tuples: range, settings: Settings, _repeat: int) -> Sample:
    completed = lost = peak = 0
    seconds = 0.0
    with each.turn():
        while seconds < settings.duration:
            fresh = tuples[(completed + lost) % len(tuples) :]
            stretch = min(_STRETCH, settings.duration - seconds)
            outcome = each.conngen.play(Job("connect", fresh, len(fresh), stretch, settings.window))
            completed, lost = completed + outcome.completed, lost + outcome.lost
            seconds += outcome.seconds
            peak = max(peak, each.session_count())

    end = time.monotonic()
    wait_until(lambda: not each.session_count(), "the table to empty")
    return {
        "rate": completed / seconds,
        "completed": completed,
        "lost": lost,
        "refused": each.offload_state()["ports"][rig.PORT]["counters"]["refused_full"],
        "peak": peak,
        "emptied": time.monotonic() - end,
    }


def _run(settings: Settings, workload: str) -> list[Case]:
    with (
        scene.set_up(settings, workload, settings.sessions) as stage,
        rig.build("spillway", stage) as each,
    ):
        each.activate()

        # What looked for a working path may be half open, and would outlast the rest.
        each.flush_sessions()
        sampler = partial(_sample, each, stage.clients, settings)
        return in_turns([(Case(workload, "spillway", each.label), sampler)], settings.repeats)


BENCHMARK = Benchmark(
    name="sustain",
    title="Sustained connection rate",
    columns={
        "rate": "Connections per second",
        "completed": "Completed",
        "lost": "Lost",
        "refused": "Refused",
        "peak": "Most sessions",
        "emptied": "Empty after (s)",
    },
    run=_run,
    # The cap is below the number of clients, so a table that did not keep up would reach it.
    defaults=Settings(["web"], repeats=1, duration=100, sessions=2_000_000, max_sessions=1_500_000),
    higher_is_better=True,
)
