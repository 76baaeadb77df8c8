# SPDX-License-Identifier: Apache-2.0
"""A stack: OVS and OVN, built from one pair of source trees into one prefix."""

import shutil
from collections.abc import Callable
from pathlib import Path

from .autotools import PROGRAMS, Build
from .cache import Cache, digest, digest_files, remove
from .process import Job
from .sources import Source
from .toolchain import Toolchain

_LIBRARIES = ("lib/libopenvswitch.la", "ovsdb/libovsdb.la", "vtep/libvtep.la")


def install_manual_page(page: Path, prefix: Path) -> None:
    section = prefix / "share/man" / f"man{page.suffix[1:]}"
    section.mkdir(parents=True, exist_ok=True)
    shutil.copy(page, section)


class Stack:
    def __init__(
        self,
        cache: Cache,
        toolchain: Toolchain,
        ovs: Source,
        ovn: Source,
        prefix: Path,
        stem: str = "build",
    ) -> None:
        self._cache = cache
        self.prefix = prefix
        self._documents = ovs.path / "Documentation"
        self._sphinx = ovs.path.with_name("build-sphinx")

        def directory(name: str) -> Path:
            return ovs.path.with_name(f"{stem}-{name}")

        self.ovs = Build(
            directory("ovs"), ovs, toolchain, prefix, ("--with-dpdk=static", "--enable-afxdp")
        )
        # OVN is compiled without DPDK, which changes the layout of struct dp_packet, so it needs
        # a libopenvswitch that is too.
        self.plain = Build(directory("ovs-plain"), ovs, toolchain, prefix, ("--disable-afxdp",))
        plain = self.plain.path
        self.ovn = Build(
            directory("ovn"),
            ovn,
            toolchain,
            prefix,
            (f"--with-ovs-source={ovs.path}", f"--with-ovs-build={plain}"),
            (f"OVSBUILDDIR={plain}", f"OVS_LIBDIR={plain}/lib", f"OVSDB_LIBDIR={plain}/ovsdb"),
        )
        self._builds = {"ovs": self.ovs, "ovs-plain": self.plain, "ovn": self.ovn}

        commands = [build.configure_command for build in self._builds.values()]
        self._setup_key = digest(commands, toolchain.key, ovs.upstream_key, ovn.upstream_key)
        self.ovs_key = digest(self._setup_key, ovs.code_key, ovs.data_key)

    def build(self) -> None:
        """Brings the prefix up to date."""
        ovs, ovn, prefix = self.ovs, self.ovn, self.prefix

        def step(name: str, inputs: object, action: Callable[[Job], None], *outputs: Path) -> None:
            key = digest(self._setup_key, inputs)
            self._cache.step(f"{prefix.name}-{name}", key, action, *outputs)

        makefiles = [build.path / "Makefile" for build in self._builds.values()]
        step("configure", None, self._configure, *makefiles)

        vswitchd = (ovs.path / "vswitchd/ovs-vswitchd", prefix / "sbin/ovs-vswitchd")
        step("ovs", self.ovs_key, ovs.update_programs, *vswitchd)
        step("ovs-data", ovs.source.data_key, ovs.install_data, prefix / "share/openvswitch")
        step("ovs-plain", self.ovs_key, self._libraries, self.plain.path / _LIBRARIES[0])

        northd = (ovn.path / "northd/ovn-northd", prefix / "bin/ovn-northd")
        ovn_keys = (self.ovs_key, ovn.source.code_key, ovn.source.data_key)
        step("ovn", ovn_keys, ovn.update_programs, *northd)
        step("ovn-data", ovn.source.data_key, ovn.install_data, prefix / "share/ovn")

        pages = digest_files(self._documents, self._documents.rglob("*.rst"))
        step("manual", pages, self._manual, self._sphinx, prefix / "share/man/man8/ovs-ctl.8")
        self._make_state_directories()

    def install(self, prefix: Path) -> None:
        """Installs a built stack in 'prefix'.

        The default directories are compiled in, so this relinks in a copy of the build
        directories.  Only the files that hold the prefix are compiled again.
        """
        new = Stack(
            self._cache, self.ovs.toolchain, self.ovs.source, self.ovn.source, prefix, "install"
        )

        def relink(job: Job) -> None:
            for name, build in new._builds.items():
                build.copy_from(self._builds[name])
            new._libraries(job)
            for build in (new.ovs, new.ovn):
                build.compile(job, *PROGRAMS)
            for build in (new.ovs, new.ovn):
                build.install_data(job)
                build.install_programs()
            new._install_manual()
            new._make_state_directories()

        try:
            self._cache.run("install", relink)
        finally:
            remove(*(build.path for build in new._builds.values()))

    def _configure(self, job: Job) -> None:
        remove(self._sphinx)
        for source in (self.ovs.source, self.ovn.source):
            job.run("autoreconf", "--install", "--force", cwd=source.path)
        for build in self._builds.values():
            build.configure(job)

    def _libraries(self, job: Job) -> None:
        self.plain.compile(job, *_LIBRARIES)

    def _manual(self, job: Job) -> None:
        """Builds OVS's Sphinx manual pages; its own rule would build the web site as well."""
        job.run("sphinx-build", "-q", "-b", "man", self._documents, self._sphinx)
        self._install_manual()

    def _install_manual(self) -> None:
        for page in self._sphinx.rglob("*.[1-8]"):
            install_manual_page(page, self.prefix)

    def _make_state_directories(self) -> None:
        for parent in ("etc", "var/log", "var/run"):
            for name in ("openvswitch", "ovn"):
                (self.prefix / parent / name).mkdir(parents=True, exist_ok=True)
