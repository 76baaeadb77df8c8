# SPDX-License-Identifier: Apache-2.0
"""The command line."""

import argparse
import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from spillway_sandbox import SandboxError, workloads
from spillway_sandbox.stacks import cache_directory

from . import (
    cycles,
    latency,
    long_flows,
    memory,
    plot,
    ports,
    rate,
    report,
    scale,
    sustain,
    threads,
    update,
)
from .conngen import MAX_PAYLOAD, MAX_WINDOW
from .continuity import commands as continuity
from .errors import BenchError
from .results import Benchmark, Result
from .settings import Role, Settings, System

_BENCHMARKS = {
    module.BENCHMARK.name: module.BENCHMARK
    for module in (cycles, memory, long_flows, rate, latency, scale, sustain, threads, ports)
}
_DEFAULT_RUN = ("cycles", "memory", "long-flows")
_MANY = 100_000_000


def _between(
    low: float, high: float, kind: type[float] | type[int] = int
) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not from {low:,} to {high:,}")
        return value

    return number


def _list_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        for name in text.split(","):
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
        return [name for name in choices if name in text.split(",")]

    return names


def _key_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def _option(
    field: str, text: str, only: Sequence[str] = tuple(_BENCHMARKS), **arguments: Any
) -> tuple[str, str, Sequence[str], dict[str, Any]]:
    return field, text, only, arguments


def _count(low: int = 1, high: int = _MANY) -> dict[str, Any]:
    return {"type": _between(low, high), "metavar": "N"}


_SPILLWAY_ONLY = ("scale", "sustain", "threads")
_COMPARED = tuple(name for name in _BENCHMARKS if name not in _SPILLWAY_ONLY)
_TIMED = ("cycles", "long-flows", "rate", "latency", *_SPILLWAY_ONLY)
_LOADED = ("cycles", "memory", "long-flows", "rate", *_SPILLWAY_ONLY)
_TRAFFIC = (*_LOADED, "latency")

# Each sets the field of Settings that it is named after, for the benchmarks that it applies to.
_OPTIONS = (
    _option("workloads", "comma-separated", type=_list_of(workloads.NAMES), metavar="NAMES"),
    _option(
        "systems", "comma-separated", _COMPARED, type=_list_of(get_args(System)), metavar="NAMES"
    ),
    _option("seed", "of the rules and the clients", type=int, metavar="N"),
    _option("repeats", "samples of each case", **_count(1, 1000)),
    _option(
        "duration",
        "most seconds per sample",
        _TIMED,
        type=_between(0.01, 3600, float),
        metavar="SECONDS",
    ),
    _option(
        "connections",
        "most connections per sample",
        ("cycles", "rate", "scale", "threads"),
        **_count(),
    ),
    _option("window", "connections in flight", _LOADED, **_count(1, MAX_WINDOW)),
    _option("frontends", "size of the pool", _LOADED, **_count(1, 16)),
    _option(
        "role",
        "what to measure with Spillway; a frontend is alone in its pool",
        ("cycles", "long-flows"),
        choices=get_args(Role),
    ),
    _option("background", "idle established sessions", ("cycles", "long-flows"), **_count(0)),
    _option("sessions", "distinct sessions", ("memory", "scale", "sustain"), **_count()),
    _option("ports", "ports to add after the first", ("ports",), **_count(1, 200)),
    _option("flows", "connections that exchange packets", ("long-flows",), **_count()),
    _option("quota", "percent of a core for each ovs-vswitchd", ("rate",), **_count(10, 100)),
    _option("ipv6", "use IPv6 clients and rules", _TRAFFIC, action="store_true"),
    _option("udp", "use UDP; a connection is a request and a reply", _TRAFFIC, action="store_true"),
    _option("outbound", "the VM opens the connections", _TRAFFIC, action="store_true"),
    _option("payload", "bytes in a request or a reply", _TRAFFIC, **_count(1, MAX_PAYLOAD)),
    _option(
        "max_sessions", "the host's limit (default: 3 million, or ample)", _TRAFFIC, **_count()
    ),
    _option(
        "other_config",
        "an Open_vSwitch setting for every chassis; repeatable",
        _TRAFFIC,
        type=_key_value,
        action="append",
        metavar="KEY=VALUE",
    ),
    _option(
        "perf",
        "run perf record on the measured PMD thread; FILE keeps the last sample",
        ("cycles", "long-flows", "scale"),
        type=Path,
        metavar="FILE",
    ),
)


def _add_options(parser: argparse.ArgumentParser, benchmarks: Sequence[Benchmark]) -> None:
    for field, text, only, arguments in _OPTIONS:
        defaults = {
            b.name: ",".join(value) if isinstance(value, list | tuple) else str(value)
            for b in benchmarks
            if b.name in only and (value := getattr(b.defaults, field))
        }
        if len(set(defaults.values())) == 1:
            text += f" (default: {next(iter(defaults.values()))})"
        elif defaults:
            text += f" (default: {'; '.join(f'{v} for {name}' for name, v in defaults.items())})"
        if any(benchmark.name in only for benchmark in benchmarks):
            flag = "--" + field.replace("_", "-")
            parser.add_argument(flag, help=text, default=argparse.SUPPRESS, **arguments)
    parser.add_argument(
        "--output",
        type=Path,
        default=cache_directory() / "bench",
        metavar="DIR",
        help="where to write BENCHMARK.json, .rst, .png and .svg (default: %(default)s)",
    )
    parser.set_defaults(benchmarks=benchmarks)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m spillway_bench",
        description="Measure unpatched OVS and OVN, and Spillway, in turns.",
    )
    commands = parser.add_subparsers(required=True, metavar="BENCHMARK")
    _add_options(
        commands.add_parser("default", help=f"{', '.join(_DEFAULT_RUN)}; the same as no BENCHMARK"),
        [_BENCHMARKS[name] for name in _DEFAULT_RUN],
    )
    for name, benchmark in _BENCHMARKS.items():
        _add_options(commands.add_parser(name, help=benchmark.title), [benchmark])
    continuity.add(commands, _between)
    update.add(commands, _between)
    return parser


def _settings(benchmark: Benchmark, given: dict[str, Any]) -> Settings:
    changes = {f: given[f] for f, _, only, _ in _OPTIONS if f in given and benchmark.name in only}
    changes["other_config"] = dict(given.get("other_config", ()))
    settings = replace(benchmark.defaults, **changes)

    # With no rules there is nothing to offload, and no session.
    if benchmark.name in ("memory", "ports", *_SPILLWAY_ONLY) or "stock" not in settings.systems:
        names = [name for name in settings.workloads if name != "unfiltered"]
        if not names:
            raise BenchError("unfiltered has no rules or sessions: it is only stock's floor")
        settings = replace(settings, workloads=names)
    return settings


def _publish(result: Result, directory: Path) -> None:
    stem = directory / result.benchmark.name
    text = report.to_rst(result)
    print(text, flush=True)
    stem.with_suffix(".rst").write_text(text)
    stem.with_suffix(".json").write_text(report.to_json(result))
    plot.save(result, stem.with_suffix(".png"), stem.with_suffix(".svg"))


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words.insert(0, "default")
    args = _parser().parse_args(words)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    log = logging.getLogger(__package__)
    log.setLevel(logging.INFO)
    try:
        if "report" in args:
            for line in args.report(args):
                print(line, flush=True)
            return 0
        plan = [(benchmark, _settings(benchmark, vars(args))) for benchmark in args.benchmarks]
        args.output.mkdir(parents=True, exist_ok=True)
        for benchmark, settings in plan:
            cases = [case for name in settings.workloads for case in benchmark.run(settings, name)]
            _publish(Result(benchmark, settings, cases), args.output)
    except (BenchError, SandboxError, OSError) as error:
        print(f"spillway_bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    log.info("the results are in %s", args.output)
    return 0
