# SPDX-License-Identifier: Apache-2.0
"""Numbered datagrams at a steady pace, both ways on each flow, from a process of their own."""

import contextlib
import multiprocessing
import os
import select
import socket
import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection as Pipe

from spillway_sandbox import SandboxError, wait_until

from .connections import Way

Pair = tuple[socket.socket, socket.socket]

_NUMBER = struct.Struct("!Q")
_TIMEVAL = struct.Struct("ll")
_SO_TIMESTAMP = 29
_SO_RCVBUFFORCE = 33
_TICKS_PER_READ = 16
_TICKS_PER_DENIED = 5


@dataclass(frozen=True)
class Tally:
    sent: int
    lost: int
    gap: float  # The longest silence of one flow in one direction, in seconds.
    denied: int  # How many of those were sent,
    leaked: int  # and how many arrived.


def _pair(way: Way, port: int, stack: contextlib.ExitStack) -> Pair:
    """Return both ends of a new flow, which nothing has opened yet."""
    opener, acceptor = (
        stack.enter_context(vm.socket(kind=socket.SOCK_DGRAM)) for vm in (way.opener, way.acceptor)
    )
    for end in (opener, acceptor):
        end.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        end.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 8 << 20)
    opener.connect((way.acceptor.ip4, port))

    # With this option, the kernel could give two openers the same port.
    acceptor.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    acceptor.bind(("", port))
    acceptor.connect(opener.getsockname())
    return opener, acceptor


class _Pacer:
    """The other process.  Arrivals carry the kernel's time, so it need not read them promptly."""

    def __init__(self, allowed: Sequence[Pair], denied: Sequence[Pair]) -> None:
        self.allowed = allowed
        self.denied = denied
        self.next = self.n_denied = self.leaked = 0
        self.missing: set[int] = set()
        self.gap = 0.0
        self.newest = {end: -1 for pair in allowed for end in pair}
        self.heard_at: dict[socket.socket, float] = {}

    def run(self, pipe: Pipe, interval: float) -> None:
        requests = select.poll()
        requests.register(pipe, select.POLLIN)
        due, tick = time.monotonic(), 0
        while True:
            for end in self.allowed[tick % len(self.allowed)]:
                self._send(end, self.next)
                self.missing.add(self.next)
                self.next += 1
            if self.denied and tick % _TICKS_PER_DENIED == 0:
                for end in self.denied[tick // _TICKS_PER_DENIED % len(self.denied)]:
                    self._send(end, 0)
                    self.n_denied += 1
            if tick % _TICKS_PER_READ == 0:
                self._read()
            tick += 1
            due = max(due + interval, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
            if requests.poll(0):
                method, argument = pipe.recv()
                self._read()
                pipe.send(getattr(self, method)(argument))

    def position(self, _: None) -> int:
        return self.next

    def all_reached(self, position: int) -> bool:
        return min(self.newest.values()) >= position

    def none_missing(self, position: int) -> bool:
        return min(self.missing, default=position) >= position

    def forget(self, _: None) -> int:
        self.missing.clear()
        self.gap = 0.0
        return self.next

    def take(self, span: range) -> Tally:
        lost = {number for number in self.missing if number < span.stop}
        tally = Tally(len(span), len(lost), self.gap, self.n_denied, self.leaked)
        self.missing -= lost
        self.gap, self.n_denied, self.leaked = 0.0, 0, 0
        return tally

    @staticmethod
    def _send(end: socket.socket, number: int) -> None:
        # As when the VM cannot resolve its peer.  The datagram counts as lost.
        with contextlib.suppress(OSError):
            end.send(_NUMBER.pack(number), socket.MSG_DONTWAIT)

    @staticmethod
    def _arrivals(end: socket.socket) -> list[tuple[int, float]]:
        arrivals = []
        with contextlib.suppress(OSError):
            while True:
                data, [(_, _, stamp)], _, _ = end.recvmsg(64, 64, socket.MSG_DONTWAIT)
                seconds, microseconds = _TIMEVAL.unpack(stamp)
                arrivals.append((_NUMBER.unpack(data)[0], seconds + microseconds / 1e6))
        return arrivals

    def _read(self) -> None:
        for end in self.newest:
            for number, when in self._arrivals(end):
                self.missing.discard(number)
                self.newest[end] = max(self.newest[end], number)
                self.gap = max(self.gap, when - self.heard_at.get(end, when))
                self.heard_at[end] = when
        self.leaked += sum(len(self._arrivals(end)) for pair in self.denied for end in pair)


def _pace(
    pipe: Pipe, allowed: Sequence[Pair], denied: Sequence[Pair], interval: float, real_time: bool
) -> None:
    if real_time:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(10))
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        _Pacer(allowed, denied).run(pipe, interval)


class Streams:
    """A flow for each of `ways`, served in turn, and beside each one to `denied_port`."""

    def __init__(
        self, ways: Sequence[Way], denied_port: int | None, interval: float, real_time: bool = False
    ) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        with contextlib.ExitStack() as stack, theirs:
            allowed = [_pair(way, way.port, stack) for way in ways]
            denied = [_pair(way, denied_port, stack) for way in ways if denied_port]
            arguments = (theirs, allowed, denied, interval, real_time)
            self._process = context.Process(target=_pace, args=arguments, daemon=True)
            self._process.start()
        self.restart()  # The first replies left before their sessions existed.

    def close(self) -> None:
        self._pipe.close()
        self._process.join()

    def wait_for_more(self, count: int) -> None:
        """Wait until `count` more datagrams have been sent."""
        end = self._ask("position", None) + count
        wait_until(lambda: self._ask("position", None) >= end, f"{count} datagrams to be sent")

    def restart(self) -> None:
        """Wait until every flow works, and forget the losses until then, but not the leaks."""
        self._wait_until_flowing()
        self._start = self._ask("forget", None)

    def take(self, patience: float) -> Tally:
        """Wait until every flow works both ways, and return what happened since the last time.

        A datagram that is still on its way gets `patience` seconds to arrive.
        """
        self._wait_until_flowing()
        end = self._ask("position", None)
        with contextlib.suppress(SandboxError):
            wait_until(lambda: self._ask("none_missing", end), "the stragglers", patience)
        self._pipe.send(("take", range(self._start, end)))
        self._start = end
        tally: Tally = self._pipe.recv()
        return tally

    def _wait_until_flowing(self) -> None:
        position = self._ask("position", None)
        wait_until(lambda: self._ask("all_reached", position), "every stream to flow")

    def _ask(self, method: str, argument: int | None) -> int:
        self._pipe.send((method, argument))
        return int(self._pipe.recv())
