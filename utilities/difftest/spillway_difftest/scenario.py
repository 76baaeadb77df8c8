# SPDX-License-Identifier: Apache-2.0
"""A scenario: settings that come and go, and packets, over a number of steps."""

import itertools
import random
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from . import conversations, policy
from .conversations import Packet
from .settings import Acl, Offload, Setting
from .topology import OFFLOADABLE

STEPS = 9


@dataclass(frozen=True)
class Phase:
    """Consecutive steps with the same settings.  A step's packets do not affect one another."""

    settings: frozenset[Setting]
    steps: dict[int, list[Packet]]


@dataclass(frozen=True)
class Scenario:
    """The parts have names, so that a case can leave some out."""

    settings: dict[str, tuple[Setting, frozenset[int]]]  # With the steps in which each is on.
    packets: dict[str, tuple[Packet, int]]  # With the step in which each is sent.

    @property
    def parts(self) -> list[str]:
        return [*self.settings, *self.packets]

    def only(self, parts: Collection[str]) -> "Scenario":
        return Scenario(
            {name: value for name, value in self.settings.items() if name in parts},
            {name: value for name, value in self.packets.items() if name in parts},
        )

    def phases(self) -> Iterator[Phase]:
        steps: dict[int, list[Packet]] = {}
        for packet, step in self.packets.values():
            steps.setdefault(step, []).append(packet)

        def settings_in(step: int) -> frozenset[Setting]:
            return frozenset(setting for setting, when in self.settings.values() if step in when)

        for settings, group in itertools.groupby(sorted(steps), settings_in):
            yield Phase(settings, {step: steps[step] for step in group})

    def describe(self) -> str:
        lines = [
            f"{name}: {setting}" + (f" in steps {sorted(when)}" if len(when) < STEPS else "")
            for name, (setting, when) in self.settings.items()
        ]
        for name, (packet, step) in sorted(self.packets.items(), key=lambda item: item[1][1]):
            lines.append(f"{name}: in step {step}, {packet.port} sends {packet.what}")
        return "\n".join(lines)


def generate(seed: int, n_packets: int) -> Scenario:
    rng = random.Random(seed)
    subjects = rng.sample(OFFLOADABLE, rng.choice([1, 2]))

    # Everything that changes does so at the same two steps, since a change costs far more than a
    # packet.
    first, second = sorted(rng.sample(range(2, STEPS), 2))
    always, middle = frozenset(range(STEPS)), frozenset(range(first, second))
    early, late = frozenset(range(first)), frozenset(range(second, STEPS))
    changing = [early | late, early | late, middle, early | middle, middle | late]

    timed: list[tuple[Setting, frozenset[int]]] = [
        (Offload(port.name), rng.choice(changing) if rng.random() < 0.25 else always)
        for port in subjects
    ]
    churn = rng.choice([0, 0.15, 0.3])
    for setting in policy.generate(rng, subjects):
        timed.append((setting, rng.choice(changing) if rng.random() < churn else always))

    # If a stateless ACL matches only a datagram's first fragment, stock's reassembly can give one
    # fragment the other's verdict.
    splits_datagrams = any(
        isinstance(setting, Acl)
        and setting.action == "allow-stateless"
        and ("udp" in setting.match or "icmp" in setting.match)
        for setting, _ in timed
    )

    packets: dict[str, tuple[Packet, int]] = {}
    for number, script in enumerate(conversations.generate(rng, subjects)):
        step = rng.choice([0, 0, rng.randrange(STEPS)])
        for packet in script:
            if packet.companions and splits_datagrams:
                break

            # A datagram that is half reassembled when its port is offloaded or falls back is lost.
            for boundary in (first, second, STEPS):
                if step < boundary <= step + packet.companions:
                    step = boundary
            if step == STEPS:
                break
            packets[f"c{number}.{step}"] = packet, step
            step += 1
        if len(packets) >= n_packets:
            break
    return Scenario({f"s{i}": each for i, each in enumerate(timed)}, packets)
