# SPDX-License-Identifier: Apache-2.0
"""Live migration of an offloaded port.  Datagrams may be lost at the cut-over."""

import contextlib

import pytest

import live
from spillway_bench.continuity import faults, migration
from spillway_bench.continuity.connections import Connections
from spillway_bench.continuity.site import PORT, Site, view
from spillway_sandbox import ChassisSpec, wait_until


@pytest.fixture(scope="module")
def site(make_shared_sandbox):
    return Site(make_shared_sandbox(), members=3, others=[ChassisSpec("host2")])


@pytest.fixture
def witness(site):
    with live.fresh_witness(site, frontends=2) as witness:
        yield witness


def elsewhere(site):
    return site.others[0] if site.web.chassis.name == "host" else site.host


def tcp_sessions(chassis):
    lines = chassis.appctl("dpctl/dump-conntrack").splitlines()
    return {line.partition(",zone")[0] for line in lines if "ESTABLISHED" in line}


def test_sessions_go_with_the_port_there_and_back(site, witness):
    for _ in range(2):
        source = site.web.chassis
        migration.migrate(site, witness, elsewhere(site))
        witness.check(may_lose=True)
        wait_until(lambda s=source: not tcp_sessions(s), "the source to forget the sessions")


def test_connections_work_while_the_source_lingers(site, witness):
    source, destination = site.web.chassis, elsewhere(site)
    migration.prepare(site, destination)
    witness.check()

    # These start after the first copy.
    with contextlib.closing(Connections(site.ways(), 4)) as late:
        wait_until(lambda: tcp_sessions(source) <= tcp_sessions(destination), "their copies")
        site.web.move(destination, keep_source=True)
        witness.check(may_lose=True)

        # The source's sessions are now out of date.
        wait_until(lambda: "copies_sent" not in view(source), "the copying to stop")
        witness.check(may_lose=True)
        migration.finish(site, source)
        assert not late.count_broken()
    witness.check(may_lose=True)


def test_the_source_may_go_before_the_binding_changes(site, witness):
    destination = elsewhere(site)
    migration.prepare(site, destination)
    site.web.move(destination)
    witness.check(may_lose=True)
    site.nbctl("lsp-set-options", PORT, f"requested-chassis={destination.name}")
    wait_until(lambda: view(destination).get("role") == "backend", "the new backend")
    site.settle()
    witness.check(may_lose=True)


def test_the_copy_survives_an_outage_of_its_link(site, witness):
    source, destination = site.web.chassis, elsewhere(site)
    migration.prepare(site, destination)
    with contextlib.ExitStack() as stack:
        with faults.cut(site, [(source, destination)]):
            late = stack.enter_context(contextlib.closing(Connections(site.ways(), 4)))
        wait_until(lambda: tcp_sessions(source) <= tcp_sessions(destination), "their copies")
        site.web.move(destination, keep_source=True)
        migration.finish(site, source)
        assert not late.count_broken()
    witness.check(may_lose=True)


def test_an_abandoned_migration_changes_nothing(site, witness):
    source, destination = site.web.chassis, elsewhere(site)
    migration.prepare(site, destination)
    site.nbctl("lsp-set-options", PORT, f"requested-chassis={source.name}")
    site.web.unplug(destination)
    wait_until(lambda: "copies_sent" not in view(source), "the copying to stop")
    wait_until(lambda: not tcp_sessions(destination), "the destination to forget the sessions")
    site.settle()
    witness.check()


def test_a_port_migrates_onto_its_own_frontend(site, witness):
    destination = live.frontends(site)[0]
    migration.migrate(site, witness, destination)
    assert len(site.frontends() - {destination.name}) == 2
    witness.check(may_lose=True)
