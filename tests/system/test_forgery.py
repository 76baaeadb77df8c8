# SPDX-License-Identifier: Apache-2.0
"""Spillway's messages count only when they come through the tunnel of a chassis with the role.

The VMs here know the port's id.  Only `on_flat` has port security, and only web1 has ACLs.
"""

import socket
import struct

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.packet import Raw

from networks import (
    PHYSNET,
    add_physical_host,
    configure,
    copies,
    datagram,
    localnet_port,
    send_until,
    total,
)
from offload import Cloud, port
from spillway_sandbox import VmSpec, wait_until
from traffic import inject, settle, udp

NSH, GENEVE_PORT = 0x894F, 6081
PRE_ACTION, STATE, VERDICT = 1, 2, 3
OUTBOUND = 0x40

# Each would open a session or deliver its packet, from the right chassis.
FOR_THE_BACKEND = [(PRE_ACTION, 0x03), (VERDICT, 0x23)]
FOR_A_FRONTEND = [(STATE, 0x0A)]
DENIED_PORT = 2222


@pytest.fixture(scope="module")
def cloud(make_shared_sandbox):
    cloud = Cloud(make_shared_sandbox(), members=1, external_ids=PHYSNET).secure()
    sandbox, (cloud.frontend,) = cloud.sandbox, cloud.members
    cloud.lodger, cloud.on_vlan, cloud.on_flat = sandbox.add_vms(
        VmSpec("lodger", "hv2"),
        VmSpec("on_vlan", "far", "vlan", addresses=["10.9.0.11"]),
        VmSpec("on_flat", "far", "flat", addresses=["172.16.9.11/16"], port_security=True),
    )
    sandbox.nbctl("lsp-set-port-security", "web1")
    cloud.vlan_host = add_physical_host(sandbox, "vlan_host", cloud.backend, ["10.9.0.9"], 100)
    cloud.flat_host = add_physical_host(sandbox, "flat_host", cloud.backend, ["172.16.9.9/16"])
    configure(sandbox, localnet_port("vlan", 100) + localnet_port("flat"))
    sandbox.resolve_neighbours()
    return cloud.offload()


def nsh(kind, data, frame, flags=0):
    word = 1 | kind << 2 | flags | data << 8
    return struct.pack("!HBBI", 0x0FC2, 2, 3, word) + bytes(frame)


def geneve(cloud, source, destination, message, vm=None):
    """Return the IP packet that a chassis at address `source` would send about `vm`, or web1."""
    vm = vm or cloud.web
    header = struct.pack("!HHI", 0, NSH, port(vm.chassis, vm.name)["id"] << 8)
    return IP(src=source, dst=destination) / UDP(dport=GENEVE_PORT) / Raw(header + message)


def assert_no_effect(cloud, send):
    """Call `send(message, supposed sender, receiver)` for each message, and look for effects."""
    denied = datagram(cloud.client, cloud.web, 4000, DENIED_PORT)
    with cloud.web.capture() as capture:
        for kind, data in FOR_THE_BACKEND:
            send(nsh(kind, data, denied), cloud.frontend, cloud.backend)
        for kind, data in FOR_A_FRONTEND:
            send(nsh(kind, data, denied), cloud.backend, cloud.frontend)
        settle(udp(cloud.client, cloud.web, 443))
    assert bytes(denied) not in [frame.data for frame in capture.frames]
    assert f"dport={DENIED_PORT}" not in cloud.backend.appctl("dpctl/dump-conntrack")


def send_as(cloud, chassis, receiver, message):
    """Send a message from a chassis's own tunnel endpoint."""
    with chassis.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        packet = geneve(cloud, chassis.address, receiver.address, message)
        sock.sendto(packet.load, (receiver.address, GENEVE_PORT))


@pytest.mark.parametrize(("kind", "data"), FOR_THE_BACKEND + FOR_A_FRONTEND)
def test_the_messages_work_from_the_chassis_with_the_role(cloud, kind, data):
    """Without this, the other tests could pass on a malformed message."""
    ends = [cloud.frontend, cloud.backend]
    frame = datagram(cloud.client, cloud.web, 4000, 3333)
    with cloud.web.capture() as capture:
        send_as(cloud, *(reversed(ends) if kind == STATE else ends), nsh(kind, data, frame))
        wait_until(lambda: capture.read() and copies(capture, frame), "the packet")


def test_a_chassis_without_the_role_is_refused(cloud):
    helpers = [cloud.backend, cloud.frontend]
    before = total(helpers, "web1", "dropped_forbidden")
    assert_no_effect(cloud, lambda message, _, to: send_as(cloud, cloud.far, to, message))
    wait_until(lambda: total(helpers, "web1", "dropped_forbidden") == before + 3, "the counters")


@pytest.mark.parametrize("name", ["client", "neighbour", "lodger"])
def test_a_vms_nsh_frames_are_only_frames(cloud, name):
    vm = getattr(cloud, name)

    def send(message, *_):
        # The ACLs say nothing about what is not IP, so it arrives, header and all.
        frame = Ether(src=vm.mac, dst=cloud.web.mac, type=NSH) / Raw(message)
        send_until(vm, frame, cloud.web, lambda packet: bytes(packet) == bytes(frame))

    assert_no_effect(cloud, send)


def test_the_offloaded_vms_own_nsh_frames_are_only_frames(cloud):
    web, client = cloud.web, cloud.client
    denied = datagram(web, client, 4000, DENIED_PORT)
    with client.capture() as capture:
        for kind, data in FOR_THE_BACKEND + FOR_A_FRONTEND:
            frame = Ether(src=web.mac, dst=client.mac, type=NSH) / nsh(kind, data, denied, OUTBOUND)
            assert bytes(send_until(web, frame, client)) == bytes(frame)
    assert bytes(denied) not in [frame.data for frame in capture.frames]
    assert f"dport={DENIED_PORT}" not in cloud.backend.appctl("dpctl/dump-conntrack")


@pytest.mark.parametrize(
    "name", ["client", "neighbour", "lodger", "on_vlan", "on_flat", "vlan_host"]
)
def test_a_vm_cannot_send_geneve_in_a_chassis_name(cloud, name):
    vm = getattr(cloud, name)
    witnesses = {"on_vlan": cloud.vlan_host, "on_flat": cloud.flat_host, "vlan_host": cloud.on_vlan}
    witness = witnesses.get(name, cloud.web)

    def send(message, supposed, receiver):
        packet = geneve(cloud, supposed.address, receiver.address, message)
        for destination in (receiver.mac, cloud.web.mac, "ff:ff:ff:ff:ff:ff"):
            inject(vm, Ether(src=vm.mac, dst=destination) / packet)
        send_until(vm, datagram(vm, witness, 4001, 443), witness)

    assert_no_effect(cloud, send)


def test_a_vms_interface_is_no_tunnel_endpoint(cloud):
    """Stock OVS ends a tunnel at any interface that has an address, as a tap does by default."""
    takers = {cloud.backend.name: cloud.neighbour, cloud.frontend.name: cloud.lodger}
    for vm in takers.values():
        vm.chassis.run("ip", "address", "add", "169.254.7.7/32", "dev", vm.interface)
        configure(cloud.sandbox, f"add Logical_Switch_Port {vm.name} addresses unknown")

    def send(message, supposed, receiver):
        packet = geneve(cloud, supposed.address, receiver.address, message)
        frame = Ether(src=cloud.client.mac, dst=receiver.mac) / packet
        send_until(cloud.client, frame, takers[receiver.name], lambda p: bytes(p) == bytes(frame))

    assert_no_effect(cloud, send)


def test_a_provider_networks_port_takes_no_message(cloud):
    victim, forger = cloud.on_vlan, cloud.vlan_host
    with cloud.sandbox.load() as northbound:
        northbound.security_group("public", [victim.name], ["udp.dst == 443"], [])
    cloud.offload(port=victim.name)
    denied = datagram(forger, victim, 4000, DENIED_PORT)
    with victim.capture() as capture:
        for kind, data in FOR_THE_BACKEND:
            message = nsh(kind, data, denied)
            tunnelled = geneve(cloud, cloud.frontend.address, cloud.far.address, message, victim)
            for destination in (victim.mac, cloud.far.mac):
                inject(forger, Ether(src=forger.mac, dst=destination, type=NSH) / Raw(message))
                inject(forger, Ether(src=forger.mac, dst=destination) / tunnelled)
        settle(udp(forger, victim, 443))
    assert bytes(denied) not in [frame.data for frame in capture.frames]
    assert f"dport={DENIED_PORT}" not in cloud.far.appctl("dpctl/dump-conntrack")


def test_geneve_from_a_vms_own_address_has_no_tunnel(cloud):
    """This provider network is the underlay itself, so the packets do reach the endpoints."""
    vm = cloud.on_flat

    def send(message, _, receiver):
        packet = geneve(cloud, vm.ip4, receiver.address, message)
        inject(vm, Ether(src=vm.mac, dst=receiver.mac) / packet)

    assert_no_effect(cloud, send)
    for chassis in (cloud.backend, cloud.frontend):
        log = chassis.vswitchd.log
        wait_until(lambda log=log: "tunnel port not found" in log.read_text(), "stock's warning")
