# SPDX-License-Identifier: Apache-2.0
"""Traffic between VMs, and what became of it.

    assert_allowed(tcp(client, web, 443))
    assert_denied(udp(client, web, 53, version=6), sentinel=tcp(client, web, 443))

Nothing here sleeps.  A wait ends when the packets arrive, and only a failure runs into TIMEOUT.
"""

import contextlib
import dataclasses
import os
import random
import select
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

from spillway_sandbox import Vm

TIMEOUT = 30
_RESEND_INTERVAL = 0.05

# Flows hash to different frontends, and one can overtake another.  After this many sentinels,
# each finished before the next begins, a probe has had company on its own path.
_SENTINELS = 16

_FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}
_ICMP = {4: socket.IPPROTO_ICMP, 6: socket.IPPROTO_ICMPV6}
_ECHO_REQUEST = {4: 8, 6: 128}
_IP_HEADER = {4: 20, 6: 40}
_MTU_DISCOVER = {4: (socket.IPPROTO_IP, 10), 6: (socket.IPPROTO_IPV6, 23)}
_PMTUDISC_DO = 2


@dataclasses.dataclass(frozen=True)
class Flow:
    protocol: str
    client: Vm
    server: Vm
    port: int = 0
    version: int = 4
    source_port: int = 0  # By default, a new one each time.
    source_address: str = ""  # By default, the client's own.
    address: str = ""  # Where the client sends, if not to the server's own address.

    def __str__(self):
        port = f" port {self.port}" if self.port else ""
        return f"{self.protocol}{self.version} from {self.client.name} to {self.server.name}{port}"

    @property
    def destination(self):
        return self.address or self.server.address(self.version), self.port

    def client_socket(self):
        if self.protocol == "icmp":
            self.client.sysctl({"ipv4/ping_group_range": "0 0"})
        return self._socket(self.client, self.source_address, self.source_port)

    def server_socket(self):
        sock = self._socket(self.server, "", self.port)
        if self.protocol == "tcp":
            sock.listen(socket.SOMAXCONN)
        return sock

    def _socket(self, vm, address, port):
        kind = socket.SOCK_STREAM if self.protocol == "tcp" else socket.SOCK_DGRAM
        protocol = _ICMP[self.version] if self.protocol == "icmp" else 0
        sock = vm.socket(_FAMILY[self.version], kind, protocol)
        sock.settimeout(TIMEOUT)
        if port:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.setsockopt(*_MTU_DISCOVER[self.version], _PMTUDISC_DO)
        sock.bind((address, port))
        return sock


def tcp(client, server, port, **options):
    return Flow("tcp", client, server, port, **options)


def udp(client, server, port, **options):
    return Flow("udp", client, server, port, **options)


def icmp(client, server, **options):
    return Flow("icmp", client, server, **options)


@contextlib.contextmanager
def connection(flow):
    """Open a TCP connection, and give its client's and its server's socket."""
    with flow.client_socket() as client:
        with flow.server_socket() as listener:
            try:
                client.connect(flow.destination)
                server, _ = listener.accept()
            except OSError as error:
                raise AssertionError(f"{flow} did not connect: {error}") from None
        with server:
            server.settimeout(TIMEOUT)
            yield client, server


def transfer(sender, receiver, size):
    """Send `size` random bytes over a connection, and assert that exactly those arrive."""
    data = random.randbytes(size)
    received = bytearray()
    with ThreadPoolExecutor(max_workers=1) as thread:
        sending = thread.submit(sender.sendall, data)
        while len(received) < size and (chunk := receiver.recv(1 << 20)):
            received += chunk
        sending.result()
    intact = received == data
    assert intact, f"sent {size} bytes, and received {len(received)} that differ"


def bulk_transfer(flow, size=2 << 20):
    """Move `size` bytes each way over one TCP connection."""
    with connection(flow) as (client, server):
        transfer(client, server, size)
        transfer(server, client, size)


def assert_allowed(flow, full_size=False):
    """Assert that a request arrives and that its reply comes back.

    With `full_size`, both fill the client's MTU and may not be fragmented.
    """
    size = flow.client.spec.mtu - _IP_HEADER[flow.version] - 8 if full_size else 16
    if flow.protocol == "tcp":
        bulk_transfer(flow, 2 * size)
        return
    payload = os.urandom(size)
    with flow.client_socket() as client:
        if flow.protocol == "icmp":
            _deliver(client, _datagram(flow, payload), flow.destination, client, payload, flow)
            return
        with flow.server_socket() as server:
            origin = _deliver(client, payload, flow.destination, server, payload, flow)
            _deliver(server, payload, origin, client, payload, f"the reply to {flow}")


def assert_denied(flow, sentinel):
    """Assert that the flow's first packet does not reach the server's interface.

    `sentinel` is an allowed flow between the same VMs, in either direction.  It shows that the
    path works, and that packets sent after the probe have already arrived.
    """
    assert {sentinel.client.name, sentinel.server.name} == {flow.client.name, flow.server.name}
    token = os.urandom(16)
    assert_allowed(sentinel)  # Else the probe could be lost to an unresolved tunnel neighbour.
    with flow.client.capture() as sent, flow.server.capture() as seen, flow.client_socket() as sock:
        if flow.protocol == "tcp":
            sock.setblocking(False)
            sock.connect_ex(flow.destination)
        else:
            sock.sendto(_datagram(flow, token), flow.destination)
        source_port = sock.getsockname()[1]

        def is_probe(frame):
            if flow.protocol != "tcp":
                return token in frame
            return _syn_ports(frame) == (source_port, flow.port)

        probe = wait_for_frame(sent, is_probe, f"the probe of {flow} to leave", outgoing=True)
        # NAT may change the ports on the way, but not the sequence number.
        signature = _tcp_header(probe)[4:14] if flow.protocol == "tcp" else token
        settle(sentinel)
    arrived = any(signature in frame for frame in received(seen))
    assert not arrived, f"{flow} was not denied"


def settle(sentinel):
    """Return once what the sentinel's VMs have sent to each other has arrived or been dropped."""
    for _ in range(_SENTINELS):
        assert_allowed(sentinel)


def inject(vm, *frames):
    """Send raw Ethernet frames, as bytes or scapy packets, from a VM."""
    vm.send_frames(*map(bytes, frames))


def received(capture):
    """Return the frames that have come in to a VM since `vm.capture()`."""
    return [frame.data for frame in capture.frames if not frame.outgoing]


def wait_for_frame(capture, matches, what="a frame", outgoing=False):
    """Return the first frame of a capture for whose bytes `matches` is true."""
    deadline = time.monotonic() + TIMEOUT
    frames = list(capture.frames)
    while True:
        for frame in frames:
            if frame.outgoing == outgoing and matches(frame.data):
                return frame.data
        remaining = deadline - time.monotonic()
        assert remaining > 0, f"timed out waiting for {what}"
        frames = capture.read(remaining)


def _datagram(flow, payload):
    if flow.protocol == "icmp":  # The kernel fills in the identifier and the checksum.
        return struct.pack("!B7x", _ECHO_REQUEST[flow.version]) + payload
    return payload


def _deliver(sender, datagram, destination, receiver, payload, what):
    """Send until `payload` arrives, and return where it came from."""
    poll = select.poll()
    poll.register(receiver, select.POLLIN)
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        sender.sendto(datagram, destination)
        while poll.poll(_RESEND_INTERVAL * 1000):
            data, origin = receiver.recvfrom(1 << 16)
            if data.endswith(payload):
                return origin
    raise AssertionError(f"{what} did not get through")


def _tcp_header(frame):
    if frame[12:14] == b"\x08\x00" and frame[23] == socket.IPPROTO_TCP:
        return frame[14 + (frame[14] & 0xF) * 4 :]
    if frame[12:14] == b"\x86\xdd" and frame[20] == socket.IPPROTO_TCP:
        return frame[14 + _IP_HEADER[6] :]
    return None


def _syn_ports(frame):
    header = _tcp_header(frame)
    return struct.unpack_from("!HH", header) if header and header[13] & 0x12 == 0x02 else None
