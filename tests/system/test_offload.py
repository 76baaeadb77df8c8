# SPDX-License-Identifier: Apache-2.0
"""Real traffic to and from an offloaded port."""

import pytest
from offload import Cloud, counter, evaluated, port, show
from traffic import assert_allowed, assert_denied, bulk_transfer, icmp, received, settle, tcp, udp

VERSIONS = pytest.mark.parametrize("version", [4, 6])
PEERS = pytest.mark.parametrize("where", ["client", "neighbour"])


@pytest.fixture(scope="module")
def cloud(make_shared_sandbox):
    return Cloud(make_shared_sandbox(tls=True)).secure().offload()


@PEERS
@VERSIONS
def test_allowed_inbound_traffic_and_its_replies_pass(cloud, where, version):
    peer = getattr(cloud, where)
    before = sum(map(evaluated, cloud.members))
    assert_allowed(tcp(peer, cloud.web, 443, version=version), full_size=True)
    assert_allowed(udp(peer, cloud.web, 443, version=version), full_size=True)
    assert_allowed(icmp(peer, cloud.web, version=version), full_size=True)
    assert sum(map(evaluated, cloud.members)) >= before + 10


@PEERS
@VERSIONS
def test_allowed_outbound_traffic_and_its_replies_pass(cloud, where, version):
    peer = getattr(cloud, where)
    assert_allowed(tcp(cloud.web, peer, 8080, version=version), full_size=True)
    assert_allowed(udp(cloud.web, peer, 8080, version=version), full_size=True)
    assert_allowed(icmp(cloud.web, peer, version=version), full_size=True)


@PEERS
@VERSIONS
@pytest.mark.parametrize("flow", [tcp, udp])
def test_other_traffic_is_denied(cloud, where, version, flow):
    peer = getattr(cloud, where)
    sentinel = udp(peer, cloud.web, 443, version=version)
    assert_denied(flow(peer, cloud.web, 8080, version=version), sentinel)
    assert_denied(flow(cloud.web, peer, 443, version=version), sentinel)


@PEERS
@VERSIONS
def test_a_denied_datagram_lets_no_reply_in(cloud, where, version):
    peer = getattr(cloud, where)
    sentinel = udp(peer, cloud.web, 443, version=version)
    assert_denied(udp(cloud.web, peer, 53, version=version, source_port=5000), sentinel)
    assert_denied(udp(peer, cloud.web, 5000, version=version, source_port=53), sentinel)


@PEERS
def test_bulk_transfers(cloud, where):
    peer = getattr(cloud, where)
    bulk_transfer(tcp(peer, cloud.web, 443))
    bulk_transfer(tcp(cloud.web, peer, 8080, version=6))


def test_only_the_backend_holds_sessions(cloud):
    assert_allowed(udp(cloud.client, cloud.web, 443, source_port=4321))
    assert "sport=4321,dport=443" in cloud.backend.appctl("spillway/sessions", "web1")
    assert port(cloud.backend)["sessions"] > 0
    for member in cloud.members:
        assert port(member)["role"] == "frontend"
        assert show(member)["sessions"] == 0
        assert member.appctl("dpctl/dump-conntrack") == ""
