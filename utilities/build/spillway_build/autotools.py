# SPDX-License-Identifier: Apache-2.0
"""One build directory of OVS or OVN."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from .cache import remove
from .process import Job, capture
from .sources import Source
from .toolchain import CC, JOBS, LDFLAGS, Toolchain

PROGRAMS = ("$(bin_PROGRAMS)", "$(sbin_PROGRAMS)")

# Leaves out upstream's test programs and source checks.
_LEAN = ("ALL_LOCAL=", "noinst_HEADERS=", "noinst_LTLIBRARIES=", "noinst_PROGRAMS=")


@dataclass(frozen=True)
class Build:
    """'path' is a sibling of the source, so that both stacks compile the same relative names."""

    path: Path
    source: Source
    toolchain: Toolchain
    prefix: Path
    options: tuple[str, ...]  # For configure.
    variables: tuple[str, ...] = ()  # For make.

    @property
    def configure_command(self) -> tuple[str, ...]:
        return (
            f"../{self.source.path.name}/configure",
            f"--prefix={self.prefix}",
            "--enable-silent-rules",
            "--enable-ssl",
            f"CC={CC}",
            f"CFLAGS={self.toolchain.cflags}",
            f"LDFLAGS={LDFLAGS}",
            "PYTHON3=/usr/bin/python3",
            "SPHINXBUILD=none",
            *self.options,
        )

    def configure(self, job: Job) -> None:
        remove(self.path)
        self.path.mkdir()
        job.run(*self.configure_command, cwd=self.path)

    def make(self, job: Job, *args: str) -> None:
        strict = " ".join(f"../{self.source.path.name}/{name}" for name in self.source.strict)
        job.run(
            *("make", JOBS, "--keep-going", "--no-print-directory", f"prefix={self.prefix}"),
            f"CFLAGS={self.toolchain.cflags} $(if $(filter {strict},$<),-Werror)",
            *_LEAN,
            *self.variables,
            *args,
            cwd=self.path,
        )

    def compile(self, job: Job, *targets: str) -> None:
        """Makes 'targets', which may name make variables, after the generated sources."""
        recipe = f"@$(MAKE) -s $(BUILT_SOURCES) && $(MAKE) {' '.join(targets)}"
        self.make(job, f"--eval=spillway-compile: ; +{recipe}", "spillway-compile")

    def expand(self, text: str) -> str:
        """Returns 'text' with the Makefile's variables expanded."""
        rule = f"--eval=spillway-expand: ; $(info {text})"
        return capture("make", "-s", "-o", "Makefile", rule, "spillway-expand", cwd=self.path)

    def update_programs(self, job: Job) -> None:
        self.compile(job, *PROGRAMS)
        self.install_programs()

    def install_programs(self) -> None:
        """Copies the programs that were relinked, which is much faster than "make install"."""
        for directory in ("bin", "sbin"):
            (self.prefix / directory).mkdir(parents=True, exist_ok=True)
            for name in self.expand(f"$({directory}_PROGRAMS)").split():
                program = self.path / name
                target = self.prefix / directory / program.name
                if not target.exists() or target.stat().st_mtime != program.stat().st_mtime:
                    # A running daemon keeps the old file, and nobody sees half of the new one.
                    shutil.copy2(program, target.with_suffix(".new"))
                    target.with_suffix(".new").replace(target)

    def install_data(self, job: Job) -> None:
        """Installs scripts, schemas and manual pages, but no libraries or headers."""
        stage = self.path / "stage"
        remove(stage)
        no_code = ("bin_PROGRAMS=", "sbin_PROGRAMS=", "lib_LTLIBRARIES=")
        self.make(job, "install-am", f"DESTDIR={stage}", *no_code)
        self.prefix.mkdir(parents=True, exist_ok=True)
        job.run(
            *("rsync", "-rlE", "--checksum", "--exclude=/include", "--exclude=/lib"),
            *(f"{stage}{self.prefix}/", self.prefix),
        )
        remove(stage)

    def copy_from(self, other: "Build") -> None:
        """Starts from the objects of 'other', less the generated files that hold its prefix."""
        remove(self.path)
        shutil.copytree(other.path, self.path, symlinks=True)
        keep = ("Makefile", "config.*", "libtool", "*.la", "*.lai", "*.pc", "atlocal")
        stale = capture(
            *("grep", "-rlIF", *(f"--exclude={name}" for name in keep)),
            *(f"{other.prefix}/", self.path),
        )
        for name in stale.splitlines():
            Path(name).unlink()
