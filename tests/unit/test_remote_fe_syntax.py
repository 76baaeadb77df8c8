# SPDX-License-Identifier: Apache-2.0
"""The text and wire forms of the remote_fe OpenFlow and datapath actions."""

import struct
import subprocess

import pytest

from spillway_sandbox.stacks import cache_directory

OFPT_FLOW_MOD = 14
NX_VENDOR_ID = 0x2320
NXAST_REMOTE_FE = 200


def tool(name, *args):
    program = cache_directory() / "spillway/bin" / name
    return subprocess.run([program, *args], capture_output=True, text=True)


def output(name, *args):
    result = tool(name, *args)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[-1]


def error(name, *args):
    result = tool(name, *args)
    assert result.returncode == 1, result.stdout
    return result.stderr


def through_openflow(actions, version="OpenFlow15"):
    """Parses 'actions', encodes them in a flow_mod, decodes that, and prints it."""
    line = output("ovs-ofctl", "-O", version, "parse-flow", f"actions={actions}")
    return line.partition(" actions=")[2]


def members(count):
    return ",".join(f"frontend=hv{i}:{i + 1}" for i in range(count))


OPS = ["track", "send", "resume", "evaluate", "verdict", "import", "declare", "probe", "sync"]
OPENFLOW = [
    *(f"remote_fe({operation},id=0x1)" for operation in OPS),
    "remote_fe(track,id=0xffffff,outbound,zone=65535,seed=4294967295,frontend=hv1:1)",
    "remote_fe(evaluate,id=0x2,direct_table=45,backend=hv1:65279),resubmit(,44)",
    "remote_fe(declare,id=0x3,name=vm-1_a.b,standby,as_backend,as_frontend,as_sender,as_heir)",
    "remote_fe(send,id=0x4,frontend=a:1,pinned=b:2:0xdeadbeef,retired=c:3,heir=d:4,alias=a:5)",
    "remote_fe(declare,id=0x5,name=%28a%2C%20b%3Dc%29%25,frontend=%C3%A9%3A:1)",
    "clone(remote_fe(resume,id=0x6),output:1),output:2",
]


@pytest.mark.parametrize("version", ["OpenFlow10", "OpenFlow15"])
@pytest.mark.parametrize("actions", OPENFLOW)
def test_openflow_round_trip(actions, version):
    assert through_openflow(actions, version) == actions


def test_openflow_names_of_every_padding():
    actions = ",".join(f"remote_fe(declare,id=0x1,name={'n' * n})" for n in (*range(1, 10), 255))
    assert through_openflow(actions) == actions


def test_openflow_most_members():
    actions = f"remote_fe(send,id=0x1,{members(128)})"
    assert through_openflow(actions) == actions


def test_openflow_prints_one_form():
    assert through_openflow("remote_fe(zone=0x10, outbound, seed=0, id=10, name=%61)") == (
        "remote_fe(track,id=0xa,name=a,outbound,zone=16)"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("send", "id must be from 1 to 16777215"),
        ("id=0x1000000", "id must be from 1 to 16777215"),
        ("id=seven", "invalid numeric format seven"),
        ("id=1,colour=red", 'unknown argument "colour"'),
        ("id=1,send,probe", "probe conflicts with send"),
        ("id=1,outbound=false", "outbound takes no value"),
        ("id=1,zone=65536", 'invalid zone "65536"'),
        ("id=1,direct_table=256", 'invalid direct_table "256"'),
        ("id=1,frontend=hv1", "frontend needs CHASSIS:OFPORT"),
        ("id=1,frontend=hv1:65280", "frontend needs CHASSIS:OFPORT"),
        ("id=1,backend=hv1:1:2", "backend needs CHASSIS:OFPORT"),
        ("id=1,pinned=hv1:1", "pinned needs CHASSIS:OFPORT:HASH"),
        ("id=1,name=a%", "bad % escape"),
        ("id=1,name=a%00", "bad % escape"),
        pytest.param(f"id=1,name={'n' * 256}", "longer than 255 bytes", id="long name"),
        pytest.param(f"id=1,{members(129)}", "more than 128 members", id="many members"),
    ],
)
def test_openflow_bad_argument(arguments, message):
    assert message in error("ovs-ofctl", "parse-flow", f"actions=remote_fe({arguments})")


def decode(op=1, n_members=1, port_id=7, port=3, role=0, names=b"vm\0hv1\0\0"):
    """Prints an OpenFlow 1.0 flow_mod whose action is encoded here, independently of OVS."""
    body = struct.pack("!4BIIH6xI", op, 1, 0, n_members, port_id, 9, 5, 8)
    body += struct.pack("!IHBx", 0, port, role) + names
    action = struct.pack("!HHIH6x", 0xFFFF, 16 + len(body), NX_VENDOR_ID, NXAST_REMOTE_FE) + body
    message = struct.pack("!BBHI64x", 1, OFPT_FLOW_MOD, 72 + len(action), 0) + action
    return tool("ovs-ofctl", "ofp-print", message.hex()).stdout


def test_openflow_encoding():
    action = "remote_fe(send,id=0x7,name=vm,outbound,zone=5,seed=9,epoch=8,frontend=hv1:3)"
    assert f"={action}\n" in decode()


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"op": 255}, "BAD_ARGUMENT"),
        ({"port_id": 0}, "BAD_ARGUMENT"),
        ({"port_id": 1 << 24}, "BAD_ARGUMENT"),
        ({"port": 0xFF00}, "BAD_ARGUMENT"),
        ({"role": 255}, "BAD_ARGUMENT"),
        ({"n_members": 3}, "BAD_LEN"),
        ({"n_members": 129}, "BAD_LEN"),
        ({"names": b""}, "BAD_LEN"),
        ({"names": b"vm\0hv123"}, "BAD_LEN"),
        ({"names": b"vm\0hv1\0x"}, "BAD_LEN"),
    ],
    ids=str,
)
def test_openflow_bad_encoding(change, code):
    assert f"decode error: OFPBAC_{code}" in decode(**change)


NSH_TUNNEL = (
    "tnl_push(tnl_port(6),header(size=50,type=5,"
    "eth(dst=02:00:00:00:00:02,src=02:00:00:00:00:01,dl_type=0x0800),"
    "ipv4(src=192.0.2.1,dst=192.0.2.2,proto=17,tos=0,ttl=64,frag=0x4000),"
    "udp(src=0,dst=6081,csum=0x0),geneve(nsh,vni=0x7)),out_port(1))"
)


def routes(count):
    return "".join(f",frontend(key={i + 1:#x},pin=0,max=1500,{i})" for i in range(count))


@pytest.mark.parametrize(
    "actions",
    [
        *(
            f"remote_fe({operation},id=0x1,count=none)"
            for operation in (
                "send",
                "track",
                "resume",
                "forward",
                "direct",
                "count",
                "answer",
                "probe",
            )
        ),
        "remote_fe(import,id=0x1,count=sync_messages,then())",
        "remote_fe(resume,id=0xffffff,count=backend_in,zone=65535,flags=0x3,word=0xffffffff,"
        "keep=0x7fff,seed=4294967295,context=1:ffffffffffffffff:2,then(1,2))",
        "remote_fe(send,id=0x1,count=sent,pinned(key=0x1,pin=0xffffffff,max=0,),then(3))",
        "1,remote_fe(count,id=0x1,count=sent,then(remote_fe(count,id=0x2,count=asked,then(2)))),3",
        pytest.param(
            f"remote_fe(forward,id=0x7,count=sent,backend(key=0x1,pin=0,max=1442,{NSH_TUNNEL},1))",
            id="tunnel",
        ),
        pytest.param(f"remote_fe(send,id=0x1,count=sent{routes(32)})", id="most members"),
    ],
)
def test_datapath_round_trip(actions):
    assert output("ovs-dpctl", "parse-actions", actions) == actions


@pytest.mark.parametrize(
    "arguments",
    [
        ")",
        "send,count=sent)",
        "fly,id=1,count=sent)",
        "send,id=1,count=sheep)",
        "send,id=1,count=sent",
        "send,id=1,count=sent,colour=red)",
        "send,id=1,count=sent,then(1",
        "send,id=1,count=sent,then(fly))",
        "send,id=1,count=sent,king(key=1,pin=0,max=0,1))",
        pytest.param(f"send,id=1,count=sent{routes(33)})", id="many members"),
    ],
)
def test_datapath_bad_argument(arguments):
    assert "Invalid argument" in error("ovs-dpctl", "parse-actions", f"remote_fe({arguments}")
