# SPDX-License-Identifier: Apache-2.0
"""The spillway-sandbox command.  See spillway-sandbox(8)."""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from . import workloads
from .capture import PCAP_HEADER, write_frames
from .chassis import Chassis, ChassisSpec, Dpdk
from .errors import SandboxError
from .sandbox import Sandbox
from .stacks import STACKS
from .vm import Vm, VmSpec

T = TypeVar("T")
Args = argparse.Namespace

_DAEMON_ACTIONS = ("start", "stop", "kill", "exit", "restart", "freeze", "thaw", "pid")


def _pick(nodes: Mapping[str, T], kind: str, name: str) -> T:
    if name not in nodes:
        raise SandboxError(f"no {kind} is named {name!r}; known: {', '.join(nodes) or 'none'}")
    return nodes[name]


def _chassis(sandbox: Sandbox, name: str) -> Chassis:
    return _pick(sandbox.chassis, "chassis", name)


def _vm(sandbox: Sandbox, name: str) -> Vm:
    return _pick(sandbox.vms, "VM", name)


def _up(args: Args) -> None:
    sandbox = Sandbox.up(args.directory, stack=args.stack, tls=args.tls)
    try:
        if args.chassis:
            sandbox.add_chassis(*args.chassis)
    except BaseException:
        sandbox.down()
        raise
    sandbox.detach()


def _down(sandbox: Sandbox, args: Args) -> None:
    sandbox.down(keep_files=args.keep_files)


def _status(sandbox: Sandbox, _: Args) -> None:
    sandbox.holder.require_running()
    central = sandbox.central
    rows: list[tuple[str, str, str]] = [("central", central.stack, "TLS" if central.tls else "")]
    for chassis in sandbox.chassis.values():
        kind = f"{chassis.spec.stack}, {'DPDK' if chassis.spec.dpdk else 'sockets'}"
        rows.append((chassis.name, kind, chassis.address + ("" if chassis.powered else " (off)")))
    for name, kind, detail in rows:
        print(f"{name} ({kind}) {detail}".rstrip())
        for daemon in sandbox.hosts[name].daemons:
            print(f"    {daemon.name:15} {daemon.state}")
        for vm in sandbox.vms.values():
            if vm.chassis.name == name:
                print(f"    VM {vm.name:12} {vm.mac} {' '.join(vm.addresses)}")


def _add_chassis(sandbox: Sandbox, args: Args) -> None:
    given = {
        key: value
        for key in ("pmd_cores", "pmd_sleep_max", "memory_mb", "memif_underlay")
        if (value := getattr(args, key)) is not None
    }
    if given and not args.dpdk:
        raise SandboxError(f"--{next(iter(given)).replace('_', '-')} needs --dpdk")
    sandbox.add_chassis(
        *(
            ChassisSpec(
                name,
                stack=args.stack,
                dpdk=Dpdk(**given) if args.dpdk else None,
                ipv6=args.ipv6,
                tso=args.tso,
                cores=args.cores,
                other_config=dict(args.other_config),
                external_ids=dict(args.external_id),
            )
            for name in args.names
        )
    )


def _add_vm(sandbox: Sandbox, args: Args) -> None:
    [vm] = sandbox.add_vms(
        VmSpec(
            args.name,
            args.chassis,
            switch=args.switch,
            mac=args.mac,
            addresses=args.address,
            gateways=args.gateway,
            mtu=args.mtu,
            port_security=args.port_security,
            offloads=args.offloads,
            memif=args.memif,
        )
    )
    print(vm.mac, *vm.addresses)


def _exec(sandbox: Sandbox, args: Args) -> int:
    node = _pick(sandbox.nodes, "node", args.node)
    child = node.spawn(*(args.argv or [os.environ.get("SHELL", "sh")]))
    # The terminal sends its signals to the child too.  Pass on those that are meant for us alone.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    status = child.wait()
    return status if status >= 0 else 128 - status


def _daemon(sandbox: Sandbox, args: Args) -> None:
    daemon = _pick(sandbox.hosts, "chassis or central node", args.node).daemon(args.daemon)
    if args.action == "pid":
        print(daemon.pid)
    else:
        getattr(daemon, args.action)()


def _power_off(sandbox: Sandbox, args: Args) -> None:
    _chassis(sandbox, args.chassis).power_off()


def _power_on(sandbox: Sandbox, args: Args) -> None:
    _chassis(sandbox, args.chassis).power_on()


def _cut(sandbox: Sandbox, args: Args) -> None:
    sandbox.cut(_chassis(sandbox, args.source), _chassis(sandbox, args.destination))


def _heal(sandbox: Sandbox, args: Args) -> None:
    sandbox.heal(_chassis(sandbox, args.source), _chassis(sandbox, args.destination))


def _move_vm(sandbox: Sandbox, args: Args) -> None:
    _vm(sandbox, args.vm).move(_chassis(sandbox, args.chassis), keep_source=args.keep_source)


def _plug_vm(sandbox: Sandbox, args: Args) -> None:
    _vm(sandbox, args.vm).plug(_chassis(sandbox, args.chassis))


def _unplug_vm(sandbox: Sandbox, args: Args) -> None:
    _vm(sandbox, args.vm).unplug(_chassis(sandbox, args.chassis))


def _load_workload(sandbox: Sandbox, args: Args) -> None:
    workloads.generate(args.workload, args.seed).apply(sandbox, args.ports, args.group)


def _capture(sandbox: Sandbox, args: Args) -> None:
    nodes: dict[str, Chassis | Vm] = {**sandbox.chassis, **sandbox.vms}
    node = _pick(nodes, "chassis or VM", args.node)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with node.capture() as capture, args.file.open("wb") as pcap:
        pcap.write(PCAP_HEADER)
        print(f"capturing on {node.name}", file=sys.stderr, flush=True)
        remaining = args.count
        with contextlib.suppress(KeyboardInterrupt):
            while remaining and sandbox.holder.pid:
                frames = capture.read(timeout=1)[:remaining]
                write_frames(pcap, frames)
                pcap.flush()
                remaining -= len(frames)
                capture.frames.clear()


def _check(sandbox: Sandbox, args: Args) -> int:
    sandbox.allow_log(*args.allow)
    problems = sandbox.problems()
    for problem in problems:
        print(problem)
    return int(bool(problems))


def _cores(text: str) -> list[int]:
    if not all(core.isdigit() for core in text.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of cores, such as 0,2")
    return [int(core) for core in text.split(",")]


def _positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return int(text)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="spillway-sandbox", description="Run a whole OVN deployment on this machine."
    )
    parser.add_argument(
        "-d",
        "--directory",
        type=Path,
        default=os.environ.get("SPILLWAY_SANDBOX") or Path.home() / ".local/state/spillway/sandbox",
        help="the state directory (default: $SPILLWAY_SANDBOX, or %(default)s)",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[Sandbox, Args], int | None] | None, summary: str, *operands: str
    ) -> Callable[..., object]:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        for operand in operands:
            subparser.add_argument(operand, metavar=operand.upper())
        return subparser.add_argument

    add = command("up", None, "start the databases, ovn-northd and any chassis")
    add("chassis", nargs="*", metavar="CHASSIS")
    add("--stack", choices=STACKS, default="patched", help="also the default for chassis")
    add("--tls", action="store_true", help="put the southbound database behind TLS and RBAC")

    add = command("down", _down, "end every process and remove the directory")
    add("--keep-files", action="store_true", help="keep the logs and databases")

    command("status", _status, "show the nodes, daemons and VMs")

    add = command("add-chassis", _add_chassis, "start chassis")
    add("names", nargs="+", metavar="CHASSIS")
    add("--stack", choices=STACKS, help="default: the central node's")
    add("--ipv6", action="store_true", help="use an IPv6 tunnel endpoint")
    add("--tso", action="store_true", help="enable userspace TSO")
    add("--cores", type=_cores, default=(), help="for all threads but PMD threads")
    for option in ("--other-config", "--external-id"):
        add(option, type=_setting, action="append", default=[], metavar="KEY=VALUE")
    add("--dpdk", action="store_true", help="initialize DPDK")
    add("--pmd-cores", type=_cores, metavar="CORES", help="one PMD thread on each")
    add("--pmd-sleep-max", type=int, metavar="USEC")
    add("--memory-mb", type=_positive, metavar="MB", help="DPDK's memory")
    add("--memif-underlay", action="store_true", default=None, help="make the uplink a memif port")

    add = command("add-vm", _add_vm, "start a VM and print its addresses", "name", "chassis")
    add("--switch", default=VmSpec.switch, help="for a new port (default: %(default)s)")
    add("--mac")
    add("--address", action="append", metavar="IP[/LEN]")
    add("--gateway", action="append", default=[], metavar="IP")
    add("--mtu", type=_positive, default=VmSpec.mtu)
    add("--port-security", action="store_true")
    add("--offloads", action="store_true", help="leave checksum offload and TSO on")
    add("--memif", action="store_true", help="a memif port in place of eth0")

    add = command("exec", _exec, "run a command, or a shell, in a node", "node")
    add("argv", nargs=argparse.REMAINDER, metavar="COMMAND")

    add = command("load-workload", _load_workload, "put ports behind a seeded security group")
    add("workload", choices=workloads.NAMES)
    add("ports", nargs="+", metavar="PORT")
    add("--seed", type=int, default=1)
    add("--group", help="default: pg_WORKLOAD")

    command("sync", lambda sandbox, _: sandbox.sync(), "wait until all changes are in force")
    command(
        "resolve-neighbours",
        lambda sandbox, _: sandbox.resolve_neighbours(),
        "fill every chassis's tunnel neighbour cache",
    )

    add = command("capture", _capture, "record a chassis's uplink or a VM's eth0", "node")
    add("file", type=Path, metavar="FILE")
    add("-c", "--count", type=_positive, default=sys.maxsize, help="stop after this many frames")

    command("power-off", _power_off, "cut a chassis's links and kill its processes", "chassis")
    command("power-on", _power_on, "start a chassis again", "chassis")
    add = command("daemon", _daemon, "act on one daemon", "node", "daemon")
    add("action", choices=_DAEMON_ACTIONS)
    command("cut", _cut, "drop the underlay's frames in one direction", "source", "destination")
    command("heal", _heal, "undo a cut", "source", "destination")

    add = command("move-vm", _move_vm, "move a running VM to another chassis", "vm", "chassis")
    add("--keep-source", action="store_true", help="leave its port on the old chassis")
    command("plug-vm", _plug_vm, "give a VM an idle port on another chassis", "vm", "chassis")
    command("unplug-vm", _unplug_vm, "remove a VM's port from a chassis", "vm", "chassis")

    add = command("check", _check, "report crashed daemons and alarming log lines")
    add("--allow", action="append", default=[], metavar="REGEX", help="pass over these lines")
    return parser


def main() -> int:
    args = _parser().parse_args()
    try:
        if args.command == "up":
            _up(args)
            return 0
        return int(args.run(Sandbox(args.directory), args) or 0)
    except (SandboxError, OSError) as error:
        print(f"spillway-sandbox: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
