# SPDX-License-Identifier: Apache-2.0
"""What many rules and many connections cost the backend."""

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Dot1Q, Ether

from offload import Cloud, counter, evaluated, port, show
from spillway_sandbox import wait_until, workloads
from traffic import assert_allowed, inject, tcp, udp, wait_for_frame

# Few enough for the sockets' buffers, however slow the machine.
BURST = 100

# No frontend is bypassed for being slow, and no session expires.
PATIENT = {"spillway-probe-interval": "1000", "spillway-half-open-timeout": "3600"}


def syn(cloud, address, source_port, destination_port):
    return bytes(
        Ether(src=cloud.client.mac, dst=cloud.web.mac)
        / IP(src=str(address), dst=cloud.web.ip4)
        / TCP(sport=source_port, dport=destination_port)
    )


def deliver(cloud, frames):
    """Send the frames from the client, and wait until the backend has had them all."""
    expected = counter(cloud.backend, "backend_in")
    for start in range(0, len(frames), BURST):
        burst = frames[start : start + BURST]
        expected += len(burst)
        inject(cloud.client, *burst)
        wait_until(lambda n=expected: counter(cloud.backend, "backend_in") >= n, "a burst")


def warm_up(cloud, frame):
    """Send `frame` until the client's chassis uses every frontend."""

    def ready():
        inject(cloud.client, frame)
        members = port(cloud.far)["members"].values()
        return all(each["link"] == "ready" for each in members if each["role"] == "frontend")

    wait_until(ready, "the sender's probes")


def test_firewall_rules_cost_the_backend_nothing_and_spread_evenly(sandbox):
    firewall = workloads.generate("firewall")
    cloud = Cloud(sandbox, other_config=PATIENT | {"max-idle": "600000"})
    firewall.apply(sandbox, ["web1"])
    assert cloud.backend.flow_count() > 40000
    cloud.offload()
    assert cloud.backend.flow_count() <= 400

    frames = [syn(cloud, *client) for client in firewall.clients(10200)]
    warm_up(cloud, frames[0])
    deliver(cloud, frames[:200])
    shares = [-evaluated(member) for member in cloud.members]
    upcalls_before = cloud.backend.upcall_count()
    deliver(cloud, frames[200:])

    # What is left is for ARP, neighbour discovery and megaflows that were revalidated.
    assert cloud.backend.upcall_count() - upcalls_before < 100
    assert port(cloud.backend)["sessions"] == 10200
    for member, before in zip(cloud.members, shares, strict=True):
        assert evaluated(member) + before == pytest.approx(2500, rel=0.15)
        assert show(member)["sessions"] == 0
        assert member.appctl("dpctl/ct-get-nconns").strip() == "0"


@pytest.fixture(scope="module")
def small(make_shared_sandbox):
    return Cloud(make_shared_sandbox(), members=1, other_config=PATIENT).secure().offload()


def configure(chassis, **settings):
    keys = (f"other_config:spillway-{k.replace('_', '-')}={v}" for k, v in settings.items())
    chassis.vsctl("set", "Open_vSwitch", ".", *keys)


@pytest.mark.parametrize("cap", ["max_sessions", "max_port_sessions"])
def test_a_full_table_refuses_and_counts_new_sessions(small, cap):
    assert_allowed(udp(small.client, small.web, 443))
    small.backend.appctl("dpctl/flush-conntrack")
    refused = counter(small.backend, "refused_full")
    configure(small.backend, **{cap: 30})
    deliver(small, [syn(small, "192.0.2.1", 1000 + i, 443) for i in range(50)])
    wait_until(lambda: counter(small.backend, "refused_full") >= refused + 20, "the refusals")
    assert port(small.backend)["sessions"] == 30

    configure(small.backend, **{cap: 1000})
    assert_allowed(tcp(small.client, small.web, 443))


def test_half_open_sessions_age_out(small):
    assert_allowed(udp(small.client, small.web, 443))
    configure(small.backend, half_open_timeout=1)
    frame = syn(small, "192.0.2.7", 1000, 443)
    with small.web.capture() as capture:
        inject(small.client, frame)
        wait_for_frame(capture, frame.__eq__)
    wait_until(
        lambda: "192.0.2.7" not in small.backend.appctl("spillway/sessions", "web1"), "expiry"
    )
    configure(small.backend, half_open_timeout=3600)


def test_a_broadcast_reaches_very_many_offloaded_ports(sandbox):
    """Their guards' actions together are too long for one datapath flow."""
    cloud = Cloud(sandbox, other_config=PATIENT)
    tags = range(1, 201)
    with sandbox.load() as northbound:
        for tag in tags:
            northbound.switch_port("sw0", f"child{tag}", parent_name="web1", tag_request=tag)
    for command, *arguments in (("lsp-set-offload", "rack1"), ("lsp-wait-offload", "offloaded")):
        sandbox.nbctl(*(word for t in tags for word in ("--", command, f"child{t}", *arguments)))
    sandbox.sync()

    frame = bytes(Ether(src=cloud.client.mac, dst="ff:ff:ff:ff:ff:ff", type=0x9000) / b"to all")
    with cloud.web.capture() as capture:

        def reached_all():
            inject(cloud.client, frame)
            frames = (Ether(each.data) for each in capture.read(0.1) if b"to all" in each.data)
            seen.update(each.vlan for each in frames if Dot1Q in each)
            return seen == set(tags)

        seen = set()
        wait_until(reached_all, "every child port to get the broadcast")
