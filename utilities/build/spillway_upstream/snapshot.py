# SPDX-License-Identifier: Apache-2.0
"""A copy of a stack's source and build directories, so that other builds need not wait."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from spillway_build import sources
from spillway_build.cache import Cache, remove
from spillway_build.process import Job, capture
from spillway_build.stack import Stack
from spillway_build.toolchain import JOBS

from .autotest import Suite

# Each suite's source directory has the suite's name.
_BUILDS = {"ovs": "build-ovs-plain", "ovn": "build-ovn"}
SUITES = tuple(_BUILDS)


def _relocate(root: Path, old: Path) -> None:
    """Points the generated files under 'root' at 'root', without making them look newer."""
    for name in capture("grep", "-rlIF", f"{old}/", root).splitlines():
        file = Path(name)
        times = file.stat()
        file.write_bytes(file.read_bytes().replace(bytes(old) + b"/", bytes(root) + b"/"))
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))


class Snapshot:
    def __init__(self, cache: Cache, root: Path, build: Callable[[Cache], Stack]) -> None:
        self._cache = cache
        self._root = root
        self._build = build

    def suite(self, name: str) -> Suite:
        """Returns a suite that is ready to run, taking the snapshot if there is none."""
        ready = self._root / "ready"
        if not ready.exists():
            self._copy()
            self._cache.run(f"{self._root.parent.name}-{self._root.name}", self._compile)
            ready.touch()
        return Suite(name, self._root / name, self._root / _BUILDS[name], self._root / "logs")

    def _copy(self) -> None:
        remove(self._root)
        with self._cache.lock("build"):
            original = self._build(self._cache).plain.path.parent
            for name in (*_BUILDS, *_BUILDS.values()):
                shutil.copytree(original / name, self._root / name, symlinks=True)
        _relocate(self._root, original)

    def _compile(self, job: Job) -> None:
        """Runs "make check" short of the tests.  That checks the sources and manuals too."""
        for addition in (sources.OVS, sources.OVN):
            source, build = self._root / addition.name, self._root / _BUILDS[addition.name]
            job.run("make", JOBS, "distfiles", f"../{addition.name}/tests/testsuite", cwd=build)

            # Those checks read the files that Git tracks, so add ours and drop generated ones.
            listed = (build / "distfiles").read_text().split()
            ours = [name for name in listed if name.startswith(f"{addition.copy}/")]
            job.run("git", "add", "--force", *ours, cwd=source)
            job.run("git", "rm", "--cached", "--ignore-unmatch", "tests/*testsuite", cwd=source)

            # HEADERS would generate the system test suites too.
            job.run("make", JOBS, "check", "HEADERS=", "TESTSUITEFLAGS=--version", cwd=build)
