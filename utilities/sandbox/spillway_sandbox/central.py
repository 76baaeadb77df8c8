# SPDX-License-Identifier: Apache-2.0
"""The central node: the OVN databases, ovn-northd and, with TLS, a certificate authority."""

from pathlib import Path

from .daemon import Daemon, Host
from .holder import Holder
from .netns import SILENT, Arg
from .northbound import Loader
from .ovsdb import Database
from .stacks import Stack
from .waiting import in_parallel, wait_until

# TLS needs TCP, which gets a network of its own so that it survives trouble on the underlay.
MANAGEMENT_BRIDGE = "management"
_SOUTHBOUND_PORT = 6642


def management_address(index: int) -> str:
    """Return the address of chassis number `index`, or for 0 that of the central node."""
    return f"172.17.{index >> 8}.{index & 0xFF}" if index else "172.17.255.254"


class Central(Host):
    def __init__(self, holder: Holder) -> None:
        super().__init__(holder, "central")
        self.nb = Database("OVN_Northbound", self.directory / "ovnnb_db.sock")
        self.sb = Database("OVN_Southbound", self.directory / "ovnsb_db.sock")

    @property
    def stack(self) -> Stack:
        stack: Stack = self.record["stack"]
        return stack

    @property
    def tls(self) -> bool:
        return bool(self.record["tls"])

    @property
    def remote(self) -> str:
        """Where chassis find the southbound database."""
        if self.tls:
            return f"ssl:{management_address(0)}:{_SOUTHBOUND_PORT}"
        return f"unix:{self.sb.socket}"

    @property
    def daemons(self) -> list[Daemon]:
        southbound = ["--remote=db:OVN_Southbound,SB_Global,connections", *self.tls_options(self)]
        return [
            self._database_server("nb", self.nb, []),
            self._database_server("sb", self.sb, southbound),
            Daemon(self, "ovn-northd", ["ovn-northd"]),
        ]

    def nbctl(self, *args: Arg) -> str:
        return self.run("ovn-nbctl", *args)

    def sbctl(self, *args: Arg) -> str:
        return self.run("ovn-sbctl", *args)

    def load(self) -> Loader:
        """Begin a northbound transaction: `with central.load() as nb: nb.insert(...)`."""
        return Loader(self.nb)

    def boot(self, stack: Stack, prefix: Path, tls: bool) -> None:
        self.create({"stack": stack, "prefix": str(prefix), "tls": tls}, SILENT)
        self.ip("link set lo up")
        if tls:
            self.ip(
                f"link add name {MANAGEMENT_BRIDGE} up type bridge",
                f"address add {management_address(0)}/16 dev {MANAGEMENT_BRIDGE}",
            )
            self._new_certificate(self.directory / "ca", "sandbox-ca")
            self.certify(self)
        in_parallel(self._create_database, ["nb", "sb"])
        if tls:
            listener = f"pssl:{_SOUTHBOUND_PORT}"
            self.sbctl("--inactivity-probe=0", "set-connection", "role=ovn-controller", listener)
        self.daemon("ovn-northd").start()
        wait_until(lambda: self.nb.select("NB_Global"), "ovn-northd to initialize the databases")

    def certify(self, host: Host) -> None:
        """Give `host` a certificate in its own name, which is what RBAC goes by."""
        authority = ["-CA", f"{self.directory}/ca.crt", "-CAkey", f"{self.directory}/ca.key"]
        leaf = ["-addext", "basicConstraints=CA:FALSE"]
        self._new_certificate(host.directory / "tls", host.name, *authority, *leaf)

    def tls_options(self, host: Host) -> list[str]:
        if not self.tls:
            return []
        return [
            f"--private-key={host.directory}/tls.key",
            f"--certificate={host.directory}/tls.crt",
            f"--ca-cert={self.directory}/ca.crt",
        ]

    def _new_certificate(self, stem: Path, name: str, *options: str) -> None:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
        files = ["-keyout", f"{stem}.key", "-out", f"{stem}.crt"]
        subject = ["-subj", f"/CN={name}", "-days", "3650"]
        self.run("openssl", "req", "-x509", *key, *files, *subject, *options)

    def _create_database(self, which: str) -> None:
        schema = self.prefix / f"share/ovn/ovn-{which}.ovsschema"
        self.run("ovsdb-tool", "create", self.directory / f"{which}.db", schema)
        self.daemon(f"ovsdb-{which}").start()

    def _database_server(self, which: str, database: Database, options: list[str]) -> Daemon:
        file = self.directory / f"{which}.db"
        argv: list[Arg] = ["ovsdb-server", file, f"--remote=punix:{database.socket}", *options]
        return Daemon(self, f"ovsdb-{which}", argv)
