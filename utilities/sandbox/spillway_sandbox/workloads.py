# SPDX-License-Identifier: Apache-2.0
"""The seeded security groups that the demo, the tests and the benchmarks share."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address
from typing import NamedTuple

from .errors import SandboxError
from .sandbox import Sandbox

# Clients come from between the VMs' 10.0.0.0/8 and the loopback network.
_ADDRESSES = range(11 << 24, 127 << 24)
_PORTS = range(1024, 65536)
_IPV6_CLIENTS = IPv6Address("2001:db8::")


def to_ipv6(address: IPv4Address) -> IPv6Address:
    """Return the /64 that stands for an IPv4 address when a workload is applied to IPv6."""
    return _IPV6_CLIENTS + (int(address) << 64)


class Client(NamedTuple):
    """One TCP connection to the protected port."""

    address: IPv4Address
    source_port: int
    destination_port: int


@dataclass(frozen=True)
class Rule:
    """Allows TCP that matches one alternative in each field.  An empty field matches anything."""

    sources: Sequence[IPv4Network] = ()
    source_ports: Sequence[range] = ()
    destination_ports: Sequence[range] = ()

    def match(self, ipv6: bool = False, protocol: str = "tcp") -> str:
        """Return the rule in OVN's syntax, or its like for IPv6 or for "udp"."""
        ip = "ip6" if ipv6 else "ip4"
        terms = [ip]
        if self.sources:
            prefixes = ", ".join(
                f"{to_ipv6(prefix[0])}/{32 + prefix.prefixlen}" if ipv6 else str(prefix)
                for prefix in self.sources
            )
            terms.append(
                f"{ip}.src == {{{prefixes}}}" if self.sources[1:] else f"{ip}.src == {prefixes}"
            )
        terms.append(protocol)
        for end, ranges in (("src", self.source_ports), ("dst", self.destination_ports)):
            field = f"{protocol}.{end}"
            choices = [
                f"{field} >= {r[0]} && {field} <= {r[-1]}" if r[1:] else f"{field} == {r[0]}"
                for r in ranges
            ]
            terms += ["((" + ") || (".join(choices) + "))"] if choices[1:] else choices
        return " && ".join(terms)

    def allows(self, client: Client) -> bool:
        return (
            _within(client.destination_port, self.destination_ports)
            and _within(client.source_port, self.source_ports)
            and (not self.sources or any(client.address in prefix for prefix in self.sources))
        )

    def client(self, rng: random.Random) -> Client:
        """Return a random client that the rule allows."""
        if self.sources:
            prefix = rng.choice(self.sources)
            address = prefix[rng.randrange(prefix.num_addresses)]
        else:
            address = IPv4Address(rng.choice(_ADDRESSES))
        return Client(
            address,
            rng.choice(rng.choice(self.source_ports or [_PORTS])),
            rng.choice(rng.choice(self.destination_ports or [_PORTS])),
        )


@dataclass(frozen=True)
class Workload:
    name: str
    seed: int
    rules: Sequence[Rule]  # With none, the port has no ACLs and no connection tracking.

    def apply(
        self,
        sandbox: Sandbox,
        ports: Iterable[str],
        group: str | None = None,
        *,
        ipv6: bool = False,
        protocol: str = "tcp",
    ) -> None:
        """Put logical ports behind the rules, in a new group, and wait until that is in force."""
        if self.rules:
            with sandbox.load() as northbound:
                matches = [rule.match(ipv6, protocol) for rule in self.rules]
                northbound.security_group(group or f"pg_{self.name}", ports, matches)
        sandbox.sync()

    def allows(self, client: Client) -> bool:
        return not self.rules or any(rule.allows(client) for rule in self.rules)

    def clients(self, count: int) -> list[Client]:
        """Return distinct allowed clients, taken from each rule in turn."""
        rng = random.Random(f"{self.name} clients {self.seed}")
        rules = self.rules or _web(rng)
        return _distinct((rule.client(rng) for rule in itertools.cycle(rules)), count)

    def denied_clients(self, count: int) -> list[Client]:
        """Return distinct clients that no rule allows."""
        if not self.rules:
            raise SandboxError(f"the {self.name} workload denies no one")
        rng = random.Random(f"{self.name} denied {self.seed}")
        anyone = (Rule().client(rng) for _ in itertools.count())
        return _distinct(itertools.filterfalse(self.allows, anyone), count)


def _within(port: int, ranges: Sequence[range]) -> bool:
    return not ranges or any(port in ports for ports in ranges)


def _distinct(clients: Iterator[Client], count: int) -> list[Client]:
    found: dict[Client, None] = {}
    while len(found) < count:
        found[next(clients)] = None
    return list(found)


def _prefix(rng: random.Random) -> IPv4Network:
    return IPv4Network((rng.choice(_ADDRESSES), rng.randint(16, 32)), strict=False)


def _ports(rng: random.Random, widest: int) -> range:
    width = rng.randint(1, widest)
    first = rng.randint(_PORTS.start, _PORTS.stop - width)
    return range(first, first + width)


def _web(_: random.Random) -> list[Rule]:
    return [Rule(destination_ports=[range(443, 444)])]


def _allowlist(rng: random.Random) -> list[Rule]:
    return [Rule([_prefix(rng)], (), [_ports(rng, rng.choice((1, 1000)))]) for _ in range(1000)]


def _firewall(rng: random.Random) -> list[Rule]:
    def ranges(count: int) -> list[range]:
        return [_ports(rng, 100) for _ in range(count)]

    return [Rule([_prefix(rng) for _ in range(28)], ranges(6), ranges(5)) for _ in range(236)]


_GENERATORS: dict[str, Callable[[random.Random], list[Rule]]] = {
    "unfiltered": lambda _: [],
    "web": _web,
    "allowlist": _allowlist,
    "firewall": _firewall,
}
NAMES = tuple(_GENERATORS)


def generate(name: str, seed: int = 1) -> Workload:
    """Return a workload.  The same name and seed always give the same rules and clients."""
    if name not in _GENERATORS:
        raise SandboxError(f"unknown workload {name!r}: use one of {', '.join(NAMES)}")
    return Workload(name, seed, _GENERATORS[name](random.Random(f"{name} rules {seed}")))
