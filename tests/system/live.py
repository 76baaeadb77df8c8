# SPDX-License-Identifier: Apache-2.0
"""What the tests of transitions, failover and migration add to the benchmarks' rig."""

import contextlib
import json

from spillway_bench.continuity import faults
from spillway_bench.continuity.site import PORT
from spillway_bench.continuity.witness import watch
from spillway_sandbox import wait_until

NEVER = 3_600_000

# ovn-northd's timers do not run out on a slow machine, unless a test shortens one.
PATIENT = {"ready": NEVER, "stage": NEVER, "down": NEVER, "retire": NEVER, "retry": 100, "shun": 0}


@contextlib.contextmanager
def fresh_witness(site, frontends=0):
    """Start from a port that no chassis has a role for, and run live traffic."""
    site.set_timers(PATIENT | {"retire": 0})
    site.fall_back()
    wait_until(lambda: not row(site), "the port's southbound row to go")
    site.set_timers(PATIENT)
    site.sandbox.sync()
    if frontends:
        site.offload(frontends)
    with watch(site, connections=8, interval=0.003) as witness:
        yield witness


def row(site):
    rows = site.sandbox.central.sb.select("Offload", "stage", "seq_num", "retired")
    return rows[0] if rows else {}


def wait_for_stage(site, stage):
    wait_until(lambda: row(site).get("stage") == stage, f"the stage {stage}")


def wait_for_ack(site):
    """Wait until the backend has acknowledged the stage, and found the frontends ready."""
    southbound = site.sandbox.central.sb
    [current] = southbound.select("Offload", "seq_num", "frontends")
    wanted = {"seq_num": current["seq_num"], "ready": current["frontends"]}
    wait_until(lambda: southbound.select("Offload_Ack", **wanted), "the backend to acknowledge")


def wait_for_reason(site, text):
    wait_until(lambda: text in site.status()["reason"], f"the status to say {text!r}")


def frontends(site):
    return [site.sandbox.chassis[name] for name in sorted(site.frontends())]


def slots(chassis):
    return json.loads(chassis.appctl("--format", "json", "spillway/slots", PORT))


def restart_gracefully(chassis):
    chassis.vswitchd.exit()
    faults.revive(chassis.vswitchd)


def restart_with_saved_flows(chassis):
    """Take the steps of "ovs-ctl restart", whose own daemons the sandbox could not follow."""
    with faults.saved_flows(chassis):
        chassis.daemon("ovsdb-server").restart()
        chassis.vswitchd.exit()
        hold = "other_config:flow-restore-wait=true"
        chassis.vsctl("--no-wait", "set", "Open_vSwitch", ".", hold)
        faults.revive(chassis.vswitchd)
    chassis.vsctl("remove", "Open_vSwitch", ".", "other_config", "flow-restore-wait")


@contextlib.contextmanager
def setting(chassis, key, value):
    chassis.vsctl("set", "Open_vSwitch", ".", f"other_config:spillway-{key}={value}")
    try:
        yield
    finally:
        chassis.vsctl("remove", "Open_vSwitch", ".", "other_config", f"spillway-{key}")
