# SPDX-License-Identifier: Apache-2.0
"""What every scenario shares: chassis, switches, a router and ports."""

import ipaddress
from dataclasses import dataclass
from functools import cache

UNPATCHED = "hv5"
POOL = ("hv1", "hv2", "hv3")  # hv3 has no port, so it is a frontend and nothing else.
CHASSIS = (*POOL, "hv4", UNPATCHED)

SWITCHES = ("sw0", "sw1")
GROUPS = ("g0", "g1", "g2")
ADDRESS_SETS = ("set0", "set1")  # Each exists as NAME_ip4 and NAME_ip6.

MTU = 1442
ROUTER_HOST = 1


@cache
def address(switch: int, host: int, version: int) -> bytes:
    text = f"10.0.{switch}.{host}" if version == 4 else f"fd00:{switch}::{host:x}"
    return ipaddress.ip_address(text).packed


def address_text(switch: int, host: int, version: int) -> str:
    return str(ipaddress.ip_address(address(switch, host, version)))


def router_mac(switch: int) -> bytes:
    return bytes([2, 0, 0, 0, 0xFF, switch])


@dataclass(frozen=True)
class Port:
    name: str
    chassis: str
    switch: int
    host: int

    @property
    def mac(self) -> bytes:
        return bytes([2, 0, 0, 0, self.switch, self.host])

    @property
    def addresses(self) -> str:
        """As in a logical switch port's columns."""
        return f"{self.mac.hex(':')} {self.address_text(4)} {self.address_text(6)}"

    def address(self, version: int) -> bytes:
        return address(self.switch, self.host, version)

    def address_text(self, version: int) -> str:
        return address_text(self.switch, self.host, version)


PORTS = (
    Port("a0", "hv1", 0, 10),
    Port("a1", "hv1", 0, 11),
    Port("a2", "hv1", 1, 12),
    Port("b0", "hv2", 0, 20),
    Port("b1", "hv2", 1, 21),
    Port("d0", "hv4", 0, 40),
    Port("d1", "hv4", 1, 41),
    Port("e0", UNPATCHED, 0, 50),
    Port("e1", UNPATCHED, 1, 51),
)
OFFLOADABLE = tuple(port for port in PORTS if port.chassis in POOL)
