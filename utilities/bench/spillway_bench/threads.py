# SPDX-License-Identifier: Apache-2.0
"""What two PMD threads on the backend could do against one, computed from their busy time.

With two, one takes the VM's packets and the other the underlay's, so each session is used from both
cores.  One of the cores also runs the rest of the rig, which costs its thread cache misses.  So
each sample is the mean of both ways of assigning the queues to the cores.
"""

import os
import statistics
from dataclasses import replace
from functools import partial

from spillway_sandbox.chassis import UPLINK

from .cost import sample_cost
from .errors import BenchError
from .new_connections import Load, loads
from .results import Benchmark, Case, Sample, in_turns
from .rig import Rig
from .settings import Settings


def assign(rig: Rig, uplink_core: int, vm_core: int) -> None:
    """Choose the PMD thread for each direction."""
    for interface, core in ((UPLINK, uplink_core), (rig.vm.interface, vm_core)):
        rig.host.vsctl("set", "Interface", interface, f"other_config:pmd-rxq-affinity=0:{core}")
    rig.await_traffic()


def _cycles(load: Load, uplink_core: int, vm_core: int, repeat: int) -> float:
    assign(load.rig, uplink_core, vm_core)
    load.warm_up()
    if (cycles := sample_cost(load.rig, load.job(repeat))["cycles"]) <= 0:
        raise BenchError("the PMD threads' count of busy cycles went backward; run it again")
    return cycles


def _sample(load: Load, threads: int, repeat: int) -> Sample:
    a, b = load.rig.cores.shared, load.rig.cores.measured
    assignments = [(a, a), (b, b)] if threads == 1 else [(a, b), (b, a)]
    cycles = statistics.mean(_cycles(load, *cores, repeat) for cores in assignments)
    return {"capacity": threads * load.rig.conngen.tsc_hz / cycles, "cycles": cycles}


def _run(settings: Settings, workload: str) -> list[Case]:
    with loads(replace(settings, systems=["spillway"], second_pmd=True), workload) as (load,):
        # Otherwise time for which a thread was preempted would count as busy.
        for tid in load.rig.meter.pmd_tids:
            os.sched_setscheduler(tid, os.SCHED_FIFO, os.sched_param(1))
        trials = [
            (Case(workload, "spillway", label), partial(_sample, load, threads))
            for threads, label in ((1, "one thread"), (2, "two threads"))
        ]
        return in_turns(trials, settings.repeats)


BENCHMARK = Benchmark(
    name="threads",
    title="Capacity of two PMD threads against one",
    columns={"capacity": "Connections per second (computed)", "cycles": "PMD cycles"},
    run=_run,
    defaults=Settings(["web"], connections=50_000),
    higher_is_better=True,
)
