# SPDX-License-Identifier: Apache-2.0
"""The time from a northbound commit until packets get the new verdict.

The port accepts UDP from a large address set.  One change adds an address to the set, and the
other adds a rule that drops an address in it.  Probes run all the while, so flow caches are warm.
"""

import argparse
import contextlib
import itertools
import random
import struct
import time
from collections.abc import Callable, Generator, Iterator
from ipaddress import IPv4Address
from typing import Any, get_args

from spillway_sandbox import TIMEOUT, Sandbox, VmSpec

from .errors import BenchError
from .report import number
from .results import Spread
from .rig import POOL, PORT
from .settings import System

_GROUP = "friends"
_UDP_PORT = 5000
_ADDRESSES = range(11 << 24, 127 << 24)
_PROBE_SECONDS = 0.001
_RESEND_SECONDS = 1.0
_WARM_UP_PROBES = 200


class _Site:
    """web1 on hv1, and its client on another chassis.  With Spillway, hv2 is the frontend."""

    def __init__(self, sandbox: Sandbox, system: System, members: list[IPv4Address]) -> None:
        self._sandbox = sandbox
        self._sentinel = members[0]
        self._serials = itertools.count()
        sandbox.add_chassis("sender", "hv1", "hv2")
        self._vm, self._client = sandbox.add_vms(VmSpec(PORT, "hv1"), VmSpec("client", "sender"))
        sandbox.resolve_neighbours()
        with sandbox.load() as northbound:
            northbound.insert("Address_Set", name=_GROUP, addresses=list(map(str, members)))
            match = f"ip4.src == ${_GROUP} && udp.dst == {_UDP_PORT}"
            northbound.security_group(_GROUP, [PORT], [match])
        if system == "spillway":
            sandbox.nbctl("offload-pool-add", POOL, "hv2")
            sandbox.nbctl("lsp-set-offload", PORT, POOL)
            sandbox.nbctl("lsp-wait-offload", PORT, "offloaded")
        sandbox.sync()

    def admit(self, address: IPv4Address) -> None:
        with self._sandbox.load() as northbound:
            row = northbound.find("Address_Set", _GROUP)
            northbound.extend("Address_Set", row, "addresses", [str(address)])

    def ban(self, address: IPv4Address) -> None:
        match = f"outport == @{_GROUP} && ip4.src == {address}"
        with self._sandbox.load() as northbound:
            acl = northbound.insert(
                "ACL", direction="to-lport", priority=2000, action="drop", match=match
            )
            northbound.extend("Port_Group", northbound.find("Port_Group", _GROUP), "acls", [acl])

    def time(self, address: IPv4Address, passes: bool) -> float:
        """Admit or ban an address, and return the milliseconds until that is in force."""
        self._sandbox.sync()
        with contextlib.closing(self._probe(address)) as verdicts:
            if passes in itertools.islice(verdicts, _WARM_UP_PROBES):
                raise BenchError(f"{address} had its new verdict before the change")
            (self.admit if passes else self.ban)(address)
            start = time.monotonic()
            while next(verdicts) != passes:
                if time.monotonic() > start + TIMEOUT:
                    raise BenchError(f"the change for {address} did not come into force")
            return 1000 * (time.monotonic() - start)

    def _probe(self, address: IPv4Address) -> Generator[bool]:
        """Yield whether each probe arrives, which is known once the sentinel behind it has."""
        with self._vm.capture() as capture:
            deadline = time.monotonic() + TIMEOUT
            while time.monotonic() < deadline:
                serial = next(self._serials)
                probe, sentinel = (self._frame(a, serial) for a in (address, self._sentinel))
                self._client.send_frames(probe, sentinel)
                arrived: set[bytes] = set()
                while sentinel not in arrived and (frames := capture.read(_RESEND_SECONDS)):
                    arrived |= {frame.data for frame in frames}
                if sentinel in arrived:
                    yield probe in arrived
                    deadline = time.monotonic() + TIMEOUT
                time.sleep(_PROBE_SECONDS)
        raise BenchError(f"no traffic reaches {PORT}")

    def _frame(self, source: IPv4Address, serial: int) -> bytes:
        udp = struct.pack("!HHHHQ16x", _UDP_PORT, _UDP_PORT, 32, 0, serial)
        addresses = source.packed + IPv4Address(self._vm.ip4).packed
        header = struct.pack("!BxH4xBB", 0x45, 20 + len(udp), 64, 17)
        checksum = -int.from_bytes(header + addresses) % 0xFFFF
        macs = bytes.fromhex((self._vm.mac + self._client.mac).replace(":", ""))
        return macs + b"\x08\x00" + header + checksum.to_bytes(2) + addresses + udp


def _run(args: argparse.Namespace) -> Iterator[str]:
    drawn = random.Random(args.seed).sample(_ADDRESSES, args.addresses + args.repeats)
    addresses = list(map(IPv4Address, drawn))
    members, guests = addresses[: args.addresses], addresses[args.addresses :]
    times: dict[str, list[float]] = {}
    with contextlib.ExitStack() as stack:
        sites = {}
        for system in get_args(System):
            sandbox = Sandbox.up(stack="stock" if system == "stock" else "patched")
            sites[system] = _Site(stack.enter_context(sandbox), system, members)
        for guest in guests:
            for change, passes in ("add an address", True), ("add a drop rule", False):
                for system, site in sites.items():
                    times.setdefault(f"{change}, {system}", []).append(site.time(guest, passes))

    yield f"Milliseconds until in force, among {args.addresses:,} addresses: median (range)"
    for case, samples in times.items():
        spread = Spread.of(samples)
        yield f"{case}: {number(spread.median)} ({number(spread.low)}-{number(spread.high)})"


def add(commands: Any, between: Callable[[int, int], Callable[[str], float]]) -> None:
    """Add to argparse's sub-parsers.  A parsed command line has the benchmark in `report`."""
    parser = commands.add_parser("update", help="Time until a changed rule or address is in force")
    parser.set_defaults(report=_run)
    for name, default, high, text in (
        ("addresses", 50_000, 1_000_000, "size of the address set"),
        ("repeats", 9, 1000, "samples of each change"),
        ("seed", 1, 1 << 32, "of the addresses"),
    ):
        parser.add_argument(
            f"--{name}",
            type=between(1, high),
            default=default,
            metavar="N",
            help=f"{text} (default: %(default)s)",
        )
