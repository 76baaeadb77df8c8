# SPDX-License-Identifier: Apache-2.0
"""The outage when a frontend fails: the longest gap in a flow of datagrams 1 ms apart."""

import contextlib
import statistics
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

from spillway_sandbox import Chassis, ChassisSpec, Sandbox, Vm, VmSpec, wait_until

from ..errors import BenchError
from ..results import Spread
from . import buffers, faults
from .connections import Connections, Way
from .gateway import Gateways
from .site import DENIED_PORT, Site, links
from .streams import Streams
from .witness import carrier

_INTERVAL = 0.001
_TUNED_BFD = {"min-rx": 10, "min-tx": 10, "mult": 3}

# Datagrams, at two an interval, for which a fault lasts once the flow works again.
_AFTERWARD = 100


def _streams(way: Way, denied_port: int | None) -> AbstractContextManager[Streams]:
    return contextlib.closing(Streams([way], denied_port, _INTERVAL, real_time=True))


def _outage(streams: Streams, fault: Callable[[], AbstractContextManager[None]]) -> float:
    streams.restart()
    with fault():
        streams.wait_for_more(_AFTERWARD)
        tally = streams.take(patience=0)
    if tally.leaked:
        raise BenchError(f"{tally.leaked} denied probes got through")
    return tally.gap * 1000


@contextlib.contextmanager
def _powered_off(chassis: Chassis) -> Iterator[None]:
    chassis.power_off()
    yield
    chassis.power_on()


def _stock(repeats: int) -> tuple[list[float], list[float]]:
    """Return the outages with BFD as it comes, and tuned."""
    with Sandbox.up(stack="stock") as sandbox:
        gateways = Gateways(sandbox)
        gateways.settle()

        def sample() -> float:
            gateways.settle()
            return _outage(streams, partial(_powered_off, gateways.active))

        with _streams(gateways.way, None) as streams:
            default = [sample() for _ in range(repeats)]
            gateways.set_bfd(_TUNED_BFD)
            return default, [sample() for _ in range(repeats)]


def _settle(site: Site, peer: Vm) -> None:
    """Wait until the frontend that owns the flow has it back."""
    watchers = [site.host] if peer.chassis.spec.stack == "stock" else [site.host, site.far]

    def ready() -> bool:
        views = map(links, watchers)
        return all(seen.get(each.name) == "ready" for seen in views for each in site.members)

    wait_until(ready, "every frontend to be ready")


def _frontend_outages(
    site: Site, peer: Vm, names: Sequence[str], repeats: int
) -> Iterator[tuple[str, list[float]]]:
    with _streams(site.ways(peer)[0], DENIED_PORT) as streams:
        _settle(site, peer)
        victim = carrier(site, streams)
        for name in names:
            fault = faults.OF_A_FRONTEND.get(name)
            outages = []
            for _ in range(repeats):
                begin = partial(fault, site, victim) if fault else contextlib.nullcontext
                outages.append(_outage(streams, begin))
                _settle(site, peer)
            yield name, outages


def _row(label: str, outages: Sequence[float], stock: Sequence[float]) -> str:
    spread = Spread.of(outages)
    extremes = f"({spread.low:.0f}-{spread.high:.0f})"
    ratio = statistics.median(stock) / spread.median
    return f"  {label:32}{spread.median:6.0f} ms {extremes:12}{ratio:6.0f}x"


def run(args: Namespace) -> Iterator[str]:
    stock, tuned = _stock(args.repeats)
    yield "Median outage, its range, and how many times shorter than stock's (the target is 50)"
    yield "Stock OVN, the active gateway loses power"
    yield _row("default BFD", stock, stock)
    yield _row("BFD at 10 ms x 3", tuned, stock)

    with Sandbox.up() as sandbox:
        site = Site(sandbox, members=4, others=[ChassisSpec("old", stack="stock")])
        [unpatched] = sandbox.add_vms(VmSpec("old-client", "old"))
        buffers.deepen(unpatched.chassis)
        site.set_timers({"down": 3_600_000})  # The same frontend fails each time.
        site.offload(4)

        every = list(faults.OF_A_FRONTEND)
        seen_by_backend = ["killed", "frozen", "cut toward the backend", "cut from the backend"]
        with (
            contextlib.closing(Connections(site.ways(), args.connections)) as connections,
            contextlib.ExitStack() as stack,
        ):
            for title, peer, names, control in (
                ("A frontend fails", site.client, ["no fault", *every], True),
                ("The same, with an unpatched sender", unpatched, seen_by_backend, True),
                ("The same, with no databases and no ovn-northd", site.client, every, False),
            ):
                yield title
                if not control:
                    stack.enter_context(faults.no_control_plane(site))
                for name, outages in _frontend_outages(site, peer, names, args.repeats):
                    yield _row(name, outages, stock)
                if broken := connections.count_broken():
                    raise BenchError(f"{broken} of {len(connections.all)} connections broke")
            yield f"None of {len(connections.all):,} connections broke, and no probe got through"
