# SPDX-License-Identifier: Apache-2.0
"""A network namespace in a sandbox: its commands, sockets and links."""

import array
import fcntl
import os
import shlex
import signal
import socket
import struct
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from . import processes
from .errors import CommandError, SandboxError
from .holder import Holder
from .waiting import TIMEOUT, wait_until

T = TypeVar("T")
Arg = str | int | Path

_SIOCETHTOOL = 0x8946
_ETHTOOL_STXCSUM = 0x17

# For namespaces whose links only carry other people's frames: the kernel must not speak on them.
SILENT = {
    "ipv6/conf/default/disable_ipv6": 1,
    "ipv4/conf/all/arp_ignore": 1,
    "ipv4/conf/all/rp_filter": 1,
}


class Netns:
    """A named network namespace or, with no name, the holder's own."""

    def __init__(self, holder: Holder, name: str | None = None) -> None:
        self.holder = holder
        self._netns = name

    def environment(self) -> dict[str, str]:
        """Return the environment of commands, which never leads to the machine's own OVS."""
        env = {k: v for k, v in os.environ.items() if not k.startswith(("OVS_", "OVN_"))}
        env["PATH"] = f"{env.get('PATH', os.defpath)}:/usr/sbin:/sbin"
        return env

    def run(self, *argv: Arg, stdin: str = "", timeout: float = TIMEOUT) -> str:
        """Run a command to its end and return its output.  Raises CommandError if it fails."""
        words = list(map(str, argv))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.spawn(*words, text=True, errors="replace", **pipes) as child:
            try:
                stdout, stderr = child.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                raise SandboxError(f"{shlex.join(words)} took more than {timeout:g} s") from None
            finally:
                child.kill()
        self.holder.forget(child)
        if child.returncode:
            raise CommandError(words, child.returncode, stdout, stderr)
        return str(stdout)

    def spawn(self, *argv: Arg, **options: Any) -> "subprocess.Popen[Any]":
        """Start a command, with Popen's options.  It ends with the sandbox at the latest."""
        options["env"] = self.environment() | options.get("env", {})
        # This also mounts a /sys that shows the namespace's links, and not the machine's.
        enter = ["ip", "netns", "exec", self._netns] if self._netns else []
        return self.holder.popen([*enter, *map(str, argv)], **options)

    def call(self, function: Callable[[], T]) -> T:
        """Call `function` in this namespace.  Sockets that it opens stay in it."""
        return self.holder.call(self._netns, function)

    def socket(
        self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM, protocol: int = 0
    ) -> socket.socket:
        """Open a socket in this namespace, for use from any thread."""
        return self.call(lambda: socket.socket(family, kind, protocol))

    def ip(self, *commands: str) -> None:
        """Run several ip(8) commands in one process."""
        self.batch("ip", commands)

    def batch(self, program: str, commands: Sequence[str]) -> None:
        """Run commands in one ip(8) or tc(8) process.  An error names the one that failed."""
        try:
            self.run(program, "-batch", "-", stdin="\n".join(commands))
        except CommandError as error:
            cause, marker, line = error.stderr.rpartition("Command failed -:")
            if not marker:
                raise
            argv = [program, *commands[int(line) - 1].split()]
            raise CommandError(argv, error.returncode, error.stdout, cause) from None

    def wait_for_links(self, *links: str) -> None:
        """Wait until links carry frames.  The kernel can take a second to act on a new carrier."""
        script = "\n".join(f"link show dev {link}" for link in links)
        wait_until(
            lambda: self.run("ip", "-batch", "-", stdin=script).count(" state UP ") == len(links),
            f"{', '.join(links)} to come up",
        )

    def sysctl(self, settings: Mapping[str, object]) -> None:
        """Write settings, named by their paths under /proc/sys/net."""

        def write() -> None:
            for key, value in settings.items():
                Path("/proc/sys/net", key).write_text(str(value))

        self.call(write)

    def disable_offloads(self, link: str) -> None:
        """Make the kernel finish checksums, and so also segment, before `link` transmits."""
        request = array.array("I", [_ETHTOOL_STXCSUM, 0])
        with self.socket() as sock:
            ifreq = struct.pack("16sP16x", link.encode(), request.buffer_info()[0])
            fcntl.ioctl(sock, _SIOCETHTOOL, ifreq)

    def kill_processes(self) -> None:
        """Kill every process in this namespace."""
        while pids := processes.members("net", self.holder.netns_path(self._netns)):
            processes.end(pids, signal.SIGKILL)
