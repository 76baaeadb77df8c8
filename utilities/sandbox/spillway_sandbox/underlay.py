# SPDX-License-Identifier: Apache-2.0
"""The physical network: one Linux bridge, with a port named after each chassis's number."""

from .holder import Holder
from .netns import SILENT
from .node import Node

BRIDGE = "fabric"

_FILTER = """
add table bridge sandbox
add set bridge sandbox cuts { type ifname . ifname; }
add chain bridge sandbox forward { type filter hook forward priority 0; }
flush chain bridge sandbox forward
add rule bridge sandbox forward iifname . oifname @cuts drop
"""


class Underlay(Node):
    def __init__(self, holder: Holder) -> None:
        super().__init__(holder, "underlay")

    def boot(self) -> None:
        self.create({}, SILENT)
        self.ip(f"link add name {BRIDGE} up type bridge mcast_snooping 0")

    def set_cut(self, source_link: str, destination_link: str, cut: bool) -> None:
        """Drop, or stop dropping, the frames that go from one port to another."""
        element = f'element bridge sandbox cuts {{ "{source_link}" . "{destination_link}" }}\n'
        # Adding first makes it harmless to heal a path that is not cut.
        script = f"{_FILTER}add {element}" + ("" if cut else f"delete {element}")
        self.run("nft", "-f", "-", stdin=script)
