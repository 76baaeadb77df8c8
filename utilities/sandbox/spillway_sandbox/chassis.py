# SPDX-License-Identifier: Apache-2.0
"""A hypervisor: ovsdb-server, ovs-vswitchd and ovn-controller in a network namespace."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from . import central, underlay
from .capture import Capture
from .daemon import Daemon, Host
from .errors import SandboxError
from .holder import Holder
from .netns import SILENT, Arg
from .ovsdb import Database, elements
from .stacks import Stack, find_prefix

INTEGRATION_BRIDGE = "br-int"
PHYSICAL_BRIDGE = "br-phy"
UPLINK = "eth0"

_MAX_SOCKET_PATH = 107


@dataclass(frozen=True)
class Dpdk:
    """DPDK without huge pages or PCI devices."""

    pmd_cores: Sequence[int] = ()  # One PMD thread on each.  By default OVS picks one core.
    pmd_sleep_max: int = 1000  # Microseconds.  0 polls without a pause.
    memory_mb: int = 512
    memif_underlay: bool = False  # The uplink is a memif port, and not on the underlay's bridge.
    memif_options: str = ""  # More device arguments for every memif port, such as "rsize=11".


@dataclass(frozen=True)
class ChassisSpec:
    name: str
    stack: Stack | None = None  # By default, the central node's.
    dpdk: Dpdk | None = None
    ipv6: bool = False  # The family of the tunnel endpoint.
    tso: bool = False  # Userspace TSO, which VMs with offloads need.
    time_warp: bool = False  # Give ovs-vswitchd the "time/warp" command.
    cores: Sequence[int] = ()  # For every thread but the PMD threads.
    other_config: Mapping[str, str] = field(default_factory=dict)
    external_ids: Mapping[str, str] = field(default_factory=dict)


def _settings(column: str, values: Mapping[str, object]) -> list[str]:
    """Return ovs-vsctl arguments that set keys of a map."""
    return [f"{column}:{json.dumps(key)}={json.dumps(str(value))}" for key, value in values.items()]


class Chassis(Host):
    def __init__(self, holder: Holder, name: str) -> None:
        super().__init__(holder, name)
        self.db = Database("Open_vSwitch", self.directory / "db.sock")
        self._central = central.Central(holder)
        self._underlay = underlay.Underlay(holder)
        self._off = self.directory / "powered-off"

    @cached_property
    def spec(self) -> ChassisSpec:
        spec = self.record["spec"]
        return ChassisSpec(**spec | {"dpdk": spec["dpdk"] and Dpdk(**spec["dpdk"])})

    @property
    def index(self) -> int:
        return int(self.record["index"])

    @property
    def address(self) -> str:
        """The tunnel endpoint."""
        if self.spec.ipv6:
            return f"fd00:16::{self.index:x}"
        return f"172.16.{self.index >> 8}.{self.index & 0xFF}"

    @property
    def mac(self) -> str:
        """The tunnel endpoint's Ethernet address."""
        return f"02:00:00:00:{self.index >> 8:02x}:{self.index & 0xFF:02x}"

    @property
    def link(self) -> str:
        """The name of the far end of the uplink, in the underlay's namespace."""
        return f"link{self.index}"

    @property
    def powered(self) -> bool:
        return not self._off.exists()

    @property
    def responsive(self) -> bool:
        return all(daemon.state == "running" for daemon in self.daemons)

    @property
    def daemons(self) -> list[Daemon]:
        cores = ",".join(map(str, self.spec.cores))
        pin = ["taskset", "-c", cores] if cores else []
        server = ["ovsdb-server", f"--remote=punix:{self.db.socket}"]
        controller = ["ovn-controller", *self._central.tls_options(self)]
        vswitchd = ["ovs-vswitchd", *(["--enable-dummy"] if self.spec.time_warp else [])]
        return [
            Daemon(self, "ovsdb-server", [*pin, *server]),
            Daemon(self, "ovs-vswitchd", [*pin, *vswitchd], self._raise_endpoint),
            Daemon(self, "ovn-controller", [*pin, *controller]),
        ]

    @property
    def vswitchd(self) -> Daemon:
        return self.daemon("ovs-vswitchd")

    @property
    def controller(self) -> Daemon:
        return self.daemon("ovn-controller")

    def vsctl(self, *args: Arg) -> str:
        return self.run("ovs-vsctl", *args)

    def ofctl(self, *args: Arg) -> str:
        return self.run("ovs-ofctl", *args)

    def appctl(self, *args: Arg) -> str:
        return self.vswitchd.appctl(*args)

    def flow_count(self) -> int:
        """Return the number of OpenFlow flows in the integration bridge."""
        return int(self.ofctl("dump-aggregate", INTEGRATION_BRIDGE).rpartition("flow_count=")[2])

    def upcall_count(self) -> int:
        """Return how many packets have missed the datapath's flows."""
        stats = self.appctl("dpif-netdev/pmd-stats-show")
        return sum(map(int, re.findall(r"miss with \w+ upcall: (\d+)", stats)))

    def capture(self, pcap: Path | None = None) -> Capture:
        """Record the uplink.  A frame is `outgoing` if the underlay sent it to this chassis."""
        self.require_veth_uplink()
        return Capture(self._underlay, self.link, pcap)

    def memif_socket(self, port: str = UPLINK) -> Path:
        """Return where a memif port listens.  OVS is the server, and the id is 0."""
        return self.directory / f"{port}.memif"

    def power_off(self) -> None:
        """Take the links down and kill every process, with no goodbye to anyone."""
        if not self.powered:
            raise SandboxError(f"{self.name} is already powered off")
        for daemon in self.daemons:
            if daemon.running:
                daemon.expect_exit()
        self._set_links("down")
        self.kill_processes()
        self._off.touch()

    def power_on(self) -> None:
        if self.powered:
            raise SandboxError(f"{self.name} is already powered on")
        self._raise_links()
        self._off.unlink()
        for daemon in self.daemons:
            daemon.start()

    def require_veth_uplink(self) -> None:
        if self._memif_uplink:
            raise SandboxError(f"{self.name} is not on the underlay's bridge: it uses memif")

    def add_port(self, bridge: str, port: str, *settings: str, memif: bool = False) -> list[str]:
        """Return the ovs-vsctl commands that add a kernel link or a new memif port."""
        command = ["--", "add-port", bridge, port]
        if memif:
            assert self.spec.dpdk
            path = self.memif_socket(port)
            if len(bytes(path)) > _MAX_SOCKET_PATH:
                raise SandboxError(f"{path} is too long for a socket: use a shorter directory")
            device = f"net_memif_{port},role=server,socket-abstract=no,socket={path}"
            devargs = ",".join(filter(None, [device, self.spec.dpdk.memif_options]))
            settings += ("type=dpdk", *_settings("options", {"dpdk-devargs": devargs}))
        return command + (["--", "set", "Interface", port, *settings] if settings else [])

    def ports_ready(self) -> bool:
        """Return whether ovs-vswitchd has dealt with every port."""
        return all(elements(row["ofport"]) for row in self.db.select("Interface", "ofport"))

    def check_ports(self, *names: str) -> None:
        for row in self.db.select("Interface", "name", "error"):
            if row["name"] in names and elements(row["error"]):
                raise SandboxError(f"{self.name}: port {row['name']}: {row['error']}")

    def boot(self, spec: ChassisSpec, index: int) -> None:
        stack = spec.stack or self._central.stack
        for core in (*spec.cores, *(spec.dpdk.pmd_cores if spec.dpdk else ())):
            if not 0 <= core < (os.cpu_count() or 1):
                raise SandboxError(f"{self.name}: this machine has no core {core}")
        record = {
            "index": index,
            "prefix": str(find_prefix(stack)),
            "spec": asdict(spec) | {"stack": stack},
        }
        self.create(record, SILENT)
        self._create_links()
        if self._central.tls:
            self._central.certify(self)
        schema = self.prefix / "share/openvswitch/vswitch.ovsschema"
        self.run("ovsdb-tool", "create", self.directory / "conf.db", schema)
        self.daemon("ovsdb-server").start()
        self._configure()
        self.vswitchd.start()
        self.check_ports(UPLINK)
        self.controller.start()

    def discard(self) -> None:
        super().discard()
        if self._central.daemon("ovsdb-sb").state == "running":
            self._central.sbctl("--if-exists", "chassis-del", self.name)

    @property
    def _memif_uplink(self) -> bool:
        return bool(self.spec.dpdk and self.spec.dpdk.memif_underlay)

    def _create_links(self) -> None:
        commands = ["link set lo up"]
        if not self._memif_uplink:
            commands += [f"link add {UPLINK} up type veth peer {self.link} netns underlay"]
        if self._central.tls:
            commands += [
                f"link add mgmt up type veth peer {self.link} netns central",
                f"address add {central.management_address(self.index)}/16 dev mgmt",
            ]
        self.ip(*commands)
        if not self._memif_uplink:
            self.disable_offloads(UPLINK)
        self._raise_links()

    def _set_links(self, state: str) -> None:
        if not self._memif_uplink:
            self._underlay.ip(f"link set {self.link} master {underlay.BRIDGE} {state}")
        if self._central.tls:
            self._central.ip(f"link set {self.link} master {central.MANAGEMENT_BRIDGE} {state}")

    def _raise_links(self) -> None:
        self._set_links("up")
        if not self._memif_uplink:
            self.wait_for_links(UPLINK)
            self._underlay.wait_for_links(self.link)
        if self._central.tls:
            self.wait_for_links("mgmt")
            self._central.wait_for_links(self.link, central.MANAGEMENT_BRIDGE)

    def _configure(self) -> None:
        external_ids = {
            "system-id": self.name,
            "hostname": self.name,
            "ovn-remote": self._central.remote,
            "ovn-remote-probe-interval": 0,
            "ovn-encap-type": "geneve",
            "ovn-encap-ip": self.address,
            "ovn-bridge-datapath-type": "netdev",
            **self.spec.external_ids,
        }
        bridges = []
        for bridge, setting in (
            (PHYSICAL_BRIDGE, f"other_config:hwaddr={self.mac}"),
            (INTEGRATION_BRIDGE, "fail_mode=secure"),
        ):
            bridges += ["--", "add-br", bridge, "--", "set", "Bridge", bridge, setting]
            bridges += ["datapath_type=netdev", "other_config:disable-in-band=true"]
        self.vsctl(
            *("--no-wait", "init", "--", "set", "Open_vSwitch", "."),
            *_settings("external_ids", external_ids),
            *_settings("other_config", self._other_config()),
            *bridges,
            *self.add_port(PHYSICAL_BRIDGE, UPLINK, memif=self._memif_uplink),
        )

    def _other_config(self) -> dict[str, object]:
        config: dict[str, object] = {"n-handler-threads": 1, "n-revalidator-threads": 1}
        if self.spec.tso:
            config["userspace-tso-enable"] = "true"
        if dpdk := self.spec.dpdk:
            config["dpdk-init"] = "true"
            config["dpdk-extra"] = (
                f"--legacy-mem --no-huge -m {dpdk.memory_mb} --no-pci --no-shconf --no-telemetry"
            )
            config["pmd-sleep-max"] = dpdk.pmd_sleep_max
            if dpdk.pmd_cores:
                config["pmd-cpu-mask"] = hex(sum(1 << core for core in set(dpdk.pmd_cores)))
        return config | dict(self.spec.other_config)

    def _raise_endpoint(self) -> None:
        """Give the physical bridge its address.  ovs-vswitchd may have made the device anew."""
        if self.spec.ipv6:
            conf = f"ipv6/conf/{PHYSICAL_BRIDGE}"
            self.sysctl({f"{conf}/accept_dad": 0, f"{conf}/disable_ipv6": 0})
        self.ip(
            f"link set {PHYSICAL_BRIDGE} up",
            f"address replace {self.address}/{64 if self.spec.ipv6 else 16} dev {PHYSICAL_BRIDGE}",
        )
