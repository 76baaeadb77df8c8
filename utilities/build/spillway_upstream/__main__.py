# SPDX-License-Identifier: Apache-2.0
"""Runs OVS's and OVN's own tests on the patched trees, and fails if one passes only on stock."""

import argparse
import re
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from spillway_build.cache import Cache, build_path, remove
from spillway_build.process import BuildError
from spillway_build.stacks import build_spillway, build_stock

from . import quick
from .autotest import Group
from .snapshot import SUITES, Snapshot
from .verdict import Verdict, judge


def _range(text: str) -> str:
    if not re.fullmatch(r"\d+(-\d*)?|-\d+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a test number or a range like 10-20")
    return text


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="spillway_upstream", description=__doc__)
    add = parser.add_argument
    add("--cache", required=True)
    add("--suite", choices=SUITES, help="run only this suite")
    add("ranges", nargs="*", type=_range, metavar="RANGE", help="select tests by number")
    add("-k", dest="keywords", action="append", default=[], metavar="WORD", help="or by keyword")
    add("--quick", action="store_true", help="select the tests nearest Spillway's hooks")
    add("-j", dest="jobs", type=int, default=8, help="tests to run at once (default: 8)")
    add("--resume", action="store_true", help="keep the last run's programs and results")
    args = parser.parse_intermixed_args()
    if args.ranges and not args.suite:
        parser.error("test numbers need --suite")
    if args.jobs < 1:
        parser.error("-j must be at least 1")
    return args


def _report(name: str, verdicts: dict[Group, Verdict]) -> None:
    counts = Counter(verdicts.values())
    print(f"{name}: {len(verdicts)} tests: " + ", ".join(f"{counts[v]} {v}" for v in Verdict))
    for group, verdict in verdicts.items():
        if verdict not in (Verdict.PASSED, Verdict.SKIPPED):
            print(f"    {verdict}: {group}")


def _check(cache: Cache, root: Path, args: argparse.Namespace) -> None:
    if not args.resume:
        remove(root)
    patched = Snapshot(cache, root / "spillway", build_spillway)
    stock = Snapshot(cache, root / "stock", build_stock)

    results = {}
    for name in [args.suite] if args.suite else SUITES:
        suite = patched.suite(name)
        groups = suite.groups(*args.ranges, *(f"--keywords={word}" for word in args.keywords))
        if args.quick:
            groups = quick.select(name, groups)
        results[name] = judge(suite, partial(stock.suite, name), groups, args.jobs)

    if not any(results.values()):
        raise BuildError("no test matches the selection")
    for name, verdicts in results.items():
        _report(name, verdicts)
    if any(Verdict.REGRESSED in verdicts.values() for verdicts in results.values()):
        raise BuildError(f"upstream tests regressed; their logs are in {suite.logs}")


def main() -> int:
    args = _parse_arguments()
    try:
        cache = Cache(build_path("SPILLWAY_CACHE", args.cache))
        # "make check" neither waits for a long run nor discards its results.
        name = "check-quick" if args.quick else "check"
        with cache.lock(name):
            _check(cache, cache.root / name, args)
    except (BuildError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.  Add --resume to go on from here.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
