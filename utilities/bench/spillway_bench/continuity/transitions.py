# SPDX-License-Identifier: Apache-2.0
"""Offload, fallback and scaling under live traffic."""

from argparse import Namespace
from collections.abc import Iterator

from spillway_sandbox import Sandbox

from ..errors import BenchError
from .site import Site
from .witness import wait_for_traffic, watch

_MOST_FRONTENDS = 8


def run(args: Namespace) -> Iterator[str]:
    with Sandbox.up() as sandbox:
        site = Site(sandbox, _MOST_FRONTENDS)
        with watch(site, args.connections) as witness:
            for _ in range(args.cycles):
                site.offload(4)
                wait_for_traffic(site)
                site.fall_back()
            yield f"{args.cycles} offload and fallback cycles: {witness.check()}"

            for size in [*range(1, _MOST_FRONTENDS), *range(_MOST_FRONTENDS, 0, -1)]:
                site.offload(size)
                if len(site.frontends()) != size:
                    raise BenchError(f"asked for {size} frontends, and got {site.status()}")
                wait_for_traffic(site)
            yield f"Scaling 1 -> {_MOST_FRONTENDS} -> 1, one at a time: {witness.check()}"
