# SPDX-License-Identifier: Apache-2.0
"""The deployment under test.

    clients - sender - underlay - hv1 - web1
                          |
                    hv2, hv3, ...       (frontends, with Spillway only)

Every link is a memif port.  The generator is web1, its clients and the underlay.  The sender is a
real chassis of the same stack, so the host gets exactly the packets that OVN would send it.
"""

import contextlib
import json
import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from spillway_sandbox import TIMEOUT, ChassisSpec, Dpdk, Sandbox, VmSpec, wait_until

from .conngen import Conngen, Job, Outcome
from .errors import BenchError
from .meter import Meter, Usage
from .scene import Scene
from .settings import STOCK_MAX_SESSIONS, Role, System

PORT = "web1"
POOL = "bench"

_PMD_SLEEP_US = 1000
_MAX_LOSS = 0.01

_log = logging.getLogger(__name__)


def label(system: System, role: Role = "backend") -> str:
    return "stock" if system == "stock" else f"Spillway {role}"


class Rig:
    def __init__(self, sandbox: Sandbox, system: System, scene: Scene) -> None:
        self.sandbox = sandbox
        self.system = system
        self._scene = scene
        self._settings = settings = scene.settings
        self._offloaded = False
        self.role: Role = settings.role if system == "spillway" else "backend"
        self.label = label(system, self.role)
        self.cores = scene.cores

        # A frontend is measured alone in its pool, so that it sees every connection.
        frontends = {"backend": settings.frontends, "frontend": 1}[self.role]
        pool = [f"hv{i + 2}" for i in range(frontends if system == "spillway" else 0)]
        dpdk = Dpdk([scene.cores.shared], _PMD_SLEEP_US, memif_underlay=True)
        both = replace(dpdk, pmd_cores=[scene.cores.shared, scene.cores.measured])
        special = {"hv1": both} if settings.second_pmd else {}
        self._sender, self.host, *self.frontends = sandbox.add_chassis(
            *(
                ChassisSpec(name, dpdk=special.get(name, dpdk), other_config=settings.other_config)
                for name in ("sender", "hv1", *pool)
            )
        )
        vm, clients = sandbox.add_vms(
            VmSpec(PORT, self.host.name, memif=True, port_security=True),
            VmSpec("clients", self._sender.name, memif=True),
        )
        self.vm = vm
        if self.role == "frontend":
            self.measured = self.frontends[0]
            sockets = [self.measured.memif_socket()]
        else:
            self.measured = self.host
            sockets = [self.host.memif_socket(), vm.memif_socket]
        self.meter = Meter(self.measured)
        self.conngen = Conngen(sandbox, vm, clients, sockets, scene.tuples.path, settings)
        sandbox.resolve_neighbours()
        protocol = "udp" if settings.udp else "tcp"
        scene.workload.apply(sandbox, [PORT], ipv6=settings.ipv6, protocol=protocol)

    def activate(self) -> None:
        """Raise the session limits, offload the port with Spillway, and wait for traffic."""
        limit = self._settings.max_sessions or max(STOCK_MAX_SESSIONS, self._scene.tuples.size * 2)
        self._sender.appctl("dpctl/ct-set-maxconns", max(limit, self._scene.tuples.size))
        self.host.appctl("dpctl/ct-set-maxconns", limit)
        if self.system == "spillway":
            caps = ("spillway-max-sessions", "spillway-max-port-sessions")
            self.host.vsctl(
                "set", "Open_vSwitch", ".", *(f"other_config:{c}={limit}" for c in caps)
            )
            names = [frontend.name for frontend in self.frontends]
            self.sandbox.nbctl("offload-pool-add", POOL, *names)
            self.sandbox.nbctl("lsp-set-offload", PORT, POOL, f"frontends={len(names)}")
            self.sandbox.nbctl("lsp-wait-offload", PORT, "offloaded")
            self.sandbox.sync()
            self._offloaded = True
        self.await_traffic()

    def await_traffic(self) -> None:
        """Wait until connections succeed: OVS notices late that a memif link has come up."""
        tuples = self._scene.spare
        probe = Job("connect", tuples, len(tuples), TIMEOUT, len(tuples), timeout=0.5)
        wait_until(lambda: not self.conngen.play(probe).lost, f"traffic to pass on {self.label}")

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Give the measured PMD thread its own core.  Out of turn, it dozes on the shared one."""
        (tid,) = self.meter.pmd_tids
        os.sched_setaffinity(tid, {self.cores.measured})
        self._set_pmd_sleep(0)
        yield
        self._set_pmd_sleep(_PMD_SLEEP_US)
        os.sched_setaffinity(tid, {self.cores.shared})

    def play(self, job: Job) -> Outcome:
        """Play a job that has to succeed."""
        outcome = self.conngen.play(job)
        if outcome.lost >= outcome.completed * _MAX_LOSS:
            raise BenchError(
                f"{self.label} lost {outcome.lost} connections and completed {outcome.completed}"
            )
        return outcome

    def establish(self, tuples: range) -> None:
        """Open connections and leave them open."""
        seconds = TIMEOUT + len(tuples) / 1000
        job = Job("open", tuples, len(tuples), seconds, self._settings.window)
        if (completed := self.play(job).completed) < len(tuples):
            raise BenchError(f"{self.label} opened only {completed} of {len(tuples)} connections")

    def measure(self, job: Job) -> tuple[Outcome, Usage]:
        """Play a job, and return also what it cost the measured chassis."""
        perf = self._settings.perf
        with self.meter.profile(perf) if perf else contextlib.nullcontext():
            before = self.meter.usage()
            outcome = self.play(job)
            usage = self.meter.usage() - before
        if self._offloaded and self.offload_state()["ports"].get(PORT, {}).get("role") != "backend":
            raise BenchError(f"{PORT} did not stay offloaded")
        if usage.packets < outcome.completed:
            raise BenchError(f"the connections bypassed {self.measured.name}, the {self.label}")
        return outcome, usage

    def flush_sessions(self) -> None:
        for chassis in (self._sender, self.host):
            chassis.appctl("dpctl/flush-conntrack")

    def session_count(self) -> int:
        """Return how many sessions the port's host holds."""
        if self._offloaded:
            return int(self.offload_state()["sessions"])
        return int(self.host.appctl("dpctl/ct-get-nconns"))

    def offload_state(self) -> dict[str, Any]:
        return dict(json.loads(self.host.appctl("--format", "json", "spillway/show")))

    def _set_pmd_sleep(self, microseconds: int) -> None:
        setting = f"other_config:pmd-sleep-max={microseconds}"
        self.measured.vsctl("set", "Open_vSwitch", ".", setting)


@contextlib.contextmanager
def build(system: System, scene: Scene) -> Iterator[Rig]:
    """Start a rig, which is not yet activated.  After an error, its logs stay behind."""
    _log.info("%s: starting %s", scene.workload.name, system)
    sandbox = Sandbox.up(stack="stock" if system == "stock" else "patched")
    keep_files = False
    try:
        rig = Rig(sandbox, system, scene)
        with contextlib.closing(rig.conngen):
            yield rig
    except Exception:
        keep_files = True
        _log.error("the logs of %s are in %s", system, sandbox.directory)
        raise
    finally:
        for problem in sandbox.problems():
            _log.warning("%s", problem)
        sandbox.down(keep_files)


@contextlib.contextmanager
def build_all(scene: Scene) -> Iterator[list[Rig]]:
    """Start and activate a rig for each system that has anything to do with the workload."""
    with contextlib.ExitStack() as stack:
        rigs = []
        for system in scene.settings.systems:
            if system == "stock" or scene.workload.rules:
                rigs.append(stack.enter_context(build(system, scene)))
                rigs[-1].activate()
        yield rigs
