# SPDX-License-Identifier: Apache-2.0
"""Live migration of an offloaded port, as Neutron drives it."""

from argparse import Namespace
from collections.abc import Iterator

from spillway_sandbox import Chassis, ChassisSpec, Sandbox, wait_until

from . import buffers
from .site import PORT, Site, view
from .witness import Witness, wait_for_traffic, watch


def _request(site: Site, *options: str) -> None:
    site.nbctl("lsp-set-options", PORT, *options)


def prepare(site: Site, destination: Chassis) -> None:
    """Bind the port to `destination` too, and wait for the copy, as that of the memory would."""
    source = site.web.chassis
    _request(
        site, f"requested-chassis={source.name},{destination.name}", "activation-strategy=rarp"
    )
    site.web.plug(destination)
    buffers.deepen(destination)
    wait_until(lambda: view(source).get("copies_sent"), f"the sessions to reach {destination.name}")
    site.sandbox.sync()


def finish(site: Site, source: Chassis) -> None:
    """Make the VM's chassis the main one.  The source keeps its interface until after that."""
    _request(site, f"requested-chassis={site.web.chassis.name}")
    wait_until(lambda: view(site.web.chassis).get("role") == "backend", "the new backend")
    site.settle()
    wait_for_traffic(site)
    site.web.unplug(source)
    wait_until(lambda: "zone" not in view(source), f"{source.name} to let go of the port")


def migrate(site: Site, witness: Witness, destination: Chassis) -> None:
    source = site.web.chassis
    prepare(site, destination)
    site.web.move(destination, keep_source=True)
    witness.streams.wait_for_more(100)
    finish(site, source)


def run(args: Namespace) -> Iterator[str]:
    with Sandbox.up() as sandbox:
        site = Site(sandbox, members=4, others=[ChassisSpec("host2")])
        hosts = [site.others[0], site.host]
        site.offload(4)
        with watch(site, args.connections) as witness:
            for i in range(args.migrations):
                migrate(site, witness, hosts[i % 2])
            yield f"{args.migrations} live migrations: {witness.check(may_lose=True)}"
