# SPDX-License-Identifier: Apache-2.0
"""The sandbox itself, on stock OVS and OVN unless a test says otherwise."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import spillway_sandbox
from spillway_sandbox import (
    ChassisSpec,
    CommandError,
    Dpdk,
    SandboxError,
    VmSpec,
    find_prefix,
    processes,
    wait_until,
    workloads,
)
from traffic import (
    assert_allowed,
    assert_denied,
    bulk_transfer,
    connection,
    icmp,
    inject,
    tcp,
    transfer,
    udp,
    wait_for_frame,
)

ENV = os.environ | {"PYTHONPATH": str(Path(spillway_sandbox.__file__).parents[1])}


@pytest.fixture
def stock(make_sandbox):
    return make_sandbox(stack="stock")


def two_vms(sandbox, hv1="hv1", hv2="hv2", **options):
    sandbox.add_chassis(hv1, hv2)
    return sandbox.add_vms(VmSpec("a", "hv1", **options), VmSpec("b", "hv2", **options))


def flows(client, server, port):
    for version in (4, 6):
        yield tcp(client, server, port, version=version)
        yield udp(client, server, port, version=version)
        yield icmp(client, server, version=version)


def alive(pid):
    try:
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def processes_of(directory):
    holder = spillway_sandbox.Sandbox(directory).holder
    return processes.members("pid", Path(f"/proc/{holder.pid}/ns/pid"))


@pytest.fixture
def cli(tmp_path):
    """Runs spillway-sandbox.  The directory is too long for a socket address, on purpose."""
    directory = tmp_path / ("long" * 25)
    command = [sys.executable, "-m", "spillway_sandbox", "-d", directory]

    def run(*args, status=0):
        result = subprocess.run([*command, *args], env=ENV, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    run.directory = directory
    run.start = lambda *args, **options: subprocess.Popen([*command, *args], env=ENV, **options)
    yield run
    if directory.exists():
        run("down")


@pytest.mark.parametrize("ipv6", [False, True])
def test_vms_talk_through_tunnels(stock, tmp_path, ipv6):
    chassis = (ChassisSpec(name, ipv6=ipv6) for name in ("hv1", "hv2"))
    a, b = two_vms(stock, *chassis, mtu=1422 if ipv6 else 1442)
    pcap = tmp_path / "underlay.pcap"
    with a.chassis.capture(pcap):
        for flow in flows(a, b, 80):
            assert_allowed(flow, full_size=True)
    bulk_transfer(tcp(a, b, 80, version=6))
    tunnel = ["src", a.chassis.address, "and", "udp", "port", "6081"]
    assert "Geneve" in stock.central.run("tcpdump", "-Z", "root", "-nr", pcap, *tunnel)


def test_stock_and_patched_chassis_mix(make_sandbox):
    a, b = two_vms(make_sandbox(stack="patched"), hv2=ChassisSpec("hv2", stack="stock"))
    for vm, stack in ((a, "patched"), (b, "stock")):
        program = Path(f"/proc/{vm.chassis.vswitchd.pid}/exe").readlink()
        assert program.is_relative_to(find_prefix(stack).resolve())
    assert_allowed(tcp(a, b, 80))


def test_security_group(stock):
    a, b = two_vms(stock, port_security=True)
    with stock.load() as nb:
        nb.security_group("web", ["b"], ["tcp.dst == 443 || udp.dst == 443"])
    stock.sync()
    for flow in flows(a, b, 80):
        assert_denied(flow, sentinel=udp(a, b, 443))
    # The helper can tell the difference.
    for flow in flows(b, a, 80):
        with pytest.raises(AssertionError, match="was not denied"):
            assert_denied(flow, sentinel=tcp(a, b, 443))


def test_raw_frames_arrive_unchanged(stock):
    a, b = two_vms(stock)
    stock.nbctl("set", "Logical_Switch", "sw0", "other_config:vlan-passthru=true")
    stock.sync()
    stock.resolve_neighbours()
    frame = bytes.fromhex((b.mac + a.mac).replace(":", "") + "8100 0007 88b5") + os.urandom(60)
    with b.capture() as capture:
        inject(a, frame)
        assert wait_for_frame(capture, lambda data: frame[-60:] in data) == frame


def test_existing_ports_and_a_router(stock):
    stock.add_chassis("hv1")
    with stock.load() as nb:
        router_ports = []
        for n in (1, 2):
            mac, network = f"02:00:00:00:ff:0{n}", f"10.{n}.0.1/24"
            router_ports += [
                nb.insert("Logical_Router_Port", name=f"r{n}", mac=mac, networks=network)
            ]
            peer = {"router-port": f"r{n}"}
            nb.switch_port(f"sw{n}", f"to-r{n}", type="router", addresses="router", options=peer)
            nb.switch_port(f"sw{n}", f"vm{n}", addresses=f"02:00:00:00:aa:0{n} 10.{n}.0.5")
        nb.insert("Logical_Router", name="router", ports=router_ports)
    vm1, vm2 = stock.add_vms(*(VmSpec(f"vm{n}", "hv1", gateways=[f"10.{n}.0.1"]) for n in (1, 2)))
    assert (vm2.mac, vm2.addresses) == ("02:00:00:00:aa:02", ["10.2.0.5"])
    assert_allowed(tcp(vm1, vm2, 80))


def test_southbound_tls_enforces_rbac(make_sandbox):
    sandbox = make_sandbox(stack="stock", tls=True)
    a, b = two_vms(sandbox)
    assert_allowed(icmp(a, b))
    sbctl = ["ovn-sbctl", f"--db={sandbox.central.remote}", *sandbox.central.tls_options(a.chassis)]
    a.chassis.run(*sbctl, "set", "Chassis", "hv1", "external_ids:mine=yes")
    with pytest.raises(CommandError, match="RBAC"):
        a.chassis.run(*sbctl, "set", "Chassis", "hv2", "external_ids:mine=yes")


def test_offloads_send_large_segments(stock):
    a, b = two_vms(stock, ChassisSpec("hv1", tso=True), ChassisSpec("hv2", tso=True), offloads=True)
    with a.capture() as capture:
        bulk_transfer(tcp(a, b, 80), 200_000)
    assert max(len(frame.data) for frame in capture.frames if frame.outgoing) > 1500


def test_dpdk_chassis(stock):
    core = max(os.sched_getaffinity(0))
    a, b = two_vms(stock, ChassisSpec("hv1", dpdk=Dpdk(pmd_cores=[core]), cores=[core]))
    [generator] = stock.add_vms(VmSpec("generator", "hv1", memif=True))
    assert generator.memif_socket.is_socket()
    assert f"core_id {core}:" in a.chassis.appctl("dpif-netdev/pmd-rxq-show")
    assert os.sched_getaffinity(a.chassis.controller.pid) == {core}
    assert_allowed(tcp(a, b, 80), full_size=True)


def test_memif_underlay(stock):
    # OVS sends on one queue for each PMD thread plus one, and its peer must poll them all.
    a, b = two_vms(
        stock, ChassisSpec("hv1", dpdk=Dpdk(memif_underlay=True)), ChassisSpec("hv2", dpdk=Dpdk())
    )
    a.chassis.vsctl("set", "Interface", "eth0", "options:n_rxq=2")
    device = f"net_memif0,role=client,socket-abstract=no,socket={a.chassis.memif_socket()}"
    port = ["type=dpdk", "options:n_rxq=2", f'options:dpdk-devargs="{device}"']
    b.chassis.vsctl("add-port", "br-phy", "peer", "--", "set", "Interface", "peer", *port)
    assert_allowed(udp(a, b, 53))
    with pytest.raises(SandboxError, match="hv1 is not on the underlay"):
        stock.cut(b.chassis, a.chassis)


def test_cut_is_one_way_and_heals(stock):
    a, b = two_vms(stock)
    stock.resolve_neighbours()
    with connection(tcp(a, b, 80)) as (client, server):
        stock.cut(a.chassis, b.chassis)
        with a.chassis.capture() as leaving, b.chassis.capture() as arriving:
            client.sendall(token := os.urandom(16))
            wait_for_frame(leaving, lambda frame: token in frame)
            transfer(server, client, 100)
        assert not any(token in frame.data for frame in arriving.frames)
        stock.heal(a.chassis, b.chassis)
        assert server.recv(100) == token


def test_power_cycle(make_sandbox):
    sandbox = make_sandbox(stack="stock", tls=True)
    a, b = two_vms(sandbox)
    hv2 = b.chassis
    pids = [daemon.pid for daemon in hv2.daemons]
    hv2.power_off()
    assert not any(map(alive, pids))
    assert "NO-CARRIER" in hv2.run("ip", "link", "show", "eth0")
    sandbox.sync()
    hv2.power_on()
    sandbox.sync()
    assert_allowed(tcp(a, b, 80))


def test_every_daemon_freezes_and_restarts(stock):
    a, b = two_vms(stock)
    for daemon in (*stock.central.daemons, *b.chassis.daemons):
        pid = daemon.pid
        assert daemon.cpu_seconds() > 0
        daemon.freeze()
        assert daemon.state == "frozen"
        daemon.thaw()
        assert daemon.appctl("version")
        daemon.restart()
        assert daemon.pid != pid and not alive(pid)
    [c] = stock.add_vms(VmSpec("c", "hv2"))
    assert_allowed(tcp(a, c, 80))
    b.chassis.controller.exit()
    assert not stock.central.sb.select("Chassis", name="hv2")


def test_connections_follow_a_moving_vm(stock):
    a, b = two_vms(stock)
    hv2 = b.chassis
    [hv3] = stock.add_chassis("hv3")
    with connection(tcp(a, b, 80)) as (client, server):
        b.move(hv3)
        assert b.chassis.name == "hv3" and b.interface not in hv2.vsctl("list-ports", "br-int")
        transfer(client, server, 100_000)

        # And back, as Neutron does it.
        stock.nbctl("lsp-set-options", "b", "requested-chassis=hv3,hv2", "activation-strategy=rarp")
        b.plug(hv2)
        stock.sync()
        transfer(server, client, 100_000)
        b.move(hv2, keep_source=True)
        transfer(server, client, 100_000)
        stock.nbctl("lsp-set-options", "b", "requested-chassis=hv2")
        b.unplug(hv3)
        b.wait_until_up()
        transfer(client, server, 100_000)


def test_health_check_finds_crashes_and_errors(stock):
    [hv1] = stock.add_chassis("hv1")
    assert stock.problems() == []
    os.kill(hv1.controller.pid, signal.SIGKILL)
    wait_until(lambda: stock.problems() == ["ovn-controller on hv1 died of SIGKILL"], "the crash")
    hv1.controller.start()
    with hv1.vswitchd.log.open("a") as log:
        log.write(f"now|1|bridge|WARN|{stock.directory}: harmless\n")
        log.write("now|2|spillway_session|WARN|planted warning\n")
        log.write("now|3|bridge|ERR|planted error\n")
    found = [problem.rpartition("|")[2] for problem in stock.problems()]
    assert found == ["planted warning", "planted error", "ovn-controller on hv1 died of SIGKILL"]
    stock.allow_log("planted", "died of SIGKILL")


def test_bad_requests_change_nothing(stock):
    stock.add_chassis("hv1")
    good = VmSpec("good", "hv1")

    def everything():
        links = stock.underlay.call(socket.if_nameindex)
        ports = stock.chassis["hv1"].vsctl("list-ports", "br-int")
        return stock.nbctl("show"), stock.sbctl("show"), ports, links, list(stock.nodes)

    before = everything()
    for spec, message in (
        (VmSpec("vm", "hv9"), "no chassis is named 'hv9'"),
        (VmSpec("../vm", "hv1"), "not a valid name"),
        (VmSpec("hv1", "hv1"), "hv1 is already in use"),
        (VmSpec("vm", "hv1", mac="nonsense"), "not a unicast Ethernet address"),
        (VmSpec("vm", "hv1", addresses=["10.0.0.300"]), "10.0.0.300"),
        (VmSpec("vm", "hv1", memif=True), "needs DPDK"),
        (VmSpec("vm", "hv1", offloads=True), "need TSO"),
        (VmSpec("vm", "hv1", mtu=5), "MTU of 5"),
        (VmSpec("vm", "hv1", mtu=600), "ip address add fd00:"),
    ):
        with pytest.raises(SandboxError, match=message):
            stock.add_vms(good, spec)
    with pytest.raises(SandboxError, match="no core 9999"):
        stock.add_chassis("hv2", ChassisSpec("hv3", cores=[9999]))
    with pytest.raises(SandboxError, match="'missing'"), stock.load() as nb:
        nb.switch_port("sw1", "port")
        nb.security_group("group", ["missing"])
    wait_until(lambda: everything() == before, "the failed additions to be gone")
    stock.add_chassis("hv2")
    stock.add_vms(good)


@pytest.mark.parametrize(
    "name, expected_flows",
    [("unfiltered", 179), ("web", 266), ("allowlist", 11_466), ("firewall", 47_612)],
)
def test_workload(stock, name, expected_flows):
    a, b = two_vms(stock)
    workload = workloads.generate(name)
    assert workload == workloads.generate(name)
    workload.apply(stock, ["b"])
    assert b.chassis.flow_count() == pytest.approx(expected_flows, rel=0.1, abs=50)

    def flow(client):
        a.ip(f"route replace local {client.address} dev lo")
        source = {"source_address": str(client.address), "source_port": client.source_port}
        return tcp(a, b, client.destination_port, **source)

    b.ip(f"route add default via {a.ip4}")
    for client in workload.clients(10):
        assert_allowed(flow(client))
    for client in workload.denied_clients(3) if workload.rules else ():
        assert_denied(flow(client), sentinel=udp(b, a, 53))


def test_command_line(cli, tmp_path):
    cli("up", "--stack=stock", "hv1")
    assert "already running" in cli("up", "--stack=stock", status=1)
    cli("add-chassis", "hv2", "--external-id=rack=r 1")
    cli("add-vm", "a", "hv1")
    cli("add-vm", "b", "hv2", "--address=10.0.0.99")
    cli("resolve-neighbours")
    with cli.start("capture", "hv1", tmp_path / "pcap", "-c1", stderr=subprocess.PIPE) as capture:
        capture.stderr.readline()
        cli("exec", "a", "ping", "-c1", "-w30", "10.0.0.99")
    assert capture.returncode == 0
    assert cli("exec", "a", "tcpdump", "-Z", "root", "-nr", tmp_path / "pcap").count("\n") > 1
    assert cli("exec", "a", "ls", "/sys/class/net").split()[0] == "eth0"
    cli("exec", "a", "sh", "-c", "exit 7", status=7)
    assert "r 1" in cli("exec", "hv2", "ovs-vsctl", "get", "Open", ".", "external_ids:rack")
    assert "br-int" in cli("exec", "hv1", "ovs-appctl", "dpif/show")
    assert cli("exec", "hv1", "ovn-appctl", "connection-status") == "connected\n"
    assert "port b" in cli("exec", "central", "ovn-nbctl", "show")
    cli("power-off", "hv2")
    assert "172.16.0.2 (off)" in cli("status")
    assert "known: hv1, hv2" in cli("power-on", "hv3", status=1)
    cli("check")

    pids = processes_of(cli.directory)
    cli("down")
    assert not cli.directory.exists()
    wait_until(lambda: not any(map(alive, pids)), "the processes to end")
    assert "there is no sandbox" in cli("status", status=1)


def test_foreign_directory_is_left_alone(cli):
    cli.directory.mkdir()
    (precious := cli.directory / "precious").touch()
    assert "is not empty" in cli("up", "--stack=stock", status=1)
    assert "there is no sandbox" in cli("down", status=1)
    precious.unlink()
    cli.directory.rmdir()


def test_killing_the_owner_removes_everything():
    script = """if True:
        import sys
        from spillway_sandbox import Sandbox, VmSpec
        sandbox = Sandbox.up(stack="stock")
        [hv1] = sandbox.add_chassis("hv1")
        [vm] = sandbox.add_vms(VmSpec("vm", "hv1"))
        vm.spawn("sleep", 1000)
        hv1.vswitchd.freeze()
        print(sandbox.directory, flush=True)
        sys.stdin.read()
    """
    links = socket.if_nameindex()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=ENV, text=True, **pipes) as owner:
        directory = Path(owner.stdout.readline().strip())
        pids = processes_of(directory)
        assert len(pids) == 8  # PID 1, six daemons and sleep.
        # With no trace outside the sandbox, there is nothing else to leave behind.
        assert socket.if_nameindex() == links
        assert "netns/underlay" not in Path("/proc/self/mounts").read_text()
        owner.kill()
    wait_until(lambda: not directory.exists(), "the directory to go")
    wait_until(lambda: not any(map(alive, pids)), "the processes to end")


def test_killed_command_can_be_repeated(cli):
    cli("up", "--stack=stock")
    # While the southbound database is out of reach, the command cannot finish.
    with cli.start("add-chassis", "hv1", "--external-id=ovn-remote=unix:nowhere") as command:
        pidfile = cli.directory / "hv1/ovn-controller.pid"
        orphan = wait_until(lambda: processes.lock_holder(pidfile), "ovn-controller to start")
        command.kill()
    assert "hv1" not in cli("status")
    cli("add-chassis", "hv1")
    assert not alive(orphan)
    assert "hv1" in cli("status")
