# SPDX-License-Identifier: Apache-2.0
"""The sub-commands.  Each yields its report line by line, and raises BenchError at any harm."""

from collections.abc import Callable
from typing import Any

from . import activation, endurance, failover, migration, transitions

_CONNECTIONS = ("connections", 1000, 4, 4000, "live TCP connections")

# The module, its summary, and for each option the default, the least, the most and the meaning.
_COMMANDS = (
    (
        transitions,
        "Offload, fall back and scale under live traffic",
        [_CONNECTIONS, ("cycles", 100, 1, 100_000, "offload and fallback cycles")],
    ),
    (
        activation,
        "Time from a policy's commit to `offloaded`, with 1,000 rules",
        [
            _CONNECTIONS,
            ("cycles", 100, 1, 100_000, "activations"),
            ("frontends", 4, 1, 16, "size of the pool"),
            ("seed", 1, 0, 1 << 32, "of the rules"),
        ],
    ),
    (
        failover,
        "Outage when a frontend fails, against that of a stock gateway",
        [_CONNECTIONS, ("repeats", 5, 1, 1000, "samples of each fault")],
    ),
    (
        migration,
        "Migrate an offloaded port under live traffic",
        [_CONNECTIONS, ("migrations", 20, 1, 10_000, "live migrations")],
    ),
    (
        endurance,
        "Pause ovn-controller and load every core",
        [
            _CONNECTIONS,
            ("pause", 60, 1, 86_400, "seconds for which ovn-controller is paused"),
            ("load", 600, 1, 86_400, "seconds for which the cores are loaded"),
            ("nice", 0, 0, 19, "niceness of the load"),
        ],
    ),
)


def add(commands: Any, between: Callable[[int, int], Callable[[str], float]]) -> None:
    """Add to argparse's sub-parsers.  A parsed command line has the benchmark in `report`."""
    for module, summary, options in _COMMANDS:
        parser = commands.add_parser(module.__name__.rpartition(".")[2], help=summary)
        parser.set_defaults(report=module.run)
        for name, default, low, high, text in options:
            parser.add_argument(
                f"--{name}",
                type=between(low, high),
                default=default,
                metavar="N",
                help=f"{text} (default: %(default)s)",
            )
