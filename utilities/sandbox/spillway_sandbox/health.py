# SPDX-License-Identifier: Apache-2.0
"""Finding crashes and alarming log lines."""

import re
from collections.abc import Iterable, Sequence

from .daemon import Host

_LEVEL = re.compile(r"\|(WARN|ERR|EMER)\|")


def is_alarming(line: str, paths: Iterable[str]) -> bool:
    """Return whether a log line is an error, or a warning about Spillway.

    The word "spillway" does not count where it is only part of one of `paths`.
    """
    if not (level := _LEVEL.search(line)):
        return False
    for path in paths:
        line = line.replace(path, "")
    return level[1] != "WARN" or "spillway" in line.lower()


def problems(host: Host, allowed: Sequence[str]) -> list[str]:
    """Describe a host's crashed daemons, and its alarming lines that match nothing `allowed`."""
    found = []
    paths = [str(host.holder.directory), str(host.prefix)]
    for daemon in host.daemons:
        if daemon.state == "crashed":
            found.append(daemon.crash())
        found += [
            f"{daemon.log}: {line}"
            for line in daemon.log.read_text(errors="replace").splitlines()
            if is_alarming(line, paths) and not any(re.search(regex, line) for regex in allowed)
        ]
    return found
