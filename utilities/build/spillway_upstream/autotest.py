# SPDX-License-Identifier: Apache-2.0
"""The Autotest suite of one build directory, with results that outlast an interrupted run."""

import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from spillway_build.cache import remove
from spillway_build.process import BuildError, capture, environment

_LISTED = re.compile(r"^ *(\d+): (\S+):\d+ +(.*?) *$", re.MULTILINE)
_RESULT = re.compile(
    r" *(\d+): .* (ok|skipped|FAILED|expected failure|UNEXPECTED PASS)(?: \(\S+\))?$"
)
_PROGRESS_STEP = 100

# The tests can reach only their own loopback, and they and their daemons end when we do.  The
# shell stays, as process 1, to reap those daemons.  Some of OVN's tests need a default route, and
# many hang if "python3" is not the system's, which has Scapy.
_SET_UP = "PATH=/usr/sbin:/usr/bin:$PATH; ip link set lo up && ip route add default dev lo"
_ISOLATED = (
    *("setpriv", "--pdeathsig=KILL"),
    *("unshare", "--net", "--pid", "--mount-proc", "--kill-child"),
    *(["--map-root-user"] if os.geteuid() else []),
    *("sh", "-c", f'{_SET_UP} && "$@"; exit', "sh"),
)


class Outcome(StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"


_OUTCOMES = {
    "ok": Outcome.PASSED,
    "expected failure": Outcome.PASSED,
    "skipped": Outcome.SKIPPED,
    "FAILED": Outcome.FAILED,
    "UNEXPECTED PASS": Outcome.FAILED,
}


@dataclass(frozen=True)
class Group:
    """A test.  It equals its counterpart in another tree, where its number may differ."""

    number: int = field(compare=False)
    file: str
    title: str
    repeat: int  # Titles are not unique.

    def __str__(self) -> str:
        return f"{self.number}: {self.title} ({self.file})"


def parse_groups(listing: str) -> dict[int, Group]:
    """Parses the output of "testsuite --list"."""
    seen: Counter[tuple[str, str]] = Counter()
    groups = {}
    for number, file, title in _LISTED.findall(listing):
        groups[int(number)] = Group(int(number), file, title, seen[file, title])
        seen[file, title] += 1
    return groups


def parse_results(output: Iterable[str]) -> dict[int, Outcome]:
    """Parses the lines that a test suite prints as it runs."""
    matches = filter(None, map(_RESULT.match, output))
    return {int(match[1]): _OUTCOMES[match[2]] for match in matches}


@dataclass(frozen=True)
class Suite:
    name: str
    source: Path
    build: Path
    logs: Path

    def _list(self, *selection: str) -> dict[int, Group]:
        script = self.source / "tests/testsuite"
        return parse_groups(capture("bash", script, "--list", *selection, cwd=self.build))

    def groups(self, *selection: str) -> list[Group]:
        """Returns the tests that Autotest's ranges and -k options select; by default, all."""
        every = self._list()
        return [every[number] for number in self._list(*selection)]

    def run(self, groups: Sequence[Group], attempt: str, jobs: int) -> dict[Group, Outcome]:
        """Returns the outcomes of 'groups', running those that have none yet for 'attempt'."""
        log = self.logs / f"{self.name}-{attempt}.log"
        self.logs.mkdir(exist_ok=True)
        log.touch()

        def results() -> dict[int, Outcome]:
            return parse_results(log.read_text(errors="replace").splitlines())

        if numbers := sorted({group.number for group in groups} - results().keys()):
            print(f"==> {log.stem}: {len(numbers)} tests", flush=True)
            self._execute(numbers, jobs, log)
        outcomes = results()
        if missing := [group for group in groups if group.number not in outcomes]:
            raise BuildError(f"the {self.name} suite did not run test {missing[0]}; see {log}")
        return {group: outcomes[group.number] for group in groups}

    def _execute(self, numbers: Sequence[int], jobs: int, log: Path) -> None:
        flags = " ".join(map(str, (f"-j{jobs}", *numbers)))
        done = 0
        with (
            log.open("a", buffering=1) as file,
            subprocess.Popen(
                (*_ISOLATED, "make", "-s", "check-local", f"TESTSUITEFLAGS={flags}"),
                cwd=self.build,
                env=environment({}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            ) as process,
        ):
            try:
                file.write("\n")  # An interrupted run can leave half a line.
                for line in process.stdout or ():
                    file.write(line)
                    for outcome in parse_results([line]).values():
                        done += 1
                        if outcome is Outcome.FAILED:
                            print(f"    {line.strip()}", flush=True)
                        if done % _PROGRESS_STEP == 0:
                            print(f"    {done} of {len(numbers)}", flush=True)
            finally:
                process.kill()

        # The next run would delete what the failed tests left.
        for directory in self.build.glob("tests/testsuite.dir/[0-9]*"):
            kept = log.with_suffix("") / directory.name
            remove(kept)
            kept.parent.mkdir(exist_ok=True)
            directory.rename(kept)
