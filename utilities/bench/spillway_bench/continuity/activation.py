# SPDX-License-Identifier: Apache-2.0
"""The time from a policy's northbound commit until the port's state there is "offloaded"."""

import contextlib
import math
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator

from spillway_sandbox import TIMEOUT, Sandbox, wait_until, workloads

from .site import POOL, PORT, Site
from .witness import watch

_RULES = "allowlist"
_TARGET_MEAN = 0.5
_TARGET_P99 = 1.0


def _activate(site: Site, frontends: int) -> float:
    with site.sandbox.load() as northbound:
        port = northbound.find("Logical_Switch_Port", PORT)
        pool = northbound.find("Offload_Pool", POOL)
        northbound.insert("Offload_Policy", port=port, pool=pool, frontends=frontends)
        start = time.monotonic()
    site.sandbox.central.nb.transact(
        {
            "op": "wait",
            "table": "Offload_Status",
            "where": [],
            "columns": ["state"],
            "until": "==",
            "rows": [{"state": "offloaded"}],
            "timeout": int(TIMEOUT * 1000),
        }
    )
    return time.monotonic() - start


def run(args: Namespace) -> Iterator[str]:
    rules = [rule.match() for rule in workloads.generate(_RULES, args.seed).rules]
    with Sandbox.up() as sandbox, contextlib.ExitStack() as stack:
        site = Site(sandbox, args.frontends, more_rules=rules)
        witness = stack.enter_context(watch(site, args.connections))
        site.set_timers({"retire": 500})
        bare = site.members[0].flow_count()
        daemons = {
            f"{role}'s {name}": chassis.daemon(name)
            for role, chassis in (("a frontend", site.members[0]), ("the backend", site.host))
            for name in ("ovn-controller", "ovs-vswitchd")
        } | {name: sandbox.central.daemon(name) for name in ("ovn-northd", "ovsdb-sb")}
        cpu = dict.fromkeys(daemons, 0.0)

        times = []
        for _ in range(args.cycles):
            before = {name: daemon.cpu_seconds() for name, daemon in daemons.items()}
            times.append(_activate(site, args.frontends))
            for name, daemon in daemons.items():
                cpu[name] += daemon.cpu_seconds() - before[name]
            flows = min(member.flow_count() for member in site.members) - bare
            site.fall_back()
            wait_until(
                lambda: all(each.flow_count() < bare + len(rules) for each in site.members),
                "the frontends to drop the rules",
            )
            sandbox.sync()
        harm = witness.check()

    mean = statistics.mean(times)
    p99 = sorted(times)[math.ceil(0.99 * len(times)) - 1]
    yield f"{len(times)} activations, {len(rules):,} rules, {args.frontends} frontends"
    yield f"  each frontend installed {flows:,} flows each time"
    yield f"  mean {mean:.3f} s (the target is {_TARGET_MEAN} s)"
    yield f"  P99  {p99:.3f} s (the target is {_TARGET_P99} s)"
    yield f"  median {statistics.median(times):.3f} s, least {min(times):.3f} s"
    yield f"  {harm}"
    yield "CPU time in an activation"
    for name, seconds in cpu.items():
        yield f"  {name:30}{seconds / len(times) * 1000:6.0f} ms"
