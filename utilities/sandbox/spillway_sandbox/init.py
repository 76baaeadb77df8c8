# SPDX-License-Identifier: Apache-2.0
"""PID 1 of a sandbox.  Run as a script, with the state directory as its argument.

When this process ends, for whatever reason, the kernel kills every other process in its PID
namespace and drops its mounts.  Nothing else refers to the sandbox's network namespaces, so they
go too.

It ends by itself at the end of its standard input, which its owner holds, unless the owner has
written something there first.  It reports how each orphan ended on standard error.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys


def reap(*_: object) -> None:
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            os.write(2, f"{child[0]} {os.waitstatus_to_exitcode(child[1])}\n".encode())


def main(directory: str) -> None:
    if os.getpid() != 1:
        sys.exit("this script must be PID 1 of a sandbox")

    # This keeps /run/netns private, and hides the sockets of the machine's own OVS.
    subprocess.run(["mount", "-n", "-t", "tmpfs", "sandbox", "/run"], check=True)
    signal.signal(signal.SIGCHLD, reap)
    fcntl.lockf(os.open(f"{directory}/init.lock", os.O_WRONLY | os.O_CREAT), fcntl.LOCK_EX)
    with contextlib.suppress(BrokenPipeError):  # The owner may be dead already.
        os.write(1, b"ready\n")

    if os.read(0, 1):
        while True:
            signal.pause()

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(-1, signal.SIGKILL)
        while True:
            os.wait()
    shutil.rmtree(directory)


if __name__ == "__main__":
    main(sys.argv[1])
