# SPDX-License-Identifier: Apache-2.0
"""Offload over the underlays, devices and mixed fleets that operators have."""

import re

import pytest

from networks import (
    PHYSNET,
    add_physical_host,
    configure,
    localnet_port,
    through_frontends,
    total,
)
from offload import EGRESS, INGRESS, POOL, Cloud, port, show
from spillway_sandbox import ChassisSpec, VmSpec, wait_until
from traffic import assert_allowed, assert_denied, bulk_transfer, icmp, tcp, udp


def exercise(cloud, peer, vm=None):
    """Send full-size packets both ways, on enough flows to use every frontend."""
    vm = vm or cloud.web
    with through_frontends(cloud, vm.name):
        for version in (4, 6) * 4:
            assert_allowed(udp(peer, vm, 443, version=version), full_size=True)
            assert_allowed(udp(vm, peer, 8080, version=version), full_size=True)
        assert_allowed(icmp(peer, vm), full_size=True)
        bulk_transfer(tcp(peer, vm, 443), 300_000)
        bulk_transfer(tcp(vm, peer, 8080, version=6), 300_000)
    assert_denied(tcp(peer, vm, 22), udp(peer, vm, 443))
    assert_denied(tcp(vm, peer, 22), udp(peer, vm, 443))


def helpers(cloud):
    return [cloud.backend, *cloud.members]


def test_ipv6_tunnel_endpoints(make_sandbox):
    cloud = Cloud(make_sandbox(), members=2, ipv6=True).secure().offload()
    exercise(cloud, cloud.client)
    assert total([cloud.far], "web1", "sent") > 0
    assert total([*helpers(cloud), cloud.far], "web1", "split", "dropped_too_big") == 0


@pytest.fixture(scope="module")
def cloud(make_shared_sandbox):
    return Cloud(make_shared_sandbox(), members=2).secure().offload()


def test_a_stock_chassis_exchanges_traffic_and_logs_nothing(cloud):
    (stock,) = cloud.sandbox.add_chassis(ChassisSpec("stock", stack="stock"))
    (old,) = cloud.sandbox.add_vms(VmSpec("old", "stock"))
    cloud.sandbox.resolve_neighbours()
    logs = {daemon.log: len(daemon.log.read_text()) for daemon in stock.daemons}

    cloud.nbctl("offload-pool-add-chassis", POOL, "stock")
    options = "--count-sessions --reply-to-sender"
    configure(cloud.sandbox, f"{options} acl-add sw0 to-lport 5 'tcp.dst == 8080' allow-related")
    cloud.fall_back()
    cloud.offload()
    exercise(cloud, old)
    assert "stock" not in cloud.status()["frontends"]

    # A busy machine makes any daemon complain of delays.
    for log, start in logs.items():
        complaints = re.findall(r".*\|(?:WARN|ERR)\|.*", log.read_text()[start:])
        assert not [line for line in complaints if not re.search(r"\|(timeval|ovs_rcu)", line)]
    cloud.nbctl("offload-pool-remove-chassis", POOL, "stock")


def set_external_id(chassis, key, value):
    chassis.vsctl("set", "Open_vSwitch", ".", f'external_ids:{key}="{value}"')


def tunnels(chassis):
    return chassis.db.select("Interface", "ofport", type="geneve")


def test_transport_zones(cloud):
    """`far` has no tunnel to hv3, which is therefore no frontend."""
    hv2, hv3 = cloud.members
    for chassis, zones in (cloud.backend, "a,b"), (hv2, "a,b"), (hv3, "a"), (cloud.far, "b"):
        set_external_id(chassis, "ovn-transport-zones", zones)
    wait_until(lambda: len(tunnels(cloud.far)) == 2, "far to have only its zone's tunnels")
    cloud.wait_for_frontends(lambda names: names == {"hv2"}, "hv2 to be the only frontend")
    cloud.wait("offloaded")
    cloud.sandbox.sync()

    before = total([cloud.far], "web1", "sent")
    exercise(cloud, cloud.client)
    assert total([cloud.far], "web1", "sent") > before


def test_several_encapsulation_addresses(make_sandbox):
    cloud = Cloud(make_sandbox(), members=2).secure()
    everyone = [*helpers(cloud), cloud.far]
    for chassis in everyone:
        second = f"172.16.1.{chassis.index}"
        chassis.ip(f"address add {second}/16 dev br-phy")
        set_external_id(chassis, "ovn-encap-ip", f"{chassis.address},{second}")
    for vm in (cloud.web, cloud.client):
        second = f"external_ids:encap-ip=172.16.1.{vm.chassis.index}"
        vm.chassis.vsctl("set", "Interface", vm.interface, second)
    for chassis in everyone:
        wait_until(lambda each=chassis: len(tunnels(each)) == 12, "a tunnel for each pair")
    cloud.sandbox.sync()

    exercise(cloud.offload(), cloud.client)
    assert total([cloud.far], "web1", "sent") > 0
    assert total(everyone, "web1", "dropped_forbidden") == 0


@pytest.fixture(scope="module")
def tso_cloud(make_shared_sandbox):
    cloud = Cloud(make_shared_sandbox(), members=2, tso=True, external_ids=PHYSNET)
    return cloud.secure().offload()


def assert_segmentation_is_offloaded(vm, flow):
    with vm.capture() as capture:
        bulk_transfer(flow, 300_000)
    assert max(len(frame.data) for frame in capture.frames if frame.outgoing) > 2 * vm.spec.mtu


@pytest.mark.parametrize("where", ["client", "neighbour"])
def test_checksum_offload_and_tso(tso_cloud, where):
    cloud, peer = tso_cloud, getattr(tso_cloud, where)
    exercise(cloud, peer)
    assert_segmentation_is_offloaded(cloud.web, tcp(cloud.web, peer, 8080))
    assert total(helpers(cloud), "web1", "split", "dropped_too_big") == 0


def test_tso_on_a_provider_network(tso_cloud):
    """The host has no offloads, so it checks each checksum."""
    cloud, sandbox = tso_cloud, tso_cloud.sandbox
    outside = add_physical_host(sandbox, "outside", cloud.far, ["10.9.0.9", "fd09::9"])
    addresses = ["10.9.0.11", "fd09::11"]
    (vm,) = sandbox.add_vms(
        VmSpec("public1", "hv1", "public", addresses=addresses, mtu=1500, offloads=True)
    )
    with sandbox.load() as northbound:
        northbound.security_group("publics", ["public1"], INGRESS, EGRESS)
    configure(sandbox, localnet_port("public"))
    cloud.offload(port="public1")

    exercise(cloud, outside, vm)
    assert_segmentation_is_offloaded(vm, tcp(vm, outside, 8080))
    assert total([cloud.backend], "public1", "split") > 0
    assert total(helpers(cloud), "public1", "dropped_too_big") == 0


def test_af_xdp(make_sandbox):
    cloud = Cloud(make_sandbox(), members=1).secure()

    # Stock says this in a container, and goes on within the limit that it has.
    cloud.sandbox.allow_log(r"netdev_afxdp\|ERR\|setrlimit\(RLIMIT_MEMLOCK\)")
    for chassis in (*helpers(cloud), cloud.far):
        chassis.vsctl("set", "Open_vSwitch", ".", "other_config:pmd-sleep-max=1000")
        chassis.vsctl("set", "Interface", "eth0", "type=afxdp")
        chassis.check_ports("eth0")
        assert "eth0" in chassis.appctl("dpif-netdev/pmd-rxq-show")
    exercise(cloud.offload(), cloud.client)
    assert total([cloud.far], "web1", "sent") > 0


def test_patched_chassis_work_under_a_stock_central(make_sandbox):
    sandbox = make_sandbox(stack="stock", tls=True)
    hv1, _ = sandbox.add_chassis(*(ChassisSpec(name, stack="patched") for name in ("hv1", "hv2")))
    web, client = sandbox.add_vms(VmSpec("web1", "hv1"), VmSpec("client", "hv2"))
    with sandbox.load() as northbound:
        northbound.security_group("web", ["web1"], INGRESS, EGRESS)
    sandbox.sync()

    bulk_transfer(tcp(client, web, 443), 100_000)
    assert_denied(tcp(client, web, 22), udp(client, web, 443))
    assert port(hv1) is None
    assert show(hv1)["sessions"] == 0
    assert "remote_fe" not in hv1.ofctl("dump-flows", "br-int")
