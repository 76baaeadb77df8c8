# SPDX-License-Identifier: Apache-2.0
"""Growth of a host's ovs-vswitchd and ovn-controller for each port with rules of its own.

Ports are added one by one.  A backend holds a port's rules until it is offloaded, and reuses that
memory for the next, so the first port is reported apart.
"""

import time
from functools import partial

from spillway_sandbox import Sandbox, VmSpec, workloads

from . import rig
from .meter import resident_bytes
from .results import Benchmark, Case, Sample, in_turns
from .settings import Settings, System

# Lets RCU free the flows that have gone.
_SETTLING_SECONDS = 1.0


def _sample(system: System, settings: Settings, workload: str, _repeat: int) -> Sample:
    with Sandbox.up(stack="stock" if system == "stock" else "patched") as sandbox:
        host, _ = sandbox.add_chassis("hv1", "hv2")
        if system == "spillway":
            sandbox.nbctl("offload-pool-add", rig.POOL, "hv2")

        def sizes() -> tuple[int, int]:
            sandbox.sync()
            time.sleep(_SETTLING_SECONDS)
            return resident_bytes(host.vswitchd), resident_bytes(host.controller)

        history = [sizes()]
        for i in range(1 + settings.ports):
            name = f"web{i}"
            sandbox.add_vms(VmSpec(name, host.name))
            workloads.generate(workload, settings.seed + i).apply(sandbox, [name], f"pg{i}")
            if system == "spillway":
                sandbox.nbctl("lsp-set-offload", name, rig.POOL)
                sandbox.nbctl("lsp-wait-offload", name, "offloaded")
            history.append(sizes())

    empty, first, *_, last = history
    vswitchd, controller = (
        (b - a) / settings.ports / 1000 for a, b in zip(first, last, strict=True)
    )
    return {
        "kilobytes": vswitchd + controller,
        "vswitchd": vswitchd,
        "controller": controller,
        "first": (sum(first) - sum(empty)) / 1000,
    }


def _run(settings: Settings, workload: str) -> list[Case]:
    trials = [
        (Case(workload, system, rig.label(system)), partial(_sample, system, settings, workload))
        for system in settings.systems
    ]
    return in_turns(trials, settings.repeats)


BENCHMARK = Benchmark(
    name="ports",
    title="Resident memory of a port with its own rules",
    columns={
        "kilobytes": "kB per port",
        "vswitchd": "ovs-vswitchd",
        "controller": "ovn-controller",
        "first": "First port (kB)",
    },
    run=_run,
    defaults=Settings(["allowlist"], repeats=1),
)
