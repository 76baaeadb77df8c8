# SPDX-License-Identifier: Apache-2.0
"""Driving spillway-conngen."""

import json
import select
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from spillway_sandbox import TIMEOUT, Sandbox, Vm
from spillway_sandbox.stacks import cache_directory

from .errors import BenchError
from .settings import Settings

Script = Literal["connect", "open", "exchange"]

MAX_WINDOW = 1024
MAX_PAYLOAD = 1382
UNLIMITED = 2**62


@dataclass(frozen=True)
class Job:
    script: Script  # See conngen/script.h.
    tuples: range  # Used in order, and again from the start if `count` is larger.
    count: int
    seconds: float
    window: int
    timeout: float = 5.0  # For one packet.


@dataclass(frozen=True)
class Outcome:
    completed: int
    lost: int
    packets: int
    stray: int
    seconds: float
    measured_packets: int
    measured_bursts: int
    transit_ns: int


class Conngen:
    """Plays `vm` and `peer`, and is the underlay of all chassis.  It ends with the sandbox."""

    def __init__(
        self,
        sandbox: Sandbox,
        vm: Vm,
        peer: Vm,
        measured: Collection[Path],
        tuples: Path,
        settings: Settings,
    ) -> None:
        program = cache_directory() / "bin/spillway-conngen"
        if not program.exists():
            raise BenchError(f"{program} is missing; run make")

        sockets = [vm.memif_socket, peer.memif_socket]
        sockets += [chassis.memif_socket() for chassis in sandbox.chassis.values()]
        ports = {socket: f"net_memif{i}" for i, socket in enumerate(sockets)}
        options = [
            f"--vm-port={ports[vm.memif_socket]}",
            f"--vm-mac={vm.mac}",
            f"--vm-ip={vm.ip6 if settings.ipv6 else vm.ip4}",
            f"--peer-port={ports[peer.memif_socket]}",
            f"--peer-mac={peer.mac}",
            f"--tuples={tuples}",
            f"--payload={settings.payload}",
            *(f"--measured={ports[socket]}" for socket in measured),
            *(f"--second-pmd={ports[socket]}" for socket in measured if settings.second_pmd),
            *["--udp"] * settings.udp,
            *["--outbound"] * settings.outbound,
        ]
        self._log = sandbox.directory / "conngen.log"
        with self._log.open("w") as log:
            self._process = sandbox.underlay.spawn(
                program,
                *_eal_options(ports),
                "--",
                *options,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.tsc_hz = int(self._reply(TIMEOUT)["tsc_hz"])

    def play(self, job: Job) -> Outcome:
        window = min(job.window, len(job.tuples))
        duration_ms, timeout_ms = (max(1, round(s * 1000)) for s in (job.seconds, job.timeout))
        words = (job.tuples.start, len(job.tuples), job.count, duration_ms, window, timeout_ms)
        print(job.script, *words, file=self._process.stdin, flush=True)
        return Outcome(**self._reply(job.seconds + TIMEOUT))

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _reply(self, timeout: float) -> dict[str, Any]:
        output = self._process.stdout
        assert output
        if not select.select([output], [], [], timeout)[0]:
            raise BenchError(f"spillway-conngen did not answer within {timeout:g} s")
        if not (line := output.readline()):
            raise BenchError(f"spillway-conngen ended: {self._log.read_text().strip()}")
        return dict(json.loads(line))


def _eal_options(ports: Mapping[Path, str]) -> list[str]:
    return [
        *("--legacy-mem", "--no-huge", "-m", "64", "--no-pci", "--no-shconf", "--no-telemetry"),
        *(
            f"--vdev={name},role=client,rsize=11,socket-abstract=no,socket={socket}"
            for socket, name in ports.items()
        ),
    ]
