# SPDX-License-Identifier: Apache-2.0
"""One long-lived sandbox with the topology, on either stack."""

import contextlib
import json
import socket
from collections import Counter
from collections.abc import Iterable
from typing import Any

from spillway_sandbox import TIMEOUT, ChassisSpec, Daemon, Sandbox, SandboxError, wait_until
from spillway_sandbox.chassis import PHYSICAL_BRIDGE

from . import topology
from .conversations import Packet
from .idle import Idleness
from .observers import AclLog, Collector, Event, Nic, Observer
from .settings import COLLECTORS, METER, POOL_NAME, GlobalOption, Names, Offload, Setting
from .topology import PORTS, ROUTER_HOST, SWITCHES

_OTHER_CONFIG = {
    # Stock's timeouts, in place of Spillway's shorter ones.
    "spillway-half-open-timeout": "30",
    "spillway-closed-timeout": "30",
    # A busy machine must not look like a dead frontend.
    "spillway-probe-interval": "100",
    # Cached flows are purged at each change, so there is nothing to revalidate.
    "max-revalidator": "10000",
}

_FRAGMENT_PURGE_MSEC = 26_000


class _Control:
    """A connection to a daemon's control socket, which is far cheaper than ovs-appctl."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(TIMEOUT)
        self._socket.connect(str(next(daemon.node.directory.glob(f"{daemon.name}.*.ctl"))))
        self.call("set-options", "--format", "json")

    def close(self) -> None:
        self._socket.close()

    def call(self, command: str, *args: str) -> Any:
        self._socket.sendall(json.dumps({"id": 0, "method": command, "params": args}).encode())
        received = b""
        while chunk := self._socket.recv(1 << 16):
            received += chunk
            with contextlib.suppress(json.JSONDecodeError):
                reply = json.loads(received)
                if reply["error"]:
                    raise SandboxError(f"{command}: {reply['error']}")
                return reply["result"]
        raise SandboxError(f"{self._daemon} exited during {command}")

    def has_no_fragments(self) -> bool:
        return "num frag: 0\n" in self.call("dpctl/ipf-get-status")["reply"]


class Deployment:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._patched = sandbox.central.stack == "patched"
        self._nb = sandbox.central.nb
        self._settings: frozenset[Setting] = frozenset()
        self._unsettled: frozenset[Setting] = frozenset()

        names = topology.CHASSIS if self._patched else sorted({port.chassis for port in PORTS})
        specs = [
            ChassisSpec(
                name,
                "stock" if name == topology.UNPATCHED else None,
                time_warp=True,
                other_config=_OTHER_CONFIG,
            )
            for name in names
        ]
        chassis = {each.name: each for each in sandbox.add_chassis(*specs)}
        self._neighbours = [(each.address, each.mac) for each in chassis.values()]
        self._names = self._create_network()
        self._nics = {port.name: Nic(chassis[port.chassis], port) for port in PORTS}
        self._observers: list[Observer] = [*self._nics.values()]
        self._observers += [kind(each) for each in chassis.values() for kind in (AclLog, Collector)]
        self._controls = {name: _Control(each.vswitchd) for name, each in chassis.items()}
        self._northd = _Control(sandbox.central.daemon("ovn-northd"))
        wait_until(
            lambda: len(self._nb.select("Logical_Switch_Port", type="", up=True)) == len(PORTS),
            "the ports to come up",
        )
        sandbox.resolve_neighbours()
        sandbox.sync()
        self._idleness = Idleness(d for host in sandbox.hosts.values() for d in host.daemons)

    def close(self) -> None:
        for observer in self._observers:
            observer.close()
        for control in (*self._controls.values(), self._northd):
            control.close()

    def configure(self, settings: frozenset[Setting]) -> None:
        """Start to change the northbound database to `settings`.  settle() finishes."""
        settings = frozenset(s for s in settings if self._patched or not s.spillway_only)
        operations = [
            operation
            for on, group in ((False, self._settings - settings), (True, settings - self._settings))
            for setting in group
            for operation in setting.operations(on, self._names)
        ]
        self._settings, self._unsettled = settings, self._settings ^ settings
        if operations:
            self._call_all("revalidator/purge")
            self._nb.transact(*operations)

    def settle(self) -> None:
        if self._unsettled:
            self._idleness.wait()

            # Stock ovn-northd can miss a global option that changes along with something else.
            if any(isinstance(setting, GlobalOption) for setting in self._unsettled):
                self._northd.call("inc-engine/recompute")
                self._idleness.wait()
            if self._patched:
                wait_until(self._offloads_are_in_force, f"exactly {self.offloaded} to be offloaded")
                self._idleness.wait()
            self._call_all("revalidator/purge")

    def reset(self) -> None:
        """Forget sessions, and the fragments of incomplete datagrams."""
        self._call_all("dpctl/flush-conntrack")
        for name, control in self._controls.items():
            # No command flushes fragments.  Left to time out, they would come out among the
            # packets of another scenario; well past that, they are discarded.  A backend has
            # a reassembler of its own, which the command does not count.
            if (self._patched and name in topology.POOL) or not control.has_no_fragments():
                control.call("time/warp", str(_FRAGMENT_PURGE_MSEC))
                for address, mac in self._neighbours:
                    control.call("tnl/neigh/set", PHYSICAL_BRIDGE, address, mac)
                wait_until(control.has_no_fragments, f"{name} to discard fragments")

    def send(self, packets: Iterable[Packet]) -> None:
        for packet in packets:
            self._nics[packet.port].socket.send(packet.frame)

    def observe(self) -> Counter[Event]:
        """Wait until all that was sent has had its effects, and return those."""
        self._idleness.wait()
        return Counter(event for observer in self._observers for event in observer.read())

    @property
    def offloaded(self) -> list[str]:
        return sorted(setting.port for setting in self._settings if isinstance(setting, Offload))

    def counters(self) -> Counter[tuple[str, str]]:
        """Return Spillway's counters by port and name, summed over the pool."""
        total: Counter[tuple[str, str]] = Counter()
        for member in topology.POOL:
            for port, entry in self._controls[member].call("spillway/show")["ports"].items():
                total.update({(port, name): n for name, n in entry["counters"].items()})
        return total

    def _offloads_are_in_force(self) -> bool:
        rows = self._nb.select("Offload_Status", "logical_port", "state", "reason")
        for row in rows:
            if row["state"] == "refused":
                raise SandboxError(f"{row['logical_port']} was refused: {row['reason']}")
        states = {row["logical_port"]: row["state"] for row in rows if row["state"] != "local"}
        return states == dict.fromkeys(self.offloaded, "offloaded")

    def _call_all(self, command: str, *args: str) -> None:
        for control in self._controls.values():
            control.call(command, *args)

    def _create_network(self) -> Names:
        # Whether ovn-northd honours persist-established would depend on how the chassis started.
        self.sandbox.nbctl("set", "NB_Global", ".", "options:ignore_chassis_features=true")
        with self.sandbox.load() as nb:
            router_ports = []
            for i, switch in enumerate(SWITCHES):
                # A sample's observation domain holds the switch's key.
                nb.insert(
                    "Logical_Switch", name=switch, other_config={"requested-tnl-key": f"1{i}"}
                )
                networks = [
                    f"{topology.address_text(i, ROUTER_HOST, version)}/{length}"
                    for version, length in ((4, 24), (6, 64))
                ]
                mac, name = topology.router_mac(i).hex(":"), f"router-{switch}"
                router_ports.append(
                    nb.insert("Logical_Router_Port", name=name, mac=mac, networks=networks)
                )
                link = {"type": "router", "addresses": "router", "options": {"router-port": name}}
                nb.switch_port(switch, f"{switch}-router", **link)

            # What a router learns takes effect at no certain time.
            options = {"always_learn_from_arp_request": "false"}
            nb.insert("Logical_Router", name="router", ports=router_ports, options=options)
            for port in PORTS:
                nb.switch_port(SWITCHES[port.switch], port.name, addresses=port.addresses)
            for name in topology.CHASSIS:
                nb.insert("Chassis_Template_Var", chassis=name)
            for group in topology.GROUPS:
                nb.insert("Port_Group", name=group)
            for name in topology.ADDRESS_SETS:
                nb.insert("Address_Set", name=f"{name}_ip4")
                nb.insert("Address_Set", name=f"{name}_ip6")

            # Each frontend has a meter of its own, so this one is never exceeded.
            band = nb.insert("Meter_Band", action="drop", rate=1_000_000)
            nb.insert("Meter", name=METER, unit="pktps", bands=band)
            for i, name in enumerate(COLLECTORS, 1):
                nb.insert("Sample_Collector", name=name, id=i, set_id=i, probability=0xFFFF)
            for i, kind in enumerate(("acl-new", "acl-est"), 1):
                nb.insert("Sampling_App", type=kind, id=i)
            if self._patched:
                nb.insert("Offload_Pool", name=POOL_NAME, chassis=topology.POOL)

        tables = ["Logical_Switch_Port", "Sample_Collector"] + ["Offload_Pool"] * self._patched
        return {row["name"]: row["_uuid"] for t in tables for row in self._nb.select(t, "name")}
