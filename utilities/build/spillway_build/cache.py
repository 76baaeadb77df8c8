# SPDX-License-Identifier: Apache-2.0
"""The build cache.

A step is skipped when its key, a digest of everything that it reads, is the one that it last
finished with.  Keys hold neither times nor the checkout's path, so checkouts can share a cache.
"""

import fcntl
import hashlib
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .process import BuildError, Job, capture

CHECKOUT = Path(__file__).resolve().parents[3]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def digest_files(root: Path, files: Iterable[Path]) -> str:
    """Digests the contents of 'files' and their names relative to 'root'."""
    return digest(
        *(
            (str(file.relative_to(root)), hashlib.sha256(file.read_bytes()).digest())
            for file in sorted(files)
            if file.is_file()
        )
    )


def mirror(source: Path, target: Path, *exclude: str) -> None:
    """Makes 'target' a copy of 'source'.  Only files whose content differs get a new time."""
    target.mkdir(parents=True, exist_ok=True)
    excludes = [f"--exclude={pattern}" for pattern in exclude]
    capture("rsync", "-rLE", "--checksum", "--delete", *excludes, f"{source}/", target)


def remove(*directories: Path) -> None:
    for directory in directories:
        if directory.exists():
            shutil.rmtree(directory)


def build_path(what: str, text: str) -> Path:
    """Returns 'text' as an absolute path that upstream's unquoted shell and sed rules can take."""
    path = Path(text).expanduser().resolve()
    if not text or not re.fullmatch(r"[\w./+-]+", str(path)):
        raise BuildError(f"{what} must be a path of letters, digits and '_./+-', not '{text}'")
    if path.exists() and not path.is_dir():
        raise BuildError(f"{what} '{text}' is not a directory")
    return path


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.env = {
            # Relative paths let the stock and patched builds share objects.
            "CCACHE_DIR": str(root / "ccache"),
            "CCACHE_BASEDIR": str(root),
            "CCACHE_NOHASHDIR": "1",
            "PKG_CONFIG_PATH": str(root / "dpdk/lib/pkgconfig"),
        }

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        self.root.mkdir(parents=True, exist_ok=True)
        with (self.root / f"{name}.lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Waiting for another build in {self.root}", flush=True)
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def run(self, name: str, action: Callable[[Job], None]) -> None:
        """Announces and runs 'action'."""
        print(f"==> {name}", flush=True)
        start = time.monotonic()
        action(Job(self.root / "logs" / f"{name}.log", self.env))
        print(f"    done in {time.monotonic() - start:.0f} s", flush=True)

    def step(self, name: str, key: str, action: Callable[[Job], None], *outputs: Path) -> None:
        """Runs 'action', unless it last finished with 'key' and its 'outputs' are still there."""
        stamp = self.root / "stamps" / name
        if all(path.exists() for path in (stamp, *outputs)) and stamp.read_text() == key:
            return
        # A run that fails part way leaves outputs that match no key.
        stamp.unlink(missing_ok=True)
        self.run(name, action)
        stamp.parent.mkdir(exist_ok=True)
        stamp.write_text(key)
