# SPDX-License-Identifier: Apache-2.0
"""A result as a bar chart."""

from pathlib import Path

from matplotlib.figure import Figure

from .report import number
from .results import Result

_COLOURS = {"stock": "#8c8c8c", "spillway": "#1f6fb2"}

# Past this ratio between the longest and the shortest bar, the axis is logarithmic.
_MAX_LINEAR_RATIO = 20


def save(result: Result, *paths: Path) -> None:
    """Draw each case's median and range.  A path's suffix selects its format."""
    benchmark, cases = result.benchmark, result.cases
    spreads = [case.spread(benchmark.metric) for case in cases]
    figure = Figure(figsize=(8, 1.3 + 0.4 * len(cases)), layout="constrained")
    axes = figure.add_subplot()
    bars = axes.barh(
        [f"{case.workload}: {case.label}" for case in cases],
        [spread.median for spread in spreads],
        xerr=[[s.median - s.low for s in spreads], [s.high - s.median for s in spreads]],
        color=[_COLOURS[case.system] for case in cases],
        capsize=3,
    )
    axes.bar_label(bars, [number(spread.median) for spread in spreads], padding=4)
    if max(s.high for s in spreads) > _MAX_LINEAR_RATIO * min(s.low for s in spreads):
        axes.set_xscale("log")
    axes.margins(x=0.15)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    better = "higher" if benchmark.higher_is_better else "lower"
    axes.set_xlabel(f"{benchmark.columns[benchmark.metric]}; {better} is better")
    axes.set_title(benchmark.title)
    for path in paths:
        figure.savefig(path, dpi=150)
