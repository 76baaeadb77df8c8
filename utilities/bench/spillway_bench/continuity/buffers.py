# SPDX-License-Identifier: Apache-2.0
"""Deep receive queues for the socket datapath.

Its main thread both forwards and installs flows.  A NIC's ring and a PMD thread would carry the
traffic meanwhile; here the packet sockets have to hold it, and OVS has no setting for their size.
"""

import ctypes
import os
import socket
from pathlib import Path

from spillway_sandbox import Chassis

_BYTES = 32 << 20
_SO_RCVBUFFORCE = 33
_SYS_PIDFD_GETFD = 438


def deepen(chassis: Chassis) -> None:
    """Enlarge the receive buffers of the ports that the chassis has now."""
    pid = chassis.vswitchd.pid
    table = Path(f"/proc/{pid}/net/packet").read_text().splitlines()[1:]
    wanted = {f"socket:[{line.split()[-1]}]" for line in table}
    libc = ctypes.CDLL(None, use_errno=True)
    process = os.pidfd_open(pid)
    try:
        for link in Path(f"/proc/{pid}/fd").iterdir():
            if Path(os.path.realpath(link)).name in wanted:
                if (copy := libc.syscall(_SYS_PIDFD_GETFD, process, int(link.name), 0)) < 0:
                    raise OSError(ctypes.get_errno(), f"cannot reach a port of {chassis.name}")
                with socket.socket(fileno=copy) as port:
                    port.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BYTES)
    finally:
        os.close(process)
