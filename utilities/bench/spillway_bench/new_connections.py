# SPDX-License-Identifier: Apache-2.0
"""The load of short connections, for the benchmarks of their cost and of their rate."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from . import rig, scene
from .conngen import Job
from .cost import sample_cost
from .results import Case, Sample, in_turns
from .settings import Settings

# OVS frees flushed connections in the background, which must not count as the job's CPU time.
_FLUSH_SECONDS = 0.2


@dataclass(frozen=True)
class Load:
    case: Case
    rig: rig.Rig
    settings: Settings
    tuples: range  # A share for warming up, and a fresh one for each repeat.

    def warm_up(self) -> None:
        """Fill the flow caches and fault memory in.  Then empty the table, stock's best case."""
        self.rig.play(self.job(self.settings.repeats))
        if not self.settings.background:
            self.rig.flush_sessions()
            time.sleep(_FLUSH_SECONDS)

    def job(self, share: int) -> Job:
        count = self.settings.connections
        tuples = self.tuples[share * count :][:count]
        return Job("connect", tuples, count, self.settings.duration, self.settings.window)


def sample_load(load: Load, repeat: int) -> Sample:
    """Return the cost of the load's connections to the measured chassis."""
    with load.rig.turn():
        load.warm_up()
        return sample_cost(load.rig, load.job(repeat))


def compare(
    sampler: Callable[[Load, int], Sample], settings: Settings, workload: str
) -> list[Case]:
    """Sample each system in turns."""
    with loads(settings, workload) as each:
        return in_turns([(load.case, partial(sampler, load)) for load in each], settings.repeats)


@contextlib.contextmanager
def loads(settings: Settings, workload: str) -> Iterator[list[Load]]:
    """Start the rigs, and give the loads to measure on them."""
    count = settings.connections * (settings.repeats + 1)
    with scene.set_up(settings, workload, count + settings.background) as stage:
        tuples, background = stage.clients[:count], stage.clients[count:]
        with rig.build_all(stage) as rigs:
            if background:
                for each in rigs:
                    with each.turn():
                        each.establish(background)
            yield [
                Load(Case(workload, each.system, each.label), each, settings, tuples)
                for each in rigs
            ]
