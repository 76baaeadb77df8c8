# SPDX-License-Identifier: Apache-2.0
"""A minimal OVSDB client (RFC 7047), for bulk loads and for polling without a subprocess."""

import json
import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import SandboxError
from .waiting import TIMEOUT

Row = dict[str, Any]


@dataclass(frozen=True)
class Database:
    name: str
    socket: Path

    def transact(self, *operations: Row) -> list[Row]:
        """Run the operations as one transaction and return their results."""
        try:
            reply = self._request({"method": "transact", "params": [self.name, *operations]})
        except OSError as error:
            raise SandboxError(f"cannot reach {self.name} at {self.socket}: {error}") from None
        for result in [reply["error"]] if reply["error"] else reply["result"]:
            if result and "error" in result:
                raise SandboxError(f"{self.name}: {result['error']}: {result.get('details', '')}")
        return list(reply["result"])

    def select(self, table: str, *columns: str, **equal: object) -> list[Row]:
        """Return columns, in OVSDB's notation, of the rows that have the given values."""
        where = [[column, "==", value] for column, value in equal.items()]
        [result] = self.transact(
            {"op": "select", "table": table, "where": where, "columns": ["_uuid", *columns]}
        )
        return list(result["rows"])

    def _request(self, request: Row) -> Row:
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(TIMEOUT)
            # The full path may be too long for a socket address.
            directory = os.open(self.socket.parent, os.O_PATH)
            try:
                sock.connect(f"/proc/self/fd/{directory}/{self.socket.name}")
            finally:
                os.close(directory)
            sock.sendall(json.dumps(request | {"id": 0}).encode())
            received = bytearray()
            while chunk := sock.recv(1 << 20):
                received += chunk
                # Messages have no framing: the reply is complete when it parses.
                if received.endswith(b"}"):
                    try:
                        return dict(json.loads(received))
                    except json.JSONDecodeError:
                        continue
            raise ConnectionError("the server closed the connection")


def elements(value: Any) -> list[Any]:
    """Return the members of a set, which OVSDB writes bare when there is exactly one."""
    return list(value[1]) if isinstance(value, list) and value[0] == "set" else [value]
