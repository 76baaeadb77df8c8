# SPDX-License-Identifier: Apache-2.0
"""Waiting for a condition, and for several jobs at once."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .errors import SandboxError

T = TypeVar("T")
R = TypeVar("R")

# Seconds.  Only a failure waits this long, so it is generous enough for a loaded machine.
TIMEOUT = 120.0


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = TIMEOUT) -> T:
    """Poll `condition` until it gives a true value, and return that.

    `what` completes the sentence "timed out waiting for ...".
    """
    start = time.monotonic()
    while not (result := condition()):
        elapsed = time.monotonic() - start
        if elapsed > timeout:
            raise SandboxError(f"timed out after {timeout:g} s waiting for {what}")
        time.sleep(min(0.002 + elapsed / 20, 0.1))
    return result


def in_parallel(job: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Run `job` on all items at once.  An error is raised only when no job is still running."""
    with ThreadPoolExecutor(max_workers=16) as pool:
        return list(pool.map(job, items))
