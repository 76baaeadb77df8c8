# SPDX-License-Identifier: Apache-2.0
"""Traffic that runs while something is done to the port, and tells what it suffered."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import BenchError
from .connections import Connections
from .site import DENIED_PORT, Site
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
