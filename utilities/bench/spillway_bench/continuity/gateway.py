# SPDX-License-Identifier: Apache-2.0
"""Stock OVN's own failover: a router whose gateway port has two chassis, watched by BFD."""

from collections.abc import Mapping

from spillway_sandbox import Chassis, ChassisSpec, Sandbox, VmSpec, wait_until
from spillway_sandbox.chassis import PHYSICAL_BRIDGE

from .connections import Way

_SETUP = """
    lr-add router
    lrp-add router inner 02:00:00:02:00:01 10.0.0.1/24
    lrp-add router outer 02:00:00:02:00:02 192.0.2.1/24
    ls-add private
    lsp-add private private-router
    lsp-set-type private-router router
    lsp-set-addresses private-router router
    lsp-set-options private-router router-port=inner
    ls-add public
    lsp-add public public-router
    lsp-set-type public-router router
    lsp-set-addresses public-router router
    lsp-set-options public-router router-port=outer
    ls-add world
    lrp-set-gateway-chassis outer gw1 2
    lrp-set-gateway-chassis outer gw2 1
"""
_LOCALNET = """
    lsp-add {0} {0}-wire
    lsp-set-type {0}-wire localnet
    lsp-set-addresses {0}-wire unknown
    lsp-set-options {0}-wire network_name=wire
"""


class Gateways:
    """A VM on "host" that reaches one outside through "gw1", or failing that through "gw2"."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        wired = {"ovn-bridge-mappings": f"wire:{PHYSICAL_BRIDGE}"}
        self.host, self.active, self.standby, _ = sandbox.add_chassis(
            "host", *(ChassisSpec(name, external_ids=wired) for name in ("gw1", "gw2", "edge"))
        )
        script = _SETUP + _LOCALNET.format("public") + _LOCALNET.format("world")
        lines = filter(None, map(str.split, script.splitlines()))
        sandbox.nbctl(*(word for line in lines for word in ("--", *line)))
        inside, outside = sandbox.add_vms(
            VmSpec("inside", "host", "private", addresses=["10.0.0.2"], gateways=["10.0.0.1"]),
            VmSpec("outside", "edge", "world", addresses=["192.0.2.2"], gateways=["192.0.2.1"]),
        )
        self.way = Way(inside, outside, 8080)

    def set_bfd(self, settings: Mapping[str, int]) -> None:
        options = (f"options:bfd-{name}={value}" for name, value in settings.items())
        self.sandbox.nbctl("set", "NB_Global", ".", *options)
        self.sandbox.sync()

    def settle(self) -> None:
        """Wait until all BFD sessions are up and the preferred gateway has the port."""

        def sees_both_peers(chassis: Chassis) -> bool:
            sessions = chassis.appctl("bfd/show")
            # Each session gives its own state and the remote one.
            return sessions.count("Forwarding: true") == 2 and sessions.count("State: up") == 4

        southbound = self.sandbox.central.sb
        [row] = southbound.select("Chassis", name=self.active.name)
        wait_until(
            lambda: (
                all(map(sees_both_peers, (self.host, self.active, self.standby)))
                and southbound.select("Port_Binding", logical_port="cr-outer", chassis=row["_uuid"])
            ),
            "the preferred gateway to take over",
        )
        self.sandbox.sync()
