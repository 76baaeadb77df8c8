# SPDX-License-Identifier: Apache-2.0
"""The commands behind the Makefile's targets."""

import argparse
import sys
from pathlib import Path

from . import extras, sources, toolchain
from .cache import Cache, build_path
from .process import BuildError
from .stacks import build_spillway, build_stock


def _build_all(cache: Cache) -> None:
    build_stock(cache)
    extras.build_conngen(cache, toolchain.prepare(cache))
    extras.build_unit_tests(cache, build_spillway(cache))


def _install(cache: Cache, prefix: Path) -> None:
    if prefix.is_relative_to(cache.root):
        raise BuildError(f"PREFIX {prefix} is inside the build cache")
    prefix.mkdir(parents=True, exist_ok=True)
    build_spillway(cache).install(prefix)
    extras.install_tools(prefix)
    print(f"Installed in {prefix}")


def main() -> int:
    commands = {
        "all": _build_all,
        "stock": build_stock,
        "spillway": build_spillway,
        "patches": sources.export_patches,
        "venv": extras.build_venv,
    }
    parser = argparse.ArgumentParser(prog="spillway_build", description=__doc__)
    parser.add_argument("--cache", required=True)
    parser.add_argument("--prefix", default="")
    parser.add_argument("command", choices=[*commands, "install"])
    args = parser.parse_args()

    try:
        cache = Cache(build_path("SPILLWAY_CACHE", args.cache))
        with cache.lock("venv" if args.command == "venv" else "build"):
            if args.command == "install":
                _install(cache, build_path("PREFIX", args.prefix))
            else:
                commands[args.command](cache)
    except (BuildError, OSError) as error:
        print(f"error: {sources.in_checkout(str(error))}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
