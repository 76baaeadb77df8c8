# SPDX-License-Identifier: Apache-2.0
"""A VM: a network namespace whose eth0 is a logical switch port.

eth0 does not end on the chassis.  It ends in the holder's namespace, where tc joins it to a second
veth pair that does.  So, as in a live migration, a VM can have ports on two chassis and change
between them in one step that neither its own stack nor OVS notices.
"""

import ipaddress
import re
import socket
import struct
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from .capture import Capture
from .central import Central
from .chassis import INTEGRATION_BRIDGE, Chassis
from .errors import SandboxError
from .holder import Holder
from .netns import Netns
from .node import Node
from .ovsdb import elements
from .waiting import wait_until

LINK = "eth0"

_FIRST_HOST = 10  # Lower addresses are left for routers.
_MAC = re.compile(r"[0-9a-f][02468ace](:[0-9a-f]{2}){5}", re.IGNORECASE)


@dataclass(frozen=True)
class VmSpec:
    name: str  # Also that of the logical switch port, which is reused if it exists.
    chassis: str
    switch: str = "sw0"
    mac: str | None = None  # By default the existing port's, or a new one.
    addresses: Sequence[str] | None = None  # Likewise.  A bare address is in a /24 or /64.
    gateways: Sequence[str] = ()  # Default routes, at most one for each family.
    mtu: int = 1442
    port_security: bool = False
    offloads: bool = False  # Leave checksum offload and TSO on.
    memif: bool = False  # A memif port for a DPDK program, in place of eth0.


def _with_prefix(address: str) -> str:
    default = "" if "/" in address else "/64" if ":" in address else "/24"
    return str(ipaddress.ip_interface(address + default))


def complete(spec: VmSpec, index: int, port_addresses: Sequence[str]) -> VmSpec:
    """Check the addresses of VM number `index`, and fill them in from its port or its number."""
    known = next((words for a in port_addresses if _MAC.fullmatch((words := a.split())[0])), None)
    mac = spec.mac or (known[0] if known else f"02:00:00:01:{index >> 8:02x}:{index & 0xFF:02x}")
    if not _MAC.fullmatch(mac):
        raise SandboxError(f"{spec.name}: {mac!r} is not a unicast Ethernet address")
    if not 68 <= spec.mtu <= 65535:
        raise SandboxError(f"{spec.name}: an MTU of {spec.mtu} is not between 68 and 65535")
    addresses = spec.addresses
    if addresses is None:
        host = _FIRST_HOST + index
        if not known and host > 254:
            raise SandboxError(f"{spec.name}: 10.0.0.0/24 is used up, so give it an address")
        addresses = known[1:] if known else [f"10.0.0.{host}", f"fd00::{host}"]
    try:
        addresses = [_with_prefix(address) for address in addresses]
        gateways = [str(ipaddress.ip_address(gateway)) for gateway in spec.gateways]
    except ValueError as error:
        raise SandboxError(f"{spec.name}: {error}") from None
    return replace(spec, mac=mac.lower(), addresses=addresses, gateways=gateways)


class Vm(Node):
    def __init__(self, holder: Holder, name: str) -> None:
        super().__init__(holder, name)
        self._central = Central(holder)
        self._wires = Netns(holder)
        self._location = self.directory / "chassis"

    @cached_property
    def spec(self) -> VmSpec:
        return VmSpec(**self.record["spec"])

    @property
    def chassis(self) -> Chassis:
        """The chassis that the VM is on now."""
        return Chassis(self.holder, self._location.read_text())

    @property
    def mac(self) -> str:
        return str(self.spec.mac)

    @property
    def addresses(self) -> list[str]:
        """The IP addresses, without prefix lengths."""
        return [address.partition("/")[0] for address in self.spec.addresses or ()]

    @property
    def ip4(self) -> str:
        return self.address(4)

    @property
    def ip6(self) -> str:
        return self.address(6)

    @property
    def interface(self) -> str:
        """The name of the VM's port in OVS."""
        return f"vif{self.record['index']}"

    @property
    def memif_socket(self) -> Path:
        return self.chassis.memif_socket(self.interface)

    def address(self, version: int) -> str:
        for address in self.addresses:
            if ipaddress.ip_address(address).version == version:
                return address
        raise SandboxError(f"{self.name} has no IPv{version} address")

    def capture(self, pcap: Path | None = None) -> Capture:
        return Capture(self, LINK, pcap)

    def send_frames(self, *frames: bytes) -> None:
        """Send Ethernet frames exactly as given."""
        with self.socket(socket.AF_PACKET, socket.SOCK_RAW) as sock:
            for frame in frames:
                sock.sendto(frame, (LINK, 0))

    def plugged(self, chassis: Chassis) -> bool:
        return (self.directory / f"plugged-{chassis.name}").exists()

    def plug(self, chassis: Chassis) -> None:
        """Give the VM a port on `chassis`, which carries nothing until the VM moves there."""
        self._check_fit(chassis)
        if self.plugged(chassis):
            raise SandboxError(f"{self.name} already has a port on {chassis.name}")
        (self.directory / f"plugged-{chassis.name}").touch()
        if not self.spec.memif:
            wire, mtu = self._wire(chassis), f"mtu {self.spec.mtu}"
            self._wires.ip(
                f"link add {wire} up {mtu} type veth peer {self.interface} {mtu} "
                f"netns {chassis.name}"
            )
            chassis.ip(f"link set {self.interface} up")
            chassis.wait_for_links(self.interface)
            self._wires.wait_for_links(wire)
            if not self.spec.offloads:
                chassis.disable_offloads(self.interface)
        binding = f'external_ids:iface-id="{self.name}"'
        chassis.vsctl(
            *chassis.add_port(INTEGRATION_BRIDGE, self.interface, binding, memif=self.spec.memif)
        )
        chassis.check_ports(self.interface)

    def unplug(self, chassis: Chassis) -> None:
        """Remove the VM's port from `chassis`."""
        if not self.plugged(chassis):
            raise SandboxError(f"{self.name} has no port on {chassis.name}")
        chassis.daemon("ovsdb-server").require_running()
        wait = [] if chassis.vswitchd.state == "running" else ["--no-wait"]
        chassis.vsctl(*wait, "--if-exists", "del-port", self.interface)
        if self._wire(chassis) in dict(self._wires.call(socket.if_nameindex)).values():
            self._wires.ip(f"link delete {self._wire(chassis)}")
        (self.directory / f"plugged-{chassis.name}").unlink()

    def move(self, destination: Chassis, keep_source: bool = False) -> None:
        """Move the VM, with its connections, and announce it by RARP as QEMU does.

        For OVN's multi-chassis binding, set requested-chassis and plug() the destination first,
        and keep the source's port until it is time to unplug() it.  Otherwise this waits until
        the destination has claimed the port.
        """
        source = self.chassis
        if self.spec.memif:
            raise SandboxError(f"{self.name} has a memif port, which cannot move")
        if source.name == destination.name:
            raise SandboxError(f"{self.name} is already on {source.name}")
        self._check_fit(destination)
        prepared = self.plugged(destination)
        if not prepared:
            if not keep_source:  # Two chassis would fight over the binding.
                self.unplug(source)
            self.plug(destination)
        self._connect(destination, source if self.plugged(source) else None)
        if prepared and not keep_source:
            self.unplug(source)
        if not prepared and not keep_source:
            self.wait_until_up()
        mac = bytes.fromhex(self.mac.replace(":", ""))
        rarp = struct.pack("!HHHBBH", 0x8035, 1, 0x0800, 6, 4, 3) + (mac + bytes(4)) * 2
        self.send_frames((b"\xff" * 6 + mac + rarp).ljust(60, b"\0"))

    def wait_until_up(self) -> None:
        """Wait until the VM's chassis has claimed its port and installed its flows."""
        chassis, southbound = self.chassis.name, self._central.sb

        def claimed() -> bool:
            return any(
                southbound.select(
                    "Port_Binding", logical_port=self.name, chassis=row["_uuid"], up=True
                )
                for row in southbound.select("Chassis", name=chassis)
            )

        wait_until(claimed, f"port {self.name} to come up on {chassis}")

    def boot(self, spec: VmSpec, index: int) -> None:
        northbound = self._central.nb
        ports = northbound.select("Logical_Switch_Port", "addresses", name=spec.name)
        spec = complete(spec, index, elements(ports[0]["addresses"]) if ports else [])
        record = {"index": index, "spec": asdict(spec), "own_port": not ports}
        self.create(record, {"ipv6/conf/default/accept_dad": 0})
        chassis = Chassis(self.holder, spec.chassis)
        self.plug(chassis)
        if spec.memif:
            self._location.write_text(chassis.name)
        else:
            self._create_link()
            self._connect(chassis, None)

    def port_columns(self) -> dict[str, object]:
        """Return the columns of a new logical switch port for the VM."""
        addresses = " ".join([self.mac, *self.addresses])
        return {
            "addresses": addresses,
            "port_security": [addresses] if self.spec.port_security else [],
        }

    def discard(self) -> None:
        for marker in self.directory.glob("plugged-*"):
            self.unplug(Chassis(self.holder, marker.name.removeprefix("plugged-")))
        if self._location.exists() and self.record["own_port"]:
            self._central.nbctl("--if-exists", "lsp-del", self.name)
        super().discard()

    def _check_fit(self, chassis: Chassis) -> None:
        if self.spec.memif and not chassis.spec.dpdk:
            raise SandboxError(f"{self.name}: a memif port needs DPDK, which {chassis.name} lacks")
        if self.spec.offloads and not chassis.spec.tso:
            raise SandboxError(f"{self.name}: offloads need TSO, which {chassis.name} lacks")
        for daemon in chassis.daemons:
            daemon.require_running()

    def _wire(self, chassis: Chassis) -> str:
        return f"{self.interface}c{chassis.index}"

    def _create_link(self) -> None:
        mtu = f"mtu {self.spec.mtu}"
        self._wires.ip(
            f"link add {self.interface} up {mtu} type veth "
            f"peer {LINK} address {self.mac} {mtu} netns {self.name}"
        )
        if not self.spec.offloads:
            self.disable_offloads(LINK)
        self.ip(
            "link set lo up",
            f"link set {LINK} up",
            *(
                f"address add {address} dev {LINK}" + (" nodad" if ":" in address else "")
                for address in self.spec.addresses or ()
            ),
            *(
                f"route add default via {gateway} dev {LINK} onlink"
                for gateway in self.spec.gateways
            ),
        )
        self.wait_for_links(LINK)
        self._wires.wait_for_links(self.interface)

    def _connect(self, chassis: Chassis, previous: Chassis | None) -> None:
        """Join eth0 to the port on `chassis`, and part it from the one on `previous`."""
        near, far = self.interface, self._wire(chassis)
        commands = []
        for source, target in ((far, near), (near, far)):
            commands += [
                f"qdisc replace dev {source} ingress",
                f"filter replace dev {source} ingress protocol all prio 1 handle 800::1 "
                f"u32 match u32 0 0 action mirred egress redirect dev {target}",
            ]
        if previous:
            commands.append(f"qdisc delete dev {self._wire(previous)} ingress")
        self._wires.batch("tc", commands)
        self._location.write_text(chassis.name)
