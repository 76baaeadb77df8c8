# SPDX-License-Identifier: Apache-2.0
"""Playing a scenario on both stacks, and comparing."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spillway_sandbox import Sandbox, SandboxError
from spillway_sandbox.waiting import in_parallel

from .conversations import Packet
from .deployment import Deployment
from .observers import Event
from .scenario import Phase, Scenario, generate

# OVS reads from sockets with the kernel's default buffer of 208 kB, which a burst must fit.
_BURST_BYTES = 150_000
_PACKET_OVERHEAD = 1000

# Seconds.  Fragments time out after this, and sessions later.  The stacks would not do that at the
# same instant, so a difference in a slower play means nothing.
_SHORTEST_TIMEOUT = 15
_ATTEMPTS = 5

_EVENTS_SHOWN = 10


@dataclass(frozen=True)
class Case:
    seed: int
    packets: int = 1000
    parts: frozenset[str] | None = None  # By default, all.

    def scenario(self) -> Scenario:
        scenario = generate(self.seed, self.packets)
        return scenario if self.parts is None else scenario.only(self.parts)


@dataclass(frozen=True)
class Difference:
    step: int
    only_stock: Counter[Event]
    only_spillway: Counter[Event]

    def __str__(self) -> str:
        return "\n".join(
            f"in step {self.step}, only with {stack}: {event}"
            for stack, events in (("stock", self.only_stock), ("Spillway", self.only_spillway))
            for event in itertools.islice(events.elements(), _EVENTS_SHOWN)
        )


def _bursts(packets: Sequence[Packet]) -> Iterator[list[Packet]]:
    """Split packets evenly into as few bursts as will do."""
    size = sum(len(packet.frame) + _PACKET_OVERHEAD for packet in packets)
    count = size // _BURST_BYTES + 1
    return (list(packets[i::count]) for i in range(count))


class Tester:
    """Takes two sandboxes with no chassis.  `totals` counts what the plays so far have covered."""

    __test__ = False  # For pytest.

    def __init__(self, stock: Sandbox, patched: Sandbox) -> None:
        self._both = in_parallel(Deployment, [stock, patched])
        self.stock, self.spillway = self._both
        self.totals: Counter[str] = Counter()

    def close(self) -> None:
        for deployment in self._both:
            deployment.close()

    def play(self, scenario: Scenario) -> Difference | None:
        """Return the first difference between the stacks."""
        for _ in range(_ATTEMPTS):
            start = time.monotonic()
            difference = self._play(scenario)
            if not difference or time.monotonic() - start < _SHORTEST_TIMEOUT:
                return difference
        raise SandboxError("the machine is too busy to beat OVS's timeouts")

    def _play(self, scenario: Scenario) -> Difference | None:
        for deployment in self._both:
            deployment.reset()
        for phase in scenario.phases():
            for deployment in self._both:
                deployment.configure(phase.settings)
            for deployment in self._both:
                deployment.settle()
            before = self.spillway.counters()
            for step, packets in phase.steps.items():
                for burst in _bursts(packets):
                    if difference := self._compare(step, burst):
                        return difference
            self._check_offloaded(phase, self.spillway.counters() - before)
        self.totals["configurations"] += 1
        return None

    def _compare(self, step: int, packets: Sequence[Packet]) -> Difference | None:
        for deployment in self._both:
            deployment.send(packets)
        expected, seen = (deployment.observe() for deployment in self._both)
        self.totals["packets"] += len(packets)
        self.totals.update(f"{event.kind}s" for event in expected.elements())
        return None if seen == expected else Difference(step, expected - seen, seen - expected)

    def _check_offloaded(self, phase: Phase, counted: Counter[tuple[str, str]]) -> None:
        """Make sure that the stacks did not agree merely because both took the stock path."""
        sent = Counter(p.port for step in phase.steps.values() for p in step if not p.illicit)
        for port in self.spillway.offloaded:
            if (seen := counted[port, "frontend_out"]) < sent[port]:
                raise SandboxError(f"{port} sent {sent[port]} packets, but frontends saw {seen}")
            for name in ("frontend_in", "frontend_out", "asked", "split"):
                self.totals[name] += counted[port, name]
