# SPDX-License-Identifier: Apache-2.0
"""Busy PMD cycles per packet of established connections."""

from dataclasses import replace
from functools import partial

from . import rig, scene
from .conngen import UNLIMITED, Job
from .cost import QUALITY_COLUMNS, sample_cost
from .results import Benchmark, Case, Sample, in_turns
from .settings import Settings


def _sample(each: rig.Rig, job: Job, _repeat: int) -> Sample:
    with each.turn():
        each.play(replace(job, seconds=job.seconds / 2))
        return sample_cost(each, job, per_packet=True)


def _run(settings: Settings, workload: str) -> list[Case]:
    with (
        scene.set_up(settings, workload, settings.flows + settings.background) as stage,
        rig.build_all(stage) as rigs,
    ):
        for each in rigs:
            with each.turn():
                each.establish(stage.clients)
        flows = stage.clients[: settings.flows]
        job = Job("exchange", flows, UNLIMITED, settings.duration, settings.window)
        trials = [(Case(workload, r.system, r.label), partial(_sample, r, job)) for r in rigs]
        return in_turns(trials, settings.repeats)


BENCHMARK = Benchmark(
    name="long-flows",
    title="Cost of a packet of an established connection",
    columns={
        "cycles": "PMD cycles",
        "other_cycles": "Other threads' cycles",
        "passes": "Passes per packet",
        **QUALITY_COLUMNS,
    },
    run=_run,
    defaults=Settings(["web"], duration=1.0),
)
