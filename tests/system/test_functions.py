# SPDX-License-Identifier: Apache-2.0
"""The stateful functions that an ACL switches on: replies to the sender, and session counters."""

import contextlib
import re

import pytest

from networks import ROUTER_MAC, configure, copies, datagram, router_port, send_until
from offload import Cloud, port
from spillway_sandbox import CommandError, VmSpec, wait_until
from traffic import (
    assert_allowed,
    assert_denied,
    connection,
    inject,
    settle,
    tcp,
    transfer,
    udp,
    wait_for_frame,
)

BALANCED, COUNTED = 8443, 9000

# Off the switch, so that web1 sends its replies to the router.
CUSTOMER = {4: "10.7.0.1", 6: "fd07::1"}


@pytest.fixture(scope="module")
def cloud(make_shared_sandbox):
    """Each balancer stands for one that passes on a customer's packets: it has that address."""
    cloud = Cloud(make_shared_sandbox(), members=2).secure()
    cloud.balancers = [cloud.client, cloud.neighbour, *cloud.sandbox.add_vms(VmSpec("lb", "hv2"))]
    for balancer in cloud.balancers:
        balancer.ip(*(f"address add {address} dev lo" for address in CUSTOMER.values()))
    cloud.web.ip("route add default via 10.0.0.1", "route add default via fd00::1")
    inbound, outbound = "to-lport 1002 'outport == @web", "from-lport 1002 'inport == @web"
    configure(
        cloud.sandbox,
        router_port("sw0", ROUTER_MAC, "10.0.0.1/24 fd00::1/64")
        + f"""
        --reply-to-sender acl-add web {inbound} && tcp.dst == {BALANCED}' allow-related
        --reply-to-sender --count-sessions acl-add web {inbound} && udp.dst == {BALANCED}' \
            allow-related
        --count-sessions acl-add web {inbound} && udp.dst == {COUNTED}' allow-related
        --count-sessions acl-add web {outbound} && udp.dst == {COUNTED}' allow-related
        """,
    )
    cloud.sandbox.resolve_neighbours()
    return cloud


def there_and_back(cloud):
    """Stop at each of: the stock path, offloaded, the stock path again."""
    yield
    cloud.offload()
    yield
    cloud.fall_back()
    cloud.sandbox.sync()
    yield


def test_replies_return_to_the_balancer_that_delivered_the_request(cloud):
    """Each stop opens connections through every balancer, and uses all those opened so far."""
    with contextlib.ExitStack() as stack:
        connections = []
        for _ in there_and_back(cloud):
            for balancer in cloud.balancers:
                for version, address in CUSTOMER.items():
                    options = {"version": version, "source_address": address}
                    options["source_port"] = 20000 + len(connections)
                    flow = tcp(balancer, cloud.web, BALANCED, **options)
                    connections.append(stack.enter_context(connection(flow)))
                    assert_allowed(udp(balancer, cloud.web, BALANCED, **options), full_size=True)
            for ends in connections:
                transfer(*ends, 10_000)
                transfer(*reversed(ends), 10_000)


def test_other_rules_replies_go_to_the_router(cloud):
    web, balancer = cloud.web, cloud.client
    for stop, _ in enumerate(there_and_back(cloud)):
        replies = []
        with balancer.capture() as capture:
            for dport in (443, BALANCED):
                request = datagram(balancer, web, 5000 + stop, dport)
                reply = datagram(web, balancer, dport, 5000 + stop)
                request.payload.src = reply.payload.dst = CUSTOMER[4]
                reply.dst = ROUTER_MAC
                send_until(balancer, request, web)
                inject(web, reply)
                replies.append(reply)
            settle(udp(balancer, web, 443))
        assert [copies(capture, reply) for reply in replies] == [0, 1]


def counters(listing, sport):
    """Return (packets, bytes) for each direction of the session from `sport`, if it has any."""
    (line,) = re.findall(rf"^udp,orig=\([^)]*sport={sport},.*", listing, re.MULTILINE)
    return [tuple(map(int, pair)) for pair in re.findall(r"packets=(\d+),bytes=(\d+)", line)]


def conntrack(cloud):
    zones = cloud.backend.controller.appctl("ct-zone-list")
    zone = re.search(r"^web1 (\d+)", zones, re.MULTILINE)[1]
    return cloud.backend.appctl("dpctl/dump-conntrack", "-s", f"zone={zone}")


def deliver(sender, receiver, sport, dport, padding=0):
    """Send one datagram of 60 + `padding` IP bytes, exactly once."""
    frame = datagram(sender, receiver, sport, dport) / bytes(padding)
    with receiver.capture() as capture:
        inject(sender, frame)
        wait_for_frame(capture, lambda data: frame.load in data)


def test_counters_are_exact_across_offload_and_fallback(cloud):
    web, client, neighbour = cloud.web, cloud.client, cloud.neighbour
    rounds = {}
    for stop, _ in enumerate(there_and_back(cloud)):
        settle(udp(client, web, 443))
        for i, ends in enumerate([(client, web), (web, client), (neighbour, web)]):
            rounds[6000 + 10 * stop + i, *ends] = 0
        for sport, opener, other in rounds:
            deliver(opener, other, sport, COUNTED)
            deliver(opener, other, sport, COUNTED)
            deliver(other, opener, COUNTED, sport, padding=1382)
            rounds[sport, opener, other] += 1

        listings = [conntrack(cloud)]
        if stop == 1:
            listings.append(cloud.backend.appctl("spillway/sessions", "web1"))
        for listing in listings:
            for (sport, *_), n in rounds.items():
                assert counters(listing, sport) == [(2 * n, 120 * n), (n, 1442 * n)]


def test_only_the_rules_sessions_are_counted_and_only_so_many(cloud):
    web, client, backend = cloud.web, cloud.client, cloud.backend
    cloud.offload()
    backend.vsctl("set", "Open_vSwitch", ".", "other_config:spillway-max-port-counted=2")
    backend.appctl("dpctl/flush-conntrack")

    def has_room():
        deliver(client, web, 7000, COUNTED)
        return counters(conntrack(cloud), 7000)

    # Flushed sessions give their room back a moment later.
    wait_until(has_room, "room for counters")
    for sport, dport in (7001, 443), (7002, COUNTED), (7003, COUNTED):
        deliver(client, web, sport, dport)
        deliver(web, client, dport, sport)
    listing = conntrack(cloud)
    assert [bool(counters(listing, sport)) for sport in (7001, 7002, 7003)] == [False, True, False]
    assert port(backend)["sessions_in_conntrack"] == 3
    wait_until(
        lambda: int(backend.appctl("coverage/read-counter", "spillway_counters_full")),
        "the uncounted packets to be reported",
    )
    backend.vsctl("remove", "Open_vSwitch", ".", "other_config", "spillway-max-port-counted")
    cloud.fall_back()


def test_a_later_acl_that_denies_leaves_no_session(cloud):
    web, client = cloud.web, cloud.client
    configure(
        cloud.sandbox,
        "--apply-after-lb acl-add web from-lport 1003 'inport == @web && udp.src == 7100' drop",
    )
    for _ in there_and_back(cloud):
        assert_denied(udp(web, client, COUNTED, source_port=7100), udp(client, web, 443))
        assert "sport=7100" not in conntrack(cloud)


def test_the_commands(cloud):
    listing = cloud.nbctl("acl-list", "web")
    assert f"udp.dst == {BALANCED}) allow-related [count-sessions] [reply-to-sender]\n" in listing
    for option, direction, action, error in (
        ("--reply-to-sender", "from-lport", "allow-related", 'needs direction "to-lport"'),
        ("--reply-to-sender", "to-lport", "allow-stateless", 'needs action "allow-related"'),
        ("--count-sessions", "from-lport", "drop", 'needs action "allow-related"'),
    ):
        with pytest.raises(CommandError, match=f"{option} {error}"):
            cloud.nbctl(option, "acl-add", "web", direction, 5, "ip", action)
    assert cloud.nbctl("acl-list", "web") == listing
