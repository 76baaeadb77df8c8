# SPDX-License-Identifier: Apache-2.0
"""The sample that the benchmarks of CPU cost share."""

from .conngen import Job
from .results import Sample
from .rig import Rig

# What shows that a figure can be trusted: full bursts, a core to itself, and no loss.
QUALITY_COLUMNS = {"burst": "Burst", "core_share": "Core %", "lost": "Lost"}


def sample_cost(rig: Rig, job: Job, *, per_packet: bool = False) -> Sample:
    """Return what `job` costs the measured chassis, per completed connection or per packet."""
    outcome, usage = rig.measure(job)
    units = outcome.packets if per_packet else outcome.completed
    return {
        "cycles": usage.busy_cycles / units,
        "other_cycles": usage.other_seconds * rig.conngen.tsc_hz / units,
        "upcalls": usage.upcalls / units,
        "page_faults": usage.page_faults / units,
        "packets": usage.packets / units,
        "passes": (usage.packets + usage.recirculations) / usage.packets,
        "flows": rig.measured.flow_count(),
        "sessions": rig.session_count(),
        "burst": outcome.measured_packets / outcome.measured_bursts,
        "core_share": 100 * usage.pmd_seconds / usage.wall_seconds,
        "other_seconds": usage.other_seconds,
        "seconds": outcome.seconds,
        "completed": outcome.completed,
        "lost": outcome.lost,
    }
