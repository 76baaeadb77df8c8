# SPDX-License-Identifier: Apache-2.0
"""Random security policies."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .conversations import OTHER_PROTOCOLS, SERVICES
from .settings import (
    Acl,
    GlobalOption,
    GroupMember,
    Mark,
    PortSecurity,
    SetMember,
    Setting,
    TemplateVariable,
)
from .topology import ADDRESS_SETS, CHASSIS, GROUPS, PORTS, SWITCHES, Port

_ACTIONS = {"allow-related": 8, "allow": 2, "allow-stateless": 1, "drop": 2, "reject": 2, "pass": 1}
_DIRECTIONS = {"to-lport": "outport", "from-lport": "inport"}
_MARK = 5


def _protocol(rng: random.Random) -> str:
    transport = rng.choice(["tcp", "tcp", "udp", "udp", "sctp"])
    low, high = sorted(rng.sample(SERVICES, 2))
    common = [
        "ip",
        "ip4",
        "ip6",
        transport,
        f"{transport}.dst == {low}",
        f"{transport}.dst == {{{low}, {high}}}",
        f"{low} <= {transport}.dst <= {high}",
        "icmp",
    ]
    rare = [
        f"{transport}.src == {high}",
        f"ip.proto == {rng.choice(OTHER_PROTOCOLS)}",
        "icmp4.type == 8",
        "icmp6.type == 128",
        "(icmp4.type == 3 || icmp6.type == 2)",
        "tcp.flags == 0x2/0x12",
        "ip.dscp == 10",
        "ip.ttl == 63",
        "ip.is_frag",
        "eth.mcast",
        "arp",
        "eth.type == 0x88b5",
        "1",
    ]
    return rng.choice(common if rng.random() < 0.8 else rare)


def _peer(rng: random.Random, direction: str) -> str:
    port, end = rng.choice(PORTS), "src" if direction == "to-lport" else "dst"

    def either(name: str) -> str:
        return f"(ip4.{end} == ${name}_ip4 || ip6.{end} == ${name}_ip6)"

    choices = [
        either(rng.choice(GROUPS)),
        either(rng.choice(ADDRESS_SETS)),
        f"ip4.{end} == 10.0.{port.switch}.0/24",
        f"ip6.{end} == {port.address_text(6)}",
    ]
    if direction == "to-lport":
        choices.append(f'inport == "{port.name}"')
    return rng.choice(choices)


def _local_term(rng: random.Random, direction: str) -> str:
    """Return a term whose value depends on the chassis or on the packet's metadata."""
    choices = [
        f'{rng.choice(["", "!"])}is_chassis_resident("{rng.choice(PORTS).name}")',
        "(^protocol)",
        f"pkt.mark == {rng.choice([0, _MARK])}",
        f"flags.loopback == {rng.randrange(2)}",
        "flags == 0",
        "reg0[7] == 1",
    ]
    if direction == "to-lport":
        choices += [f"inport == @{rng.choice(GROUPS)}"] * 2
    return rng.choice(choices)


def _local_settings(rng: random.Random) -> Iterator[Setting]:
    for chassis in CHASSIS:
        if rng.random() < 0.8:
            yield TemplateVariable(chassis, "protocol", _protocol(rng))
    for switch in SWITCHES:
        yield Mark(switch, _protocol(rng), _MARK)


def _acl(
    rng: random.Random,
    subject: Port,
    priority: int,
    actions: dict[str, int],
    frills: float,
    local: bool,
) -> Acl:
    """Return an ACL that has each option with a probability of about `frills`."""

    def frill(factor: float = 1) -> bool:
        return rng.random() < frills * factor

    direction, field = rng.choice(list(_DIRECTIONS.items()))
    group, switch = rng.choice([GROUPS[0], *GROUPS]), SWITCHES[subject.switch]
    owner, terms = rng.choices(
        [
            (group, [f"{field} == @{group}"]),
            (switch, [f'{field} == "{subject.name}"']),
            (switch, []),
        ],
        [6, 2, 1],
    )[0]
    terms.append(_protocol(rng))
    if rng.random() < 0.3:
        terms.append(_peer(rng, direction))
    if local and rng.random() < 0.3:
        terms.append(_local_term(rng, direction))

    action = rng.choices(list(actions), list(actions.values()))[0]
    stateful = action in ("allow", "allow-related")
    options = {
        "apply-after-lb": direction == "from-lport" and frill(),
        "log-related": frill(2),
        "persist-established": stateful and frill(),
    }
    return Acl(
        owner,
        direction,
        priority,
        " && ".join(terms),
        action,
        tier=rng.randrange(4) if frill() else 0,
        log=frill(),
        metered=frill(),
        label=rng.choice([priority, 2**32 - priority]) if frill() else 0,
        options=tuple(option for option, on in options.items() if on),
        sample_new=rng.choice([1, 2]) if frill(0.5) else 0,
        sample_est=rng.choice([1, 2]) if frill(0.5) else 0,
    )


def _without_ties(acls: Sequence[Acl]) -> Sequence[Acl]:
    """Avoid a case in which stock's own verdict varies from one run to the next.

    A reply that log-related logs can be denied after the load balancer, which blocks its session.
    If that is persistent too, OVN has one flow to allow it and one to drop it, of equal priority.
    """
    if any(acl.log and acl.label and "log-related" in acl.options for acl in acls) and any(
        acl.action in ("drop", "reject") and "apply-after-lb" in acl.options for acl in acls
    ):
        return [
            replace(acl, options=tuple(o for o in acl.options if o != "persist-established"))
            for acl in acls
        ]
    return acls


def generate(rng: random.Random, subjects: Sequence[Port]) -> Iterator[Setting]:
    """Yield settings, with most of the ACLs on `subjects`."""
    for port in PORTS:
        for group in GROUPS:
            if (port in subjects and group == GROUPS[0]) or rng.random() < 0.25:
                yield GroupMember(group, port.name)
        for name in ADDRESS_SETS:
            for version in (4, 6):
                if rng.random() < 0.4:
                    yield SetMember(f"{name}_ip{version}", port.address_text(version))
        if rng.random() < (0.5 if port in subjects else 0.1):
            yield PortSecurity(port.name, port.addresses)

    frills = rng.choice([0, 0.15, 0.3, 0.4])
    actions = _ACTIONS | ({"allow-related": 0} if rng.random() < 0.1 else {})
    if local := rng.random() < 0.2:
        yield from _local_settings(rng)
    priorities = range(1002, 1002 + rng.randrange(3, 14))
    yield from _without_ties(
        [_acl(rng, rng.choice(subjects), each, actions, frills, local) for each in priorities]
    )

    default = rng.choice(["allow", "drop group", "drop group", "default_acl_drop"])
    if default == "drop group":  # As in Neutron, with the last tier for a catch-all.
        tier = 3 if frills and rng.random() < 0.5 else 0
        for i, (direction, field) in enumerate(_DIRECTIONS.items()):
            match = f"{field} == @{GROUPS[0]} && ip"
            log = rng.random() < frills / 2
            yield Acl(GROUPS[0], direction, 1000 + i, match, "drop", tier, log)
    elif default == "default_acl_drop":
        yield GlobalOption("default_acl_drop", "true")

        # Little would get through all three stages of ACLs otherwise.
        for i, switch in enumerate(SWITCHES):
            yield Acl(switch, "from-lport", 10 + i, "1", "allow", options=("apply-after-lb",))
            yield Acl(switch, "from-lport", 20 + i, _protocol(rng), "allow")
            yield Acl(switch, "to-lport", 30 + i, _protocol(rng), "allow")
    if rng.random() < 0.05:
        yield GlobalOption("use_ct_inv_match", "false")
