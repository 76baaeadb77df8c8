# SPDX-License-Identifier: Apache-2.0
"""What the systems that are compared have in common: cores, rules and clients."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from spillway_sandbox import workloads

from .clients import TupleFile
from .errors import BenchError
from .settings import Settings

_SPARE_CLIENTS = 64


@dataclass(frozen=True)
class Cores:
    shared: int
    measured: int  # For the measured PMD thread alone.


@dataclass(frozen=True)
class Scene:
    settings: Settings
    cores: Cores
    workload: workloads.Workload
    tuples: TupleFile
    clients: range  # Tuples that are spread over all rules.
    spare: range  # More of them, for traffic that is not measured.


@contextlib.contextmanager
def set_up(settings: Settings, workload_name: str, n_clients: int) -> Iterator[Scene]:
    workload = workloads.generate(workload_name, settings.seed)
    with tempfile.TemporaryDirectory(prefix="spillway-bench-") as directory, _confine() as cores:
        tuples = TupleFile(Path(directory), settings)
        added = tuples.add(workload.clients(n_clients + _SPARE_CLIENTS))
        yield Scene(settings, cores, workload, tuples, added[:n_clients], added[n_clients:])


@contextlib.contextmanager
def _confine() -> Iterator[Cores]:
    """Keep this process, and so all that it starts, on the shared core."""
    allowed = sorted(os.sched_getaffinity(0))
    if not allowed[1:]:
        raise BenchError("the benchmarks need two cores, but this process may use only one")
    cores = Cores(shared=allowed[0], measured=allowed[1])
    os.sched_setaffinity(0, {cores.shared})
    try:
        yield cores
    finally:
        os.sched_setaffinity(0, allowed)
