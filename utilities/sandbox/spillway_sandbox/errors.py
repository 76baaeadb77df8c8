# SPDX-License-Identifier: Apache-2.0
"""What the sandbox raises."""

import shlex
from collections.abc import Sequence


class SandboxError(Exception):
    """A request that the sandbox could not carry out."""


class CommandError(SandboxError):
    """A command that exited with a status other than zero."""

    def __init__(self, argv: Sequence[str], returncode: int, stdout: str, stderr: str) -> None:
        super().__init__(f"{shlex.join(argv)} exited with status {returncode}: {stderr.strip()}")
        self.returncode = returncode
        self.stdout = stdout
        self.stderr = stderr
