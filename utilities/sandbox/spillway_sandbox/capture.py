# SPDX-License-Identifier: Apache-2.0
"""Recording the frames on a link."""

import select
import socket
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from .errors import SandboxError
from .netns import Netns

_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33
_SO_TIMESTAMP = 29
_SOL_PACKET = 263
_PACKET_STATISTICS = 6
_PACKET_AUXDATA = 8
_TP_STATUS_VLAN_VALID = 0x10

_BUFFER_BYTES = 256 << 20
_SNAP_BYTES = 1 << 17
PCAP_HEADER = struct.pack("IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, _SNAP_BYTES, 1)


@dataclass(frozen=True)
class Frame:
    data: bytes
    outgoing: bool
    seconds: int
    microseconds: int


def write_frames(pcap: BinaryIO, frames: Iterable[Frame]) -> None:
    """Append frames to a file that starts with PCAP_HEADER."""
    for frame in frames:
        size = len(frame.data)
        pcap.write(struct.pack("IIII", frame.seconds, frame.microseconds, size, size) + frame.data)


class Capture:
    """Records from its creation to the end of a `with` block, which writes `pcap` if given.

    Frames wait in the kernel until they are read, so none is missed at either end.
    """

    def __init__(self, netns: Netns, link: str, pcap: Path | None = None) -> None:
        self.frames: list[Frame] = []
        self._pcap = pcap
        self._socket = netns.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER_BYTES)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)
        self._socket.bind((link, _ETH_P_ALL))

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *_: object) -> None:
        with self._socket:
            self.read()
            statistics = self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)
        if self._pcap:
            with self._pcap.open("wb") as pcap:
                pcap.write(PCAP_HEADER)
                write_frames(pcap, self.frames)
        if lost := struct.unpack("II", statistics)[1]:
            raise SandboxError(f"the capture overflowed and lost {lost} frames")

    def read(self, timeout: float = 0) -> list[Frame]:
        """Add what has arrived to `frames` and return it, waiting up to `timeout` for one."""
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        new: list[Frame] = []
        while poll.poll(0 if new else timeout * 1000):
            # An error that is pending because the link went down is not a frame.
            if not self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                new.append(self._receive())
        self.frames += new
        return new

    def _receive(self) -> Frame:
        data, ancillary, _, address = self._socket.recvmsg(_SNAP_BYTES, 256)
        extras = {level: value for level, _, value in ancillary}
        status, tci, tpid = struct.unpack("I12xHH", extras[_SOL_PACKET])
        if status & _TP_STATUS_VLAN_VALID:  # The kernel has taken the tag out of the frame.
            data = data[:12] + struct.pack("!HH", tpid, tci) + data[12:]
        seconds, microseconds = struct.unpack("ll", extras[socket.SOL_SOCKET])
        return Frame(data, address[2] == socket.PACKET_OUTGOING, seconds, microseconds)
