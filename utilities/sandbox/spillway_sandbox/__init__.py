# SPDX-License-Identifier: Apache-2.0
"""Real OVS and OVN daemons, with VMs, in namespaces on one machine.

with Sandbox.up() as sandbox:
    hv1, hv2 = sandbox.add_chassis("hv1", ChassisSpec("hv2", stack="stock"))
    web, client = sandbox.add_vms(VmSpec("web", "hv1"), VmSpec("client", "hv2"))
    client.run("ping", "-c", 3, web.ip4)
"""

from .capture import Capture, Frame
from .central import Central
from .chassis import Chassis, ChassisSpec, Dpdk
from .daemon import Daemon
from .errors import CommandError, SandboxError
from .northbound import Loader
from .sandbox import Sandbox
from .stacks import Stack, find_prefix
from .vm import Vm, VmSpec
from .waiting import TIMEOUT, wait_until

__all__ = [
    "TIMEOUT",
    "Capture",
    "Central",
    "Chassis",
    "ChassisSpec",
    "CommandError",
    "Daemon",
    "Dpdk",
    "Frame",
    "Loader",
    "Sandbox",
    "SandboxError",
    "Stack",
    "Vm",
    "VmSpec",
    "find_prefix",
    "wait_until",
]
