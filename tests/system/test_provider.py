# SPDX-License-Identifier: Apache-2.0
"""Offloaded ports and the physical network: gateways, floating IPs and provider networks."""

import pytest

from networks import (
    PHYSNET,
    ROUTER_MAC,
    add_physical_host,
    configure,
    datagram,
    localnet_port,
    router_port,
    send_until,
    through_frontends,
    total,
)
from offload import EGRESS, INGRESS, Cloud
from spillway_sandbox import ChassisSpec, VmSpec, wait_until
from traffic import assert_allowed, assert_denied, bulk_transfer, connection, tcp, transfer, udp

VLAN = 100
GATEWAY, FLOATING = "10.9.0.1", "10.9.0.50"
GATEWAY_MAC, FLOATING_MAC = "02:00:00:ff:09:01", "02:00:00:ff:09:50"


@pytest.fixture(scope="module")
def cloud(make_shared_sandbox):
    """Of the two frontends, hv3 has no access to the provider network."""
    cloud = Cloud(make_shared_sandbox(), members=2, external_ids=PHYSNET).secure()
    sandbox, unmapped = cloud.sandbox, cloud.members[1]
    unmapped.vsctl("remove", "Open_vSwitch", ".", "external_ids", "ovn-bridge-mappings")
    (cloud.gateway,) = sandbox.add_chassis(ChassisSpec("gateway", external_ids=PHYSNET))
    cloud.outside = add_physical_host(sandbox, "outside", unmapped, ["10.9.0.9", "fd09::9"], VLAN)
    cloud.public, cloud.peer = sandbox.add_vms(
        VmSpec("public1", "hv1", "public", addresses=["10.9.0.11", "fd09::11"], mtu=1500),
        VmSpec("peer", "far", "public", addresses=["10.9.0.12", "fd09::12"], mtu=1500),
    )
    with sandbox.load() as northbound:
        northbound.security_group("publics", ["public1"], INGRESS, EGRESS)
    configure(
        sandbox,
        localnet_port("public", VLAN)
        + router_port("sw0", ROUTER_MAC, "10.0.0.1/24")
        + router_port("public", GATEWAY_MAC, f"{GATEWAY}/24")
        + f"""lrp-set-gateway-chassis r0-public gateway 20
        lr-nat-add r0 snat {GATEWAY} 10.0.0.0/24""",
    )
    cloud.web.ip("route add default via 10.0.0.1")
    sandbox.resolve_neighbours()
    return cloud.offload().offload(port="public1")


@pytest.fixture
def add_floating_ip(cloud):
    def add(*distributed):
        words = [FLOATING, cloud.web.ip4, *distributed]
        configure(cloud.sandbox, f"lr-nat-add r0 dnat_and_snat {' '.join(words)}")
        cloud.outside.ip("neigh flush all")

    yield add
    configure(cloud.sandbox, f"lr-nat-del r0 dnat_and_snat {FLOATING}")


def source_seen_outside(cloud, sport):
    """Return the Ethernet and IP source of a packet that belongs to an established session."""
    frame = datagram(cloud.web, cloud.outside, sport, 8080)
    frame.dst = ROUTER_MAC
    send_until(cloud.web, frame, cloud.outside)
    packet = send_until(cloud.web, frame, cloud.outside)
    return packet.src, packet.payload.src


def is_direct(cloud, name):
    """Return whether frontends may forward the port's packets themselves."""
    (row,) = cloud.sandbox.central.sb.select("Offload", "direct", logical_port=name)
    return row["direct"]


def check_floating_ip(cloud):
    web, outside = cloud.web, cloud.outside
    with through_frontends(cloud):
        for _ in range(8):
            bulk_transfer(tcp(outside, web, 443, address=FLOATING), 20_000)
            bulk_transfer(tcp(web, outside, 8080), 20_000)
    sentinel = udp(outside, web, 443, address=FLOATING)
    assert_denied(tcp(outside, web, 22, address=FLOATING), sentinel)
    assert_denied(tcp(web, outside, 22), sentinel)


def test_source_nat(cloud):
    with through_frontends(cloud):
        bulk_transfer(tcp(cloud.web, cloud.outside, 8080), 200_000)
    assert source_seen_outside(cloud, 4000) == (GATEWAY_MAC, GATEWAY)


def test_a_central_floating_ip(cloud, add_floating_ip):
    add_floating_ip()
    check_floating_ip(cloud)
    assert source_seen_outside(cloud, 4001) == (GATEWAY_MAC, FLOATING)


def test_a_distributed_floating_ip_stays_on_the_backend(cloud, add_floating_ip):
    add_floating_ip("web1", FLOATING_MAC)
    cloud.gateway.appctl("dpctl/flush-conntrack")
    check_floating_ip(cloud)
    assert source_seen_outside(cloud, 4002) == (FLOATING_MAC, FLOATING)
    assert FLOATING in cloud.backend.appctl("dpctl/dump-conntrack")
    for chassis in (cloud.gateway, *cloud.members):
        assert FLOATING not in chassis.appctl("dpctl/dump-conntrack")


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("where", ["outside", "peer"])
def test_a_port_on_a_provider_network_keeps_its_1500_bytes(cloud, where, version):
    public, peer = cloud.public, getattr(cloud, where)
    before = total([cloud.backend], "public1", "split")
    with through_frontends(cloud, "public1"):
        assert_allowed(udp(peer, public, 443, version=version), full_size=True)
        assert_allowed(udp(public, peer, 8080, version=version), full_size=True)
        bulk_transfer(tcp(peer, public, 443, version=version), 200_000)
    assert total([cloud.backend], "public1", "split") > before

    sentinel = udp(peer, public, 443, version=version)
    assert_denied(tcp(peer, public, 22, version=version), sentinel)
    assert_denied(tcp(public, peer, 22, version=version), sentinel)


def test_a_frontend_without_the_mapping_tunnels_no_provider_traffic(cloud):
    """OVN's tunnel has no room for these replies."""
    unmapped = cloud.members[1:]
    before = total(unmapped, "public1", "frontend_out")

    def took_some():
        assert_allowed(udp(cloud.peer, cloud.public, 443), full_size=True)
        return total(unmapped, "public1", "frontend_out") >= before + 8

    wait_until(took_some, "replies to go through hv3")
    assert not is_direct(cloud, "public1")


def test_routing_to_a_vlan_network_is_left_to_the_backend(cloud):
    assert is_direct(cloud, "web1")
    vlan_network = localnet_port("vlan", 200) + router_port(
        "vlan", "02:00:00:ff:08:01", "10.8.0.1/24"
    )
    configure(cloud.sandbox, vlan_network)
    assert not is_direct(cloud, "web1")
    configure(cloud.sandbox, "ls-del vlan\n lrp-del r0-vlan")
    assert is_direct(cloud, "web1")


def test_the_physical_network_sees_a_ports_address_only_at_its_backend(cloud):
    with cloud.members[0].capture() as uplink:
        bulk_transfer(tcp(cloud.outside, cloud.public, 443), 200_000)
    source = bytes.fromhex(cloud.public.mac.replace(":", ""))
    assert not [each for each in uplink.frames if not each.outgoing and each.data[6:12] == source]


def test_routing_between_a_tenant_and_a_provider_network(cloud, add_floating_ip):
    add_floating_ip()
    with through_frontends(cloud), through_frontends(cloud, "public1"):
        configure(cloud.sandbox, "acl-add publics to-lport 1002 'tcp.dst == 8080' allow-related")
        bulk_transfer(tcp(cloud.web, cloud.public, 8080), 200_000)


def test_traffic_follows_a_gateway_failover(cloud, add_floating_ip):
    """Only the backend has BFD sessions with the gateways, so only it knows which one lives."""
    configure(cloud.sandbox, "lrp-set-gateway-chassis r0-public far 10")
    add_floating_ip()

    def bfd_sessions(chassis):
        rows = chassis.db.select("Interface", "bfd_status", type="geneve")
        return sum(["state", "up"] in row["bfd_status"][1] for row in rows)

    wait_until(lambda: bfd_sessions(cloud.backend) == 2, "the backend to see both gateways")
    assert sum(map(bfd_sessions, cloud.members)) == 0
    cloud.gateway.power_off()
    assert_allowed(udp(cloud.web, cloud.outside, 8080))
    with through_frontends(cloud), connection(tcp(cloud.web, cloud.outside, 8080)) as ends:
        transfer(*ends, 100_000)
