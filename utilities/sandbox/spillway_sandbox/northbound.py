# SPDX-License-Identifier: Apache-2.0
"""Loading many northbound rows in one transaction."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .errors import SandboxError
from .ovsdb import Database, Row

DROP_GROUP = "neutron_pg_drop"
DROP_PRIORITY = 1001
ALLOW_PRIORITY = 1002
ANY_IP = ("ip4", "ip6")


@dataclass(frozen=True)
class Ref:
    """A reference to a row: a "uuid" if it exists, a "named-uuid" if it is being inserted."""

    kind: str
    id: str


def _encode(value: object) -> object:
    if isinstance(value, Ref):
        return [value.kind, value.id]
    if isinstance(value, Mapping):
        return ["map", [[key, _encode(item)] for key, item in value.items()]]
    if isinstance(value, list | tuple | set):
        return ["set", [_encode(item) for item in value]]
    return value


class Loader:
    """Collects changes, and commits all or none at the end of a `with` block.

    Columns take Python values: a list for a set, a dict for a map and a Ref for a row.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._operations: list[Row] = []
        self._named: dict[str, dict[str, Ref]] = {}

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self._database.transact(*self._operations)

    def insert(self, table: str, **columns: object) -> Ref:
        ref = Ref("named-uuid", f"row{len(self._operations)}")
        row = {column: _encode(value) for column, value in columns.items()}
        self._operations.append({"op": "insert", "table": table, "row": row, "uuid-name": ref.id})
        if isinstance(name := columns.get("name"), str):
            self._names(table)[name] = ref
        return ref

    def extend(self, table: str, row: Ref, column: str, values: Iterable[object]) -> None:
        """Add values to a set."""
        self._operations.append(
            {
                "op": "mutate",
                "table": table,
                "where": [["_uuid", "==", _encode(row)]],
                "mutations": [[column, "insert", _encode(list(values))]],
            }
        )

    def has(self, table: str, name: str) -> bool:
        return name in self._names(table)

    def find(self, table: str, name: str) -> Ref:
        """Return the row with this name, which may be one that this loader has inserted."""
        if not self.has(table, name):
            raise SandboxError(f"no {table} is named {name!r}")
        return self._names(table)[name]

    def switch_port(self, switch: str, name: str, **columns: object) -> Ref:
        """Add a port, and its switch if that is new."""
        if not self.has("Logical_Switch", switch):
            self.insert("Logical_Switch", name=switch)
        port = self.insert("Logical_Switch_Port", name=name, **columns)
        self.extend("Logical_Switch", self.find("Logical_Switch", switch), "ports", [port])
        return port

    def security_group(
        self,
        name: str,
        ports: Iterable[str],
        ingress: Iterable[str] = (),
        egress: Iterable[str] = ANY_IP,
    ) -> None:
        """Add a group as Neutron does: its ports drop all IP traffic that no rule matches.

        A rule is an OVN match, such as "ip4 && tcp.dst == 443".
        """
        members = [self.find("Logical_Switch_Port", port) for port in ports]
        if not self.has("Port_Group", DROP_GROUP):
            drops = self._acls(DROP_GROUP, DROP_PRIORITY, "drop", ["ip"], ["ip"])
            self.insert("Port_Group", name=DROP_GROUP, acls=drops)
        self.extend("Port_Group", self.find("Port_Group", DROP_GROUP), "ports", members)
        allows = self._acls(name, ALLOW_PRIORITY, "allow-related", ingress, egress)
        self.insert("Port_Group", name=name, ports=members, acls=allows)

    def _acls(
        self, group: str, priority: int, action: str, ingress: Iterable[str], egress: Iterable[str]
    ) -> list[Ref]:
        return [
            self.insert(
                "ACL",
                direction=direction,
                priority=priority,
                action=action,
                # OVN refuses to mix && with || unless parentheses say how.
                match=f"{field} == @{group} && " + (f"({rule})" if "||" in rule else rule),
            )
            for direction, field, rules in (
                ("to-lport", "outport", ingress),
                ("from-lport", "inport", egress),
            )
            for rule in rules
        ]

    def _names(self, table: str) -> dict[str, Ref]:
        if table not in self._named:
            rows = self._database.select(table, "name")
            self._named[table] = {str(row["name"]): Ref(*row["_uuid"]) for row in rows}
        return self._named[table]
