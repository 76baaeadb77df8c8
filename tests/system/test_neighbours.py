# SPDX-License-Identifier: Apache-2.0
"""An offloaded port with the other things that a Neutron port uses."""

import re
import time

import pytest
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dhcp6 import DUID_LL, DHCP6_Solicit, DHCP6OptClientId, DHCP6OptIA_NA
from scapy.layers.dns import DNS, DNSQR
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6ND_RS, ICMPv6NDOptPrefixInfo, IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether
from scapy.utils6 import in6_mactoifaceid

from networks import (
    ROUTER_MAC,
    configure,
    copies,
    datagram,
    router_port,
    send_until,
    through_frontends,
    total,
)
from offload import EGRESS, INGRESS, Cloud
from spillway_sandbox import VmSpec, wait_until
from traffic import (
    assert_allowed,
    assert_denied,
    bulk_transfer,
    connection,
    icmp,
    inject,
    received,
    settle,
    tcp,
    transfer,
    udp,
)

VERSIONS = pytest.mark.parametrize("version", [4, 6])
BROADCAST = "ff:ff:ff:ff:ff:ff"


@pytest.fixture(scope="module")
def cloud(make_shared_sandbox):
    cloud = Cloud(make_shared_sandbox(), members=2)
    cloud.secure(INGRESS, [*EGRESS, "udp.dst == {53, 67, 547}"])
    cloud.lodger, cloud.routed, cloud.web2 = cloud.sandbox.add_vms(
        VmSpec("lodger", "hv2"),
        VmSpec(
            "routed",
            "far",
            switch="sw1",
            addresses=["10.0.1.10", "fd01::10"],
            gateways=["10.0.1.1", "fd01::1"],
        ),
        VmSpec("web2", "far"),
    )
    with cloud.sandbox.load() as northbound:
        northbound.security_group("lodgers", ["lodger"], ["tcp.dst == 8080"], ["tcp", "udp"])
    configure(
        cloud.sandbox,
        router_port("sw0", ROUTER_MAC, "10.0.0.1/24 fd00::1/64")
        + router_port("sw1", "02:00:00:ff:01:01", "10.0.1.1/24 fd01::1/64"),
    )
    cloud.web.sysctl({"ipv6/conf/eth0/accept_ra": 0})
    cloud.web.ip("route add default via 10.0.0.1", "route add default via fd00::1")
    cloud.sandbox.resolve_neighbours()
    return cloud.offload()


def link_local(vm):
    return f"fe80::{in6_mactoifaceid(vm.mac)}"


def set_dhcp_options(cloud, version, cidr, **options):
    settings = " ".join(f"options:{key}='\"{value}\"'" for key, value in options.items())
    configure(
        cloud.sandbox,
        f"""--id=@options create DHCP_Options cidr='"{cidr}"' {settings}
        set Logical_Switch_Port web1 dhcpv{version}_options=@options""",
    )


def test_dhcp(cloud):
    web = cloud.web
    server = {"server_id": "10.0.0.1", "server_mac": ROUTER_MAC}
    set_dhcp_options(cloud, 4, "10.0.0.0/24", lease_time=3600, router="10.0.0.1", **server)
    discover = (
        Ether(src=web.mac, dst=BROADCAST)
        / IP(src="0.0.0.0", dst="255.255.255.255")
        / UDP(sport=68, dport=67)
        / BOOTP(chaddr=bytes.fromhex(web.mac.replace(":", "")))
        / DHCP(options=[("message-type", "discover"), "end"])
    )
    with through_frontends(cloud):
        offer = send_until(web, discover, web, lambda packet: BOOTP in packet)
    assert offer[BOOTP].yiaddr == web.ip4


def test_dhcpv6(cloud):
    web = cloud.web
    set_dhcp_options(cloud, 6, "fd00::/64", server_id=ROUTER_MAC)
    solicit = (
        Ether(src=web.mac, dst="33:33:00:01:00:02")
        / IPv6(src=link_local(web), dst="ff02::1:2")
        / UDP(sport=546, dport=547)
        / DHCP6_Solicit()
        / DHCP6OptClientId(duid=DUID_LL(lladdr=web.mac))
        / DHCP6OptIA_NA(iaid=1)
    )
    with through_frontends(cloud):
        advertise = send_until(web, solicit, web, lambda packet: DHCP6OptIA_NA in packet)
    assert advertise[DHCP6OptIA_NA].ianaopts[0].addr == web.ip6


def test_dns(cloud):
    configure(
        cloud.sandbox,
        """--id=@dns create DNS records:db.example=10.0.0.77
        add Logical_Switch sw0 dns_records @dns""",
    )
    query = (
        Ether(src=cloud.web.mac, dst=ROUTER_MAC)
        / IP(src=cloud.web.ip4, dst="10.0.0.1")
        / UDP(sport=5300, dport=53)
        / DNS(rd=1, qd=DNSQR(qname="db.example"))
    )
    with through_frontends(cloud):
        answer = send_until(cloud.web, query, cloud.web, lambda packet: DNS in packet)
    assert answer[DNS].an[0].rdata == "10.0.0.77"


def test_router_advertisements(cloud):
    configure(cloud.sandbox, "set Logical_Router_Port r0-sw0 ipv6_ra_configs:address_mode=slaac")
    solicitation = (
        Ether(src=cloud.web.mac, dst="33:33:00:00:00:02")
        / IPv6(src=link_local(cloud.web), dst="ff02::2")
        / ICMPv6ND_RS()
    )
    with through_frontends(cloud):
        advertisement = send_until(
            cloud.web, solicitation, cloud.web, lambda packet: ICMPv6NDOptPrefixInfo in packet
        )
    assert advertisement[ICMPv6NDOptPrefixInfo].prefix == "fd00::"
    configure(cloud.sandbox, "clear Logical_Router_Port r0-sw0 ipv6_ra_configs")


def test_the_metadata_port_that_answers_is_the_backends(cloud):
    same = {"mac": "02:00:00:fe:00:01", "addresses": ["10.0.0.2"]}
    here, *elsewhere = cloud.sandbox.add_vms(
        VmSpec("metadata", "hv1", **same),
        *(VmSpec(f"metadata-{each.name}", each.name, **same) for each in cloud.members),
    )
    configure(
        cloud.sandbox,
        "\n".join(["lsp-set-type metadata localport", *(f"lsp-del {vm.name}" for vm in elsewhere)]),
    )
    for vm in elsewhere:
        vm.chassis.vsctl("set", "Interface", vm.interface, "external_ids:iface-id=metadata")
    cloud.sandbox.sync()

    with through_frontends(cloud), elsewhere[0].capture() as one, elsewhere[1].capture() as two:
        for _ in range(8):
            assert_allowed(tcp(cloud.web, here, 8080), full_size=True)
        assert_denied(tcp(cloud.web, here, 22), udp(cloud.web, here, 8080))
    strays = [frame for frame in received(one) + received(two) if IP in Ether(frame)]
    assert not strays


def test_port_security_and_allowed_address_pairs(cloud):
    web, client = cloud.web, cloud.client
    own = " ".join([web.mac, *web.addresses])
    web.ip("address add 10.0.0.200/32 dev eth0")
    sentinel = udp(web, client, 8080)
    borrowed = udp(web, client, 8080, source_address="10.0.0.200")
    assert_denied(borrowed, sentinel)

    with web.capture() as capture:
        inbound = datagram(client, web, 4000, 443)
        inbound[IP].dst = "10.0.0.200"
        inject(client, inbound)
        settle(udp(client, web, 443))
    assert copies(capture, inbound) == 0

    configure(cloud.sandbox, f"lsp-set-port-security web1 '{own} 10.0.0.200'")
    with through_frontends(cloud):
        assert_allowed(borrowed)
        send_until(client, inbound, web)


def test_a_virtual_port_is_claimed_by_the_backend(cloud):
    web, vip = cloud.web, "10.0.0.201"
    configure(
        cloud.sandbox,
        f"""lsp-add sw0 vip
        lsp-set-type vip virtual
        lsp-set-addresses vip '02:00:00:fe:00:02 {vip}'
        lsp-set-options vip virtual-ip={vip} virtual-parents=web1,client
        lsp-set-port-security web1 '{" ".join([web.mac, *web.addresses])} {vip}'""",
    )
    web.ip(f"address add {vip}/32 dev eth0")
    southbound = cloud.sandbox.central.sb

    def claimed():
        inject(web, Ether(src=web.mac, dst=BROADCAST) / ARP(hwsrc=web.mac, psrc=vip, pdst=vip))
        return southbound.select(
            "Port_Binding", "chassis", logical_port="vip", virtual_parent="web1"
        )

    (binding,) = wait_until(claimed, "web1 to claim the virtual port")
    assert binding["chassis"] == southbound.select("Chassis", name="hv1")[0]["_uuid"]
    with through_frontends(cloud):
        assert_allowed(tcp(cloud.routed, web, 443, address=vip))


def test_vlan_child_ports(cloud):
    parent, client = cloud.web, cloud.client
    mac, address = "02:00:00:fe:00:03", "10.0.0.202"
    configure(
        cloud.sandbox,
        f"""lsp-add sw0 child web1 42
        lsp-set-addresses child '{mac} {address}'""",
    )
    with cloud.sandbox.load() as northbound:
        northbound.security_group("children", ["child"], ["udp.dst == 1000"], ["udp.dst == 2000"])
    cloud.sandbox.sync()

    def outbound(peer, sport, dport):
        packet = datagram(parent, peer, sport, dport)[IP]
        packet.src = address
        return Ether(src=mac, dst=peer.mac) / Dot1Q(vlan=42) / packet

    def inbound(peer, sport, dport):
        frame = datagram(peer, parent, sport, dport)
        frame.dst, frame[IP].dst = mac, address
        return frame

    def check(sport):
        assert Dot1Q not in send_until(parent, outbound(client, sport, 2000), client)
        assert send_until(client, inbound(client, 2000, sport), parent)[Dot1Q].vlan == 42
        assert send_until(client, inbound(client, sport, 1000), parent)[Dot1Q].vlan == 42
        assert Dot1Q not in send_until(parent, outbound(client, 1000, sport), client)

        # The parent's rules allow these, and the child's do not.
        leaving, coming = outbound(client, sport, 8080), inbound(client, sport, 443)
        with client.capture() as at_client, parent.capture() as at_parent:
            inject(parent, leaving)
            inject(client, coming)
            settle(udp(client, parent, 443))
        assert (copies(at_client, leaving), copies(at_parent, coming)) == (0, 0)

    check(3000)
    cloud.offload(port="child")
    with through_frontends(cloud, "child"):
        check(3001)


def metered(chassis):
    statistics = chassis.ofctl("-O", "OpenFlow15", "meter-stats", "br-int")
    return sum(map(int, re.findall(r"packet_in_count:(\d+)", statistics)))


@pytest.mark.parametrize("direction", ["from-lport", "to-lport"])
def test_a_rate_limit_is_enforced_once(cloud, direction):
    sender, receiver, field, dport = {
        "from-lport": (cloud.web, cloud.client, "inport", 8080),
        "to-lport": (cloud.client, cloud.web, "outport", 443),
    }[direction]
    match = f'{field} == "web1" && 6000 <= udp.src <= 6015'
    configure(cloud.sandbox, f"qos-add sw0 {direction} 100 '{match}' rate=1 burst=80 dscp=10")
    frames = [datagram(sender, receiver, 6000 + i % 16, dport) / bytes(926) for i in range(48)]

    start = time.monotonic()
    with receiver.capture() as capture:
        inject(sender, *frames)
        wait_until(lambda: metered(cloud.backend) >= len(frames), "the meter to see every packet")
        settle(udp(sender, receiver, dport))
    arrived = [Ether(data) for data in received(capture) if len(data) == 1000]

    # Each frame has 8 kilobits.
    assert 0 < len(arrived) <= (80 + time.monotonic() - start) / 8
    assert {packet[IP].tos >> 2 for packet in arrived} == {10}
    assert metered(cloud.backend) == len(frames)
    assert sum(map(metered, cloud.members)) == 0
    configure(cloud.sandbox, "qos-del sw0")


def test_a_mirror_sees_each_frame_once(cloud):
    web, client = cloud.web, cloud.client
    (tap,) = cloud.sandbox.add_vms(VmSpec("tap", "hv1", switch="unused"))
    cloud.backend.vsctl("set", "Interface", tap.interface, "external_ids={mirror-id=tap}")
    configure(cloud.sandbox, "mirror-add m local both tap\n lsp-attach-mirror web1 m")
    wait_until(lambda: cloud.backend.vsctl("list", "Mirror"), "the mirror")
    cloud.sandbox.sync()

    request, reply = datagram(client, web, 4100, 443), datagram(web, client, 443, 4100)
    opening, denied = datagram(web, client, 4101, 8080), datagram(client, web, 4102, 22)
    with through_frontends(cloud), tap.capture() as capture:
        for sender, frame in (client, request), (web, reply), (web, opening), (client, denied):
            inject(sender, frame)
            settle(udp(client, web, 443))
    assert [copies(capture, each) for each in (request, reply, opening, denied)] == [1, 1, 1, 0]
    configure(cloud.sandbox, "mirror-del m")


@VERSIONS
def test_distributed_routing(cloud, version):
    web, routed = cloud.web, cloud.routed
    router = {4: "10.0.0.1", 6: "fd00::1"}[version]
    with through_frontends(cloud):
        assert_allowed(tcp(routed, web, 443, version=version), full_size=True)
        assert_allowed(tcp(web, routed, 8080, version=version), full_size=True)
        assert_allowed(icmp(web, routed, version=version, address=router))
    sentinel = udp(routed, web, 443, version=version)
    assert_denied(tcp(routed, web, 22, version=version), sentinel)
    assert_denied(tcp(web, routed, 22, version=version), sentinel)


@VERSIONS
def test_path_mtu_discovery(cloud, version):
    """The router answers "too big", which the ACLs admit only as related to the connection."""
    web, routed = cloud.web, cloud.routed
    configure(cloud.sandbox, "set Logical_Router_Port r0-sw1 options:gateway_mtu=1300")
    with through_frontends(cloud), connection(tcp(web, routed, 8080, version=version)) as ends:
        transfer(*ends, 50_000)
    assert "mtu 1300" in web.run("ip", "route", "get", routed.address(version))
    configure(cloud.sandbox, "remove Logical_Router_Port r0-sw1 options gateway_mtu")
    for vm in (web, routed):
        vm.run("ip", f"-{version}", "route", "flush", "cache")


def test_frontends_route_established_traffic_themselves(cloud):
    """They hand it back only until the destination's probes show that it hears them."""

    def mostly_direct():
        names = ("handed_back", "backend_out")
        before = [total([cloud.backend], "web1", name) for name in names]
        bulk_transfer(tcp(cloud.routed, cloud.web, 443), 500_000)
        back, out = (
            total([cloud.backend], "web1", name) - old
            for name, old in zip(names, before, strict=True)
        )
        return back < out / 10

    wait_until(mostly_direct, "the frontends to forward")


@VERSIONS
def test_a_frontend_that_hosts_the_peer(cloud, version):
    web, lodger = cloud.web, cloud.lodger
    with through_frontends(cloud):
        for _ in range(8):
            assert_allowed(tcp(lodger, web, 443, version=version), full_size=True)
            assert_allowed(tcp(web, lodger, 8080, version=version), full_size=True)
    sentinel = udp(lodger, web, 443, version=version)
    assert_denied(tcp(lodger, web, 22, version=version), sentinel)
    assert_denied(udp(web, lodger, 8080, version=version), sentinel)


@pytest.mark.parametrize("name", ["web2", "neighbour"])
def test_two_offloaded_ports(cloud, name):
    web, other = cloud.web, getattr(cloud, name)
    with cloud.sandbox.load() as northbound:
        northbound.security_group(f"{name}s", [name], ["tcp.dst == 8080"], ["udp.dst == 443"])
    cloud.offload(port=name)
    with through_frontends(cloud), through_frontends(cloud, name):
        for version in (4, 6) * 4:
            assert_allowed(tcp(web, other, 8080, version=version), full_size=True)
            assert_allowed(udp(other, web, 443, version=version), full_size=True)

    # Each of these is allowed by one port and not by the other.
    sentinel = udp(other, web, 443)
    assert_denied(udp(web, other, 8080), sentinel)
    assert_denied(tcp(other, web, 443), sentinel)
