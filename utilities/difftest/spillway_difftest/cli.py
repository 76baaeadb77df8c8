# SPDX-License-Identifier: Apache-2.0
"""The command line."""

import argparse
import contextlib
import sys
import time

from spillway_sandbox import Sandbox, SandboxError

from .shrink import shrink
from .tester import Case, Difference, Tester

_PROGRESS_EVERY = 50


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return int(text)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="spillway_difftest",
        description="Compare Spillway with stock OVN on generated rules and packets.",
    )
    add = parser.add_argument
    add("--seed", type=_positive, default=1, help="the first seed (default: 1)")
    add("--count", type=_positive, default=1000, help="how many seeds (default: 1000)")
    add("--packets", type=_positive, default=1000, help="packets for each seed (default: 1000)")
    add("--parts", help="play only these comma-separated parts of the first seed")
    add("--keep-going", action="store_true", help="go on after a difference")
    add("--no-shrink", action="store_true", help="report a difference as it is")
    args = parser.parse_args()
    if args.parts is not None:
        args.count, args.parts = 1, frozenset(args.parts.split(","))
        if unknown := args.parts - set(Case(args.seed, args.packets).scenario().parts):
            parser.error(f"seed {args.seed} has no part named {min(unknown)!r}")
    return args


def report(case: Case, difference: Difference) -> str:
    """Describe a difference, and how to see it again."""
    lines = [f"seed {case.seed} differs:"]
    options = f"--seed {case.seed} --packets {case.packets}"
    if case.parts is None:
        options += " --count 1"
    else:
        lines.append(case.scenario().describe())
        options += f" --parts {','.join(case.scenario().parts)}"
    lines += [str(difference), f"to repeat it: make check-differential DIFF_ARGS='{options}'"]
    return "\n".join(lines)


def _run(tester: Tester, args: argparse.Namespace) -> int:
    """Return the number of seeds that differ."""
    start, failures = time.monotonic(), 0
    for done, seed in enumerate(range(args.seed, args.seed + args.count), 1):
        case = Case(seed, args.packets, args.parts)
        try:
            difference = tester.play(case.scenario())
        except SandboxError as error:
            raise SandboxError(f"seed {seed}: {error}") from None
        if difference:
            failures += 1
            if not args.no_shrink:
                case, difference = shrink(tester, case, difference)
            print(report(case, difference), flush=True)
            if not args.keep_going:
                break
        if done % _PROGRESS_EVERY == 0 or done == args.count:
            totals = ", ".join(f"{n} {name}" for name, n in tester.totals.items())
            print(f"{time.monotonic() - start:.0f} s: {failures} differ; {totals}", flush=True)
    return failures


def main() -> int:
    args = _parse()
    try:
        with (
            Sandbox.up(stack="stock") as stock,
            Sandbox.up(stack="patched") as patched,
            contextlib.closing(Tester(stock, patched)) as tester,
        ):
            failures = _run(tester, args)
            problems = stock.problems() + patched.problems()
    except SandboxError as error:
        print(f"spillway_difftest: {error}", file=sys.stderr)
        return 2
    for problem in problems:
        print(problem)
    return 1 if failures or problems else 0
