# SPDX-License-Identifier: Apache-2.0
"""Busy PMD cycles per completed connection."""

from functools import partial

from spillway_sandbox import workloads

from .cost import QUALITY_COLUMNS
from .new_connections import compare, sample_load
from .results import Benchmark
from .settings import Settings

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
    run=partial(compare, sample_load),
    defaults=Settings(workloads.NAMES),
)
