# SPDX-License-Identifier: Apache-2.0
"""The compiler settings and the DPDK that everything else is built with."""

import os
import shlex
from dataclasses import dataclass

from . import upstream
from .cache import Cache, digest, remove
from .process import Job, capture

CC = "ccache gcc"
LDFLAGS = "-fuse-ld=mold"  # An edit to libopenvswitch relinks some twenty programs.
JOBS = f"-j{len(os.sched_getaffinity(0))}"

_DPDK_OPTIONS = (
    "--libdir=lib",
    "-Dplatform=generic",
    "-Dtests=false",
    "-Denable_kmods=false",
    "-Ddeveloper_mode=disabled",
    "-Ddisable_apps=*",
    "-Denable_libs=vhost,cryptodev,dmadev,hash,meter",
    "-Denable_drivers=bus/auxiliary,common/mlx5,net/memif,net/mlx5,net/vhost",
)


@dataclass(frozen=True)
class Toolchain:
    cflags: str
    dpdk_cflags: list[str]
    dpdk_libs: list[str]  # Static, so that no program depends on the cache.
    key: str


def prepare(cache: Cache) -> Toolchain:
    """Builds DPDK, and returns the settings for code that runs with it."""
    tarball = upstream.fetch(cache, upstream.DPDK)
    source, build = cache.root / "upstream/dpdk", cache.root / "upstream/build-dpdk"
    prefix = cache.root / "dpdk"

    def build_dpdk(job: Job) -> None:
        remove(build)
        tarball.extract(source)
        job.run(
            *("env", f"CC={CC}", "meson", "setup", build, source, f"--prefix={prefix}"),
            *_DPDK_OPTIONS,
        )
        job.run("ninja", JOBS, "-C", build)
        remove(prefix)
        job.run("ninja", "-C", build, "install")
        remove(build, source)

    def pkg_config(*options: str) -> list[str]:
        return shlex.split(capture("pkg-config", *options, "libdpdk", env=cache.env))

    dpdk_key = digest(tarball.key, _DPDK_OPTIONS, str(prefix), capture("gcc", "--version"))
    cache.step("dpdk", dpdk_key, build_dpdk, prefix)

    # DPDK's portable baseline for this architecture serves for OVS and OVN too.
    dpdk_cflags = pkg_config("--cflags")
    baseline = [flag for flag in dpdk_cflags if flag.startswith("-march=")]
    cflags = " ".join([*baseline, os.environ.get("CFLAGS", "-O2 -g")])
    key = digest(dpdk_key, CC, cflags, LDFLAGS)
    return Toolchain(cflags, dpdk_cflags, pkg_config("--static", "--libs"), key)
