# SPDX-License-Identifier: Apache-2.0
"""The demo's story: the same load on web1, before and after it is offloaded."""

import argparse
import contextlib
import json
import shlex
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from spillway_sandbox import Chassis, Sandbox, SandboxError, Vm, VmSpec, workloads
from spillway_sandbox.workloads import Client

from . import web

PORT = "web1"
POOL = "rack1"
FRONTENDS = ("hv2", "hv3", "hv4", "hv5")

# Seconds to wait for a page.  A denied client gets no answer at all, so it waits for all of its.
_ALLOWED_TIMEOUT = 30
_DENIED_TIMEOUT = 2

# Requests in flight.  With only one, ovs-vswitchd would spend its time waking up for each packet.
_CONCURRENCY = 32


@dataclass(frozen=True)
class Scene:
    sandbox: Sandbox
    server: Vm
    visitors: Vm
    allowed: list[Client]
    denied: Client


@dataclass(frozen=True)
class Cost:
    """What web1's own chassis spends."""

    flows: int
    upcalls: int
    cpu_seconds: float


@contextlib.contextmanager
def set_up(sandbox: Sandbox, requests: int) -> Iterator[Scene]:
    workload = workloads.generate("allowlist")
    print("Starting six chassis: web1 is on hv1, and its clients are on hv6.")
    sandbox.add_chassis("hv1", *FRONTENDS, "hv6")
    server, visitors = sandbox.add_vms(VmSpec(PORT, "hv1"), VmSpec("clients", "hv6"))
    print(f"Putting web1 behind a security group of {len(workload.rules):,} rules.")
    workload.apply(sandbox, [PORT])
    sandbox.resolve_neighbours()

    allowed, [denied] = workload.clients(requests), workload.denied_clients(1)
    everyone = [*allowed, denied]
    web.impersonate(visitors, server, everyone)
    # It listens for the denied client too, so that only the security group keeps that one out.
    with web.serving(server, (client.destination_port for client in everyone)):
        yield Scene(sandbox, server, visitors, allowed, denied)


def show_verdicts(scene: Scene) -> None:
    for kind, client, timeout, expected in (
        ("allowed", scene.allowed[0], _ALLOWED_TIMEOUT, True),
        ("denied", scene.denied, _DENIED_TIMEOUT, False),
    ):
        served = web.fetch(scene.visitors, scene.server, client, timeout)
        outcome = "200 OK" if served else f"no answer in {timeout} s"
        url = f"http://{scene.server.ip4}:{client.destination_port}/"
        print(f"  {kind + ' client':14} {client.address!s:15} GET {url:24} {outcome}")
        if served != expected:
            raise SandboxError(f"the {kind} client {client.address} got the wrong verdict")


def measure(scene: Scene) -> Cost:
    """Send one request from each allowed client."""
    host = scene.server.chassis
    upcalls = host.upcall_count()
    start = host.vswitchd.cpu_seconds()
    fetch = partial(web.fetch, scene.visitors, scene.server, timeout=_ALLOWED_TIMEOUT)
    with ThreadPoolExecutor(_CONCURRENCY) as pool:
        for client, served in zip(scene.allowed, pool.map(fetch, scene.allowed), strict=True):
            if not served:
                raise SandboxError(f"the allowed client {client.address} got no answer")
    cpu_seconds = host.vswitchd.cpu_seconds() - start
    cost = Cost(host.flow_count(), host.upcall_count() - upcalls, cpu_seconds)
    addresses = len({client.address for client in scene.allowed})
    print(f"  served {len(scene.allowed):,} requests from {addresses:,} addresses")
    print(f"  {host.name}: {cost.flows:,} OpenFlow flows, {cpu_seconds:.2f} s of ovs-vswitchd CPU")
    return cost


def offload(sandbox: Sandbox) -> None:
    for command in (
        ["offload-pool-add", POOL, *FRONTENDS],
        ["lsp-set-offload", PORT, POOL],
        ["lsp-wait-offload", PORT, "offloaded"],
    ):
        print(f"  $ ovn-nbctl {shlex.join(command)}")
        print(sandbox.nbctl(*command), end="")
    sandbox.sync()


def frontend_packets(chassis: Chassis) -> int:
    report = json.loads(chassis.appctl("--format", "json", "spillway/show"))
    if PORT not in report["ports"]:
        raise SandboxError(f"{chassis.name} is not a frontend of {PORT}")
    counters = report["ports"][PORT]["counters"]
    return int(counters["frontend_in"] + counters["frontend_out"])


def show_shares(sandbox: Sandbox) -> None:
    packets = {name: frontend_packets(sandbox.chassis[name]) for name in FRONTENDS}
    if not (total := sum(packets.values())):
        raise SandboxError(f"no frontend has seen a packet of {PORT}")
    for name, count in packets.items():
        print(f"  frontend {name}: {count:7,} packets {count / total:6.1%}")


def show_summary(before: Cost, after: Cost) -> None:
    print(f"\n{'On hv1':24}{'before':>10}{'after':>10}")
    print(f"  {'OpenFlow flows':22}{before.flows:10,}{after.flows:10,}")
    print(f"  {'Upcalls':22}{before.upcalls:10,}{after.upcalls:10,}")
    print(f"  {'ovs-vswitchd CPU (s)':22}{before.cpu_seconds:10.2f}{after.cpu_seconds:10.2f}")
    print("\nThe demo forwards through sockets, so most of that CPU time goes to system calls and")
    print("wake-ups.  Offloading adds packets, and can raise it.  DPDK has neither cost:")
    print('"make bench" measures that datapath.')


def play(sandbox: Sandbox, requests: int) -> None:
    with set_up(sandbox, requests) as scene:
        print("\nBefore: hv1 evaluates the rules itself.")
        show_verdicts(scene)
        before = measure(scene)

        print("\nOffloading web1.")
        offload(sandbox)

        print("\nAfter: four frontends evaluate the rules, and hv1 keeps only sessions.")
        show_verdicts(scene)
        after = measure(scene)
        show_shares(sandbox)
        show_summary(before, after)


def main() -> int:
    parser = argparse.ArgumentParser(prog="spillway-demo", description=__doc__)
    parser.add_argument("--requests", type=int, default=3000, help="default: %(default)s")
    requests = parser.parse_args().requests
    if not 1 <= requests <= 100_000:
        parser.error("--requests must be between 1 and 100000")
    try:
        with Sandbox.up() as sandbox:
            play(sandbox, requests)
    except SandboxError as error:
        print(f"spillway-demo: {error}", file=sys.stderr)
        return 1
    return 0
