# SPDX-License-Identifier: Apache-2.0
"""The compiled classifier: a frontend gives the ACLs' verdicts from a few megaflows."""

import itertools
import json
import random
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv4Network

import pytest
from scapy.layers.inet import IP, TCP, IPOption_NOP, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt
from scapy.layers.l2 import Ether

from offload import Cloud, port
from spillway_sandbox import wait_until, workloads
from spillway_sandbox.workloads import Client, Rule, to_ipv6
from traffic import assert_allowed, assert_denied, icmp, inject, received, tcp, udp

SENTINEL = Client(IPv4Address("192.0.2.1"), 1, 1)
MAGIC = b"probe-of-rules"
_numbers = itertools.count()


class Site(Cloud):
    """With one frontend, packets from `client` to web1 stay in order."""

    def __init__(self, sandbox):
        super().__init__(sandbox, members=1)
        (self.frontend,) = self.members
        self.secure(["tcp.dst == 1", "icmp6.type == 135"], ["tcp.dst == 1"]).offload()
        assert_allowed(tcp(self.client, self.web, 1))

    def allow(self, *ingress, egress=()):
        """Replace the rules of the test before."""
        with self.sandbox.load() as northbound:
            if northbound.has("Port_Group", "rules"):
                self.nbctl("pg-del", "rules")
            northbound.security_group("rules", ["web1"], ingress, egress)
        self.sandbox.sync()

    def classifier(self, setting):
        self.frontend.vsctl(
            "set", "Open_vSwitch", ".", f"other_config:spillway-classifier={setting}"
        )
        settings = self.frontend.appctl("--format", "json", "spillway/settings")
        return json.loads(settings)["spillway-classifier"]

    def syn(self, client, version=4):
        if version == 4:
            ip = IP(src=str(client.address), dst=self.web.ip4)
        else:
            ip = IPv6(src=str(to_ipv6(client.address)), dst=self.web.ip6)
        segment = TCP(sport=client.source_port, dport=client.destination_port)
        return Ether(src=self.client.mac, dst=self.web.mac) / ip / segment

    def passing(self, clients, version=4, frames=lambda packet: [packet]):
        """Return the clients whose SYN reaches web1.  `frames` may dress each one up."""
        passed = set()
        for start in range(0, len(clients), 50):
            tags = {_tag(): client for client in clients[start : start + 50]}
            packets = [self.syn(client, version) / tag for tag, client in tags.items()]
            with self.web.capture() as seen:
                inject(self.client, *(frame for packet in packets for frame in frames(packet)))
                self._flush(seen, version)
            arrived = b"".join(received(seen))
            passed |= {client for tag, client in tags.items() if tag in arrived}
        return passed

    def _flush(self, seen, version):
        tag = _tag()

        def arrived():
            inject(self.client, self.syn(SENTINEL, version) / tag)
            seen.read(0.05)
            return any(tag in frame for frame in received(seen))

        wait_until(arrived, "the sentinel")

    def view(self, name="in-tcp4"):
        return port(self.frontend)["classifier"].get(name)

    def compiled(self, version=4):
        """Wait until the frontend classifies inbound TCP and has no other megaflow for it."""

        def ready():
            self.passing([SENTINEL], version)
            view = self.view(f"in-tcp{version}")
            flows = self.megaflows(version)
            return view and all(f"dp_hash({view['generation']:#x})" in f for f in flows) and view

        return wait_until(ready, "the classifier")

    def megaflows(self, version=4):
        flows = self.frontend.appctl("dpctl/dump-flows").splitlines()
        matches = [flow.partition(" packets:")[0] for flow in flows if "count=frontend_in" in flow]
        return [m for m in matches if f"ipv{version}(" in m and "proto=6," in m and "frag=no" in m]


def _tag():
    return MAGIC + struct.pack("!H", next(_numbers) % 65536)


def _client(address, destination_port):
    return Client(IPv4Address(address), 2000, destination_port)


@pytest.fixture(scope="module")
def site(make_shared_sandbox):
    return Site(make_shared_sandbox())


def _near_misses(workload, count):
    """Return clients at the edges of the rules, just inside or just outside."""
    rng = random.Random(1)

    def edge(first, last):
        return rng.choice([first - 1, first, last, last + 1])

    clients = []
    for rule in rng.choices(workload.rules, k=count):
        prefix, ports = rng.choice(rule.sources), rng.choice(rule.destination_ports)
        clients.append(
            rule.client(rng)._replace(
                address=edge(prefix[0], prefix[-1]),
                destination_port=edge(ports[0], ports[-1]) % 65536,
            )
        )
    return clients


@pytest.mark.parametrize(("name", "version"), [("allowlist", 4), ("allowlist", 6), ("firewall", 4)])
def test_many_clients_get_their_verdicts_from_few_megaflows(site, name, version):
    workload = workloads.generate(name, seed=7)
    site.allow(*(rule.match(version == 6) for rule in workload.rules))
    view = site.compiled(version)
    assert view["not_compiled"] == {}
    assert view["flows"] > 10_000
    assert view["rules"] < len(workload.rules) + 10

    clients = workload.clients(300) + workload.denied_clients(100) + _near_misses(workload, 300)
    before = site.frontend.upcall_count()
    assert site.passing(clients, version) == set(filter(workload.allows, clients))
    assert len(site.megaflows(version)) <= 4
    assert site.frontend.upcall_count() - before < len(clients) / 10


def test_the_setting_chooses_a_variant_or_turns_the_classifier_off(site):
    site.allow("ip4.src == 20.0.0.0/8 && tcp.dst == 80")
    good, bad = _client("20.1.1.1", 80), _client("21.1.1.1", 80)
    try:
        assert site.classifier("off") == "off"
        assert site.passing([good, bad]) == {good}
        assert port(site.frontend)["classifier"] == {}
        assert any("dst=80" in flow for flow in site.megaflows())

        assert site.classifier("scalar") == "scalar"
        site.compiled()
        assert site.passing([good, bad]) == {good}
        assert not any("dst=80" in flow for flow in site.megaflows())

        site.sandbox.allow_log("spillway-classifier=mmx is not one of .*scalar, auto or off")
        assert site.classifier("mmx") == "scalar"
    finally:
        site.classifier("auto")


def test_verdicts_hold_while_rules_change(site):
    site.nbctl("create", "Address_Set", "name=friends", "addresses=30.0.0.1")
    site.allow("ip4.src == $friends && tcp.dst == {80, 90}", "tcp.dst == 70")
    always = [_client("30.0.0.1", 80), _client("30.0.0.1", 90), _client("40.0.0.1", 70)]
    never = [_client("30.0.0.1", 81), _client("30.0.0.200", 80), _client("40.0.0.1", 90)]
    stop = threading.Event()

    def bystanders():
        while not stop.is_set():
            assert site.passing(always + never) == set(always)

    def until(client, passes):
        wait_until(lambda: bool(site.passing([client])) == passes, f"the verdict for {client}")

    generations = set()
    with ThreadPoolExecutor(max_workers=1) as thread:
        watching = thread.submit(bystanders)
        try:
            for i in range(2, 7):
                guest = _client(f"30.0.0.{i}", 80)
                site.nbctl("add", "Address_Set", "friends", "addresses", str(guest.address))
                until(guest, True)

                # Each of these adds a class, and so changes what signatures mean.
                match = f"outport == @rules && ip4.src == {guest.address} && tcp"
                site.nbctl("acl-add", "rules", "to-lport", str(2000 + i), match, "drop")
                until(guest, False)
                generations.add(site.compiled()["generation"])
                assert not site.passing([guest])
        finally:
            stop.set()
        watching.result()
    assert len(generations) == 5


def test_an_address_set_changes_without_discarding_the_classifier(site):
    site.nbctl("create", "Address_Set", "name=guests", "addresses=31.0.0.1,31.0.0.2")
    site.allow("ip4.src == $guests && tcp.dst == {80, 90}")
    generation = site.compiled()["generation"]
    discarded = site.frontend.appctl("coverage/read-counter", "spillway_rules_invalidated")

    regular, guest = _client("31.0.0.1", 80), _client("31.0.0.9", 80)
    for change, passing in ("add", {regular, guest}), ("remove", {regular}):
        site.nbctl("--wait=hv", change, "Address_Set", "guests", "addresses", str(guest.address))
        wait_until(lambda p=passing: site.passing([regular, guest]) == p, "the new verdict")
        wait_until(lambda old=generation: site.view()["generation"] != old, "a new compilation")
        generation = site.view()["generation"]
        assert site.passing([regular, guest]) == passing
    assert site.frontend.appctl("coverage/read-counter", "spillway_rules_invalidated") == discarded


def test_other_ports_rules_leave_the_classifier_alone(site):
    site.allow("tcp.dst == 80")
    generation, flows = site.compiled()["generation"], site.frontend.flow_count()
    site.nbctl("lsp-set-offload", "neighbour", "rack1")
    with site.sandbox.load() as northbound:
        northbound.security_group("others", ["neighbour"], ["tcp.dst == 22"])
    site.wait("offloaded", "neighbour")
    site.sandbox.sync()
    assert site.frontend.flow_count() > flows
    assert site.view()["generation"] == generation
    assert site.passing([_client("20.0.0.1", 22)]) == set()


def test_revalidation_keeps_the_megaflows(site):
    keep = ["other_config:max-idle=600000", "other_config:min-revalidate-pps=0"]
    site.frontend.vsctl("set", "Open_vSwitch", ".", *keep)
    site.allow("ip4.src == 20.0.0.0/8 && tcp.dst == 80")
    site.compiled()
    site.passing([_client("20.0.0.1", 80), _client("21.0.0.1", 80)])
    before = set(site.megaflows())
    site.frontend.ofctl("add-flow", "br-int", "table=250,actions=drop")
    for _ in range(3):
        site.frontend.appctl("revalidator/wait")
    assert len(before) >= 2
    assert set(site.megaflows()) == before


def test_rules_that_do_not_fit_keep_their_verdicts(site):
    site.allow(
        "ip4.src != 20.0.0.1 && tcp.dst == {80, 82}",
        "(ip4.src == 21.0.0.0/8 || tcp.src == 2001) && tcp.dst == {90, 92}",
        "ip4.src == 0.0.0.4/0.0.0.4 && tcp.dst == 100",
        "ip.ttl == 63 && tcp.dst == 110",
        "tcp.dst > 60000",
    )
    # It overlaps the last rule, at the same priority and with other actions.
    match = "outport == @rules && ip4.src == 20.0.0.0/8 && tcp.dst > 50000"
    site.nbctl("acl-add", "rules", "to-lport", "1002", match, "allow")
    site.sandbox.sync()
    site.compiled()

    def allows(address, source, destination):
        return (
            (str(address) != "20.0.0.1" and destination in (80, 82))
            or ((address.packed[0] == 21 or source == 2001) and destination in (90, 92))
            or (int(address) & 4 and destination == 100)
            or destination > (50000 if address.packed[0] == 20 else 60000)
        )

    addresses = map(IPv4Address, ["20.0.0.1", "20.0.0.4", "21.0.0.1", "22.0.0.5"])
    ports = [80, 81, 82, 90, 92, 100, 110, 50000, 50001, 60000, 60001]
    clients = list(itertools.starmap(Client, itertools.product(addresses, [2000, 2001], ports)))
    for order in clients, clients[::-1]:
        assert site.passing(order) == {client for client in clients if allows(*client)}


def _with_options(packet):
    packet[IP].options = [IPOption_NOP()] * 4
    return [packet]


def _with_extension(packet):
    segment = packet[TCP].copy()
    packet[IPv6].remove_payload()
    return [packet / IPv6ExtHdrDestOpt() / segment]


def _in_fragments(packet):
    packet[IP].id = next(_numbers) % 65536
    return fragment(packet / bytes(1500), 1280)


@pytest.mark.parametrize(
    ("version", "frames"), [(4, _with_options), (6, _with_extension), (4, _in_fragments)]
)
def test_packets_without_a_signature_keep_their_verdicts(site, version, frames):
    rules = [Rule(destination_ports=[range(80, 81)]), Rule([IPv4Network("30.0.0.0/8")])]
    site.allow(*(rule.match(version == 6) for rule in rules))
    site.compiled(version)
    by_port, by_address = _client("20.0.0.1", 80), _client("30.0.0.1", 81)
    clients = [_client("20.0.0.1", 81), by_port, by_address, _client("31.0.0.1", 81)]
    assert site.passing(clients, version) == {by_port, by_address}

    # As on stock, a fragment matches no port.
    expected = {by_address} if frames is _in_fragments else {by_port, by_address}
    clients = [client._replace(source_port=2001) for client in clients]
    passed = site.passing(clients, version, frames)
    assert {client._replace(source_port=2000) for client in passed} == expected


def test_each_direction_and_protocol_has_its_own_classifier(site):
    site.allow("udp.dst == 53", "icmp4.type == 8", egress=["udp.dst == 123"])
    inbound, outbound = udp(site.client, site.web, 53), udp(site.web, site.client, 123)

    def all_compiled():
        for flow in inbound, outbound, icmp(site.client, site.web):
            assert_allowed(flow)
        return all(map(site.view, ["in-udp4", "out-udp4", "in-icmp4", "out-icmp4"]))

    wait_until(all_compiled, "the classifiers")
    assert_denied(udp(site.client, site.web, 123), inbound)
    assert_denied(udp(site.web, site.client, 53), outbound)
    assert_denied(icmp(site.web, site.client), outbound)
