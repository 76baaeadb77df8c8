# SPDX-License-Identifier: Apache-2.0
"""TCP connections that last only as long as their sessions do.

The end that accepted a connection always speaks first.  The ACLs let it do so only as a reply, so
a lost session cannot be picked up again in mid-stream and go unnoticed.
"""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from spillway_sandbox import Vm

PATIENCE = 60.0  # Seconds without an answer, after which a connection counts as broken.

_WINDOW = 64 << 10
_MORE_THAN_A_WINDOW = 80 << 10
_MESSAGE = 200
_PAUSE = 0.02


class Way(NamedTuple):
    """Who opens to whom."""

    opener: Vm
    acceptor: Vm
    port: int


class Connection:
    def __init__(self, opener: socket.socket, acceptor: socket.socket) -> None:
        self.opener = opener
        self.acceptor = acceptor
        self.broken = False
        for end in (opener, acceptor):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * _MORE_THAN_A_WINDOW)


def _receive(end: socket.socket, size: int, deadline: float) -> bytes:
    data = b""
    while len(data) < size:
        end.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (chunk := end.recv(size - len(data))):
            break
        data += chunk
    return data


def _exchange(wave: Sequence[Connection], size: int, patience: float) -> None:
    """Move `size` bytes each way over each connection, and mark those that fail."""
    data = os.urandom(size)
    for speaker, listener in (("acceptor", "opener"), ("opener", "acceptor")):
        deadline = time.monotonic() + patience
        alive = [each for each in wave if not each.broken]
        for each in alive:
            # The receiver finds out.
            with contextlib.suppress(OSError):
                getattr(each, speaker).sendall(data)
        for each in alive:
            try:
                each.broken = _receive(getattr(each, listener), size, deadline) != data
            except OSError:
                each.broken = True


def _waves(connections: Sequence[Connection], size: int) -> list[Sequence[Connection]]:
    return [connections[i : i + size] for i in range(0, len(connections), size)]


class Connections:
    """Each has moved more than a window.  Half keep talking, and the others wait for a check."""

    def __init__(self, ways: Sequence[Way], count: int) -> None:
        self.all: list[Connection] = []
        self.patience = PATIENCE
        self._lock = threading.Lock()
        self._done = threading.Event()
        self._busy: list[Connection] = []
        with contextlib.ExitStack() as stack:
            for way in ways:
                opened = self._open(way, count // len(ways), stack)
                self.all += opened
                self._busy += opened[::2]
            for wave in _waves(self.all, 4):
                _exchange(wave, _MORE_THAN_A_WINDOW, PATIENCE)
            self._sockets = stack.pop_all()
        self._talker = threading.Thread(target=self._talk, daemon=True)
        self._talker.start()

    def close(self) -> None:
        self._done.set()
        for each in self._busy:
            for end in (each.opener, each.acceptor):
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RD)
        self._talker.join()
        self._sockets.close()

    def count_broken(self) -> int:
        """Use every connection, and return how many have failed so far."""
        with self._lock:
            _exchange(self.all, _MESSAGE, self.patience)
            return sum(each.broken for each in self.all)

    @staticmethod
    def _open(way: Way, count: int, stack: contextlib.ExitStack) -> list[Connection]:
        # Unlike SO_RCVBUF, this bounds the window and still leaves it a scale factor.
        for vm in (way.opener, way.acceptor):
            vm.sysctl({"ipv4/tcp_rmem": f"4096 {_WINDOW} {_WINDOW}"})
        opened = []
        with way.acceptor.socket() as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.settimeout(PATIENCE)
            listener.bind(("", way.port))
            listener.listen()
            for opener in way.opener.call(lambda: [socket.socket() for _ in range(count)]):
                stack.enter_context(opener).settimeout(PATIENCE)
                opener.connect((way.acceptor.ip4, way.port))
                opened.append(Connection(opener, stack.enter_context(listener.accept()[0])))
        return opened

    def _talk(self) -> None:
        waves = _waves(self._busy, 2)
        while waves:
            for wave in waves:
                if self._done.wait(_PAUSE):
                    return
                with self._lock:
                    _exchange(wave, _MESSAGE, self.patience)
