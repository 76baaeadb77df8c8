# SPDX-License-Identifier: Apache-2.0
"""A whole OVN deployment on one machine."""

import contextlib
import fcntl
import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from . import health
from .central import Central
from .chassis import PHYSICAL_BRIDGE, Chassis, ChassisSpec
from .daemon import Host
from .errors import SandboxError
from .holder import Holder
from .netns import SILENT, Arg, Netns
from .node import Node, write_json
from .northbound import Loader
from .stacks import Stack, find_prefix
from .underlay import Underlay
from .vm import Vm, VmSpec
from .waiting import in_parallel, wait_until

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_KINDS: dict[str, type[Chassis] | type[Vm]] = {"chassis": Chassis, "vm": Vm}

# Lists the finished nodes of each kind, those being added, and how many numbers are taken.
_STATE = "spillway-sandbox.json"


class Sandbox:
    """A handle on the sandbox in a state directory.  As a context manager, it takes it down."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        if not (self.directory / _STATE).exists():
            raise SandboxError(f"there is no sandbox in {self.directory}")
        self.holder = Holder(self.directory)
        self.central = Central(self.holder)
        self.underlay = Underlay(self.holder)
        self._allowed_logs: list[str] = []

    @classmethod
    def up(
        cls, directory: Path | None = None, *, stack: Stack = "patched", tls: bool = False
    ) -> "Sandbox":
        """Start a sandbox with no chassis.  It ends with this process unless it is detached.

        `stack` is that of the central node and the default for chassis.  With `tls`, chassis
        reach the southbound database through TLS, in the role "ovn-controller".
        """
        prefix = find_prefix(stack)
        directory = (directory or Path(tempfile.mkdtemp(prefix="spillway-"))).resolve()
        if directory.is_relative_to("/run"):
            raise SandboxError(f"{directory} is under /run, which a sandbox cannot see")
        if (directory / _STATE).exists():
            previous = cls(directory)
            if previous.holder.pid:
                raise SandboxError(f"a sandbox is already running in {directory}")
            previous.down()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(directory.iterdir()):
            raise SandboxError(f"{directory} is not empty and is not a sandbox")
        empty = {kind: {"names": [], "unfinished": [], "count": 0} for kind in _KINDS}
        write_json(directory / _STATE, empty)

        sandbox = cls(directory)
        try:
            sandbox.holder.start()
            Netns(sandbox.holder).sysctl(SILENT)
            sandbox.underlay.boot()
            sandbox.central.boot(stack, prefix, tls)
        except BaseException:
            sandbox.down()
            raise
        return sandbox

    def detach(self) -> None:
        """Let the sandbox outlive this process."""
        self.holder.detach()

    def down(self, keep_files: bool = False) -> None:
        """End every process and namespace of the sandbox, and remove its directory."""
        self.holder.stop()
        if not keep_files and self.directory.exists():
            shutil.rmtree(self.directory)

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    @property
    def chassis(self) -> dict[str, Chassis]:
        return {name: Chassis(self.holder, name) for name in self._state()["chassis"]["names"]}

    @property
    def vms(self) -> dict[str, Vm]:
        return {name: Vm(self.holder, name) for name in self._state()["vm"]["names"]}

    @property
    def hosts(self) -> dict[str, Host]:
        return {self.central.name: self.central, **self.chassis}

    @property
    def nodes(self) -> dict[str, Node]:
        return {self.underlay.name: self.underlay, **self.hosts, **self.vms}

    def nbctl(self, *args: Arg) -> str:
        return self.central.nbctl(*args)

    def sbctl(self, *args: Arg) -> str:
        return self.central.sbctl(*args)

    def load(self) -> Loader:
        """Begin a northbound transaction: `with sandbox.load() as nb: nb.insert(...)`."""
        return self.central.load()

    def add_chassis(self, *chassis: ChassisSpec | str) -> list[Chassis]:
        """Start chassis, all at once or none, and wait until they have their tunnels."""
        specs = [ChassisSpec(spec) if isinstance(spec, str) else spec for spec in chassis]
        added = [Chassis(self.holder, spec.name) for spec in specs]
        with self._adding("chassis", added) as first:
            in_parallel(lambda i: added[i].boot(specs[i], first + i), range(len(specs)))
            # The first round shows everyone the new chassis; the last, their tunnels' ports.
            self._wait_for_flows(added)
            self._wait_for_flows(added)
            for each in self._responsive(added):
                wait_until(each.ports_ready, f"the tunnels of {each.name}")
            self._wait_for_flows(added)
        return added

    def add_vms(self, *specs: VmSpec) -> list[Vm]:
        """Start VMs, all at once or none, and wait until every chassis can reach them."""
        for spec in specs:
            if spec.chassis not in self.chassis:
                raise SandboxError(f"{spec.name}: no chassis is named {spec.chassis!r}")
        added = [Vm(self.holder, spec.name) for spec in specs]
        with self._adding("vm", added) as first:
            in_parallel(lambda i: added[i].boot(specs[i], first + i), range(len(specs)))
            with self.load() as northbound:
                for vm in added:
                    if vm.record["own_port"]:
                        northbound.switch_port(vm.spec.switch, vm.name, **vm.port_columns())
            for vm in added:
                vm.wait_until_up()
            self._wait_for_flows()
        return added

    def sync(self) -> None:
        """Wait until the northbound database is in force, in cached datapath flows too.

        Unlike "ovn-nbctl --wait=hv sync", this passes over chassis that are off or frozen.
        """
        self._wait_for_flows()
        in_parallel(lambda chassis: chassis.appctl("revalidator/wait"), self._responsive())

    def resolve_neighbours(self) -> None:
        """Tell each chassis the others' Ethernet addresses, so that no first packet is lost."""
        everyone = self.chassis.values()

        def teach(chassis: Chassis) -> None:
            chassis.appctl("tnl/neigh/aging", 3600)
            for peer in everyone:
                if peer.name != chassis.name:
                    chassis.appctl("tnl/neigh/set", PHYSICAL_BRIDGE, peer.address, peer.mac)

        in_parallel(teach, self._responsive())

    def cut(self, source: Chassis, destination: Chassis) -> None:
        """Drop what `source` sends to `destination`.  The other direction still works."""
        self._set_cut(source, destination, True)

    def heal(self, source: Chassis, destination: Chassis) -> None:
        self._set_cut(source, destination, False)

    def allow_log(self, *regexes: str) -> None:
        """Let problems() pass over log lines that are expected."""
        for regex in regexes:
            try:
                re.compile(regex)
            except re.error as error:
                raise SandboxError(f"{regex!r} is not a regular expression: {error}") from None
        self._allowed_logs += regexes

    def problems(self) -> list[str]:
        """Describe crashed daemons, logged errors, and logged warnings about Spillway."""
        hosts = self.hosts.values()
        return [line for host in hosts for line in health.problems(host, self._allowed_logs)]

    def _state(self) -> dict[str, Any]:
        return dict(json.loads((self.directory / _STATE).read_text()))

    def _responsive(self, unlisted: Sequence[Chassis] = ()) -> list[Chassis]:
        return [each for each in self.chassis.values() if each.responsive] + list(unlisted)

    def _set_cut(self, source: Chassis, destination: Chassis, cut: bool) -> None:
        if source.name == destination.name:
            raise SandboxError(f"there is no path from {source.name} to itself")
        source.require_veth_uplink()
        destination.require_veth_uplink()
        self.underlay.set_cut(source.link, destination.link, cut)

    def _require_central(self) -> None:
        self.holder.require_running()
        for daemon in self.central.daemons:
            daemon.require_running()

    def _wait_for_flows(self, unlisted: Sequence[Chassis] = ()) -> None:
        self._require_central()
        table = {"table": "NB_Global", "where": []}
        _, result = self.central.nb.transact(
            {"op": "mutate", "mutations": [["nb_cfg", "+=", 1]], **table},
            {"op": "select", "columns": ["nb_cfg"], **table},
        )
        target = result["rows"][0]["nb_cfg"]
        southbound = self.central.sb
        wait_until(
            lambda: any(r["nb_cfg"] >= target for r in southbound.select("SB_Global", "nb_cfg")),
            "ovn-northd to catch up",
        )

        def caught_up(chassis: Chassis) -> bool:
            rows = southbound.select("Chassis_Private", "nb_cfg", name=chassis.name)
            if any(row["nb_cfg"] >= target for row in rows):
                return True
            for daemon in chassis.daemons:
                if daemon.state == "crashed":
                    raise SandboxError(daemon.crash())
            return False

        for chassis in self._responsive(unlisted):
            wait_until(partial(caught_up, chassis), f"{chassis.name} to install its flows")

    @contextlib.contextmanager
    def _adding(self, kind: str, nodes: Sequence[Node]) -> Iterator[int]:
        """Give the first of the nodes' numbers, and list the nodes once the block has made them.

        If the block fails they are removed.  If this process is killed, the next addition does it.
        """
        self._require_central()
        with (self.directory / "add.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._discard_unfinished()
            names = [node.name for node in nodes]
            taken = set(self.nodes)
            for name in names:
                if not _NAME.fullmatch(name):
                    raise SandboxError(
                        f"{name!r} is not a valid name: use up to 40 letters, digits, - and _"
                    )
                if name in taken:
                    raise SandboxError(f"the name {name} is already in use")
                taken.add(name)

            state = self._state()
            first = state[kind]["count"] + 1
            state[kind].update(unfinished=names, count=first + len(names) - 1)
            write_json(self.directory / _STATE, state)
            try:
                yield first
            except BaseException:
                self._discard_unfinished()
                raise
            state[kind].update(unfinished=[], names=state[kind]["names"] + names)
            write_json(self.directory / _STATE, state)

    def _discard_unfinished(self) -> None:
        state = self._state()
        for kind, node_type in _KINDS.items():
            while state[kind]["unfinished"]:
                node_type(self.holder, state[kind]["unfinished"].pop()).discard()
                write_json(self.directory / _STATE, state)
