# SPDX-License-Identifier: Apache-2.0
"""Everything that can be set about a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

System = Literal["stock", "spillway"]
Role = Literal["backend", "frontend"]

STOCK_MAX_SESSIONS = 3_000_000


@dataclass(frozen=True)
class Settings:
    """The command line describes each field."""

    workloads: Sequence[str]
    systems: Sequence[System] = ("stock", "spillway")
    seed: int = 1
    repeats: int = 5
    duration: float = 2.0
    window: int = 512

    frontends: int = 4
    role: Role = "backend"
    second_pmd: bool = False  # The host has a PMD thread on each core.
    max_sessions: int | None = None
    other_config: Mapping[str, str] = field(default_factory=dict)
    perf: Path | None = None

    ipv6: bool = False
    udp: bool = False
    outbound: bool = False
    payload: int = 64

    connections: int = 100_000
    background: int = 0
    sessions: int = 2_000_000
    flows: int = 4096
    quota: int = 20
    ports: int = 16
