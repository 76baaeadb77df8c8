# SPDX-License-Identifier: Apache-2.0
"""What can be seen of a deployment: delivered frames, ACL log lines and samples."""

import re
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from spillway_sandbox import Chassis

from .settings import COLLECTORS
from .topology import MTU, Port

_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33


class Event(NamedTuple):
    kind: str
    where: str
    content: str

    def __str__(self) -> str:
        content = self.content if len(self.content) < 400 else f"{self.content[:200]}..."
        return " ".join(filter(None, [self.kind, self.where, content]))


class Observer(Protocol):
    def read(self) -> Iterator[Event]:
        """Yield what has happened since the last call."""

    def close(self) -> None: ...


class _Receiver:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        sock.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 16 << 20)

    def close(self) -> None:
        self.socket.close()

    def _messages(self) -> Iterator[bytes]:
        try:
            while True:
                yield self.socket.recv(4096, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return


class Nic(_Receiver):
    """A port with no network stack behind it, so that it sends only what it is told to."""

    def __init__(self, chassis: Chassis, port: Port) -> None:
        self._name, vif = port.name, f"vif-{port.name}"
        chassis.ip(
            f"link add {port.name} up mtu {MTU} type veth peer {vif} mtu {MTU}",
            f"link set {vif} up",
        )
        chassis.wait_for_links(port.name, vif)
        chassis.vsctl(*chassis.add_port("br-int", vif, f"external_ids:iface-id={port.name}"))
        super().__init__(chassis.socket(socket.AF_PACKET, socket.SOCK_RAW))
        self.socket.bind((port.name, _ETH_P_ALL))

    def read(self) -> Iterator[Event]:
        for frame in self._messages():
            yield Event("frame", f"at {self._name}", frame.hex())


class AclLog:
    """Events do not say which chassis logged, since a frontend does so in the backend's place."""

    _LINE = re.compile(r"\|acl_log\(\w+\)\|INFO\|(.*)")

    def __init__(self, chassis: Chassis) -> None:
        self._file = chassis.controller.log.open()

    def close(self) -> None:
        self._file.close()

    def read(self) -> Iterator[Event]:
        for line in self._LINE.findall(self._file.read()):
            yield Event("log", "", line)


class Collector(_Receiver):
    """An IPFIX collector (RFC 7011) for all of a chassis's samples."""

    _TEMPLATE_SET = 2

    # The packet's headers and length, and the observation point.  The other information elements
    # are times, running totals and the chassis's own interfaces.
    _COMPARED = frozenset({4, 5, 7, 8, 11, 12, 27, 28, 56, 80, 138, 176, 177, 192, 256, 352})

    def __init__(self, chassis: Chassis) -> None:
        super().__init__(chassis.socket(socket.AF_INET, socket.SOCK_DGRAM))
        self._templates: dict[int, list[tuple[int, int]]] = {}
        self.socket.bind(("127.0.0.1", 0))
        target = 'targets="{}:{}"'.format(*self.socket.getsockname())
        for set_id in range(1, len(COLLECTORS) + 1):
            chassis.vsctl(
                *("--id=@bridge", "get", "Bridge", "br-int"),
                *("--", "--id=@ipfix", "create", "IPFIX", target, "template_interval=3600"),
                "other_config:enable-tunnel-sampling=false",
                *("--", "create", "Flow_Sample_Collector_Set", f"id={set_id}"),
                *("bridge=@bridge", "ipfix=@ipfix"),
            )

    def read(self) -> Iterator[Event]:
        # OVS puts one set in a message, and one record in a data set.
        for message in self._messages():
            domain, set_id = struct.unpack_from("!IH", message, 12)
            if set_id == self._TEMPLATE_SET:
                self._learn(message[20:])
            elif set_id in self._templates:
                fields = dict(self._fields(self._templates[set_id], message[20:]))
                content = " ".join(f"{key}={value.hex()}" for key, value in fields.items())
                yield Event("sample", f"in domain {domain:#x}", content)

    def _learn(self, data: bytes) -> None:
        words = iter(struct.unpack(f"!{len(data) // 2}H", data))
        for template in words:
            self._templates[template] = fields = []
            for _ in range(next(words)):
                fields.append((next(words), next(words)))
                if fields[-1][0] & 0x8000:  # An enterprise number follows.
                    next(words), next(words)

    def _fields(self, template: list[tuple[int, int]], data: bytes) -> Iterator[tuple[int, bytes]]:
        offset = 0
        for element, length in template:
            if length == 0xFFFF:
                length, offset = data[offset], offset + 1
            if element in self._COMPARED:
                yield element, data[offset : offset + length]
            offset += length
