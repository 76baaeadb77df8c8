# SPDX-License-Identifier: Apache-2.0
"""Random traffic.  A conversation yields one packet for each step, and shares no session."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from . import frames
from .frames import ACK, FIN, PSH, RST, SYN, Ip
from .topology import MTU, PORTS, ROUTER_HOST, Port, address, router_mac

SERVICES = (22, 80, 443, 8080)
OTHER_PROTOCOLS = (47, 50, 112, 253)

_ECHO = {4: (8, 0), 6: (128, 129)}
_ERRORS = {4: [(3, 3), (3, 4), (11, 0)], 6: [(1, 4), (2, 0), (3, 0)]}
_TCP_FLAGS = dict(zip("FSRPA", (FIN, SYN, RST, PSH, ACK), strict=True))
_FRAGMENT_SIZE = 1360  # OVS reassembles no fragments much smaller than this.


@dataclass(frozen=True)
class Packet:
    port: str
    frame: bytes
    what: str
    illicit: bool = False  # Port security may stop it before the ACLs.
    companions: int = 0  # How many of the next packets are fragments of the same datagram.


class Talk:
    """The two ends of a conversation.  Side 0 starts it."""

    def __init__(self, rng: random.Random, ends: Sequence[Port], number: int) -> None:
        self.rng, self.ends = rng, ends
        self.version = rng.choice([4, 6])
        self.ident = 10000 + number
        self._service = rng.choice(SERVICES)
        self._fragment_ids = itertools.count(number * 8)
        self._full_size = rng.choice([0, 0, 0, 0.5])
        tos = rng.choice([0, 0, 0, 10 << 2, 2])
        a, b = (end.address(self.version) for end in ends)
        self.ip = Ip(a, b, tos=tos), Ip(b, a, tos=tos)

    def ports(self, side: int) -> tuple[int, int]:
        return (self._service, self.ident) if side else (self.ident, self._service)

    def data(self, header: int) -> bytes:
        """Return a payload, which may fill a packet whose transport header has this size."""
        full = self.rng.random() < self._full_size
        return self.rng.randbytes(MTU - frames.IP_HEADER[self.version] - header if full else 12)

    def frame(self, side: int, packet: bytes, what: str, mac: bytes = b"") -> Packet:
        """Send an IP packet to the other end, or to `mac`."""
        source, peer = self.ends[side], self.ends[1 - side]
        hop = peer.mac if peer.switch == source.switch else router_mac(source.switch)
        ethertype = frames.ETHERTYPE[self.version]
        frame = frames.ethernet(source.mac, mac or hop, ethertype, packet)
        target = mac.hex(":") or peer.name
        return Packet(
            source.name, frame, f"{len(packet)} bytes of IPv{self.version} to {target}: {what}"
        )

    def send(self, side: int, protocol: int, payload: bytes, what: str) -> Iterator[Packet]:
        """Yield a packet, now and then after a damaged copy or before an ICMP error about it."""
        packet = self.ip[side].packet(protocol, payload)
        chance = self.rng.random()
        if chance < 0.03:
            offset = 10 if self.version == 4 and chance < 0.01 else len(packet) - 1
            damaged = packet[:offset] + bytes([packet[offset] ^ 1]) + packet[offset + 1 :]
            yield self.frame(side, damaged, f"{what}, with a bad checksum")
        yield self.frame(side, packet, what)
        if chance > 0.92:
            ip, (kind, code) = self.ip[1 - side], self.rng.choice(_ERRORS[self.version])
            error = ip.packet(ip.icmp_protocol, ip.icmp(kind, code, 1280, packet[:96]))
            yield self.frame(1 - side, error, f"ICMP error {kind}/{code} about {what}")

    def send_fragments(
        self, side: int, protocol: int, payload: bytes, what: str
    ) -> Iterator[Packet]:
        ident = next(self._fragment_ids) % 2**16
        parts = list(enumerate(self.ip[side].fragments(protocol, payload, ident, _FRAGMENT_SIZE)))
        if self.rng.random() < 0.3:
            self.rng.shuffle(parts)
        for sent, (i, part) in enumerate(parts, 1):
            packet = self.frame(side, part, f"fragment {i + 1} of {len(parts)} of {what}")
            yield replace(packet, companions=len(parts) - sent)

    def sides(self) -> Iterator[int]:
        """Yield whose turn it is.  Some conversations are one-way."""
        replies = self.rng.choice([0, 0.5, 0.5, 0.5])
        yield 0
        while True:
            yield int(self.rng.random() < replies)

    def udp(self, side: int, data: bytes) -> tuple[int, bytes, str]:
        return frames.UDP, self.ip[side].udp(self.ports(side), data), f"UDP {self.ports(side)}"

    def echo(self, side: int, data: bytes) -> tuple[int, bytes, str]:
        ip, kind = self.ip[side], _ECHO[self.version][side]
        return ip.icmp_protocol, ip.icmp(kind, 0, self.ident << 16, data), f"ICMP type {kind}"


def tcp(talk: Talk) -> Iterator[Packet]:
    rng = talk.rng
    seq = [rng.getrandbits(32), rng.getrandbits(32)]
    scale = rng.choice([b"", b"\x01\x03\x03\x07"])

    def segment(side: int, letters: str, skew: int = 0, ack_skew: int = 0) -> Iterator[Packet]:
        flags = sum(_TCP_FLAGS[letter] for letter in letters)
        options = scale if flags & SYN else b""
        data = talk.data(20 + len(options)) if flags & PSH or rng.random() < 0.1 else b""
        numbers = seq[side] + skew, seq[1 - side] + ack_skew if flags & ACK else 0
        payload = talk.ip[side].tcp(talk.ports(side), *numbers, flags, options, data)
        if not skew and not ack_skew:
            seq[side] += len(data) + bool(flags & (SYN | FIN))
        what = f"TCP {talk.ports(side)} [{letters}] seq, ack {numbers}"
        return talk.send(side, frames.TCP, payload, what)

    def handshake(side: int) -> Iterator[Packet]:
        seq[:] = rng.getrandbits(32), rng.getrandbits(32)
        for turn, letters in [(side, "S"), (1 - side, "SA"), (side, "A")][
            : rng.choice([1, 3, 3, 3])
        ]:
            yield from segment(turn, letters)

    # Otherwise the connection is picked up in mid-stream.
    yield from handshake(0) if rng.random() < 0.8 else segment(0, "PA")
    while True:
        side = rng.randrange(2)
        move = rng.choice(["data"] * 6 + ["stray", "stray", "reset", "close", "odd"])
        skew = rng.choice([-(2**30), -70000, -100, 9000, 70000, 2**21, 2**30])
        if move == "data":
            yield from segment(side, "PA")
        elif move == "stray":
            skews = rng.choice([(skew, 0), (0, skew)])
            yield from segment(side, rng.choice(["PA", "PA", "R", "FA"]), *skews)
        elif move == "odd":
            yield from segment(side, rng.choice(["", "S", "SA", "SF", "SR", "F"]))
        else:
            yield from segment(side, rng.choice(["R", "RA"]) if move == "reset" else "FA")
            if move == "close":
                yield from segment(1 - side, "FA")
            if rng.random() < 0.6:
                yield from handshake(rng.choice([0, 0, 1]))


def udp(talk: Talk) -> Iterator[Packet]:
    for side in talk.sides():
        yield from talk.send(side, *talk.udp(side, talk.data(8)))


def echo(talk: Talk) -> Iterator[Packet]:
    for side in talk.sides():
        yield from talk.send(side, *talk.echo(side, talk.data(8)))


def sctp(talk: Talk) -> Iterator[Packet]:
    for side in talk.sides():
        payload = frames.sctp(*talk.ports(side), talk.rng.getrandbits(32))
        yield from talk.send(side, frames.SCTP, payload, f"SCTP {talk.ports(side)}")


def portless(talk: Talk) -> Iterator[Packet]:
    protocol = talk.rng.choice(OTHER_PROTOCOLS)
    for side in talk.sides():
        yield from talk.send(side, protocol, talk.data(0), f"protocol {protocol}")


def fragmented(talk: Talk) -> Iterator[Packet]:
    build = talk.rng.choice([talk.udp, talk.echo])
    for side in talk.sides():
        if size := talk.rng.choice([0, 1500, 1500, 3000]):
            yield from talk.send_fragments(side, *build(side, talk.rng.randbytes(size)))
        else:
            yield from talk.send(side, *build(side, talk.data(8)))


def flooded(talk: Talk) -> Iterator[Packet]:
    """Broadcast or multicast, and unicast answers."""
    if talk.version == 6:
        group, mac = b"\xff\x05" + bytes(13) + b"\x09", b"\x33\x33\0\0\0\x09"
    elif talk.rng.random() < 0.5:
        group, mac = bytes([239, 0, 0, 9]), b"\x01\0\x5e\0\0\x09"
    else:
        group, mac = b"\xff" * 4, b"\xff" * 6
    ip = Ip(talk.ip[0].source, group)
    for _ in range(2):
        packet = ip.packet(frames.UDP, ip.udp(talk.ports(0), talk.data(8)))
        yield talk.frame(0, packet, f"UDP {talk.ports(0)}", mac)
        yield from talk.send(1, *talk.udp(1, talk.data(8)))


def link_local(talk: Talk) -> Iterator[Packet]:
    """Address resolution, and a frame that is not IP."""
    source, peer = talk.ends
    mac, (own, target) = source.mac, (end.address(talk.version) for end in talk.ends)
    if talk.version == 4:
        yield Packet(source.name, frames.arp_request(mac, own, target), f"ARP for {peer.name}")
    else:
        ip = Ip(own, b"\xff\x02" + bytes(9) + b"\x01\xff" + target[13:], ttl=255)
        packet = ip.packet(frames.ICMP6, ip.icmp(135, 0, 0, target + b"\x01\x01" + mac))
        yield talk.frame(0, packet, f"solicitation of {peer.name}", b"\x33\x33\xff" + target[13:])
    frame = frames.ethernet(mac, peer.mac, 0x88B5, talk.data(0))
    yield Packet(source.name, frame, f"Ethernet type 0x88b5 to {peer.name}", illicit=True)


def router(talk: Talk) -> Iterator[Packet]:
    """Packets that the router answers."""
    switch, forward = talk.ends[0].switch, talk.ip[0]
    for ip in (
        Ip(forward.source, address(switch, ROUTER_HOST, talk.version)),
        Ip(forward.source, forward.destination, ttl=1),
    ):
        request = ip.icmp(_ECHO[talk.version][0], 0, talk.ident << 16, talk.data(8))
        for protocol, payload in (
            (ip.icmp_protocol, request),
            (frames.UDP, ip.udp(talk.ports(0), talk.data(8))),
        ):
            what = f"protocol {protocol} with a TTL of {ip.ttl}"
            yield talk.frame(0, ip.packet(protocol, payload), what, router_mac(switch))


def spoofed(talk: Talk) -> Iterator[Packet]:
    """A datagram from an address that is not the port's, and the answer."""
    fake, peer = address(talk.ends[0].switch, 200, talk.version), talk.ip[0].destination
    for side, ip in enumerate((Ip(fake, peer), Ip(peer, fake))):
        datagram = ip.packet(frames.UDP, ip.udp(talk.ports(side), talk.data(8)))
        packet = talk.frame(side, datagram, "UDP " + ("to", "from")[not side] + " a false address")
        yield replace(packet, illicit=not side)


# The kinds of conversation, and how common each is.
KINDS: dict[Callable[[Talk], Iterator[Packet]], int] = {
    tcp: 40,
    udp: 18,
    echo: 10,
    sctp: 5,
    portless: 5,
    fragmented: 5,
    flooded: 5,
    link_local: 4,
    router: 4,
    spoofed: 3,
}


def generate(rng: random.Random, subjects: Sequence[Port]) -> Iterator[Iterator[Packet]]:
    """Yield conversations without end, each with one of `subjects`."""
    portless_pairs = set()
    for number in itertools.count():
        subject = rng.choice(subjects)
        ends = [subject, rng.choice([port for port in (*PORTS, *subjects) if port != subject])]
        rng.shuffle(ends)
        talk = Talk(rng, ends, number)
        [kind] = rng.choices(list(KINDS), list(KINDS.values()))
        if kind is fragmented and ends[0].chassis == ends[1].chassis:
            # Stock's commit for the sender lets all fragments go the way of the last to arrive,
            # past the receiver's stateless ACLs.  Frontends judge each one.
            continue
        if kind is portless:  # Only addresses tell its sessions apart.
            pair = frozenset(ends), talk.version
            if pair in portless_pairs:
                continue
            portless_pairs.add(pair)
        yield kind(talk)
