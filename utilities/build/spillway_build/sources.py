# SPDX-License-Identifier: Apache-2.0
"""The OVS and OVN source trees of the stock and patched stacks."""

from dataclasses import dataclass
from pathlib import Path

from . import upstream
from .cache import CHECKOUT, Cache, digest_files, mirror
from .tree import Tree


@dataclass(frozen=True)
class Addition:
    """What Spillway adds to an upstream project."""

    project: upstream.Project
    name: str
    patches: str  # In the checkout.
    ours: str  # In the checkout.
    copy: str  # Where 'ours' goes in the upstream tree.

    def tree(self, cache: Cache) -> Tree:
        return Tree(cache.root / "src" / self.name)


OVS = Addition(upstream.OVS, "ovs", "ovs-patches", "lib/datapath", "lib/spillway")
OVN = Addition(upstream.OVN, "ovn", "ovn-northd-ext/patches", "ovn-northd-ext", "spillway")


@dataclass(frozen=True)
class Source:
    """A source tree that is ready for autoreconf."""

    path: Path
    upstream_key: str
    code_key: str  # Covers C sources and headers.
    data_key: str  # Covers everything else.
    strict: list[str]  # Make patterns for the files in which a warning is an error.


def stock(cache: Cache, addition: Addition) -> Source:
    tarball = upstream.fetch(cache, addition.project)
    tree = Tree(cache.root / "upstream" / addition.name)
    tree.unpack(tarball)
    return Source(tree.path, tarball.key, tarball.key, tarball.key, strict=[])


def patched(cache: Cache, addition: Addition) -> Source:
    tarball = upstream.fetch(cache, addition.project)
    tree = addition.tree(cache)
    tree.unpack(tarball)
    tree.apply(CHECKOUT / addition.patches)
    if tree.has_own_work():
        print(f"Note: building work in {tree.path} that 'make patches' has not saved", flush=True)
    mirror(CHECKOUT / addition.ours, tree.path / addition.copy, "/patches", "__pycache__")

    files = {*tree.files(), *(tree.path / addition.copy).rglob("*")}
    code = {file for file in files if file.suffix in (".c", ".h")}
    return Source(
        tree.path,
        tarball.key,
        code_key=digest_files(tree.path, code),
        data_key=digest_files(tree.path, files - code),
        strict=[f"{addition.copy}/%", *tree.patched_files()],
    )


def export_patches(cache: Cache) -> None:
    for addition in (OVS, OVN):
        tree = addition.tree(cache)
        if tree.path.exists():
            tree.export(CHECKOUT / addition.patches)
            if tree.has_uncommitted_edits():
                print(f"Note: uncommitted edits in {tree.path} are in no patch")


def in_checkout(message: str) -> str:
    """Makes the compiler's messages name our files, and not their copies."""
    for addition in (OVS, OVN):
        message = message.replace(f"../{addition.name}/{addition.copy}/", f"{addition.ours}/")
    return message
