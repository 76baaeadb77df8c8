# SPDX-License-Identifier: Apache-2.0
"""The tests nearest our hooks, which "make check" runs."""

import re

from .autotest import Group

# For each file, patterns for the start of a title.
_TITLES = {
    "ovs": {
        "dpctl.at": ("",),
        "dpif-netdev.at": ("dpif-netdev - (dummy interface|miss upcall|.*checksum)", ".*csum"),
        "library.at": (".*checksum",),
        "nsh.at": ("",),
        "odp.at": ("",),
        "ofp-actions.at": ("",),
        "ofproto-dpif.at": (".*conntrack",),
        "ovs-ofctl.at": ("ovs-ofctl (parse-flows|ct-flush)",),
        "tunnel-push-pop.at": ("",),
        "tunnel.at": (".*Geneve",),
    },
    "ovn": {
        "ovn-controller.at": (
            "ovn-controller - (Chassis other_config|check unsupported chassis options)",
            "ovn-controller - (port binding type change|I-P different port types)",
        ),
        "ovn-nbctl.at": ("ovn-nbctl - (basic|ACLs|port group|dry run|commands parser)",),
        "ovn-northd.at": ("RBAC", "Port group incremental", "SB Port binding incremental"),
        "ovn.at": (
            "2 HVs, 1 LS, 2 lports/HV",
            "ACL (logging|reject rule test)",
            "Port Groups",
            "conntrack zone allocation",
            "options:requested-chassis for logical port",
        ),
    },
}


def select(suite: str, groups: list[Group]) -> list[Group]:
    # We add monitor conditions, so take the variant that uses them.
    return [
        group
        for group in groups
        if "ovn_monitor_all=yes" not in group.title
        and any(re.match(title, group.title) for title in _TITLES[suite].get(group.file, ()))
    ]
