# SPDX-License-Identifier: Apache-2.0
"""What is built from the checkout alone: tools, manual pages and test programs."""

import shlex
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from .cache import CHECKOUT, Cache, digest, digest_files, mirror, remove
from .process import Job, capture
from .stack import Stack, install_manual_page
from .toolchain import CC, LDFLAGS, Toolchain


def install_tools(prefix: Path) -> None:
    """Adds spillway-sandbox and our manual pages to the stack in 'prefix'."""
    package = "spillway_sandbox"
    mirror(
        CHECKOUT / "utilities/sandbox" / package,
        prefix / "share/spillway/python" / package,
        "__pycache__",
    )
    shutil.copy(CHECKOUT / "utilities/build/spillway-sandbox", prefix / "bin")
    with tempfile.TemporaryDirectory() as scratch:
        for source in (CHECKOUT / "docs/man").glob("*.rst"):
            page = Path(scratch, source.stem)
            capture("rst2man", source, page)
            install_manual_page(page, prefix)


def build_unit_tests(cache: Cache, stack: Stack) -> None:
    """Compiles each tests/unit/NAME.c to unit/NAME, as if it were in the patched OVS tree."""
    tests, output = CHECKOUT / "tests/unit", cache.root / "unit"
    plain = stack.plain

    def build(job: Job) -> None:
        compiler = shlex.split(plain.expand("$(COMPILE) -Werror"))
        linker = shlex.split(plain.expand("$(LIBTOOL) --silent --tag=CC --mode=link $(CCLD)"))
        libraries = shlex.split(plain.expand("$(LDFLAGS) lib/libopenvswitch.la $(LIBS)"))
        objects = output / "objects"
        objects.mkdir(parents=True, exist_ok=True)
        for source in sorted(tests.glob("*.c")):
            # Compiling apart from linking lets ccache skip the tests that did not change.
            obj = objects / f"{source.stem}.o"
            job.run(*compiler, "-c", source, "-o", obj, cwd=plain.path)
            job.run(*linker, obj, *libraries, "-o", output / source.stem, cwd=plain.path)
        remove(objects)

    key = digest(stack.ovs_key, digest_files(tests, tests.glob("*.[ch]")))
    cache.step("unit-tests", key, build, output)


def build_conngen(cache: Cache, toolchain: Toolchain) -> None:
    sources, program = CHECKOUT / "utilities/bench/conngen", cache.root / "bin/spillway-conngen"
    flags = [*toolchain.dpdk_cflags, *shlex.split(toolchain.cflags), "-Wall", "-Wextra", "-Werror"]

    def build(job: Job) -> None:
        program.parent.mkdir(exist_ok=True)
        files = sorted(sources.glob("*.c"))
        job.run(*CC.split(), *flags, LDFLAGS, *files, *toolchain.dpdk_libs, "-lm", "-o", program)

    key = digest(toolchain.key, flags, digest_files(sources, sources.glob("*.[ch]")))
    cache.step("conngen", key, build, program)


def build_venv(cache: Cache) -> None:
    venv = cache.root / "venv"
    pins = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["dependency-groups"]["dev"]

    def build(job: Job) -> None:
        job.run(sys.executable, "-m", "venv", "--clear", venv)
        job.run(venv / "bin/pip", "install", "--no-compile", *pins)

    cache.step("venv", digest(pins, sys.version, str(venv)), build, venv)
