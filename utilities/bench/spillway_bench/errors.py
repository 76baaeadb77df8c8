# SPDX-License-Identifier: Apache-2.0
"""What the benchmarks raise."""


class BenchError(Exception):
    """A benchmark that could not run, or whose figures would mean nothing."""
