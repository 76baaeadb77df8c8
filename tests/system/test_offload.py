# SPDX-License-Identifier: Apache-2.0
"""Real traffic to and from an offloaded port."""

import re
import subprocess

import pytest

from offload import Cloud, evaluated, port, show
from spillway_sandbox import CommandError, Dpdk, wait_until
from traffic import assert_allowed, assert_denied, bulk_transfer, icmp, tcp, udp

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


def test_tshark_decodes_geneve_and_nsh_within_the_mtu(cloud, tmp_path):
    pcap = tmp_path / "backend.pcap"
    with cloud.backend.capture(pcap):
        assert_allowed(udp(cloud.client, cloud.web, 443), full_size=True)
    command = ["tshark", "-r", pcap, "-Y", "nsh && udp.port == 443", "-T", "fields"]
    command += ["-e", "frame.protocols", "-e", "frame.len", "-e", "geneve.vni", "-e", "_ws.expert"]
    rows = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    assert len(rows) >= 2
    for protocols, length, vni, complaints in (row.split("\t") for row in rows):
        assert protocols.startswith("eth:ethertype:ip:udp:geneve:nsh:eth:ethertype:ip:udp")
        assert int(length) == 14 + 1500
        assert int(vni, 0) == port(cloud.backend)["id"]
        assert "Malformed" not in complaints


def test_ofproto_trace_follows_a_packet_to_the_frontends(cloud):
    web, client = cloud.web, cloud.client
    assert_allowed(udp(web, client, 8080))
    packet = f"udp,dl_src={web.mac},dl_dst={client.mac},nw_src={web.ip4},nw_dst={client.ip4}"
    trace = cloud.backend.appctl("ofproto/trace", "br-int", f"in_port={web.interface},{packet}")
    assert "remote_fe(track," in trace
    actions = re.search("^Datapath actions: (.*)", trace, re.MULTILINE)[1]
    assert actions.count("geneve(nsh,") == 4


@pytest.mark.parametrize(("number", "pre_action"), [(443, 0x1F), (22, 0x19)])
def test_ofproto_trace_shows_a_frontends_pre_action(cloud, number, pre_action):
    frontend, web, client = cloud.members[0], cloud.web, cloud.client
    tunnel = frontend.vsctl("--bare", "--columns=ofport", "find", "Interface", "name=ovn-far-0")
    query = f"in_port={tunnel.strip()},tun_id={port(frontend)['id'] << 32},pkt_mark=1"
    packet = f"tcp,dl_dst={web.mac},nw_src={client.ip4},nw_dst={web.ip4},tp_dst={number}"
    trace = frontend.appctl("ofproto/trace", "br-int", f"{query},{packet}")
    assert "takes its result from the backend's session" in trace
    assert f"word={pre_action << 8 | 0x05:#x}," in trace


def test_appctl_shows_the_slot_map_and_names_what_is_wrong(cloud):
    slots = cloud.backend.appctl("spillway/slots", "web1")
    assert slots == cloud.far.appctl("spillway/slots", "web1")
    assert {line.split()[1] for line in slots.splitlines()} == {"hv2", "hv3", "hv4", "hv5"}
    with pytest.raises(CommandError, match="web9: this chassis has no role"):
        cloud.backend.appctl("spillway/show", "web9")
    with pytest.raises(CommandError, match="COUNT must be a number"):
        cloud.backend.appctl("spillway/sessions", "web1", "many")


def test_a_bad_setting_is_logged_and_changes_nothing(cloud):
    cloud.sandbox.allow_log("spillway-max-sessions=lots is not a number")
    before = cloud.backend.appctl("spillway/settings")
    cloud.backend.vsctl("set", "Open_vSwitch", ".", "other_config:spillway-max-sessions=lots")
    assert cloud.backend.appctl("spillway/settings") == before
    log = cloud.backend.vswitchd.log
    wait_until(lambda: "spillway-max-sessions=lots" in log.read_text(), "a warning")
    cloud.backend.vsctl("remove", "Open_vSwitch", ".", "other_config", "spillway-max-sessions")


def test_dpdk_chassis(sandbox):
    cloud = Cloud(sandbox, members=2, dpdk=Dpdk()).secure().offload()
    bulk_transfer(tcp(cloud.client, cloud.web, 443))
    assert_denied(tcp(cloud.client, cloud.web, 22), sentinel=udp(cloud.web, cloud.client, 8080))


def test_a_load_balancer_leaves_the_port_refused_on_the_stock_path(sandbox):
    cloud = Cloud(sandbox, members=1).secure()
    sandbox.nbctl("lb-add", "front", "10.0.0.200:443", f"{cloud.web.ip4}:443")
    sandbox.nbctl("ls-lb-add", "sw0", "front")
    sandbox.nbctl("lsp-set-offload", "web1", "rack1")
    with pytest.raises(CommandError, match="load balancer"):
        cloud.wait("offloaded")
    assert cloud.status()["state"] == "refused"
    assert "front" in cloud.status()["reason"]
    sandbox.sync()
    sentinel = tcp(cloud.client, cloud.web, 443)
    assert_denied(tcp(cloud.client, cloud.web, 22), sentinel)
    assert show(cloud.backend)["ports"] == {}


def test_denied_icmp_with_every_southbound_row_monitored(sandbox):
    cloud = Cloud(sandbox, members=1, external_ids={"ovn-monitor-all": "true"})
    cloud.secure(ingress=["udp.dst == 443"], egress=[]).offload()
    for version in (4, 6):
        sentinel = udp(cloud.client, cloud.web, 443, version=version)
        assert_denied(icmp(cloud.client, cloud.web, version=version), sentinel)
        assert_denied(icmp(cloud.web, cloud.client, version=version), sentinel)
    assert evaluated(cloud.members[0]) > 0
    assert "ct-zone-web1" not in cloud.members[0].vsctl("get", "Bridge", "br-int", "external_ids")


def test_a_backend_whose_controller_is_downgraded_is_refused(sandbox):
    cloud = Cloud(sandbox, members=1).secure().offload()
    cloud.backend.controller.stop()
    sandbox.sbctl("remove", "Chassis", "hv1", "other_config", "spillway-offload")
    cloud.wait("refused")
    assert "hv1 cannot offload" in cloud.status()["reason"]
