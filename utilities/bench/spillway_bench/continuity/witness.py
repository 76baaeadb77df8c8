# SPDX-License-Identifier: Apache-2.0
"""Traffic that runs while something is done to the port, and tells what it suffered."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from spillway_sandbox import Chassis, wait_until

from ..errors import BenchError
from .connections import Connections
from .site import DENIED_PORT, Site, evaluated
from .streams import Streams, Tally

_FLOWS_EACH_WAY = 16  # Enough to reach all of eight frontends, nearly always.
_STRAGGLER_SECONDS = 20


@dataclass(frozen=True)
class Harm:
    connections: int
    broken: int
    datagrams: Tally

    def __str__(self) -> str:
        tally = self.datagrams
        return (
            f"{self.broken:,} of {self.connections:,} connections broken, "
            f"{tally.lost:,} of {tally.sent:,} datagrams lost, "
            f"{tally.leaked:,} of {tally.denied:,} denied probes through"
        )


class Witness:
    def __init__(self, connections: Connections, streams: Streams) -> None:
        self.connections = connections
        self.streams = streams

    def check(self, may_lose: bool = False) -> Harm:
        """Return what has happened since the last check.  Raises BenchError if it must not have."""
        tally = self.streams.take(0.2 if may_lose else _STRAGGLER_SECONDS)
        harm = Harm(len(self.connections.all), self.connections.count_broken(), tally)
        if may_lose:
            self.streams.restart()
        if harm.broken or tally.leaked or (tally.lost and not may_lose):
            raise BenchError(str(harm))
        return harm


@contextlib.contextmanager
def watch(site: Site, connections: int, interval: float = 0.005) -> Iterator[Witness]:
    """Run TCP connections, and a datagram each way every `interval` seconds."""
    with (
        contextlib.closing(Connections(site.ways(), connections)) as tcp,
        contextlib.closing(Streams(site.ways() * _FLOWS_EACH_WAY, DENIED_PORT, interval)) as udp,
    ):
        yield Witness(tcp, udp)


def wait_for_traffic(site: Site) -> None:
    """Wait until the frontends evaluate the port's packets."""
    frontends = [site.sandbox.chassis[name] for name in site.frontends()]
    before = sum(map(evaluated, frontends))
    wait_until(lambda: sum(map(evaluated, frontends)) > before + 20, "traffic at the frontends")


def carrier(site: Site, streams: Streams) -> Chassis:
    """Return the frontend that the streams' one allowed flow goes through."""
    before = list(map(evaluated, site.members))
    streams.wait_for_more(1000)
    grown = [evaluated(each) - old for each, old in zip(site.members, before, strict=True)]
    return site.members[grown.index(max(grown))]
