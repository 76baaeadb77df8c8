# SPDX-License-Identifier: Apache-2.0
"""A result as reStructuredText and as JSON."""

import json
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from .results import Result, Spread


def number(value: float) -> str:
    """Format with three significant digits, or more for a large number."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


def to_rst(result: Result) -> str:
    benchmark, settings = result.benchmark, result.settings
    first, *others = benchmark.columns
    rows = [
        [case.workload, case.label, _with_range(case.spread(first))]
        + [number(case.spread(metric).median) for metric in others]
        for case in result.cases
    ]
    traffic = [
        "outbound" if settings.outbound else "inbound",
        "UDP" if settings.udp else "TCP",
        "over IPv6" if settings.ipv6 else "over IPv4",
    ]
    blocks = [
        f"{benchmark.title}\n{'-' * len(benchmark.title)}",
        f"Median (range) of {settings.repeats}, with {' '.join(traffic)} and seed {settings.seed}.",
        _table(["Workload", "System", *benchmark.columns.values()], rows),
    ]
    if gains := result.gains():
        rows = [[g.workload, g.label, g.against, _with_range(g.ratio)] for g in gains]
        blocks.append(_table(["Workload", "System", "Against", "Times better"], rows))
    return "\n\n".join(blocks) + "\n"


def to_json(result: Result) -> str:
    document = {
        "benchmark": result.benchmark.name,
        "machine": _machine(),
        "settings": asdict(result.settings),
        "cases": [
            asdict(case) | {"summary": {key: asdict(case.spread(key)) for key in case.samples[0]}}
            for case in result.cases
        ],
        "gains": [asdict(gain) for gain in result.gains()],
    }
    return json.dumps(document, indent=2, default=os.fspath) + "\n"


def _with_range(spread: Spread) -> str:
    if spread.low == spread.high:
        return number(spread.median)
    return f"{number(spread.median)} ({number(spread.low)}-{number(spread.high)})"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    rule = ["=" * width for width in widths]
    return "\n".join(
        "  ".join(map(str.ljust, row, widths)).rstrip()
        for row in (rule, headings, rule, *rows, rule)
    )


def _machine() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = {line.partition(": ")[2] for line in lines if line.startswith("model name")}
    return {
        "architecture": platform.machine(),
        "processors": sorted(models),
        "cores": os.cpu_count(),
        "kernel": platform.release(),
    }
