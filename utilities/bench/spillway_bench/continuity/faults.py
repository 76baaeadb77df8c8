# SPDX-License-Identifier: Apache-2.0
"""Ways for things to fail.  Each lasts for a `with` block."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

from spillway_sandbox import Chassis, Daemon
from spillway_sandbox.chassis import INTEGRATION_BRIDGE, PHYSICAL_BRIDGE

from . import buffers
from .site import Site

Fault = Callable[[Site, Chassis], AbstractContextManager[None]]


@contextlib.contextmanager
def frozen(*daemons: Daemon) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for daemon in daemons:
            daemon.freeze()
            stack.callback(daemon.thaw)
        yield


@contextlib.contextmanager
def killed(*daemons: Daemon) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for daemon in daemons:
            daemon.kill()
            stack.callback(revive, daemon)
        yield


def revive(daemon: Daemon) -> None:
    daemon.start()
    if daemon.name == "ovs-vswitchd":
        assert isinstance(daemon.node, Chassis)
        buffers.deepen(daemon.node)


@contextlib.contextmanager
def saved_flows(chassis: Chassis) -> Iterator[None]:
    """Save the flows, and restore them after the block, as "ovs-ctl restart" does."""
    save = chassis.prefix / "share/openvswitch/scripts/ovs-save"
    restore = chassis.run(save, "save-flows", INTEGRATION_BRIDGE, PHYSICAL_BRIDGE)
    yield
    # Not "-e": the script's first step fails if ovn-controller has already taken it.
    chassis.run("sh", stdin=restore)


@contextlib.contextmanager
def _crashed(_: Site, frontend: Chassis) -> Iterator[None]:
    # Without the southbound database, ovn-controller would not install the flows again.
    with saved_flows(frontend), killed(frontend.vswitchd):
        yield


@contextlib.contextmanager
def cut(site: Site, paths: Iterable[tuple[Chassis, Chassis]]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for source, destination in paths:
            site.sandbox.cut(source, destination)
            stack.callback(site.sandbox.heal, source, destination)
        yield


def no_control_plane(site: Site) -> AbstractContextManager[None]:
    """Kill ovn-northd and both databases."""
    return killed(*reversed(site.sandbox.central.daemons))


# What can happen to a frontend.
OF_A_FRONTEND: dict[str, Fault] = {
    "killed": _crashed,
    "frozen": lambda _, frontend: frozen(frontend.vswitchd),
    "cut toward the backend": lambda site, frontend: cut(site, [(frontend, site.host)]),
    "cut from the backend": lambda site, frontend: cut(site, [(site.host, frontend)]),
    "cut toward the sender": lambda site, frontend: cut(site, [(frontend, site.far)]),
    "cut from the sender": lambda site, frontend: cut(site, [(site.far, frontend)]),
    "cut toward all": lambda site, frontend: cut(
        site, [(frontend, site.host), (frontend, site.far)]
    ),
    "cut from all": lambda site, frontend: cut(site, [(site.host, frontend), (site.far, frontend)]),
}
