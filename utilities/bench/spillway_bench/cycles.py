# SPDX-License-Identifier: Apache-2.0
"""Busy PMD cycles per completed connection."""

from functools import partial

from spillway_sandbox import workloads

from .cost import QUALITY_COLUMNS, sample_cost
from .new_connections import Load, loads
from .results import Benchmark, Case, Sample, in_turns
from .settings import Settings


def _sample(load: Load, repeat: int) -> Sample:
    with load.rig.turn():
        load.warm_up()
        return sample_cost(load.rig, load.job(repeat))


def _run(settings: Settings, workload: str) -> list[Case]:
    with loads(settings, workload) as each:
        return in_turns([(load.case, partial(_sample, load)) for load in each], settings.repeats)


BENCHMARK = Benchmark(
    name="cycles",
    title="Cost of a connection",
    columns={
        "cycles": "PMD cycles",
        "other_cycles": "Other threads' cycles",
        "upcalls": "Upcalls",
        "passes": "Passes per packet",
        "flows": "OpenFlow flows",
        **QUALITY_COLUMNS,
    },
    run=_run,
    defaults=Settings(workloads.NAMES),
)
