# SPDX-License-Identifier: Apache-2.0
"""Where upstream's sources come from: Debian's source packages, or the user's own."""

import os
from dataclasses import dataclass
from pathlib import Path

from .cache import Cache, digest_files, remove
from .process import BuildError, Job, capture

SUITE = "trixie"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@dataclass(frozen=True)
class Project:
    package: str  # Debian's source package.
    release: str  # Debian updates point releases, so only the series is pinned.
    variable: str  # Names the user's own tarball or Git checkout.


DPDK = Project("dpdk", "24.11", "DPDK_SOURCE")
OVS = Project("openvswitch", "3.5", "OVS_SOURCE")
OVN = Project("ovn", "25.03", "OVN_SOURCE")


class Tarball:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.key = digest_files(path, [path])

    def extract(self, directory: Path) -> None:
        """Replaces 'directory' by the tarball's top directory."""
        remove(directory)
        directory.mkdir(parents=True)
        capture("tar", "-xf", self.path, "-C", directory, "--strip-components=1", "--no-same-owner")


def fetch(cache: Cache, project: Project) -> Tarball:
    """Returns the source of 'project', which is downloaded only once."""
    downloads = cache.root / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    if own := os.environ.get(project.variable):
        return Tarball(_own_source(project, Path(own).expanduser().resolve(), downloads))

    tarball = downloads / f"{project.package}-{project.release}.tar.xz"
    if not tarball.exists():
        cache.run(f"download-{project.package}", lambda job: _download(job, project, tarball))
    return Tarball(tarball)


def _own_source(project: Project, source: Path, downloads: Path) -> Path:
    if source.is_file():
        return source
    if not (source / ".git").exists():
        raise BuildError(f"{project.variable}: {source} is neither a tarball nor a Git checkout")
    tarball = downloads / f"{project.package}-checkout.tar"
    capture("git", "-C", source, "archive", "--prefix=source/", "-o", tarball, "HEAD")
    return tarball


def _download(job: Job, project: Project, tarball: Path) -> None:
    """Runs apt-get with a state directory of its own, so the system's is left alone."""
    mirrors = capture("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        raise BuildError(
            f"apt knows no Debian mirror: run 'apt-get update', or set {project.variable}"
        )

    state = tarball.parent / "apt"
    incoming = state / "incoming"
    remove(incoming)
    for directory in (state / "lists/partial", state / "cache", incoming):
        directory.mkdir(parents=True, exist_ok=True)
    (state / "sources.list").write_text(
        f"deb-src [signed-by={KEYRING}] {mirrors[0]} {SUITE} main\n"
    )
    apt_get = [
        "apt-get",
        f"-oDir::Etc::SourceList={state}/sources.list",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State::Lists={state}/lists",
        f"-oDir::Cache={state}/cache",
    ]
    job.run(*apt_get, "update", "--error-on=any")
    job.run(*apt_get, "source", "--download-only", "--only-source", project.package, cwd=incoming)

    found = list(incoming.glob(f"{project.package}_{project.release}.*.orig.tar.xz"))
    if not found:
        raise BuildError(
            f"Debian {SUITE} no longer has {project.package} {project.release}: "
            f"set {project.variable} to a tarball of that release"
        )
    found[0].rename(tarball)
