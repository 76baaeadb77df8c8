# SPDX-License-Identifier: Apache-2.0
"""Cutting a failing case down."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from .tester import Case, Difference, Tester


def minimize(items: Sequence[str], fails: Callable[[Sequence[str]], bool]) -> list[str]:
    """Return a part of `items` that still fails, by leaving out ever smaller runs of them."""
    kept, size = list(items), len(items)
    while kept:
        size = (min(size, len(kept)) + 1) // 2
        start = 0
        while start < len(kept):
            rest = kept[:start] + kept[start + size :]
            if fails(rest):
                kept = rest
            else:
                start += size
        if size <= 1:
            break
    return kept


def shrink(tester: Tester, case: Case, difference: Difference) -> tuple[Case, Difference]:
    """Return a small case that shows a difference, and that difference."""
    scenario = case.scenario()
    smallest = case, difference

    def fails(parts: Sequence[str]) -> bool:
        nonlocal smallest
        smaller = replace(case, parts=frozenset(parts))
        if found := tester.play(smaller.scenario()):
            smallest = smaller, found
        return found is not None

    settings = list(scenario.settings)
    packets = [name for name, (_, step) in scenario.packets.items() if step <= difference.step]
    packets = minimize(packets, lambda kept: fails([*settings, *kept]))
    minimize(settings, lambda kept: fails([*kept, *packets]))
    return smallest
