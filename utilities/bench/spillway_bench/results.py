# SPDX-License-Identifier: Apache-2.0
"""Samples, and the medians, ranges and ratios that are reported."""

import logging
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from .settings import Settings, System

Sample = dict[str, float]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Spread":
        ordered = sorted(values)
        return cls(statistics.median(ordered), ordered[0], ordered[-1])


@dataclass(frozen=True)
class Case:
    """One system under one load, with a sample for each repeat."""

    workload: str
    system: System
    label: str
    samples: list[Sample] = field(default_factory=list)

    def spread(self, metric: str) -> Spread:
        return Spread.of(sample[metric] for sample in self.samples)


@dataclass(frozen=True)
class Gain:
    """How many times better one case is than another."""

    workload: str
    label: str
    against: str
    ratio: Spread


@dataclass(frozen=True)
class Benchmark:
    name: str
    title: str
    columns: dict[str, str]  # Metrics and their headings.  The first is the one compared.
    run: Callable[[Settings, str], list[Case]]  # Measures one workload.
    defaults: Settings
    higher_is_better: bool = False

    @property
    def metric(self) -> str:
        return next(iter(self.columns))


@dataclass(frozen=True)
class Result:
    benchmark: Benchmark
    settings: Settings
    cases: Sequence[Case]

    def gains(self) -> list[Gain]:
        """Compare each case with the first of its workload, which is stock's if there is one."""
        firsts: dict[str, Case] = {}
        return [
            Gain(case.workload, case.label, first.label, self._ratio(case, first))
            for case in self.cases
            if (first := firsts.setdefault(case.workload, case)) is not case
        ]

    def _ratio(self, case: Case, first: Case) -> Spread:
        """Compare repeat by repeat, so that a slow spell of the machine cancels out."""
        metric = self.benchmark.metric
        over, under = (case, first) if self.benchmark.higher_is_better else (first, case)
        pairs = zip(over.samples, under.samples, strict=True)
        return Spread.of(a[metric] / b[metric] for a, b in pairs)


Trial = tuple[Case, Callable[[int], Sample]]


def in_turns(trials: Sequence[Trial], repeats: int) -> list[Case]:
    """Take a sample of each case, and then again.  A sampler gets the number of the repeat."""
    for repeat in range(repeats):
        for case, sampler in trials:
            case.samples.append(sample := sampler(repeat))
            metric, value = next(iter(sample.items()))
            where = f"{case.workload}: {case.label}, {repeat + 1} of {repeats}"
            _log.info("%s: %s %.1f", where, metric, value)
    return [case for case, _ in trials]
