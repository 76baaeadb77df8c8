# SPDX-License-Identifier: Apache-2.0
"""The offload commands of ovn-nbctl.  test_northd.py has the waits that need a backend."""

import re
import shlex
import signal
import subprocess

import pytest

from spillway_sandbox import TIMEOUT, CommandError, wait_until

FLOW = "tcp,10.0.0.1,80,10.0.0.2,4000"
FLOW_REVERSED = "tcp,10.0.0.2,4000,10.0.0.1,80"
INTENT = {
    "Offload_Pool": ["name", "chassis"],
    "Offload_Policy": ["port", "pool", "mode", "frontends", "pins", "seed"],
    "Chassis_Drain": ["chassis_name"],
}


class Nbctl:
    """Runs a command line, directly or through a daemon, and hides UUIDs in its output."""

    def __init__(self, central, options):
        self.central = central
        self.options = options

    def __call__(self, line):
        output = self.central.nbctl(*self.options, *shlex.split(line))
        return re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}", "UUID", output)

    def spawn(self, line):
        argv = ["ovn-nbctl", *self.options, *shlex.split(line)]
        return self.central.spawn(*argv, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def get(self, port):
        return dict(line.split(": ", 1) for line in self(f"lsp-get-offload {port}").splitlines())

    def intent(self):
        return {table: self.central.nb.select(table, *INTENT[table]) for table in INTENT}


@pytest.fixture(scope="module")
def central(make_shared_sandbox):
    central = make_shared_sandbox(stack="patched").central
    central.nbctl("--detach", f"--unixctl={central.directory}/nbctl.ctl", "-vconsole:off")
    return central


@pytest.fixture(params=["direct", "daemon"])
def nbctl(central, request):
    """Ports web and db, which are not bound, and a pool of hv2 and hv3."""
    daemon = [f"--unixctl={central.directory}/nbctl.ctl"]
    nbctl = Nbctl(central, daemon if request.param == "daemon" else [])
    nbctl("ls-add sw -- lsp-add sw web -- lsp-add sw db -- offload-pool-add pool hv2 hv3")
    yield nbctl
    tables = ["Logical_Switch", *INTENT]
    central.nb.transact(*({"op": "delete", "table": table, "where": []} for table in tables))
    central.nbctl("--wait=sb", "sync")


def test_pools(nbctl):
    nbctl("offload-pool-add a -- offload-pool-add-chassis a hv5 hv4 hv6")
    nbctl("offload-pool-remove-chassis a hv6 -- chassis-drain hv4")
    listed = "UUID (a)\n    chassis hv4 (drained)\n    chassis hv5\n"
    assert nbctl("offload-pool-list a") == listed
    assert nbctl("offload-pool-list") == f"{listed}UUID (pool)\n    chassis hv2\n    chassis hv3\n"

    nbctl("chassis-undrain hv4 -- --may-exist offload-pool-add a hv5 hv7 -- offload-pool-del pool")
    listed = "UUID (a)\n    chassis hv4\n    chassis hv5\n    chassis hv7\n"
    assert nbctl("offload-pool-list") == listed


def test_policy_from_start_to_end(nbctl):
    nothing = {"pool": "", "state": "local", "backend": "", "frontends": ""}
    assert nbctl.get("web") == nothing

    nbctl("lsp-set-offload web pool frontends=2 state=local -- lsp-wait-offload web local")
    assert nbctl.get("web") == nothing | {
        "pool": "pool",
        "mode": "always",
        "max-frontends": "2",
        "reason": "the port is not bound to a chassis",
    }

    nbctl("offload-pool-add other -- lsp-set-offload web other mode=auto")
    assert nbctl.get("web").items() >= {"pool": "other", "max-frontends": "4"}.items()
    assert nbctl("get Offload_Policy web mode") == "auto\n"
    assert len(nbctl.intent()["Offload_Policy"]) == 1

    nbctl("lsp-del-offload web -- offload-pool-del other -- lsp-wait-offload web local")
    assert nbctl.get("web") == nothing


def test_one_transaction_builds_on_itself(nbctl):
    nbctl(
        "lsp-add sw new -- offload-pool-add fresh -- lsp-set-offload new pool"
        f" -- lsp-set-offload new fresh -- lsp-pin-offload new {FLOW} -- lsp-wait-offload new local"
    )
    assert nbctl.get("new").items() >= {"pool": "fresh", "pins": f"{FLOW}="}.items()


def test_pins_and_seed(nbctl):
    nbctl(f"lsp-set-offload web pool -- lsp-pin-offload web {FLOW_REVERSED}")
    nbctl("lsp-pin-offload web sctp,FD00:0::2,1,fd00::1,65535 -- lsp-set-offload web pool")
    assert nbctl.get("web")["pins"] == f"sctp,fd00::1,65535,fd00::2,1= {FLOW}="
    nbctl("lsp-unpin-offload web sctp,fd00::2,1,fd00::1,65535")
    assert nbctl.get("web")["pins"] == f"{FLOW}="
    nbctl("lsp-unpin-offload web")
    assert "pins" not in nbctl.get("web")

    [before] = nbctl.intent()["Offload_Policy"]
    nbctl("lsp-reseed-offload web")
    [after] = nbctl.intent()["Offload_Policy"]
    assert after["seed"] != before["seed"]


def test_errors_name_the_cause_and_change_nothing(nbctl):
    nbctl(f"lsp-set-offload web pool -- lsp-pin-offload web {FLOW} -- chassis-drain hv2")
    more_pins = " -- ".join(f"lsp-pin-offload web udp,::1,{n},::2,9" for n in range(1, 5))
    before = nbctl.intent()
    for line, error in {
        "offload-pool-add pool": "pool: an offload pool with this name already exists",
        "offload-pool-add ''": "a pool name cannot be empty",
        "offload-pool-add new ''": "a chassis name cannot be empty",
        "offload-pool-del nope": "nope: offload pool not found",
        "offload-pool-del pool": "pool: offload pool is in use by port web",
        "offload-pool-list nope": "nope: offload pool not found",
        "offload-pool-add-chassis nope hv4": "nope: offload pool not found",
        "offload-pool-add-chassis pool hv4 hv3": "hv3: chassis is already in offload pool pool",
        "offload-pool-remove-chassis pool hv3 hv4": "hv4: chassis is not in offload pool pool",
        "chassis-drain hv2": "hv2: chassis is already drained",
        "chassis-undrain hv3": "hv3: chassis is not drained",
        "lsp-set-offload nope pool": "nope: port name not found",
        "lsp-set-offload db nope": "nope: offload pool not found",
        "lsp-set-offload db pool colour=red": "colour=red: unknown setting",
        "lsp-set-offload db pool mode": "mode: unknown setting",
        "lsp-set-offload db pool mode=never": "mode=never: mode must be always or auto",
        "lsp-set-offload db pool frontends=0": "frontends=0: frontends must be from 1 to 16",
        "lsp-set-offload db pool frontends=17": "frontends=17: frontends must be",
        "lsp-set-offload db pool frontends=2x": "frontends=2x: frontends must be",
        "lsp-set-offload db pool state=far": "state=far: state must be local",
        "lsp-set-offload db pool state=replicated": "state=replicated: not supported",
        "lsp-set-offload db pool size=big": "size=big: not supported",
        "lsp-get-offload nope": "nope: port name not found",
        "lsp-del-offload db": "db: port has no offload policy",
        "lsp-reseed-offload db": "db: port has no offload policy",
        "lsp-wait-offload nope local": "nope: port name not found",
        "lsp-wait-offload web gone": "gone: state must be local, preparing",
        f"lsp-pin-offload db {FLOW}": "db: port has no offload policy",
        f"lsp-pin-offload web {FLOW_REVERSED}": "flow is already pinned on port web",
        "lsp-pin-offload web tcp,::1,1,::2": "a flow is PROTO,IP,PORT,IP,PORT",
        f"lsp-pin-offload web {FLOW},": "a flow is PROTO,IP,PORT,IP,PORT",
        "lsp-pin-offload web icmp,::1,1,::2,2": 'protocol "icmp" is not',
        "lsp-pin-offload web tcp,::1,1,::2/64,2": '"::2/64" is not an IP address',
        "lsp-pin-offload web tcp,::1,65536,::2,2": '"65536" is not a port',
        "lsp-pin-offload web tcp,::1,1,10.0.0.1,2": "one address is IPv4 and the other IPv6",
        more_pins: "web: port already has 4 pinned flows",
        "lsp-unpin-offload web tcp,::1,1,::2,2": "flow is not pinned on port web",
    }.items():
        with pytest.raises(CommandError) as raised:
            nbctl(f"chassis-drain hv9 -- {line}")
        assert error in raised.value.stderr
        assert nbctl.intent() == before, line


def test_may_exist_and_if_exists(nbctl):
    nbctl(f"lsp-set-offload web pool -- lsp-pin-offload web {FLOW} -- chassis-drain hv2")
    before = nbctl.intent()
    nbctl(
        "--may-exist offload-pool-add pool hv2 -- --may-exist offload-pool-add-chassis pool hv3"
        f" -- --may-exist chassis-drain hv2 -- --may-exist lsp-pin-offload web {FLOW_REVERSED}"
        " -- --if-exists offload-pool-del nope -- --if-exists offload-pool-remove-chassis pool hv9"
        " -- --if-exists chassis-undrain hv3 -- --if-exists lsp-del-offload nope"
        " -- --if-exists lsp-del-offload db -- --if-exists lsp-unpin-offload web udp,::1,1,::2,2"
    )
    assert nbctl.intent() == before


def test_a_deleted_port_does_not_hold_its_pool(nbctl):
    nbctl("lsp-set-offload web pool -- lsp-set-offload db pool")
    nbctl("lsp-del web -- lsp-del db -- offload-pool-del pool")
    assert not any(nbctl.intent().values())


def test_duplicate_policies_are_merged(nbctl):
    duplicate = (
        "--id=@l get Logical_Switch_Port web -- --id=@p get Offload_Pool pool"
        " -- create Offload_Policy port=@l pool=@p -- create Offload_Policy port=@l pool=@p"
    )
    nbctl(duplicate)
    nbctl("lsp-set-offload web pool")
    assert len(nbctl.intent()["Offload_Policy"]) == 1
    nbctl(duplicate)
    nbctl("lsp-del-offload web")
    assert not nbctl.intent()["Offload_Policy"]


def test_show_and_help(nbctl):
    nbctl("ls-add other -- lsp-set-offload web pool -- lsp-wait-offload web local")
    entry = (
        "offload-pool UUID (pool)\n    chassis hv2\n    chassis hv3\n    port web\n"
        "        state: local\n        reason: the port is not bound to a chassis\n"
    )
    assert nbctl("show").endswith(entry)
    assert nbctl("show sw").endswith(entry)
    assert nbctl("show other") == "switch UUID (other)\n"

    commands = re.findall(r",([\w-]*(?:offload|drain)[\w-]*),", nbctl("--commands"))
    assert len(commands) == 14
    manual = (nbctl.central.prefix / "share/man/man8/ovn-nbctl.8").read_text().replace("\\-", "-")
    usage = nbctl("--help")
    assert [name for name in commands if name not in usage or name not in manual] == []


def test_wait_fails_when_it_cannot_succeed(nbctl):
    with pytest.raises(CommandError, match="db: port has no offload policy"):
        nbctl("lsp-wait-offload db offloaded")

    nbctl("lsp-set-type db localport -- lsp-set-offload db pool -- lsp-wait-offload db refused")
    with pytest.raises(CommandError, match="db: offload refused: port db has type localport"):
        nbctl("lsp-wait-offload db offloaded")

    waiter = nbctl.spawn("lsp-set-offload web pool -- lsp-wait-offload web offloaded")
    wait_until(lambda: nbctl.get("web")["pool"], "the waiter to commit")
    nbctl("lsp-del web")
    assert "web: port was deleted" in waiter.communicate(timeout=TIMEOUT)[1]
    assert waiter.returncode == 1


def test_wait_ignores_a_stale_status_and_blocks_no_other_client(nbctl):
    nbctl("lsp-set-type db localport -- lsp-set-offload db pool -- lsp-wait-offload db refused")
    northd = nbctl.central.daemon("ovn-northd")
    northd.freeze()
    try:
        nbctl("lsp-set-type db ''")
        waiter = nbctl.spawn("lsp-get-type db -- lsp-wait-offload db local")
        wait_until(lambda: nbctl.central.nb.select("Offload_Barrier"), "the waiter to commit")
        assert nbctl.get("db")["state"] == "refused"
    finally:
        northd.thaw()
    assert waiter.communicate(timeout=TIMEOUT) == ("\n", "")
    assert waiter.returncode == 0
    assert not nbctl.central.nb.select("Offload_Barrier")


def test_wait_honours_the_timeout(nbctl):
    with pytest.raises(CommandError) as raised:
        nbctl("--timeout=1 lsp-set-offload web pool -- lsp-wait-offload web offloaded")
    assert (
        raised.value.returncode in (-signal.SIGALRM, 128 + signal.SIGALRM)
        or "timeout expired" in raised.value.stderr
    )
