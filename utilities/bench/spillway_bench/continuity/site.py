# SPDX-License-Identifier: Apache-2.0
"""A deployment with one port to offload, and the operator's commands for it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from spillway_sandbox import TIMEOUT, Chassis, ChassisSpec, Sandbox, Vm, VmSpec, wait_until
from spillway_sandbox.ovsdb import elements

from . import buffers
from .connections import Way

PORT = "web"
POOL = "pool"
DENIED_PORT = 9

_INBOUND_PORT = 443
_OUTBOUND_PORT = 8080


def view(chassis: Chassis) -> dict[str, Any]:
    """Return what a chassis's datapath knows about the port, if anything."""
    show = json.loads(chassis.appctl("--format", "json", "spillway/show"))
    return dict(show["ports"].get(PORT, {}))


def counter(chassis: Chassis, *names: str) -> int:
    counters = view(chassis).get("counters", {})
    return sum(counters.get(name, 0) for name in names)


def evaluated(chassis: Chassis) -> int:
    """Return how many of the port's packets a chassis has seen as a frontend."""
    return counter(chassis, "frontend_in", "frontend_out")


def links(chassis: Chassis) -> dict[str, str]:
    """Return what a chassis thinks of each one that it may probe."""
    return {name: member["link"] for name, member in view(chassis).get("members", {}).items()}


class Site:
    """The VM `web` on "host", a pool from "fe1" up, and the VM `client` on "far"."""

    def __init__(
        self,
        sandbox: Sandbox,
        members: int,
        others: Sequence[ChassisSpec] = (),
        more_rules: Sequence[str] = (),
    ) -> None:
        self.sandbox = sandbox
        self.nbctl = sandbox.nbctl
        pool = [f"fe{i + 1}" for i in range(members)]
        self.host, self.far, *rest = sandbox.add_chassis("host", "far", *pool, *others)
        self.members, self.others = rest[:members], rest[members:]
        self.web, self.client = sandbox.add_vms(
            VmSpec(PORT, "host", port_security=True), VmSpec("client", "far")
        )
        ingress, egress = (
            [f"tcp.dst == {port}", f"udp.dst == {port}"] for port in (_INBOUND_PORT, _OUTBOUND_PORT)
        )
        with sandbox.load() as northbound:
            northbound.security_group("web", [PORT], [*ingress, *more_rules], egress)
        self.nbctl("offload-pool-add", POOL, *pool)
        sandbox.sync()
        for chassis in sandbox.chassis.values():
            buffers.deepen(chassis)

    def ways(self, peer: Vm | None = None) -> list[Way]:
        """Return the inbound and the outbound way.  The ACLs allow nothing else."""
        peer = peer or self.client
        return [Way(peer, self.web, _INBOUND_PORT), Way(self.web, peer, _OUTBOUND_PORT)]

    def set_timers(self, timers: Mapping[str, int]) -> None:
        """Set ovn-northd's timers, in milliseconds."""
        options = (f"options:spillway-{name}-ms={value}" for name, value in timers.items())
        self.nbctl("set", "NB_Global", ".", *options)

    def request(self, frontends: int) -> None:
        self.nbctl("lsp-set-offload", PORT, POOL, f"frontends={frontends}")

    def wait(self, state: str) -> None:
        self.nbctl(f"--timeout={TIMEOUT:.0f}", "lsp-wait-offload", PORT, state)

    def offload(self, frontends: int) -> None:
        self.request(frontends)
        self.settle()

    def settle(self) -> None:
        """Wait until the port is offloaded and its backend uses every frontend."""

        def ready() -> bool:
            seen, names = links(self.web.chassis), self.frontends()
            return bool(names) and all(seen.get(name) == "ready" for name in names)

        self.wait("offloaded")
        wait_until(ready, "the backend to find all frontends ready")

    def fall_back(self) -> None:
        self.nbctl("--if-exists", "lsp-del-offload", PORT)
        self.wait("local")

    def status(self) -> dict[str, Any]:
        rows = self.sandbox.central.nb.select("Offload_Status", "state", "reason", "frontends")
        return rows[0] if rows else {"state": "local", "reason": "", "frontends": ["set", []]}

    def frontends(self) -> set[str]:
        return set(elements(self.status()["frontends"]))
