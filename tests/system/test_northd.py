# SPDX-License-Identifier: Apache-2.0
"""ovn-northd's offload node.  The tests play the chassis, with ovn-sbctl."""

import re
import shlex
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest

from spillway_sandbox import TIMEOUT, CommandError, find_prefix, wait_until
from spillway_sandbox.ovsdb import elements

FLOW = "tcp,10.0.0.1,80,10.0.0.2,4000"
TIMERS = ("ready", "stage", "retry", "down", "shun", "retire")
NEVER = 3_600_000


class Cloud:
    """Ports web and db of switch sw, bound to hv1.  No timer expires until a test says so."""

    def __init__(self, central):
        self.central = central
        self.northd = central.daemon("ovn-northd")

    def set_up(self):
        self.timers(**dict.fromkeys(TIMERS, NEVER))
        self.add_chassis("hv1")
        self.nb("ls-add sw")
        self.add_ports("web", "db")

    def clear(self):
        nb = "Offload_Policy Offload_Pool Chassis_Drain Logical_Switch Logical_Router Port_Group"
        nb += " Load_Balancer_Group Load_Balancer Chassis_Template_Var Address_Set"
        for database, tables in (self.central.nb, nb), (self.central.sb, "Chassis"):
            database.transact(*({"op": "delete", "table": t, "where": []} for t in tables.split()))
        self.nb("set NB_Global . ipsec=false options:install_ls_lb_from_router=false")
        wait_until(lambda: not self.leftovers(), "ovn-northd to clean up")

    def leftovers(self):
        nb, sb = self.central.nb, self.central.sb
        tables = (
            (nb, "Offload_Policy"),
            (nb, "Offload_Status"),
            (sb, "Offload"),
            (sb, "Offload_Ack"),
            (sb, "Offload_Epoch"),
        )
        return [table for database, table in tables if database.select(table)]

    def nb(self, line):
        return self.central.nbctl("--wait=sb", *shlex.split(line))

    def sb(self, line):
        return self.central.sbctl(*shlex.split(line))

    def sync(self):
        self.nb("sync")

    def timers(self, **values):
        options = " ".join(f"options:spillway-{name}-ms={ms}" for name, ms in values.items())
        self.nb(f"set NB_Global . {options}")

    def add_chassis(self, *names, rack=None, encap="geneve"):
        config = "other_config:spillway-offload=1"
        config += f" other_config:spillway-rack={rack}" if rack else ""
        self.sb(
            " -- ".join(
                f"chassis-add {name} {encap} 192.0.2.{name[2:]} -- set Chassis {name} {config}"
                for name in names
            )
        )

    def add_pool(self, size):
        """Makes "pool" of new chassis hv2, hv3 and so on."""
        names = [f"hv{2 + i}" for i in range(size)]
        self.add_chassis(*names)
        self.nb(f"offload-pool-add pool {' '.join(names)}")

    def add_ports(self, *ports):
        self.nb(" -- ".join(f"lsp-add sw {port}" for port in ports))
        self.sb(" -- ".join(f"lsp-bind {port} hv1" for port in ports))
        self.sync()

    def row(self, port="web"):
        """Returns the port's southbound row, or None."""
        columns = ("stage", "seq_num", "backend", "tunnel_key", "seed", "direct", "datapath")
        columns += ("stateless", "reads_metadata", "terms")
        sets = ("frontends", "retired")
        for row in self.central.sb.select("Offload", *columns, *sets, "pins", logical_port=port):
            row |= {name: set(elements(row[name])) for name in sets}
            row |= {name: dict(row[name][1]) for name in ("pins", "terms")}
            return SimpleNamespace(**row)
        return None

    def status(self, port="web"):
        lines = self.central.nbctl("lsp-get-offload", port).splitlines()
        return dict(line.split(": ", 1) for line in lines)

    def expect(self, port="web", **columns):
        """Waits until the port's southbound row has these values, and returns it."""

        def matching():
            row = self.row(port)
            return row if row and vars(row).items() >= columns.items() else None

        return wait_until(matching, f"{port} to have {columns}")

    def expect_status(self, state, reason="", port="web"):
        def matches():
            status = self.status(port)
            return status["state"] == state and re.search(reason, status.get("reason", ""))

        wait_until(matches, f"{port} to be {state} ({reason})")

    def ack(self, port="web", *, ready=None, down=(), chassis=None, seq_num=None):
        """Acknowledges the row as it is.  By default all that are not down are ready."""
        row = self.row(port)
        if ready is None:
            ready = (row.frontends | set(row.pins.values())) - set(down)
        keys = {"chassis_name": chassis or row.backend, "tunnel_key": row.tunnel_key}
        values = f"seq_num={seq_num or row.seq_num} ready=[{','.join(ready)}]"
        values += f" down=[{','.join(down)}]"
        if existing := self.central.sb.select("Offload_Ack", **keys):
            self.sb(f"set Offload_Ack {existing[0]['_uuid'][1]} {values}")
        else:
            self.sb(f"create Offload_Ack {values} {' '.join(f'{k}={v}' for k, v in keys.items())}")
        self.sync()

    def activate(self, port="web"):
        for stage in "preparing", "dual-running", "offloaded":
            self.expect(port, stage=stage)
            self.ack(port)
        self.nb(f"lsp-wait-offload {port} offloaded")
        return self.row(port)

    def offload(self, port="web", settings=""):
        self.nb(f"lsp-set-offload {port} pool {settings}")
        return self.activate(port)

    def waiter(self, line):
        """Starts ovn-nbctl, and checks that it still waits once ovn-northd has answered it."""
        mark = ["--", "set", "NB_Global", ".", "external_ids:waiter=started"]
        self.nb("remove NB_Global . external_ids waiter")
        waiter = self.central.spawn("ovn-nbctl", *shlex.split(line), *mark)
        self.central.nbctl("wait-until", *mark[2:])
        self.sync()
        with pytest.raises(subprocess.TimeoutExpired):
            waiter.wait(0.1)
        return waiter


@pytest.fixture(scope="module")
def central(make_shared_sandbox):
    return make_shared_sandbox(stack="patched").central


@pytest.fixture
def cloud(central):
    cloud = Cloud(central)
    cloud.set_up()
    yield cloud
    cloud.clear()


# Stages.


def test_each_stage_follows_its_ack(cloud):
    cloud.add_pool(5)
    cloud.nb("lsp-set-offload web pool")
    members = {"hv2", "hv3", "hv4", "hv5"}
    row = cloud.expect(stage="preparing", backend="hv1", frontends=members, direct=True, seq_num=1)
    [binding] = cloud.central.sb.select("Port_Binding", "datapath", logical_port="web")
    assert row.datapath == binding["datapath"]
    cloud.expect_status("preparing")

    cloud.ack()
    cloud.expect(stage="dual-running", seq_num=2)
    cloud.ack()
    cloud.expect(stage="offloaded", seq_num=3)
    waiter = cloud.waiter("lsp-wait-offload web offloaded")
    assert cloud.status()["state"] == "dual-running"
    cloud.ack()
    assert waiter.wait(TIMEOUT) == 0
    assert cloud.status() == {
        "pool": "pool",
        "mode": "always",
        "max-frontends": "4",
        "state": "offloaded",
        "backend": "hv1",
        "frontends": "hv2 hv3 hv4 hv5",
    }

    # However long the backend takes, it may need its frontends until it acknowledges.
    cloud.timers(stage=0, retire=0)
    waiter = cloud.waiter("lsp-del-offload web -- lsp-wait-offload web local")
    cloud.expect(stage="falling-back", seq_num=4, frontends=set(), retired=members)
    cloud.expect_status("falling-back", "waiting for backend hv1")
    cloud.timers(retire=NEVER)
    cloud.ack()
    assert waiter.wait(TIMEOUT) == 0
    cloud.expect(stage="local", seq_num=5, retired=members)

    cloud.timers(retire=300)
    wait_until(lambda: not cloud.leftovers(), "the row to go")


def test_only_the_backends_current_ack_counts(cloud):
    cloud.add_pool(2)
    cloud.nb("lsp-set-offload web pool")
    cloud.ack(chassis="hv2")
    cloud.ack(seq_num=7)
    assert cloud.row().stage == "preparing"

    cloud.sb(
        "create Offload_Ack chassis_name=hv9 tunnel_key=" + str(cloud.row().tunnel_key % 9 + 1)
    )
    select = cloud.central.sb.select
    wait_until(lambda: not select("Offload_Ack", chassis_name="hv9"), "the stray ack to go")


def test_preparing_goes_on_without_a_slow_frontend(cloud):
    cloud.add_pool(2)
    cloud.nb("lsp-set-offload web pool")
    cloud.ack(ready=["hv2"])
    assert cloud.row().stage == "preparing"
    cloud.timers(ready=500)
    cloud.expect(stage="dual-running", frontends={"hv2", "hv3"})


def test_an_attempt_that_no_frontend_answers_is_retried_on_others(cloud):
    cloud.add_pool(4)
    cloud.timers(ready=0)
    cloud.nb("lsp-set-offload web pool frontends=2")
    cloud.ack(ready=[])
    first = cloud.expect(stage="preparing", frontends={"hv2", "hv3"})

    cloud.timers(stage=0)
    cloud.expect_status("local", "no frontend answered backend hv1; will try again")

    cloud.timers(stage=NEVER, retry=200)
    row = cloud.expect(stage="preparing", frontends={"hv4", "hv5"})
    assert row.seq_num > first.seq_num


def test_a_silent_backend_times_out_into_a_fallback(cloud):
    cloud.add_pool(1)
    cloud.nb("lsp-set-offload web pool")
    cloud.ack()
    cloud.expect(stage="dual-running")
    cloud.timers(stage=0)
    cloud.expect(stage="falling-back", retired={"hv2"})
    cloud.ack()
    cloud.expect_status("local", "backend hv1 did not acknowledge dual-running")

    # A change to the pool ends the pause.
    cloud.timers(stage=NEVER)
    cloud.add_chassis("hv3")
    cloud.nb("offload-pool-add-chassis pool hv3")
    cloud.activate()


def test_a_new_offload_reuses_a_lingering_row(cloud):
    cloud.add_pool(2)
    old = cloud.offload()
    cloud.nb("lsp-del-offload web")
    cloud.nb("lsp-set-offload web pool frontends=1")
    assert cloud.row().stage == "falling-back"
    cloud.ack()
    cloud.expect(stage="preparing", tunnel_key=old.tunnel_key, frontends={"hv2"}, retired={"hv3"})

    cloud.nb("lsp-del-offload web -- lsp-wait-offload web local")
    assert cloud.row().stage == "local"
    assert cloud.offload().tunnel_key == old.tunnel_key


def test_live_migration(cloud):
    cloud.add_pool(4)
    before = cloud.offload(settings="frontends=2")
    cloud.nb("lsp-set-options web requested-chassis=hv1,hv2,hv4")
    cloud.sb("--id=@c get Chassis hv2 -- set Port_Binding web additional_chassis=@c")
    cloud.sb("lsp-unbind web")
    cloud.sync()
    assert cloud.row() == before

    cloud.sb("lsp-bind web hv2 -- clear Port_Binding web additional_chassis")
    row = cloud.expect(backend="hv2", stage="preparing", frontends={"hv3", "hv5"}, retired={"hv2"})
    assert (row.tunnel_key, row.seq_num) == (before.tunnel_key, before.seq_num + 1)
    cloud.activate()


def test_an_unbound_port_needs_no_ack_to_fall_back(cloud):
    cloud.add_pool(1)
    cloud.offload()
    cloud.sb("lsp-unbind web")
    cloud.expect(stage="local", retired={"hv2"})
    cloud.expect_status("local", "not bound")
    cloud.sb("lsp-bind web hv1")
    cloud.activate()


@pytest.mark.parametrize("deletion", ["lsp-del web -- lsp-del db", "ls-del sw"])
def test_deleted_ports_leave_nothing_behind(cloud, deletion):
    cloud.add_pool(1)
    assert cloud.offload("web").tunnel_key != cloud.offload("db").tunnel_key
    cloud.nb(deletion)
    wait_until(lambda: not cloud.leftovers(), "the rows to go")


def test_a_restart_resumes_every_stage(cloud):
    cloud.add_pool(3)
    cloud.nb("lsp-set-offload web pool frontends=2")
    for stage in "preparing", "dual-running", "offloaded", "falling-back":
        if stage == "falling-back":
            cloud.expect_status("offloaded")
            cloud.northd.kill()
            cloud.central.nbctl("lsp-del-offload", "web")
            cloud.northd.start()
        before = cloud.expect(stage=stage)
        cloud.northd.restart()
        cloud.sync()
        assert cloud.row() == before
        cloud.ack()
    cloud.nb("lsp-wait-offload web local")


def test_an_ack_is_not_lost_when_a_database_restarts(cloud):
    cloud.add_pool(2)
    cloud.nb("lsp-set-offload web pool")
    for server, stage in ("ovsdb-sb", "dual-running"), ("ovsdb-nb", "offloaded"):
        # ovn-northd wakes to an ack, and to a server that is no longer there.
        cloud.northd.freeze()
        row = cloud.row()
        cloud.sb(
            "--all destroy Offload_Ack -- create Offload_Ack chassis_name=hv1 ready=hv2,hv3"
            f" tunnel_key={row.tunnel_key} seq_num={row.seq_num}"
        )
        cloud.central.daemon(server).kill()
        cloud.northd.thaw()
        cloud.central.daemon(server).start()
        cloud.expect(stage=stage, seq_num=row.seq_num + 1, tunnel_key=row.tunnel_key)
    cloud.ack()
    cloud.nb("lsp-wait-offload web offloaded")


# Placement.


def test_frontends_are_near_but_span_two_racks(cloud):
    cloud.sb("set Chassis hv1 other_config:spillway-rack=near")
    cloud.add_chassis("hv2", "hv3", rack="far")
    cloud.add_chassis("hv4", "hv5", "hv6", rack="near")
    cloud.nb("offload-pool-add pool hv1 hv2 hv3 hv4 hv5 hv6")
    cloud.nb("lsp-set-offload web pool frontends=3")
    cloud.expect(frontends={"hv2", "hv4", "hv5"})
    cloud.nb("lsp-set-offload db pool frontends=1")
    cloud.expect("db", frontends={"hv6"})


def test_ports_spread_over_the_pool_even_after_a_restart(cloud):
    cloud.add_pool(6)
    ports = [f"vm{i}" for i in range(12)]
    cloud.add_ports(*ports)
    cloud.nb(" -- ".join(f"lsp-set-offload {port} pool frontends=2" for port in ports[:4]))
    cloud.northd.stop()
    for port in ports[4:]:
        cloud.central.nbctl("lsp-set-offload", port, "pool", "frontends=2")
    cloud.northd.start()
    load = Counter(name for port in ports for name in cloud.expect(port).frontends)
    assert list(load.values()) == [4] * 6


def test_scaling_keeps_the_frontends_that_it_can(cloud):
    cloud.add_pool(8)
    one = cloud.offload(settings="frontends=1")
    waiter = cloud.waiter("lsp-set-offload web pool frontends=8 -- lsp-wait-offload web offloaded")
    eight = cloud.expect(seq_num=one.seq_num, retired=set())
    assert len(eight.frontends) == 8
    cloud.ack()
    assert waiter.wait(TIMEOUT) == 0

    cloud.nb("lsp-set-offload web pool frontends=1 -- lsp-wait-offload web offloaded")
    cloud.expect(seq_num=one.seq_num, frontends={"hv2"}, retired=eight.frontends - {"hv2"})
    cloud.timers(retire=200)
    cloud.ack()
    cloud.expect(retired=set())


@pytest.mark.parametrize(
    ("database", "removal"),
    [
        ("nb", "chassis-drain hv2"),
        ("nb", "offload-pool-remove-chassis pool hv2"),
        ("sb", "set Chassis hv2 other_config:spillway-helper=false"),
    ],
)
def test_a_frontend_leaves_once_its_replacement_is_ready(cloud, database, removal):
    cloud.add_pool(2)
    cloud.offload(settings="frontends=1")
    getattr(cloud, database)(removal)
    cloud.expect(frontends={"hv2", "hv3"})
    waiter = cloud.waiter("lsp-wait-offload web offloaded")
    cloud.ack()
    assert waiter.wait(TIMEOUT) == 0
    row = cloud.row()
    assert (row.stage, row.frontends, row.retired) == ("offloaded", {"hv3"}, {"hv2"})


def test_a_frontend_does_not_wait_forever_for_its_replacement(cloud):
    cloud.add_pool(3)
    cloud.offload(settings="frontends=2")
    cloud.timers(ready=200)
    cloud.nb("chassis-drain hv2")
    cloud.expect(frontends={"hv3", "hv4"}, retired={"hv2"})


def test_a_frontend_that_cannot_serve_leaves_at_once(cloud):
    cloud.add_pool(4)
    cloud.offload(settings="frontends=2")
    cloud.sb("chassis-del hv2 -- remove Chassis hv3 other_config spillway-offload")
    cloud.expect(frontends={"hv4", "hv5"}, retired={"hv2", "hv3"})


def test_a_full_set_of_frontends_changes_pools_within_the_limits(cloud):
    cloud.add_pool(16)
    old = cloud.offload(settings="frontends=16").frontends
    new = {f"hv{i}" for i in range(20, 40)}
    cloud.add_chassis(*new)
    cloud.nb(f"offload-pool-add new {' '.join(new)} -- lsp-set-offload web new frontends=16")
    assert len(cloud.row().frontends & old) == 1
    cloud.ack()
    wait_until(lambda: len(cloud.row().frontends & new) == 16, "the last new frontend")
    assert cloud.row().retired == old

    cloud.nb(f"lsp-pin-offload web {FLOW}")
    row = cloud.row()
    assert (len(row.frontends), len(row.pins), len(row.retired)) == (16, 1, 15)


def test_a_dead_frontend_is_replaced_and_shunned(cloud):
    cloud.add_pool(4)
    before = cloud.offload(settings="frontends=2")
    cloud.ack(down=["hv2"])
    cloud.expect_status("offloaded", "^down: hv2$")
    assert cloud.row() == before

    cloud.timers(down=200)
    cloud.expect(frontends={"hv3", "hv4"}, retired={"hv2"})
    cloud.ack()
    cloud.nb("lsp-set-offload web pool frontends=3")
    cloud.expect(frontends={"hv3", "hv4", "hv5"})
    cloud.nb("lsp-set-offload web pool frontends=4")
    cloud.expect(frontends={"hv2", "hv3", "hv4", "hv5"}, retired=set())


def test_a_dead_frontend_stays_if_there_is_no_spare(cloud):
    cloud.add_pool(2)
    before = cloud.offload()
    cloud.timers(down=0)
    cloud.ack(down=["hv2"])
    cloud.expect_status("offloaded", "down: hv2")
    assert cloud.row() == before


def test_none_is_removed_when_most_are_down(cloud):
    cloud.add_pool(5)
    cloud.offload(settings="frontends=3")
    everyone = {"hv2", "hv3", "hv4", "hv5", "hv6"}
    cloud.timers(down=0)
    cloud.ack(down=["hv2", "hv3"])
    cloud.expect(frontends=everyone)
    cloud.ack(down=["hv2", "hv3"])
    cloud.expect_status("offloaded", "most frontends are down at once, so none is removed")
    assert cloud.row().frontends == everyone

    cloud.ack(down=everyone)
    cloud.expect_status("local", "the backend uses the stock path until a frontend answers")
    cloud.expect(stage="offloaded", frontends=everyone)

    cloud.ack()
    cloud.expect_status("offloaded", "^$")
    assert len(cloud.row().frontends) == 3


def test_pins_and_seed(cloud):
    other = "udp,fd00::1,1,fd00::2,2"
    third = "udp,fd00::1,1,fd00::2,3"
    cloud.add_pool(3)
    before = cloud.offload(settings="frontends=2")
    cloud.nb(f"lsp-pin-offload web {FLOW}")
    cloud.expect(frontends={"hv2", "hv3"}, pins={FLOW: "hv4"})
    cloud.nb(f"lsp-pin-offload web {other}")
    cloud.expect(frontends={"hv2"}, pins={FLOW: "hv4", other: "hv3"}, retired=set())
    cloud.nb(f"lsp-pin-offload web {third} -- add Offload_Policy web pins nonsense")
    cloud.expect_status("offloaded", f"ignoring pin nonsense.*no member is free for pin {third}")
    assert f"{FLOW}=hv4" in cloud.status()["pins"]

    cloud.nb("lsp-unpin-offload web -- lsp-reseed-offload web")
    row = cloud.expect(frontends={"hv2", "hv3"}, pins={}, retired={"hv4"}, seq_num=before.seq_num)
    assert row.seed != before.seed


def test_a_pool_with_no_usable_member_says_why(cloud):
    cloud.nb("offload-pool-add pool -- lsp-set-offload web pool")
    cloud.expect_status("local", "pool pool is empty")

    cloud.add_chassis("hv3", "hv4", "hv5", "hv6")
    cloud.add_chassis("hv7", encap="vxlan")
    cloud.sb(
        "set Chassis hv3 other_config:spillway-offload=2 -- set Chassis hv4 transport_zones=east"
        " -- set Chassis hv5 other_config:spillway-helper=false"
    )
    cloud.nb("chassis-drain hv6 -- offload-pool-add-chassis pool hv1 hv2 hv3 hv4 hv5 hv6 hv7")
    cloud.expect_status(
        "local",
        "^pool pool has no usable member: hv1 is the backend, hv2 is not registered,"
        " hv3 cannot offload, hv4 has other transport zones than the backend,"
        " hv5 has left its helper roles, hv6 is drained, hv7 has no Geneve encapsulation$",
    )
    assert not cloud.row()

    for backend, member in [("east,west", "east"), ("east", "east,west")]:
        cloud.sb(
            f"set Chassis hv1 transport_zones={backend} -- set Chassis hv4 transport_zones={member}"
        )
        cloud.expect_status("local", "hv4 has other transport zones")
    cloud.sb("set Chassis hv1 transport_zones=west,east other_config:is-interconn=true")
    cloud.expect_status("local", "hv4 differs from the backend in ovn-is-interconn")
    cloud.sb("set Chassis hv4 other_config:is-interconn=true")
    cloud.expect(frontends={"hv4"})
    cloud.nb("lsp-set-offload web pool mode=auto")
    cloud.expect_status("local", "waits for a scheduler")


def test_nat_for_a_port_makes_it_indirect(cloud):
    cloud.add_pool(1)
    cloud.nb("lsp-set-offload web pool -- lsp-set-offload db pool -- lr-add router")
    cloud.nb("lr-nat-add router dnat_and_snat 198.51.100.1 10.0.0.1 web 02:00:00:00:00:01")
    assert (cloud.row("web").direct, cloud.row("db").direct) == (False, True)

    [nat] = cloud.central.nb.select("NAT")
    cloud.nb(
        "lsp-add sw vip -- lsp-set-type vip virtual -- lsp-set-options vip virtual-parents=a,db"
    )
    cloud.nb(f"set NAT {nat['_uuid'][1]} logical_port=vip")
    assert (cloud.row("web").direct, cloud.row("db").direct) == (True, False)
    cloud.nb("lr-nat-del router")
    assert cloud.row("db").direct


def test_a_port_is_stateless_if_its_outbound_packets_may_skip_conntrack(cloud):
    cloud.add_pool(1)
    cloud.nb("lsp-set-offload web pool -- lsp-set-offload db pool -- pg-add pg web")
    for change, stateless in [
        ("acl-add sw to-lport 1 ip allow-stateless", (True, True)),
        ("acl-add pg to-lport 2 ip allow-related", (False, False)),
        ("acl-add pg from-lport 3 'inport == @pg && udp' allow-stateless", (True, False)),
        ("acl-add sw from-lport 4 tcp allow-stateless", (True, True)),
    ]:
        cloud.nb(change)
        assert (cloud.row("web").stateless, cloud.row("db").stateless) == stateless, change


# Refusals.

LB = "lb-add lb 10.0.0.9:80 10.0.0.1:80"
ROUTER = (
    "lr-add router -- lrp-add router lrp 02:00:00:00:00:01 10.0.0.254/24 -- lsp-add sw up"
    " -- lsp-set-type up router -- lsp-set-options up router-port=lrp"
)
GROUP = "create Load_Balancer_Group name=group"


def test_a_backend_that_does_not_drop_the_acls_is_named(cloud):
    cloud.add_pool(1)
    cloud.nb("lsp-set-offload web pool")
    for stage in "preparing", "dual-running":
        cloud.expect(stage=stage)
        cloud.ack()
    cloud.timers(stage=0)
    cloud.expect_status("dual-running", "waiting for backend hv1 to drop the ACLs")


def test_a_refusal_that_comes_later_makes_the_port_fall_back(cloud):
    cloud.add_pool(1)
    cloud.offload()
    cloud.nb("acl-add sw to-lport 1 ct.est allow-related")
    cloud.expect_status("falling-back", "uses ct.est")
    cloud.ack()
    with pytest.raises(CommandError, match=r"web: offload refused: ACL \S+ uses ct.est"):
        cloud.nb("lsp-wait-offload web offloaded")

    waiter = cloud.waiter("acl-del sw -- lsp-wait-offload web offloaded")
    cloud.activate()
    assert waiter.wait(TIMEOUT) == 0


def test_refusals_come_and_go_with_their_causes(cloud):
    cloud.add_pool(1)
    cloud.nb(f"lsp-set-offload web pool -- {LB} -- {ROUTER}")
    cloud.nb(f"--id=@g {GROUP} -- set Logical_Switch sw load_balancer_group=@g")
    cloud.nb("set NB_Global . options:install_ls_lb_from_router=true")
    [encap] = cloud.central.sb.select("Encap", chassis_name="hv1")
    encap = f"set Encap {encap['_uuid'][1]}"
    capability = "set Chassis hv1 other_config:spillway-offload"
    group = "--id=@l get Load_Balancer lb -- {} Load_Balancer_Group group load_balancer @l"
    nb, sb = cloud.nb, cloud.sb
    for run, cause, cure, reason in [
        (sb, f"{capability}=0", f"{capability}=1", "backend hv1 cannot offload"),
        (sb, f"{encap} type=vxlan", f"{encap} type=geneve", "backend hv1 has no Geneve"),
        (nb, "set NB_Global . ipsec=true", "set NB_Global . ipsec=false", "IPsec is on"),
        (nb, "ls-lb-add sw lb", "ls-lb-del sw", r"switch sw has load balancer \S+ \(lb\)"),
        (nb, group.format("add"), group.format("remove"), "switch sw has load balancer"),
        (nb, "lr-lb-add router lb", "lr-lb-del router", r"\(lb\) from router router"),
    ]:
        cloud.expect_status("preparing")
        run(cause)
        cloud.expect_status("refused", reason)
        run(cure)

    cloud.nb("set NB_Global . options:install_ls_lb_from_router=false -- lr-lb-add router lb")
    cloud.expect_status("preparing")
    cloud.nb("lsp-set-offload up pool")
    cloud.expect_status("refused", "port up has type router", port="up")


def refused(cloud):
    """Returns the refused ports and their reasons, as of now."""
    cloud.central.nbctl("lsp-wait-offload", "idle", "local")
    rows = cloud.central.nb.select("Offload_Status", "logical_port", "reason", state="refused")
    return {row["logical_port"]: row["reason"] for row in rows}


@pytest.fixture
def acl(cloud):
    """The UUID of an ACL of port group pg, which holds web.  Both web and db have policies."""
    cloud.add_pool(1)
    cloud.nb("lsp-add sw idle -- pg-add pg web -- pg-add empty")
    cloud.nb("acl-add pg to-lport 1 ip allow-related")
    cloud.nb("lsp-set-offload web pool -- lsp-set-offload db pool")
    return cloud.central.nb.select("ACL")[0]["_uuid"][1]


def test_acl_matches(cloud, acl):
    both = {"web", "db"}
    for direction, match, ports, reason in [
        ("to", "ip && ct.est", both, "uses ct.est"),
        ("to", "ct_mark.blocked == 0", both, "uses ct_mark.blocked"),
        ("to", 'inport == "ct.est" && ip4.src == $reg0 /* pkt.mark */', set(), ""),
        ("to", 'outport == "db" && ct.est', {"db"}, "uses ct.est"),
        ("to", "outport == @pg && (ct.est || ip)", {"web"}, "uses ct.est"),
        ("to", "outport == @empty && ct.est", set(), ""),
        ("to", "outport != @pg && ct.est", both, "uses ct.est"),
        ("to", "outport == @pg || ct.est", both, "uses ct.est"),
        ("to", "outport == @pg && ip) || (ct.est", both, "uses ct.est"),
        ("to", 'inport == "db" && ct.est', both, "uses ct.est"),
        ("from", 'inport == "db" && ct.est', {"db"}, "uses ct.est"),
        ("from", 'outport == "db" && ct.est', both, "uses ct.est"),
        ("from", "inport == @pg && ip", set(), ""),
        ("to", 'inport == "db" && outport == @pg', set(), ""),
    ]:
        set_match(cloud, match, direction)
        reasons = refused(cloud)
        assert set(reasons) == ports, match
        assert all(f"ACL {acl} {reason}" in text for text in reasons.values()), match


def set_match(cloud, match, direction="to"):
    row = {"direction": f"{direction}-lport", "match": match}
    cloud.central.nb.transact({"op": "update", "table": "ACL", "where": [], "row": row})
    cloud.sync()


def test_a_backend_keeps_acls_that_read_metadata(cloud, acl):
    for term in ("reg0[1] == 1", "xreg1 == 1", "xxreg0 == 1", "flags.loopback", "pkt.mark == 1"):
        for match, expected in (f"outport == @pg && {term}", [True, False]), ("ip", [False] * 2):
            set_match(cloud, match)
            assert [cloud.row(port).reads_metadata for port in ("web", "db")] == expected, match


def test_terms_follow_the_backend(cloud, acl):
    cloud.add_chassis("hv9")
    cloud.nb("pg-set-ports pg web db idle")
    set_match(cloud, 'inport == @pg && !is_chassis_resident("db") && ip4.src == ^node')
    terms = {"@pg": '["db","web"]', "?db": "true", "^node": "^node"}
    cloud.expect(terms=terms)

    cloud.nb("create Chassis_Template_Var chassis=hv1 variables:node=10.0.0.7")
    cloud.sb("lsp-unbind db -- lsp-bind db hv9")
    cloud.expect(terms={"@pg": '["web"]', "?db": "false", "^node": "10.0.0.7"})
    cloud.expect("db", terms={"@pg": '["db"]', "?db": "true", "^node": "^node"})

    set_match(cloud, "inport == @pg && ip", "from")
    cloud.expect(terms={})


def test_a_refusal_leaves_frontends_their_terms(cloud, acl):
    set_match(cloud, "ip4.src == ^node")
    cloud.activate()
    cloud.nb(f"{LB} -- ls-lb-add sw lb")
    assert cloud.expect(stage="falling-back").terms == {"^node": "^node"}


def test_a_templates_value_is_judged_too(cloud, acl):
    set_match(cloud, "outport == @pg && ^rest")
    cloud.nb("create Chassis_Template_Var chassis=hv1 variables:rest=flags.loopback")
    cloud.expect(reads_metadata=True)
    cloud.nb("set Chassis_Template_Var hv1 variables:rest=ct.est")
    assert list(refused(cloud)) == ["web"]


def test_qos_rules_are_judged_like_acls(cloud, acl):
    cloud.nb("""qos-add sw from-lport 1 'is_chassis_resident("db")' dscp=1""")
    cloud.expect(direct=False, terms={"?db": "true"})
    cloud.nb("""qos-add sw to-lport 2 'outport == "db" && ct.new' rate=100""")
    assert re.match(r"QoS \S+ uses ct.new", refused(cloud)["db"])


def test_the_epoch_rises_with_the_rules(cloud, acl):
    def epoch():
        return cloud.central.sb.select("Offload_Epoch", "epoch")[0]["epoch"]

    # The first rise may be for earlier changes.
    for name in ("first", "second"):
        before = epoch()
        cloud.nb(f"create Address_Set name={name}")
        wait_until(lambda old=before: epoch() > old, "the epoch to rise")


def test_labels_samples_and_provider_networks_are_not_refused(cloud, acl):
    cloud.nb(
        f"--id=@s create Sample metadata=1 -- set ACL {acl} sample_new=@s sample_est=@s label=7"
        " options:persist-established=true"
    )
    for kind in ("localnet", "l2gateway", "vtep"):
        cloud.nb(f"lsp-add sw {kind} -- lsp-set-type {kind} {kind}")
    assert not refused(cloud)


def test_a_refusal_follows_group_membership(cloud, acl):
    cloud.nb(f"set ACL {acl} match='\"outport == @pg && ct.est\"'")
    assert list(refused(cloud)) == ["web"]
    cloud.nb("pg-set-ports pg db")
    assert list(refused(cloud)) == ["db"]
    cloud.nb("clear Port_Group pg ports")
    assert not refused(cloud)


# The engine, and the databases.


def test_a_change_plans_only_the_ports_that_it_concerns(cloud):
    cloud.add_pool(2)
    cloud.nb("pg-add pg web db -- acl-add pg to-lport 1 'outport == @pg && ip' allow-related")
    cloud.offload("db")
    cloud.northd.appctl("vlog/set", "offload:file:dbg")

    def planned(action):
        cloud.sync()
        start = cloud.northd.log.stat().st_size
        action()
        cloud.sync()
        return set(re.findall(r"\|(\w+): planning", cloud.northd.log.read_text()[start:]))

    def recomputes(node):
        return int(cloud.northd.appctl("inc-engine/show-stats", node, "recompute"))

    cloud.sync()
    cloud.northd.appctl("inc-engine/clear-stats")
    assert planned(cloud.offload) == {"web"}
    assert planned(lambda: cloud.ack(down=["hv2"])) == {"web"}
    assert planned(lambda: cloud.nb("lsp-del-offload web")) == {"web"}
    assert planned(lambda: cloud.nb("chassis-drain hv9")) == {"web", "db"}
    assert [recomputes(node) for node in ("northd", "lflow")] == [0, 0]

    assert not planned(lambda: cloud.add_ports("new"))
    assert not planned(lambda: cloud.nb("pg-set-ports pg web db new"))
    assert not planned(lambda: cloud.nb("acl-add pg to-lport 2 tcp drop -- ls-add other"))
    assert not planned(
        lambda: cloud.nb("acl-add sw to-lport 3 'outport == \"new\" && ct.new' drop")
    )
    assert recomputes("offload") == 0
    cloud.northd.appctl("vlog/set", "offload:file:info")


def test_rbac_lets_a_chassis_write_only_its_own_acks(make_sandbox):
    central = make_sandbox(stack="patched", tls=True).central
    cloud = Cloud(central)
    cloud.set_up()
    cloud.add_pool(1)
    cloud.nb("lsp-set-offload web pool")
    key = cloud.row().tunnel_key

    def as_chassis(name, line):
        host = SimpleNamespace(name=name, directory=central.directory / name)
        host.directory.mkdir(exist_ok=True)
        central.certify(host)
        return central.sbctl(f"--db={central.remote}", *central.tls_options(host), *line.split())

    create = f"create Offload_Ack chassis_name=hv1 tunnel_key={key} seq_num=1"
    with pytest.raises(CommandError, match="permission error"):
        as_chassis("hv2", create)
    ack = as_chassis("hv1", create).strip()
    for name, line in [
        ("hv2", f"set Offload_Ack {ack} ready=hv2"),
        ("hv2", f"destroy Offload_Ack {ack}"),
        ("hv1", f"set Offload_Ack {ack} chassis_name=hv2"),
        ("hv1", "--all destroy Offload"),
        ("hv1", f"set Offload {cloud.row()._uuid[1]} stage=offloaded"),
    ]:
        with pytest.raises(CommandError, match="permission error"):
            as_chassis(name, line)

    as_chassis("hv1", f"set Offload_Ack {ack} ready=hv2 down=hv3")
    cloud.expect(stage="dual-running")
    as_chassis("hv1", f"set Offload_Ack {ack} seq_num=2")
    cloud.expect(stage="offloaded")
    as_chassis("hv1", f"destroy Offload_Ack {ack}")


def test_stock_databases_work_and_can_be_converted(make_sandbox):
    central = make_sandbox(stack="patched").central
    cloud = Cloud(central)

    def convert(which, prefix):
        server = central.daemon(f"ovsdb-{which}")
        schema = prefix / f"share/ovn/ovn-{which}.ovsschema"
        server.stop()
        central.run("ovsdb-tool", "convert", central.directory / f"{which}.db", schema)
        server.start()

    def nbctl_stderr(*args):
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        return central.spawn("ovn-nbctl", *args, text=True, **pipes).communicate(timeout=TIMEOUT)[1]

    cloud.northd.stop()
    for which in "nb", "sb":
        convert(which, find_prefix("stock"))
    cloud.northd.start()
    cloud.set_up()
    assert nbctl_stderr("show") == ""
    assert nbctl_stderr("lsp-get-offload", "web") == (
        "ovn-nbctl: lsp-get-offload: the northbound database has no offload tables;"
        " convert it to Spillway's schema\n"
    )
    assert "commit failed" not in cloud.northd.log.read_text()

    convert("nb", central.prefix)
    cloud.add_pool(1)
    cloud.nb("lsp-set-offload web pool")
    cloud.expect_status("refused", "the southbound database has no Offload table")
    convert("sb", central.prefix)
    cloud.activate()
