# SPDX-License-Identifier: Apache-2.0
"""Telling our regressions from tests that are flaky, or broken upstream."""

from collections.abc import Callable, Sequence
from enum import StrEnum

from .autotest import Group, Outcome, Suite


class Verdict(StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FLAKY = "passed when rerun"
    BROKEN = "failed on stock too"
    REGRESSED = "regressed"


def judge(
    patched: Suite, stock: Callable[[], Suite], groups: Sequence[Group], jobs: int
) -> dict[Group, Verdict]:
    """Runs 'groups'.  Calls 'stock', which may take a build, only if a failure repeats."""
    verdicts = dict.fromkeys(groups, Verdict.REGRESSED)

    def settle(outcomes: dict[Group, Outcome], meanings: dict[Outcome, Verdict]) -> list[Group]:
        verdicts.update({g: meanings[o] for g, o in outcomes.items() if o in meanings})
        return [group for group in groups if verdicts[group] is Verdict.REGRESSED]

    failed = settle(
        patched.run(groups, "first", jobs),
        {Outcome.PASSED: Verdict.PASSED, Outcome.SKIPPED: Verdict.SKIPPED},
    )
    failed = settle(patched.run(failed, "rerun", 1), {Outcome.PASSED: Verdict.FLAKY})
    if failed:
        baseline = stock()
        counterparts = [group for group in baseline.groups() if group in failed]
        settle(baseline.run(counterparts, "stock", 1), {Outcome.FAILED: Verdict.BROKEN})
    return verdicts
