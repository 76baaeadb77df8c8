# SPDX-License-Identifier: Apache-2.0
"""Spillway against stock OVN, on a few generated scenarios.  "make check-differential" has more."""

import contextlib
import random

import pytest

from spillway_difftest.cli import report
from spillway_difftest.conversations import Talk
from spillway_difftest.frames import IP_HEADER
from spillway_difftest.scenario import Scenario
from spillway_difftest.settings import Acl, Offload
from spillway_difftest.shrink import shrink
from spillway_difftest.tester import Case, Tester
from spillway_difftest.topology import MTU, POOL, PORTS

SEEDS = range(1, 21)


@pytest.fixture(scope="module")
def tester(make_shared_sandbox):
    sandboxes = [make_shared_sandbox(stack=stack) for stack in ("stock", "patched")]
    with contextlib.closing(Tester(*sandboxes)) as tester:
        yield tester


@pytest.fixture
def planted_bug(tester):
    """Frontends let UDP port 443 in, whatever the ACLs say."""
    sandbox = tester.spillway.sandbox
    start, end = (
        int(sandbox.central.run("ovn-debug", "lflow-stage-to-oftable", stage))
        for stage in ("ls_out_acl_eval", "ls_out_stateful")
    )
    on_a_frontend = "reg10=0x40000000/0x40000000"
    match = f"table={start},priority=65534,udp,tp_dst=443,{on_a_frontend}"
    for name in POOL:
        sandbox.chassis[name].ofctl("add-flow", "br-int", f"{match},actions=resubmit(,{end})")
    yield
    for name in POOL:
        sandbox.chassis[name].ofctl("--strict", "del-flows", "br-int", match)


def test_generated_scenarios_show_no_difference(tester):
    before = tester.totals.copy()
    for seed in SEEDS:
        difference = tester.play(Case(seed).scenario())
        assert not difference, report(Case(seed), difference)

    covered = tester.totals - before
    assert covered["packets"] >= 1000 * len(SEEDS)
    for name in ("frames", "logs", "samples", "frontend_in", "frontend_out", "asked", "split"):
        assert covered[name] > len(SEEDS), name


def test_a_planted_bug_is_found_and_shrunk(tester, planted_bug):
    cases = (Case(seed, packets=300) for seed in SEEDS)
    found = ((case, tester.play(case.scenario())) for case in cases)
    case, difference = shrink(tester, *next(pair for pair in found if pair[1]))

    scenario = case.scenario()
    kinds = {type(setting) for setting, _ in scenario.settings.values()}
    assert {Offload, Acl} <= kinds
    assert len(scenario.settings) <= 5
    assert len(scenario.packets) <= 3
    assert all(
        "UDP" in packet.what and "443" in packet.what for packet, _ in scenario.packets.values()
    )
    assert tester.play(scenario) == difference
    assert f"--parts {scenario.parts[0]}," in report(case, difference)


def test_a_seed_always_gives_the_same_scenario():
    assert Case(7).scenario() == Case(7).scenario() != Case(8).scenario()


# Cases that a few seeds would miss.  Each also says what stock does, so that it cannot be vacuous.

STATEFUL = Acl("sw0", "from-lport", 1, "ip", "allow-related")
TO_A0 = 'outport == "a0" && ip'


def exchange(tester, client, server, sides, acls, later=(), full_size=False, error=False):
    """Play a UDP conversation with a0 offloaded, and return what both stacks did.

    `sides` says who sends each packet.  The ACLs in `later` come in before the last one.
    With `error`, the last one is an ICMP error about the first.
    """
    ports = {port.name: port for port in PORTS}
    talk = Talk(random.Random(0), [ports[client], ports[server]], 0)
    data = bytes(MTU - IP_HEADER[talk.version] - 8 if full_size else 8)
    packets = {}
    for step, side in enumerate(sides):
        protocol, payload, what = talk.udp(side, data)
        packets[str(step)] = talk.frame(side, talk.ip[side].packet(protocol, payload), what), step
    if error:
        ip, unreachable = talk.ip[side], {4: (3, 3), 6: (1, 4)}[talk.version]
        message = ip.icmp(*unreachable, 0, packets["0"][0].frame[14:])
        packets[str(step)] = talk.frame(side, ip.packet(ip.icmp_protocol, message), "error"), step
    steps = range(len(sides))
    settings = {repr(each): (each, steps) for each in (Offload("a0"), STATEFUL, *acls)}
    settings |= {repr(each): (each, steps[-1:]) for each in later}

    before = tester.totals.copy()
    difference = tester.play(Scenario(settings, packets))
    assert not difference, str(difference)
    return tester.totals - before


@pytest.mark.parametrize("label", [0, 7])
@pytest.mark.parametrize("client", ["a2", "b1", "d1"])
def test_a_reply_is_still_a_reply_on_its_way_out_to_the_router(tester, client, label):
    allow = Acl("sw0", "to-lport", 3, TO_A0, "allow-related", label=label)
    drop_the_rest = Acl("sw0", "to-lport", 2, "ip", "drop")
    assert exchange(tester, client, "a0", [0, 1], [allow, drop_the_rest])["frames"] == 2


@pytest.mark.parametrize("client", ["a2", "d1"])
def test_a_reply_is_not_one_beyond_the_router(tester, client):
    drop = Acl("sw1", "from-lport", 2, 'inport == "sw1-router" && ip', "drop")
    stateful = Acl("sw1", "to-lport", 3, "ip", "allow-related")
    assert exchange(tester, client, "a0", [0, 1], [drop, stateful])["frames"] == 1


@pytest.mark.parametrize(
    ("client", "server", "logs"), [("a0", "a1", 0), ("a1", "a0", 0), ("a0", "d0", 1)]
)
def test_a_stateless_acl_sees_the_state_of_a_sender_on_its_chassis(tester, client, server, logs):
    acl = Acl("sw0", "to-lport", 2, f'outport == "{client}" && ip', "allow-stateless", log=True)
    assert exchange(tester, client, server, [0, 1], [acl])["logs"] == logs


def test_a_stateless_acl_sees_that_an_error_from_its_chassis_is_related(tester):
    acl = Acl("sw0", "to-lport", 2, TO_A0, "allow-stateless", log=True)
    seen = exchange(tester, "a0", "a1", [0, 1], [acl], error=True)
    assert (seen["frames"], seen["logs"]) == (2, 0)


def test_a_stateless_reply_does_not_establish_a_session(tester):
    acls = [
        Acl("sw0", "to-lport", 2, TO_A0, "allow-related", sample_new=1),
        Acl("sw0", "from-lport", 3, 'inport == "a0" && ip', "allow-stateless"),
    ]
    assert exchange(tester, "d0", "a0", [0, 1, 0], acls)["samples"] == 2


@pytest.mark.parametrize(("options", "frames"), [((), 2), (("persist-established",), 3)])
def test_only_a_persistent_connection_survives_a_new_rule(tester, options, frames):
    allow = Acl("sw0", "to-lport", 2, TO_A0, "allow-related", options=options)
    drop = Acl("sw0", "to-lport", 3, TO_A0, "drop")
    assert exchange(tester, "d0", "a0", [0, 1, 0], [allow], later=[drop])["frames"] == frames


def test_a_labelled_session_takes_full_size_packets(tester):
    acl = Acl(
        "sw0", "to-lport", 2, TO_A0, "allow-related", log=True, label=7, options=("log-related",)
    )
    seen = exchange(tester, "d0", "a0", [0, 1], [acl], full_size=True)
    assert (seen["frames"], seen["logs"]) == (2, 2)
    assert seen["split"]
