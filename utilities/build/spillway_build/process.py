# SPDX-License-Identifier: Apache-2.0
"""Running commands, with progress on the terminal and the details in a log."""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

Arg = str | Path

# What the calling make or shell exports must not reach upstream's build systems: the cache
# would not know that it had changed the result.
_SCRUBBED = re.compile(r"MAKE.*|MFLAGS|DESTDIR|CC|(C|CPP|LD)FLAGS|LIBS|PYTHONPATH|GIT_.*")
_PROGRESS = re.compile(r"  (CC|CCLD|GEN) |\[\d+/\d+\] ")
_REPORT_SECONDS = 20
_ERROR_LINES = 80


class BuildError(Exception):
    """A failure that is explained to the user without a traceback."""


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not _SCRUBBED.fullmatch(name)}
    return kept | dict(extra)


def capture(*args: Arg, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Runs a short command and returns its output."""
    result = subprocess.run(
        args, cwd=cwd, env=environment(env or {}), stdin=subprocess.DEVNULL, capture_output=True
    )
    if result.returncode:
        message = (result.stderr + result.stdout).decode(errors="replace").strip()
        raise BuildError(f"{shlex.join(map(str, args))} failed:\n{message}")
    return result.stdout.decode(errors="surrogateescape")


class Job:
    """Runs the long commands of one build step, which share a log."""

    def __init__(self, log: Path, env: Mapping[str, str]) -> None:
        self._log = log
        self._env = environment(env)
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text("")

    def run(self, *args: Arg, cwd: Path | None = None) -> None:
        """Runs a command.  If it fails, raises BuildError with its last diagnostics."""
        diagnostics = []
        reported = time.monotonic()
        with (
            self._log.open("a", buffering=1) as log,
            subprocess.Popen(
                args,
                cwd=cwd,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            ) as process,
        ):
            log.write(f"$ {shlex.join(map(str, args))}\n")
            for line in process.stdout or ():
                log.write(line)
                if not _PROGRESS.match(line):
                    diagnostics.append(line)
                elif time.monotonic() - reported > _REPORT_SECONDS:
                    print(f"    {line.strip()[:75]}", flush=True)
                    reported = time.monotonic()
        if process.returncode:
            tail = "".join(diagnostics[-_ERROR_LINES:])
            raise BuildError(f"{Path(args[0]).name} failed:\n{tail}The whole log is {self._log}")
