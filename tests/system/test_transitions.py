# SPDX-License-Identifier: Apache-2.0
"""Planned changes under live traffic.

witness.check() fails on a broken connection, a lost datagram or a denied probe that got through.
"""

import contextlib

import pytest

import live
from spillway_bench.continuity import faults
from spillway_bench.continuity.site import DENIED_PORT, POOL, PORT, Site, evaluated, view
from spillway_bench.continuity.streams import Streams
from spillway_bench.continuity.witness import carrier, wait_for_traffic
from spillway_bench.errors import BenchError
from spillway_sandbox import wait_until
from traffic import assert_allowed, udp


@pytest.fixture(scope="module")
def site(make_shared_sandbox):
    sandbox = make_shared_sandbox()
    sandbox.allow_log(r"recirc_id \d+ left allocated")  # As stock does when it exits in traffic.
    return Site(sandbox, members=4)


@pytest.fixture
def witness(site):
    with live.fresh_witness(site) as witness:
        yield witness


def test_the_witness_notices_lost_sessions_lost_datagrams_and_leaks(site, witness):
    site.offload(2)
    witness.connections.patience = 0.5
    site.host.appctl("dpctl/flush-conntrack")
    assert witness.connections.count_broken() >= len(witness.connections.all) / 2

    with faults.cut(site, [(site.far, each) for each in (site.host, *site.members)]):
        witness.streams.wait_for_more(50)
    assert witness.streams.take(patience=0.2).lost

    hole = ["web", "to-lport", 1003, f"outport == @web && udp.dst == {DENIED_PORT}"]
    site.nbctl("acl-add", *hole, "allow-related")
    wait_until(lambda: witness.streams.take(patience=0).leaked, "a probe to get through")
    site.nbctl("acl-del", *hole)
    with pytest.raises(BenchError):
        witness.check(may_lose=True)


def test_cycles_move_the_sessions_and_the_rules(site, witness):
    def acl_flows():
        return site.host.ofctl("dump-flows", "br-int").count("tp_dst=443")

    count = len(witness.connections.all)
    for _ in range(3):
        site.offload(3)
        wait_for_traffic(site)
        assert not acl_flows()
        wait_until(lambda: not view(site.host)["sessions_in_conntrack"], "conntrack to empty")
        assert view(site.host)["sessions"] >= count

        site.fall_back()
        assert acl_flows()
        wait_until(lambda: not view(site.host)["sessions"], "the session table to empty")
    witness.check()


def test_scaling_moves_only_the_slots_that_it_must(site, witness):
    site.offload(1)
    for size in (2, 4, 3, 1):
        before = live.slots(site.host)
        site.offload(size)
        site.sandbox.sync()
        wait_for_traffic(site)
        after = live.slots(site.host)
        old, new = set(before.values()), set(after.values())
        assert new == site.frontends() and len(new) == size
        assert old <= new or new <= old
        for slot, owner in after.items():
            assert owner == before[slot] or owner not in old or before[slot] not in new
        assert live.slots(site.far) == after
    witness.check()


def test_frontends_are_the_nearest_that_span_two_racks(site, witness):
    racks = {"host": "a", "fe1": "b", "fe2": "b", "fe3": "a", "fe4": "a"}
    with contextlib.ExitStack() as stack:
        for name, rack in racks.items():
            stack.enter_context(live.setting(site.sandbox.chassis[name], "rack", rack))
        site.sandbox.sync()
        for expected in ("a", "ab", "aab"):
            site.offload(len(expected))
            assert "".join(sorted(racks[name] for name in site.frontends())) == expected
    witness.check()


def test_draining_the_only_frontend_hands_over_to_another(site, witness):
    site.offload(1)
    [first] = site.frontends()
    site.nbctl("chassis-drain", first)
    site.settle()
    assert first not in site.frontends()
    wait_for_traffic(site)

    site.offload(4)
    assert len(site.frontends()) == 3
    site.nbctl("chassis-undrain", first)
    site.settle()
    assert first in site.frontends()
    witness.check()


def test_a_retired_frontend_stays_until_the_backend_knows(site, witness):
    site.offload(1)
    [first] = site.frontends()
    with faults.frozen(site.host.controller):
        site.set_timers({"ready": 0, "retire": 0})
        site.nbctl("chassis-drain", first)
        wait_until(lambda: first not in site.frontends(), "the frontend to retire")
        site.nbctl("--wait=sb", "sync")
        assert live.row(site)["retired"] == first
    wait_until(lambda: live.row(site)["retired"] != first, "the frontend to be let go")
    site.nbctl("chassis-undrain", first)
    witness.check(may_lose=True)


def test_a_pinned_flow_gets_a_frontend_of_its_own(site, witness):
    site.offload(2)
    site.nbctl("lsp-pin-offload", PORT, f"udp,{site.client.ip4},5000,{site.web.ip4},443")
    site.settle()
    members = view(site.host)["members"]
    [pinned] = [each for each in site.members if members.get(each.name, {}).get("role") == "pinned"]
    assert pinned.name not in live.slots(site.host).values()

    def carries_both_directions():
        assert_allowed(udp(site.client, site.web, 443, source_port=5000))
        counters = view(pinned)["counters"]
        return min(counters["frontend_in"], counters["frontend_out"]) > 10

    wait_until(carries_both_directions, "the flow to use its own frontend")
    site.nbctl("lsp-unpin-offload", PORT)
    site.settle()
    witness.check()


def test_reseeding_loses_nothing(site, witness):
    site.offload(4)
    for _ in range(3):
        site.nbctl("lsp-reseed-offload", PORT)
        site.sandbox.sync()
    witness.check()


def test_reseeding_gives_a_flow_another_frontend(site):
    def reseeded():
        site.nbctl("lsp-reseed-offload", PORT)
        site.sandbox.sync()
        return carrier(site, streams)

    site.offload(4)
    with contextlib.closing(Streams(site.ways()[:1], None, 0.001)) as streams:
        first = reseeded()
        wait_until(lambda: reseeded().name != first.name, "the flow to move")


@pytest.fixture
def northd(site):
    """Runs again afterward, even if the test fails while it is down."""
    northd = site.sandbox.central.daemon("ovn-northd")
    yield northd
    if not northd.running:
        northd.start()


def test_every_daemon_restarts_in_every_stage(site, witness, northd):
    central, host = site.sandbox.central, site.host
    for stage in ("preparing", "dual-running", "offloaded", "falling-back"):
        # With either of ovn-northd and the backend's ovn-controller away, the stage cannot end.
        with faults.frozen(host.controller):
            if stage == "preparing":
                site.request(2)
            else:
                northd.start()
            if stage == "falling-back":
                site.nbctl("lsp-del-offload", PORT)
            live.wait_for_stage(site, stage)
            northd.restart()
            wait_until(lambda n=northd: "active" in n.appctl("status"), "ovn-northd to resume")
            if stage == "preparing":
                frontend = live.frontends(site)[0]
            northd.kill()
        live.wait_for_ack(site)

        for daemon in (*central.daemons[:2], host.daemon("ovsdb-server")):
            daemon.restart()
        witness.check()
        for chassis in (host, frontend, site.far):
            chassis.controller.restart()
            live.restart_gracefully(chassis)
        witness.check(may_lose=True)
        live.wait_for_ack(site)
        assert live.row(site)["stage"] == stage
    northd.start()
    site.wait("local")
    witness.check(may_lose=True)


def test_slow_and_dead_bystanders_hold_nothing_up(site, witness):
    site.set_timers({"ready": 200})
    slow, dead = site.members[:2]
    with faults.frozen(site.far.controller, slow.controller), faults.killed(dead.vswitchd):
        site.request(4)
        site.wait("offloaded")
        wait_until(lambda: evaluated(site.members[-1]), "traffic at a frontend")
        witness.check()
        site.fall_back()
    witness.check()


def test_a_sender_that_lags_behind_a_fallback_loses_nothing(site, witness):
    site.offload(2)
    site.sandbox.sync()
    with faults.frozen(site.far.controller):
        site.set_timers({"retire": 1000})
        site.fall_back()
        witness.check()
        wait_until(lambda: not any(map(view, site.members)), "the frontends to let go")
        assert view(site.far)["role"] == "sender"
        witness.check()


def test_stuck_stages_time_out_and_are_tried_again(site, witness):
    northd = site.sandbox.central.daemon("ovn-northd")
    site.set_timers({"stage": 200, "retry": live.NEVER})
    with faults.frozen(*(member.controller for member in site.members)):
        site.request(2)
        live.wait_for_reason(site, "will try again")
        assert site.status()["state"] == "local"
    witness.check()

    with faults.frozen(site.host.controller):
        site.set_timers(live.PATIENT)
        live.wait_for_stage(site, "preparing")
        northd.freeze()
    live.wait_for_ack(site)
    with faults.frozen(site.host.controller):
        northd.thaw()
        live.wait_for_stage(site, "dual-running")
        witness.check()
        site.set_timers({"stage": 200})
        live.wait_for_reason(site, "did not acknowledge dual-running")
        assert site.status()["state"] == "falling-back"
        site.set_timers(live.PATIENT)
    site.settle()
    witness.check()


def test_a_planned_restart_keeps_the_sessions(site, witness):
    site.offload(2)
    live.restart_gracefully(site.host)
    witness.check(may_lose=True)

    with faults.frozen(site.host.controller):
        live.restart_with_saved_flows(site.host)
        assert view(site.host)["sessions"] >= len(witness.connections.all)
        wait_for_traffic(site)
        witness.check(may_lose=True)
    assert not (site.host.directory / "spillway-sessions").exists()
    site.settle()
    witness.check(may_lose=True)


def test_sessions_are_saved_while_the_flows_are_away(site, witness):
    """A restarting ovn-controller removes them for a moment."""
    site.offload(2)
    with faults.frozen(site.host.controller):
        site.host.ofctl("del-flows", "br-int")
        wait_until(lambda: not view(site.host), "the port to go")
        witness.streams.wait_for_more(1000)  # More than a sweep.
        live.restart_gracefully(site.host)
    witness.check(may_lose=True)


def test_leaving_the_pool_is_seamless(site, witness):
    site.offload(2)
    leaving = sorted(site.frontends())
    site.nbctl("offload-pool-remove-chassis", POOL, *leaving)
    site.settle()
    assert site.frontends().isdisjoint(leaving)
    site.nbctl("offload-pool-add-chassis", POOL, *leaving)
    witness.check()
