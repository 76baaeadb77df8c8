# SPDX-License-Identifier: Apache-2.0
"""The pieces of a northbound configuration.  Each can be switched on and off by itself."""

import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from spillway_sandbox.ovsdb import Row

from .topology import SWITCHES

Names = dict[str, list[str]]  # The UUIDs of the rows that always exist, in OVSDB's notation.

METER = "log-meter"
COLLECTORS = ("collector1", "collector2")
POOL_NAME = "pool"


def _mutate(table: str, name: str | None, column: str, on: bool, value: object) -> list[Row]:
    key = "chassis" if table == "Chassis_Template_Var" else "name"
    where = [[key, "==", name]] if name else []
    mutation = [column, "insert" if on else "delete", value]
    return [{"op": "mutate", "table": table, "where": where, "mutations": [mutation]}]


@dataclass(frozen=True)
class Setting(ABC):
    spillway_only: ClassVar[bool] = False  # Stock OVN does without it.

    @abstractmethod
    def operations(self, on: bool, names: Names) -> list[Row]:
        """Return the OVSDB operations that switch the setting on or off."""

    @property
    def _uuid(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(self)))


@dataclass(frozen=True)
class PortSecurity(Setting):
    port: str
    addresses: str

    def operations(self, on: bool, names: Names) -> list[Row]:
        return _mutate("Logical_Switch_Port", self.port, "port_security", on, self.addresses)


@dataclass(frozen=True)
class GlobalOption(Setting):
    key: str
    value: str

    def operations(self, on: bool, names: Names) -> list[Row]:
        return _mutate("NB_Global", None, "options", on, ["map", [[self.key, self.value]]])


@dataclass(frozen=True)
class GroupMember(Setting):
    group: str
    port: str

    def operations(self, on: bool, names: Names) -> list[Row]:
        return _mutate("Port_Group", self.group, "ports", on, names[self.port])


@dataclass(frozen=True)
class SetMember(Setting):
    address_set: str
    address: str

    def operations(self, on: bool, names: Names) -> list[Row]:
        return _mutate("Address_Set", self.address_set, "addresses", on, self.address)


@dataclass(frozen=True)
class TemplateVariable(Setting):
    chassis: str
    name: str
    value: str

    def operations(self, on: bool, names: Names) -> list[Row]:
        pair = ["map", [[self.name, self.value]]]
        return _mutate("Chassis_Template_Var", self.chassis, "variables", on, pair)


@dataclass(frozen=True)
class Mark(Setting):
    """A QoS rule that sets pkt.mark on what enters a switch."""

    switch: str
    match: str
    mark: int

    def operations(self, on: bool, names: Names) -> list[Row]:
        link = _mutate("Logical_Switch", self.switch, "qos_rules", on, ["uuid", self._uuid])
        action = ["map", [["mark", self.mark]]]
        row = {"direction": "from-lport", "priority": 1, "match": self.match, "action": action}
        return [{"op": "insert", "table": "QoS", "row": row, "uuid": self._uuid}] * on + link


@dataclass(frozen=True)
class Acl(Setting):
    owner: str  # A switch or a port group.
    direction: str
    priority: int  # Unique, since OVN does not say which of two equals wins.
    match: str
    action: str
    tier: int = 0
    log: bool = False
    metered: bool = False
    label: int = 0
    options: tuple[str, ...] = ()  # Those that are true.
    sample_new: int = 0  # The number of collectors.
    sample_est: int = 0

    def __repr__(self) -> str:
        return "Acl({})".format(", ".join(f"{k}={v!r}" for k, v in vars(self).items() if v))

    def operations(self, on: bool, names: Names) -> list[Row]:
        table = "Logical_Switch" if self.owner in SWITCHES else "Port_Group"
        link = _mutate(table, self.owner, "acls", on, ["uuid", self._uuid])
        if not on:
            return link

        columns = ("direction", "priority", "match", "action", "tier", "log", "label")
        row: Row = {column: getattr(self, column) for column in columns}
        row["name"] = f"acl{self.priority}"
        row["options"] = ["map", [[option, "true"] for option in self.options]]
        if self.metered:
            row["meter"] = METER
        samples = []
        for i, column in enumerate(("sample_new", "sample_est")):
            if collectors := [names[name] for name in COLLECTORS[: getattr(self, column)]]:
                sample = {"metadata": self.priority * 10 + i, "collectors": ["set", collectors]}
                name = f"{column}{self.priority}"
                samples.append(
                    {"op": "insert", "table": "Sample", "row": sample, "uuid-name": name}
                )
                row[column] = ["named-uuid", name]
        return [*samples, {"op": "insert", "table": "ACL", "row": row, "uuid": self._uuid}, *link]


@dataclass(frozen=True)
class Offload(Setting):
    spillway_only = True

    port: str

    def operations(self, on: bool, names: Names) -> list[Row]:
        table, port = {"table": "Offload_Policy"}, names[self.port]
        if on:
            return [{"op": "insert", "row": {"port": port, "pool": names[POOL_NAME]}, **table}]
        return [{"op": "delete", "where": [["port", "==", port]], **table}]
