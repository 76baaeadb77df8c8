# SPDX-License-Identifier: Apache-2.0
"""A small cloud with one port to offload, and ways to look at it."""

import json

from spillway_sandbox import ChassisSpec, VmSpec, wait_until
from traffic import TIMEOUT

POOL = "rack1"

# What web1 accepts, and what it may open.
INGRESS = ["tcp.dst == 443", "udp.dst == 443", "icmp4 && icmp4.type == 8", "icmp6.type == 128"]
EGRESS = ["tcp.dst == 8080", "udp.dst == 8080", "icmp4 && icmp4.type == 8", "icmp6.type == 128"]


class Cloud:
    """web1 and `neighbour` on hv1, a pool from hv2 up, and `client` on a chassis of its own."""

    def __init__(self, sandbox, members=4, **chassis_options):
        self.sandbox = sandbox
        names = [f"hv{i}" for i in range(1, members + 2)] + ["far"]
        self.backend, *self.members, self.far = sandbox.add_chassis(
            *(ChassisSpec(name, **chassis_options) for name in names)
        )
        options = {"mtu": 1422} if chassis_options.get("ipv6") else {}
        options["offloads"] = chassis_options.get("tso", False)
        self.web, self.neighbour, self.client = sandbox.add_vms(
            VmSpec("web1", "hv1", port_security=True, **options),
            VmSpec("neighbour", "hv1", **options),
            VmSpec("client", "far", **options),
        )
        self.nbctl = sandbox.nbctl
        self.nbctl("offload-pool-add", POOL, *(member.name for member in self.members))

    def secure(self, ingress=INGRESS, egress=EGRESS):
        with self.sandbox.load() as northbound:
            northbound.security_group("web", ["web1"], ingress, egress)
        self.sandbox.sync()
        return self

    def offload(self, *settings, port="web1"):
        self.nbctl("lsp-set-offload", port, POOL, *settings)
        self.wait("offloaded", port)
        self.sandbox.sync()
        return self

    def fall_back(self, port="web1"):
        self.nbctl("lsp-del-offload", port)
        self.wait("local", port)

    def wait(self, state, port="web1"):
        self.nbctl(f"--timeout={TIMEOUT}", "lsp-wait-offload", port, state)

    def status(self, port="web1"):
        lines = self.nbctl("lsp-get-offload", port).splitlines()
        return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}

    def frontends(self, port="web1"):
        chassis = self.sandbox.chassis
        return [chassis[name] for name in self.status(port).get("frontends", "").split()]

    def wait_for_frontends(self, condition, what):
        wait_until(lambda: condition({each.name for each in self.frontends()}), what)


def show(chassis):
    return json.loads(chassis.appctl("--format", "json", "spillway/show"))


def port(chassis, name="web1"):
    return show(chassis)["ports"].get(name)


def counter(chassis, *names):
    entry = port(chassis)
    return sum(entry["counters"][name] for name in names) if entry else 0


def evaluated(chassis):
    """Return how many of web1's packets a chassis has seen as a frontend."""
    return counter(chassis, "frontend_in", "frontend_out")
