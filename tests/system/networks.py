# SPDX-License-Identifier: Apache-2.0
"""Routers, provider networks and raw frames, for tests of what surrounds an offloaded port."""

import contextlib
import os
import shlex
import time

from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.l2 import Ether

from offload import port
from spillway_sandbox import VmSpec
from traffic import TIMEOUT, inject, received

ROUTER_MAC = "02:00:00:ff:00:01"
PHYSNET = {"ovn-bridge-mappings": "physnet:br-phy"}


def configure(sandbox, script):
    """Run ovn-nbctl commands, one on each line, as one transaction, and wait for the effect."""
    lines = filter(str.strip, script.splitlines())
    sandbox.nbctl(*(word for line in lines for word in ["--", *shlex.split(line)]))
    sandbox.sync()


def router_port(switch, mac, networks, router="r0"):
    """Return the commands that join a switch to a router."""
    return f"""
        --may-exist lr-add {router}
        lrp-add {router} {router}-{switch} {mac} {networks}
        lsp-add {switch} {switch}-{router}
        lsp-set-type {switch}-{router} router
        lsp-set-addresses {switch}-{router} router
        lsp-set-options {switch}-{router} router-port={router}-{switch}
    """


def localnet_port(switch, vlan=None):
    """Return the commands that make a switch a provider network."""
    return f"""
        --may-exist ls-add {switch}
        lsp-add {switch} {switch}-localnet
        lsp-set-type {switch}-localnet localnet
        lsp-set-addresses {switch}-localnet unknown
        lsp-set-options {switch}-localnet network_name=physnet
        set Logical_Switch_Port {switch}-localnet tag_request={vlan or "[]"}
    """


def add_physical_host(sandbox, name, chassis, addresses, vlan=None, **options):
    """Return a machine that OVN does not know, on a chassis's physical bridge."""
    spec = VmSpec(name, chassis.name, switch="unused", addresses=addresses, mtu=1500, **options)
    (host,) = sandbox.add_vms(spec)
    chassis.vsctl("del-port", host.interface)
    chassis.vsctl("add-port", "br-phy", host.interface, *([f"tag={vlan}"] if vlan else []))
    return host


def datagram(sender, receiver, sport, dport):
    """Return a frame with a payload that no other has."""
    return (
        Ether(src=sender.mac, dst=receiver.mac)
        / IP(src=sender.ip4, dst=receiver.ip4)
        / UDP(sport=sport, dport=dport)
        / os.urandom(16).hex().encode()
    )


def carries(packet, frame):
    """Return whether a packet has the payload of `frame`, and not as a quotation in an error."""
    return frame.load in bytes(packet) and ICMP not in packet


def copies(capture, frame):
    """Return how many of the frames that came in have the payload of `frame`."""
    return sum(carries(Ether(data), frame) for data in received(capture))


def send_until(sender, frame, receiver, matches=None):
    """Repeat a frame until `receiver` gets a matching one, by default with the same payload."""
    matches = matches or (lambda packet: carries(packet, frame))
    deadline = time.monotonic() + TIMEOUT
    with receiver.capture() as capture:
        again = 0
        while (now := time.monotonic()) < deadline:
            if now >= again:
                inject(sender, frame)
                again = now + 0.1
            for each in capture.read(0.1):
                if not each.outgoing and matches(packet := Ether(each.data)):
                    return packet
    raise AssertionError(f"{receiver.name} got nothing for {frame.summary()}")


def total(chassis, name, *counters):
    """Add up some of a port's counters over several chassis."""
    entries = filter(None, (port(each, name) for each in chassis))
    return sum(entry["counters"][counter] for entry in entries for counter in counters)


@contextlib.contextmanager
def through_frontends(cloud, name="web1"):
    """Assert that a port is offloaded, and that its frontends see the block's traffic."""
    before = total(cloud.members, name, "frontend_in", "frontend_out")
    yield
    assert total(cloud.members, name, "frontend_in", "frontend_out") > before
    assert cloud.status(name)["state"] == "offloaded"
