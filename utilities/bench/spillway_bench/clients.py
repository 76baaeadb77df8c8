# SPDX-License-Identifier: Apache-2.0
"""The generator's tuple file: which connections a benchmark may open."""

import struct
from collections.abc import Iterable
from pathlib import Path

from spillway_sandbox.workloads import Client, to_ipv6

from .settings import Settings

# The layout of "struct tuple" in conngen/tuples.h.
_TUPLE = struct.Struct("!16sHH")


class TupleFile:
    """Connections are named by their index in the file."""

    def __init__(self, directory: Path, settings: Settings) -> None:
        self.path = directory / "tuples"
        self.size = 0
        self._settings = settings

    def add(self, clients: Iterable[Client]) -> range:
        with self.path.open("ab") as file:
            file.writelines(map(self._pack, clients))
            added = range(self.size, file.tell() // _TUPLE.size)
        self.size = added.stop
        return added

    def _pack(self, client: Client) -> bytes:
        address = to_ipv6(client.address) if self._settings.ipv6 else client.address
        if self._settings.outbound:
            return _TUPLE.pack(address.packed, client.destination_port, client.source_port)
        return _TUPLE.pack(address.packed, client.source_port, client.destination_port)
