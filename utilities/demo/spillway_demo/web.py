# SPDX-License-Identifier: Apache-2.0
"""An HTTP server in one VM, and clients with many addresses in another."""

import contextlib
import http.client
import http.server
import resource
import selectors
import socketserver
import threading
from collections.abc import Iterable, Iterator

from spillway_sandbox import Vm
from spillway_sandbox.workloads import Client

_PAGE = b"Hello from behind a security group.\n"


class _Handler(http.server.BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        self.send_response(http.HTTPStatus.OK)
        self.end_headers()
        self.wfile.write(_PAGE)

    def log_message(self, format: str, *args: object) -> None:
        """Keep the requests off the terminal."""


@contextlib.contextmanager
def serving(vm: Vm, ports: Iterable[int]) -> Iterator[None]:
    """Serve one page on all of `ports`."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    done = threading.Event()
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())

        def listen() -> None:
            for port in set(ports):
                server = stack.enter_context(socketserver.TCPServer(("", port), _Handler))
                selector.register(server, selectors.EVENT_READ, server.handle_request)

        def serve() -> None:
            while not done.is_set():
                for key, _ in selector.select(timeout=0.1):
                    key.data()

        vm.call(listen)
        thread = threading.Thread(target=serve)
        thread.start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield


def impersonate(vm: Vm, server: Vm, clients: Iterable[Client]) -> None:
    """Give `vm` the clients' addresses, and have `server` send its replies there."""
    vm.ip(*{f"route add local {client.address} dev lo" for client in clients})
    server.ip(f"route add default via {vm.ip4}")


def fetch(vm: Vm, server: Vm, client: Client, timeout: float) -> bool:
    """Request the page as `client`, from any source port.  Return whether it came in time."""

    def get() -> bool:
        source = (str(client.address), 0)
        connection = http.client.HTTPConnection(
            server.ip4, client.destination_port, timeout, source
        )
        with contextlib.closing(connection):
            try:
                connection.request("GET", "/")
                return connection.getresponse().read() == _PAGE
            except TimeoutError:
                return False

    return vm.call(get)
