# SPDX-License-Identifier: Apache-2.0
"""Building headers.  Addresses are bytes, and their length gives the IP version."""

import struct
from dataclasses import dataclass

ICMP, TCP, UDP, FRAGMENT, ICMP6, SCTP = 1, 6, 17, 44, 58, 132
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16

ETHERTYPE = {4: 0x0800, 6: 0x86DD}
IP_HEADER = {4: 20, 6: 40}


def checksum(data: bytes) -> bytes:
    # 2**16 is 1 modulo 0xffff, so this is the one's complement sum, negated.
    return (-int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)


def _crc32c(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return (crc ^ 0xFFFFFFFF).to_bytes(4, "little")


def _fill(data: bytes, offset: int, value: bytes) -> bytes:
    return data[:offset] + value + data[offset + len(value) :]


def ethernet(source: bytes, destination: bytes, ethertype: int, payload: bytes) -> bytes:
    return destination + source + ethertype.to_bytes(2) + payload


def arp_request(mac: bytes, source: bytes, target: bytes) -> bytes:
    body = struct.pack("!HHBBH", 1, ETHERTYPE[4], 6, 4, 1) + mac + source + bytes(6) + target
    return ethernet(mac, b"\xff" * 6, 0x0806, body)


def sctp(source_port: int, destination_port: int, tag: int) -> bytes:
    """Return a packet with one COOKIE ACK chunk."""
    packet = struct.pack("!HHI4xBBH", source_port, destination_port, tag, 11, 0, 4)
    return _fill(packet, 8, _crc32c(packet))


@dataclass(frozen=True)
class Ip:
    """One direction between two addresses."""

    source: bytes
    destination: bytes
    ttl: int = 64
    tos: int = 0

    @property
    def version(self) -> int:
        return 4 if len(self.source) == 4 else 6

    @property
    def icmp_protocol(self) -> int:
        return ICMP if self.version == 4 else ICMP6

    def packet(self, protocol: int, payload: bytes) -> bytes:
        return self._packet(protocol, payload, 0, 0)

    def fragments(self, protocol: int, payload: bytes, ident: int, size: int) -> list[bytes]:
        """Return packets that each have `size` bytes of the payload, a multiple of 8."""
        packets = []
        for offset in range(0, len(payload), size):
            part, more = payload[offset : offset + size], offset + size < len(payload)
            if self.version == 4:
                packets.append(self._packet(protocol, part, ident, more << 13 | offset // 8))
            else:
                header = struct.pack("!BxHI", protocol, offset | more, ident)
                packets.append(self.packet(FRAGMENT, header + part))
        return packets

    def tcp(
        self, ports: tuple[int, int], seq: int, ack: int, flags: int, options: bytes, data: bytes
    ) -> bytes:
        offset = (5 + len(options) // 4) << 4
        header = struct.pack("!HHIIBBH4x", *ports, seq % 2**32, ack % 2**32, offset, flags, 8192)
        return self._with_checksum(TCP, header + options + data, 16)

    def udp(self, ports: tuple[int, int], data: bytes) -> bytes:
        return self._with_checksum(UDP, struct.pack("!HHH2x", *ports, 8 + len(data)) + data, 6)

    def icmp(self, kind: int, code: int, word: int, data: bytes) -> bytes:
        message = struct.pack("!BB2xI", kind, code, word) + data
        if self.version == 4:
            return _fill(message, 2, checksum(message))
        return self._with_checksum(ICMP6, message, 2)

    def _with_checksum(self, protocol: int, segment: bytes, offset: int) -> bytes:
        pseudo = self.source + self.destination + struct.pack("!HH", protocol, len(segment))
        value = checksum(pseudo + segment)
        return _fill(segment, offset, b"\xff\xff" if protocol == UDP and not any(value) else value)

    def _packet(self, protocol: int, payload: bytes, ident: int, fragment: int) -> bytes:
        addresses = self.source + self.destination
        if self.version == 6:
            first = 6 << 28 | self.tos << 20
            return (
                struct.pack("!IHBB", first, len(payload), protocol, self.ttl) + addresses + payload
            )
        fields = (0x45, self.tos, 20 + len(payload), ident, fragment, self.ttl, protocol)
        header = struct.pack("!BBHHHBB2x", *fields) + addresses
        return _fill(header, 10, checksum(header)) + payload
