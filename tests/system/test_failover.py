# SPDX-License-Identifier: Apache-2.0
"""Failures under live traffic.

witness.check() waits until every flow works again.  It fails on a broken connection, on a denied
probe that got through and, unless told otherwise, on a lost datagram.
"""

import contextlib

import pytest

import live
from networks import datagram, send_until
from spillway_bench.continuity import faults
from spillway_bench.continuity.site import Site, counter, evaluated, links, view
from spillway_bench.continuity.witness import wait_for_traffic
from spillway_sandbox import wait_until
from traffic import assert_allowed, udp

PROBE = 4
CONTROL_PLANE = pytest.mark.parametrize(
    "control_plane",
    [lambda _: contextlib.nullcontext(), faults.no_control_plane],
    ids=["databases up", "databases down"],
)


@pytest.fixture(scope="module")
def site(make_shared_sandbox):
    return Site(make_shared_sandbox(), members=4)


@pytest.fixture
def witness(site):
    """Three frontends and a spare."""
    with live.fresh_witness(site, frontends=3) as witness:
        yield witness


def wait_for_link(chassis, frontend, state):
    what = f"{chassis.name} to find {frontend.name} {state}"
    wait_until(lambda: links(chassis).get(frontend.name) == state, what)


def message_kind(frame):
    """Return the kind of Spillway's message in a frame of the IPv4 underlay, if it has one."""
    geneve = frame[42:]
    return geneve[15] >> 2 & 0xF if geneve[2:4] == b"\x89\x4f" else None


def wait_until_used(site, frontend):
    for chassis in (site.host, site.far):
        wait_for_link(chassis, frontend, "ready")
    before = evaluated(frontend)
    wait_until(lambda: evaluated(frontend) > before, f"traffic at {frontend.name}")


def wait_until_unused(witness, chassis):
    def unused():
        before = evaluated(chassis)
        witness.streams.wait_for_more(200)
        return evaluated(chassis) == before

    wait_until(unused, f"traffic to avoid {chassis.name}")


@CONTROL_PLANE
def test_a_failed_frontend_is_bypassed_and_taken_back(site, witness, control_plane, subtests):
    victim = live.frontends(site)[0]
    with control_plane(site):
        for name, fault in faults.OF_A_FRONTEND.items():
            with subtests.test(name):
                wait_until_used(site, victim)
                with fault(site, victim):
                    witness.check(may_lose=True)
        wait_until_used(site, victim)


@pytest.mark.parametrize("fault", ["killed", "cut toward the backend"])
def test_a_dead_frontend_is_replaced(site, witness, fault):
    site.set_timers({"down": 100, "shun": live.NEVER})
    victim = live.frontends(site)[0]
    [spare] = [each for each in site.members if each.name not in site.frontends()]
    with faults.OF_A_FRONTEND[fault](site, victim):
        wait_until(lambda: victim.name not in site.frontends(), "the frontend's removal")
        wait_until_used(site, spare)
        witness.check(may_lose=True)


def test_when_most_frontends_seem_dead_none_is_removed(site, witness):
    before = site.frontends()
    victims = live.frontends(site)[:2]
    with faults.frozen(*(each.vswitchd for each in victims)):
        live.wait_for_reason(site, "most frontends are down")
        site.set_timers({"down": 0})
        wait_until(lambda: site.frontends() > before, "a spare to be added beside them")
        witness.check(may_lose=True)
        assert site.frontends() > before
        assert "most frontends are down" in site.status()["reason"]


@CONTROL_PLANE
def test_with_no_frontend_left_the_port_returns_to_stock_and_back(site, witness, control_plane):
    frontends = live.frontends(site)
    with control_plane(site):
        with faults.frozen(*(each.vswitchd for each in frontends)):
            witness.check(may_lose=True)
            assert view(site.host)["standby"]
            if site.sandbox.central.daemon("ovn-northd").running:
                live.wait_for_reason(site, "uses the stock path")
                assert site.status()["state"] == "local"
        wait_until(lambda: not view(site.host)["standby"], "the backend to use frontends again")
        for frontend in frontends:
            wait_until_used(site, frontend)
        witness.check(may_lose=True)


def test_a_spare_that_has_not_answered_does_not_end_the_stock_path(site, witness):
    [spare] = [each for each in site.members if each.name not in site.frontends()]
    with faults.frozen(*(each.vswitchd for each in site.members)):
        live.wait_for_reason(site, "uses the stock path")
        witness.check(may_lose=True)
        site.set_timers({"down": 0})
        wait_for_link(site.host, spare, "down")
        witness.check()


def test_with_no_frontend_and_no_controller_the_port_fails_closed(site, witness):
    daemons = [site.host.controller, *(each.vswitchd for each in live.frontends(site))]
    with contextlib.ExitStack() as stack:
        stack.enter_context(faults.frozen(daemons[0]))
        stack.enter_context(faults.killed(*daemons[1:]))
        for frontend in live.frontends(site):
            wait_for_link(site.host, frontend, "down")
        before = counter(site.host, "sent")
        wait_until(lambda: counter(site.host, "sent") > before + 100, "packets to meet the guard")
        assert not view(site.host)["standby"]
    assert witness.check(may_lose=True).datagrams.lost > 100


def test_a_frontend_that_is_back_without_flows_gets_no_traffic(site, witness):
    victim = live.frontends(site)[0]
    with faults.frozen(victim.controller):
        with faults.killed(victim.vswitchd):
            for chassis in (site.host, site.far):
                wait_for_link(chassis, victim, "down")
        assert victim.flow_count() == 0
        witness.check(may_lose=True)

        with victim.capture() as capture:
            witness.streams.wait_for_more(500)
        witness.check()
        kinds = {message_kind(frame.data) for frame in capture.frames}
        assert kinds - {None} == {PROBE}
    wait_until_used(site, victim)


def test_a_frontend_that_misses_a_rule_change_is_avoided(site, witness):
    laggard = live.frontends(site)[0]
    before = site.frontends()
    with live.setting(site.host, "rules-lag", 1), contextlib.ExitStack() as stack:
        stack.enter_context(faults.frozen(laggard.controller))
        site.nbctl("acl-add", "web", "to-lport", "1002", "outport == @web && udp.dst == 1", "drop")
        for chassis in (site.host, site.far):
            wait_for_link(chassis, laggard, "stale")
        live.wait_for_reason(site, f"lags behind on: {laggard.name}")
        wait_until_unused(witness, laggard)

        # When all lag, the backend's own rules are the only right ones.
        stack.enter_context(faults.frozen(*(each.controller for each in live.frontends(site)[1:])))
        site.nbctl("acl-del", "web", "to-lport", "1002", "outport == @web && udp.dst == 1")
        live.wait_for_reason(site, "uses the stock path")
    wait_until_used(site, laggard)
    assert site.frontends() == before
    witness.check()


def test_a_silent_destination_needs_no_link_from_the_frontends(site):
    """It sends no probes, as an unpatched chassis never does, so nothing tests those links."""
    with live.fresh_witness(site, frontends=3):
        links_out = [(each, site.far) for each in live.frontends(site)]
    frame = datagram(site.web, site.client, 4000, 8080)
    send_until(site.web, frame, site.client)
    with faults.cut(site, links_out):
        send_until(site.web, frame, site.client)


def test_paused_controllers_cost_no_frontend(site, witness):
    before = site.frontends()
    site.set_timers({"down": 1000})
    with faults.frozen(*(chassis.controller for chassis in site.sandbox.chassis.values())):
        witness.streams.wait_for_more(1500)  # Enough to be reported down, and then removed.
        wait_for_traffic(site)
    site.sandbox.sync()
    assert site.frontends() == before
    witness.check()


def test_the_emergency_exit_works_without_databases(site, witness):
    leaver = live.frontends(site)[0]
    with contextlib.ExitStack() as stack:
        with faults.no_control_plane(site), faults.frozen(leaver.controller):
            stack.enter_context(live.setting(leaver, "helper", "false"))
            for chassis in (site.host, site.far):
                wait_for_link(chassis, leaver, "leaving")
            wait_until_unused(witness, leaver)
            witness.check()
        wait_until(lambda: leaver.name not in site.frontends(), "the frontend's removal")
        site.settle()
        assert len(site.frontends()) == 3
    witness.check()


def test_when_every_frontend_takes_the_exit_the_port_returns_to_stock(site, witness):
    frontends = live.frontends(site)
    with faults.no_control_plane(site), contextlib.ExitStack() as stack:
        for frontend in frontends:
            stack.enter_context(live.setting(frontend, "helper", "false"))
        wait_until(lambda: view(site.host)["standby"], "the backend to use the stock path")
        for frontend in frontends:
            wait_until_unused(witness, frontend)
        witness.check()


def test_idle_chassis_send_no_probes(site):
    everyone = site.sandbox.chassis.values()

    def probes():
        return sum(counter(chassis, "probes_sent") for chassis in everyone)

    def silent_for_a_second():
        before = probes()
        with site.host.capture() as backend, site.far.capture() as sender:
            frames = backend.read(1) + sender.read()
        return probes() == before and not frames

    with live.fresh_witness(site, frontends=3):
        before = probes()
        assert_allowed(udp(site.client, site.web, 443))
        wait_until(lambda: probes() > before, "probes to go along with traffic")
    wait_until(silent_for_a_second, "the probes to stop")
