# SPDX-License-Identifier: Apache-2.0
"""Stock's operator tools and settings, used on an offloaded port."""

import contextlib
import re
import shlex

import pytest

from networks import configure, copies, datagram, send_until, through_frontends
from offload import Cloud, port
from spillway_sandbox import wait_until
from traffic import (
    assert_allowed,
    assert_denied,
    connection,
    inject,
    settle,
    tcp,
    transfer,
    udp,
)


@pytest.fixture(scope="module")
def cloud(make_shared_sandbox):
    cloud = Cloud(make_shared_sandbox(), members=1).secure()
    cloud.sandbox.resolve_neighbours()
    return cloud.offload()


@pytest.fixture
def zone(cloud):
    return port(cloud.backend)["zone"]


def dump(cloud, zone):
    return cloud.backend.appctl("dpctl/dump-conntrack", f"zone={zone}")


def admits_reply(cloud, sport):
    """Return whether the client can answer web1's datagram from `sport`."""
    reply = datagram(cloud.client, cloud.web, 8080, sport)
    with cloud.web.capture() as capture:
        inject(cloud.client, reply)
        settle(udp(cloud.client, cloud.web, 443, source_port=4999))
    return copies(capture, reply) == 1


def open_session(cloud, sport):
    send_until(cloud.web, datagram(cloud.web, cloud.client, sport, 8080), cloud.client)


@pytest.mark.parametrize("version", [4, 6])
def test_dump_conntrack_shows_the_session_table(cloud, zone, version):
    source, destination = cloud.client.address(version), cloud.web.address(version)
    with connection(tcp(cloud.client, cloud.web, 443, version=version)) as (client, _):
        sport = client.getsockname()[1]
        entry = (
            f"tcp,orig=(src={source},dst={destination},sport={sport},dport=443),"
            f"reply=(src={destination},dst={source},sport=443,dport={sport}),"
            f"zone={zone},protoinfo=(state=ESTABLISHED)"
        )
        assert dump(cloud, zone).splitlines().count(entry) == 1
        assert entry in cloud.backend.appctl("dpctl/dump-conntrack")
    assert port(cloud.backend)["sessions_in_conntrack"] == 0


@pytest.mark.parametrize("what", ["tuple", "partial tuple", "zone", "everything", "openflow"])
def test_flush_conntrack_ends_sessions(cloud, zone, what):
    for sport in (4000, 4001):
        open_session(cloud, sport)
        assert admits_reply(cloud, sport)

    whole = (
        f"ct_nw_src={cloud.web.ip4},ct_nw_dst={cloud.client.ip4},ct_nw_proto=17,"
        "ct_tp_src=4000,ct_tp_dst=8080"
    )
    if what == "openflow":
        cloud.backend.ofctl("ct-flush-zone", "br-int", zone)
    else:
        arguments = {
            "tuple": [f"zone={zone}", whole],
            "partial tuple": [f"zone={zone}", "ct_nw_proto=17,ct_tp_src=4000"],
            "zone": [f"zone={zone}"],
            "everything": [],
        }
        cloud.backend.appctl("dpctl/flush-conntrack", *arguments[what])
    assert not admits_reply(cloud, 4000)
    assert admits_reply(cloud, 4001) == ("tuple" in what)


@pytest.mark.parametrize("label", [0, 7])
def test_a_zone_limit(cloud, zone, label):
    """Sessions with a label are in another table than the first one."""

    def limits():
        return cloud.backend.appctl("dpctl/ct-get-limits", f"zone={zone}")

    rule = "web from-lport 1003 'inport == @web && udp.dst == 8080'"
    configure(
        cloud.sandbox,
        f"""set Logical_Switch_Port web1 options:ct-zone-limit=3
        --label={label} acl-add {rule} allow-related""",
    )
    wait_until(lambda: "limit=3" in limits(), "the limit")
    cloud.backend.appctl("dpctl/flush-conntrack")
    assert_allowed(udp(cloud.client, cloud.web, 443, source_port=4999))
    for sport in (4100, 4101, 4102):
        open_session(cloud, sport)

    assert f"zone={zone},limit=3,count=3" in limits()
    assert [admits_reply(cloud, sport) for sport in (4100, 4101, 4102)] == [True, True, False]
    assert port(cloud.backend)["counters"]["refused_full"] > 0
    configure(
        cloud.sandbox, f"remove Logical_Switch_Port web1 options ct-zone-limit\nacl-del {rule}"
    )
    wait_until(lambda: "limit=3" not in limits(), "the limit to go")


def test_a_zone_timeout_policy(cloud, zone):
    def lifetime():
        open_session(cloud, 4300)
        entries = cloud.backend.appctl("dpctl/dump-conntrack", "-s", f"zone={zone}")
        return int(re.search(r"sport=4300.*timeout=(\d+)", entries)[1])

    assert lifetime() <= 60
    # Stock OVS 3.5 applies a new zone's policy only once it changes.
    policy = ["netdev", f"zone={zone}"]
    cloud.backend.vsctl("add-zone-tp", *policy, "udp_first=1")
    row = cloud.backend.vsctl("--bare", "--columns=_uuid", "list", "CT_Timeout_Policy").strip()
    cloud.backend.vsctl("set", "CT_Timeout_Policy", row, "timeouts={udp_first=900,udp_single=900}")
    wait_until(lambda: lifetime() > 600, "the policy to apply")
    cloud.backend.vsctl("del-zone-tp", *policy)
    wait_until(lambda: lifetime() <= 60, "the policy to go")


@pytest.mark.parametrize(("dport", "delivered"), [(443, True), (22, False)])
def test_ovn_trace_gives_the_verdict(cloud, dport, delivered):
    client, web = cloud.client, cloud.web
    packet = (
        f'inport == "client" && eth.src == {client.mac} && eth.dst == {web.mac} && ip.ttl == 64 '
        f"&& ip4.src == {client.ip4} && ip4.dst == {web.ip4} && tcp.dst == {dport}"
    )
    trace = cloud.sandbox.central.run("ovn-trace", "--ct=new", "--ct=new", "sw0", packet)
    assert "ls_out_acl_eval" in trace
    assert ('output to "web1"' in trace) == delivered


def test_ofproto_trace_and_ovn_detrace_name_the_acl_on_a_frontend(cloud):
    client, web, (frontend,) = cloud.client, cloud.web, cloud.members
    sent = cloud.backend.appctl(
        "ofproto/trace", "br-int", f"in_port={web.interface},dl_src={web.mac},dl_dst={client.mac},"
        f"tcp,nw_src={web.ip4},nw_dst={client.ip4},nw_ttl=64,tp_dst=8080",
    )  # fmt: skip
    assert re.search(r"Datapath actions: .*remote_fe\(track", sent)

    # A sender's query, as docs/compatibility.rst gives it.
    query = (
        f"in_port=ovn-far-0,tun_id={port(frontend)['id'] << 32:#x},pkt_mark=1,"
        f"tcp,nw_src={client.ip4},nw_dst={web.ip4},tp_dst=443"
    )
    trace = frontend.appctl("ofproto/trace", "br-int", query)
    assert "sending a pre-action to the backend" in trace
    central = cloud.sandbox.central
    explained = central.run(
        "ovn-detrace",
        f"--ovnsb=unix:{central.sb.socket}",
        f"--ovnnb=unix:{central.nb.socket}",
        stdin=trace,
    )
    assert re.search(r"ACL: to-lport.*outport == @web && tcp.dst == 443", explained)


def test_acl_logs_appear_on_the_frontend(cloud):
    configure(
        cloud.sandbox,
        "--log --name=ssh acl-add web to-lport 1003 'outport == @web && udp.dst == 22' drop",
    )
    inject(cloud.client, datagram(cloud.client, cloud.web, 4200, 22))
    log = cloud.members[0].controller.log
    wait_until(lambda: 'name="ssh", verdict=drop' in log.read_text(), "the log line")
    assert "acl_log" not in cloud.backend.controller.log.read_text()


def test_a_meter_limits_the_log(cloud):
    configure(
        cloud.sandbox,
        """meter-add slow drop 1 pktps 1
        --log --name=few --meter=slow acl-add web to-lport 1003 'udp.dst == 23' drop
        --log --name=last acl-add web to-lport 1003 'udp.dst == 24' drop""",
    )
    client, web, log = cloud.client, cloud.web, cloud.members[0].controller.log
    inject(client, *(datagram(client, web, 4200, dport) for dport in [23] * 60 + [24]))
    wait_until(lambda: 'name="last"' in log.read_text(), "the last log line")
    assert 0 < log.read_text().count('name="few"') < 30


@contextlib.contextmanager
def refusal(cloud, cause, cure, reason):
    """Make web1 refused for the block, and see that its connections and its ACLs hold."""
    client, web = cloud.client, cloud.web
    with (
        connection(tcp(client, web, 443)) as inbound,
        connection(tcp(web, client, 8080)) as outbound,
    ):

        def check():
            for ends in (inbound, outbound):
                transfer(*ends, 200_000)
                transfer(*reversed(ends), 200_000)
            assert_denied(tcp(client, web, 22), udp(client, web, 443))

        check()
        cloud.nbctl(*shlex.split(cause))
        check()
        wait_until(lambda: cloud.status()["state"] == "refused", "the refusal")
        assert reason in cloud.status()["reason"]
        check()
        yield

        configure(cloud.sandbox, cure)
        cloud.wait("offloaded")
        with through_frontends(cloud):
            check()


def test_a_load_balancer_brings_the_port_back_with_its_connections(cloud):
    client, web = cloud.client, cloud.web
    cause = f"lb-add lb 10.0.0.100:8080 {client.ip4}:8080 -- ls-lb-add sw0 lb"
    with refusal(cloud, cause, "lb-del lb", "load balancer"):
        web.ip(f"neigh replace 10.0.0.100 lladdr {client.mac} dev eth0")
        assert_allowed(tcp(web, client, 8080, address="10.0.0.100"))


def test_an_acl_on_conntrack_brings_the_port_back_with_its_connections(cloud):
    rule = "web to-lport 1004 'outport == @web && ct.trk && tcp.dst == 444'"
    with refusal(cloud, f"acl-add {rule} allow-related", f"acl-del {rule}", "uses ct.trk"):
        assert_allowed(tcp(cloud.client, cloud.web, 444))
