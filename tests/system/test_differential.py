# SPDX-License-Identifier: Apache-2.0
"""Spillway against stock OVN, on a few generated scenarios.  "make check-differential" has more."""

import contextlib
import random

import pytest

from spillway_difftest.cli import report
from spillway_difftest.conversations import Talk
from spillway_difftest.frames import IP_HEADER
from spillway_difftest.scenario import Scenario
from spillway_difftest.settings import Acl, GroupMember, Mark, Offload, TemplateVariable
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
    # On a frontend, the upper half of reg12 holds the port's key.
    flows = "\n".join(
        f"cookie=0xbad,table={start},priority=65534,udp,tp_dst=443,"
        f"reg12={key << 16:#x}/0xffff0000,actions=resubmit(,{end})"
        for key in range(1, len(PORTS) + 1)
    )
    for name in POOL:
        sandbox.chassis[name].run("ovs-ofctl", "add-flows", "br-int", "-", stdin=flows)
    yield
    for name in POOL:
        sandbox.chassis[name].ofctl("del-flows", "br-int", "cookie=0xbad/-1")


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


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param([813, 814], id="a port falls back with terms that another lacks"),
        pytest.param([870], id="a rejected fragment waits in a commit"),
    ],
)
def test_rarer_scenarios_show_no_difference(tester, seeds):
    for seed in seeds:
        difference = tester.play(Case(seed).scenario())
        assert not difference, report(Case(seed), difference)


def test_a_seed_always_gives_the_same_scenario():
    assert Case(7).scenario() == Case(7).scenario() != Case(8).scenario()


# Cases that a few seeds would miss.  Each also says what stock does, so that it cannot be vacuous.

STATEFUL = Acl("sw0", "from-lport", 1, "ip", "allow-related")
TO_A0 = 'outport == "a0" && ip'
BY_NAME = {port.name: port for port in PORTS}


def exchange(tester, client, server, sides, acls, timed=None, full_size=False, error=False):
    """Play a UDP conversation with a0 offloaded, and return what both stacks did.

    `sides` says who sends each packet.  `timed` maps more ACLs to the steps that have them.
    With `error`, the last one is an ICMP error about the first.
    """
    talk = Talk(random.Random(0), [BY_NAME[client], BY_NAME[server]], 0)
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
    settings |= {repr(each): (each, when) for each, when in (timed or {}).items()}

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
    assert exchange(tester, "d0", "a0", [0, 1, 0], [allow], timed={drop: [2]})["frames"] == frames


def test_a_removed_rule_blocks_a_connection_until_it_is_restored(tester):
    allow = Acl("sw0", "to-lport", 3, TO_A0, "allow-related")
    drop = Acl("sw0", "to-lport", 2, TO_A0, "drop")
    sides, without = [0, 1, 0, 1, 1, 0, 1], {2, 3}
    frames = [
        exchange(tester, "d0", "a0", sides[:n], [drop], timed={allow: set(range(n)) - without})
        for n in (2, 5, 7)
    ]
    # Even with the rule back, only the client can unblock it.
    assert [each["frames"] for each in frames] == [2, 2, 4]


@pytest.mark.parametrize(
    ("term", "clients"),
    [
        ('is_chassis_resident("a1")', {"a1", "a2", "b0", "d0", "e0"}),
        ('is_chassis_resident("b0")', set()),
        ("inport == @g0", {"a1"}),
        ("ip4.src == ^peer4 || ip6.src == ^peer6", {"d0"}),
        ("flags == 0", {"a1", "a2", "b0", "d0", "e0"}),
        ("pkt.mark == 5", {"a1"}),
    ],
)
def test_a_term_has_its_value_on_the_ports_own_chassis(tester, term, clients):
    peers = {"hv1": "d0", "hv2": "b0", "hv3": "e0"}
    settings = [
        Acl("sw0", "to-lport", 3, f"{TO_A0} && ({term})", "allow-related"),
        Acl("sw0", "to-lport", 2, TO_A0, "drop"),
        Mark("sw0", 'inport == "a1"', 5),
        *(GroupMember("g0", port) for port in ("a0", "a1", "b0", "d0")),
        *(
            TemplateVariable(chassis, f"peer{version}", BY_NAME[peer].address_text(version))
            for chassis, peer in peers.items()
            for version in (4, 6)
        ),
    ]
    everyone = ("a1", "a2", "b0", "d0", "e0")
    assert {c for c in everyone if exchange(tester, c, "a0", [0], settings)["frames"]} == clients


def test_a_frontends_own_port_does_not_find_the_offloaded_one_in_a_group(tester):
    settings = [
        Acl("sw0", "to-lport", 2, 'outport == "b0" && inport == @g0 && ip', "drop"),
        *(GroupMember("g0", port) for port in ("a0", "b0")),
    ]
    assert exchange(tester, "a0", "b0", [0], settings)["frames"] == 1


def test_a_labelled_session_takes_full_size_packets(tester):
    acl = Acl(
        "sw0", "to-lport", 2, TO_A0, "allow-related", log=True, label=7, options=("log-related",)
    )
    seen = exchange(tester, "d0", "a0", [0, 1], [acl], full_size=True)
    assert (seen["frames"], seen["logs"]) == (2, 2)
    assert seen["split"]
