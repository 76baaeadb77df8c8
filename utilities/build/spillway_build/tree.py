# SPDX-License-Identifier: Apache-2.0
"""An upstream source tree, kept as a Git repository with one commit for each patch.

The tag "upstream" is the unpatched source.  The tag "series" is the commit that last agreed with
the checkout's patches; anything beyond it is a developer's work, which is never discarded.
"""

import re
import tempfile
from pathlib import Path

from .cache import digest_files
from .process import BuildError, capture
from .upstream import Tarball

# What autoreconf and make write into the source directory, and where our sources are copied.
_IGNORED = """\
*~
__pycache__/
/Makefile.in
/aclocal.m4
/autom4te.cache/
/build-aux/compile
/build-aux/config.guess
/build-aux/config.sub
/build-aux/depcomp
/build-aux/install-sh
/build-aux/ltmain.sh
/build-aux/missing
/config.h.in
/configure
/m4/libtool.m4
/m4/lt*.m4
/manpages.mk
/package.m4
/python/ovs/dirs.py
/python/ovs/flow/ofp_fields.py
/python/ovs/version.py
/lib/spillway/
/spillway/
"""

# The user's Git settings must change neither how patches apply nor how they are written.
_GIT_ENV = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Spillway",
    "GIT_AUTHOR_EMAIL": "spillway@localhost",
    "GIT_COMMITTER_NAME": "Spillway",
    "GIT_COMMITTER_EMAIL": "spillway@localhost",
}


def read_series(directory: Path) -> list[Path]:
    """Returns the patches that 'directory'/series lists, in order."""
    series = directory / "series"
    patches = [directory / name for name in series.read_text().split()]
    for patch in patches:
        if not patch.is_file():
            raise BuildError(f"{series} lists {patch.name}, which does not exist")
    return patches


def _series_key(directory: Path) -> str:
    return digest_files(directory, [directory / "series", *read_series(directory)])


def _stable(patch: bytes) -> bytes:
    """Drops the lines of 'patch' that change when its commit is merely rebased."""
    patch = re.sub(rb"(?m)^Date: .*\n", b"", patch, count=1)
    return re.sub(rb"(?m)^index [0-9a-f]+\.\.[0-9a-f]+.*\n", b"", patch)


class Tree:
    def __init__(self, path: Path) -> None:
        self.path = path

    def git(self, *args: str | Path) -> str:
        return capture("git", *args, cwd=self.path, env=_GIT_ENV).strip()

    def unpack(self, tarball: Tarball) -> None:
        """Makes 'tarball' the tree's upstream, unless it already is."""
        known = self._recorded("upstream")
        if known == tarball.key:
            return
        if known and self.has_own_work():
            raise BuildError(
                f"the upstream source changed, but {self.path} has work that is in no patch.  "
                "Commit it and run 'make patches', or delete that directory."
            )
        tarball.extract(self.path)
        # Debian strips this file from its tarballs, but Makefile.am includes it.
        (self.path / "debian").mkdir(exist_ok=True)
        (self.path / "debian/automake.mk").open("a").close()
        self.git("init", "-q", "-b", "main", "--template=")
        (self.path / ".git/info").mkdir()
        (self.path / ".git/info/exclude").write_text(_IGNORED)
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "Import upstream.")
        self.git("tag", "upstream")
        self.git("tag", "series")
        self._record("upstream", tarball.key)

    def apply(self, directory: Path) -> None:
        """Follows a change to the series in 'directory', writing only the files that differ."""
        key = _series_key(directory)
        if self._recorded("series") == key:
            return
        if self._has_own_commits():
            raise BuildError(
                f"the patches in {directory} changed, but {self.path} has commits that are not "
                "among them.  There, run 'git branch mine && git reset --keep series'; then "
                "build again and cherry-pick from 'mine'."
            )
        commit = self._commit_patches(read_series(directory))
        try:
            self.git("update-index", "-q", "--refresh")
            self.git("reset", "-q", "--keep", commit)
        except BuildError as error:
            raise BuildError(
                f"the patches in {directory} changed files that have uncommitted edits in "
                f"{self.path}.  Run 'git stash' there, and build again.\n{error}"
            ) from None
        self._agree(key)

    def export(self, directory: Path) -> None:
        """Rewrites the series in 'directory' from the tree's commits."""
        if not self._recorded("series") or not self._has_own_commits():
            return
        self._require_branch()
        if self._recorded("series") != _series_key(directory):
            raise BuildError(
                f"the patches in {directory} changed after they were applied to {self.path}, "
                "and would be overwritten.  'make build-spillway' says how to merge the two."
            )
        with tempfile.TemporaryDirectory() as scratch:
            self.git(
                *("format-patch", "--zero-commit", "--no-signature", "--no-numbered", "--no-stat"),
                *("-o", scratch, "upstream"),
            )
            patches = {p.name: _stable(p.read_bytes()) for p in sorted(Path(scratch).iterdir())}
        for old in read_series(directory):
            old.unlink()
        for name, text in patches.items():
            (directory / name).write_bytes(text)
        (directory / "series").write_text("".join(f"{name}\n" for name in patches))
        self._agree(_series_key(directory))

    def has_uncommitted_edits(self) -> bool:
        return bool(self.git("status", "--porcelain"))

    def has_own_work(self) -> bool:
        return self._has_own_commits() or self.has_uncommitted_edits()

    def files(self) -> list[Path]:
        """Returns the files that are neither generated nor copied from the checkout."""
        names = self.git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return [self.path / name for name in names.split("\0") if name]

    def patched_files(self) -> list[str]:
        return self.git("diff", "--name-only", "upstream").splitlines()

    def _has_own_commits(self) -> bool:
        return self.git("rev-parse", "HEAD") != self.git("rev-parse", "series")

    def _require_branch(self) -> None:
        if not self.git("branch", "--show-current"):
            raise BuildError(f"{self.path} is on no branch: finish the rebase there first")

    def _commit_patches(self, patches: list[Path]) -> str:
        """Applies 'patches' to upstream in a scratch work tree, and returns the last commit."""
        with tempfile.TemporaryDirectory() as directory:
            scratch = Tree(Path(directory) / "tree")
            self.git("worktree", "add", "-q", "--detach", scratch.path, "upstream")
            try:
                for patch in patches:
                    scratch.git("am", "-q", "--keep-cr", patch)
                return scratch.git("rev-parse", "HEAD")
            finally:
                self.git("worktree", "remove", "--force", scratch.path)

    def _agree(self, key: str) -> None:
        self.git("tag", "-f", "series")
        self._record("series", key)

    def _recorded(self, name: str) -> str | None:
        file = self.path / ".git" / f"spillway-{name}"
        return file.read_text() if file.exists() else None

    def _record(self, name: str, key: str) -> None:
        (self.path / ".git" / f"spillway-{name}").write_text(key)
