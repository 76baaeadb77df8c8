# SPDX-License-Identifier: Apache-2.0
"""A backend does not fetch the logical flows of an offloaded port's large group."""

import re

import pytest

from networks import configure, copies, datagram
from offload import EGRESS, INGRESS, Cloud, port
from spillway_bench.continuity import faults
from spillway_sandbox import find_prefix, wait_until
from traffic import assert_allowed, assert_denied, inject, settle, tcp, udp

MANY = [f"udp.dst == {number}" for number in range(2000, 2300)]


@pytest.fixture(scope="module")
def shared_cloud(make_shared_sandbox):
    cloud = Cloud(make_shared_sandbox(), members=1).secure([*INGRESS, *MANY], EGRESS)
    cloud.full = cells(cloud.backend)
    return cloud


@pytest.fixture
def cloud(shared_cloud):
    wait_for_rows(shared_cloud.offload(), False)
    return shared_cloud


def cells(chassis):
    usage = chassis.controller.appctl("memory/show")
    return int(re.search(r"idl-cells-OVN_Southbound:(\d+)", usage)[1])


def wait_for_rows(cloud, wanted):
    what = f"the backend to {'get' if wanted else 'drop'} the rows"
    wait_until(lambda: (cells(cloud.backend) > cloud.full / 2) == wanted, what)


def assert_filtered(cloud, vm):
    assert_allowed(udp(cloud.client, vm, 2299))
    assert_denied(tcp(cloud.client, vm, 22), udp(cloud.client, vm, 443))


def test_the_rows_come_back_for_a_fallback(cloud):
    assert_filtered(cloud, cloud.web)
    cloud.fall_back()
    wait_for_rows(cloud, True)
    assert_filtered(cloud, cloud.web)


def test_other_ports_get_new_flows_of_the_switch(cloud):
    rule = """sw0 to-lport 1500 'outport == "neighbour" && udp.dst == 9'"""
    configure(cloud.sandbox, f"acl-add {rule} drop")
    client, neighbour = cloud.client, cloud.neighbour
    assert_denied(udp(client, neighbour, 9), udp(client, neighbour, 443))
    configure(cloud.sandbox, f"acl-del {rule}")
    wait_for_rows(cloud, False)


def test_a_rule_of_the_group_that_reaches_beyond_it_stays(cloud):
    match = "(outport == @web && udp.dst == 8) || udp.dst == 9"
    configure(cloud.sandbox, f"acl-add web to-lport 1500 '{match}' drop")
    client, neighbour = cloud.client, cloud.neighbour
    assert_denied(udp(client, neighbour, 9), udp(client, neighbour, 443))
    configure(cloud.sandbox, f"acl-del web to-lport 1500 '{match}'")


def test_a_port_that_joins_the_group_is_never_without_rules(cloud):
    """Its old rules go in the same transaction, and the new ones are slow to come."""
    client, neighbour = cloud.client, cloud.neighbour
    configure(
        cloud.sandbox,
        """pg-add old neighbour
        acl-add old to-lport 1003 'outport == @old && udp.dst == 22' drop
        acl-add web to-lport 1003 'outport == @web && udp.dst == 22' drop""",
    )
    denied, southbound = (
        datagram(client, neighbour, 4000, 22),
        cloud.sandbox.central.daemon("ovsdb-sb"),
    )
    cloud.backend.controller.freeze()
    cloud.nbctl("--wait=sb", "pg-set-ports", "web", "web1", "neighbour", "--", "pg-del", "old")
    southbound.freeze()
    cloud.backend.controller.thaw()
    with neighbour.capture() as capture:
        for _ in range(5):
            cloud.backend.controller.appctl("version")
            inject(client, denied)
            settle(udp(client, neighbour, 443))
    southbound.thaw()
    assert not copies(capture, denied)

    wait_for_rows(cloud, True)
    cloud.sandbox.sync()
    assert_denied(udp(client, neighbour, 22), udp(client, neighbour, 443))
    configure(cloud.sandbox, "pg-set-ports web web1")


def test_without_the_rows_and_the_database_the_port_stays_closed(cloud):
    client, web, (frontend,) = cloud.client, cloud.web, cloud.members
    denied = datagram(client, web, 4000, 22)

    def link_is(state):
        inject(client, denied)
        return port(cloud.backend)["members"][frontend.name]["link"] == state

    with faults.killed(cloud.sandbox.central.daemon("ovsdb-sb")), web.capture() as capture:
        for _ in range(2):
            with faults.frozen(frontend.vswitchd):
                wait_until(lambda: link_is("down"), "the frontend to be missed")
                for _ in range(20):
                    cloud.backend.controller.appctl("version")
                    inject(client, denied)
            wait_until(lambda: link_is("ready"), "the frontend to be back")
            assert_filtered(cloud, web)
    assert not copies(capture, denied)
    cloud.sandbox.sync()


def test_the_backend_fetches_all_under_a_stock_northd(cloud):
    central = cloud.sandbox.central
    central.daemon("ovn-northd").stop()
    databases = [f"--ovnnb-db=unix:{central.nb.socket}", f"--ovnsb-db=unix:{central.sb.socket}"]
    stock = central.spawn(find_prefix("stock") / "bin/ovn-northd", *databases)
    try:
        wait_for_rows(cloud, True)
        assert_filtered(cloud, cloud.web)
    finally:
        stock.kill()
        stock.wait()
    central.daemon("ovn-northd").start()
