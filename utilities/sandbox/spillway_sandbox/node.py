# SPDX-License-Identifier: Apache-2.0
"""What the central node, chassis and VMs have in common."""

import json
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from .holder import Holder
from .netns import Netns

RECORD = "node.json"


class Node(Netns):
    """A network namespace and a directory of the same name.

    All that is known about a node is in its directory, so any process can pick it up.
    """

    def __init__(self, holder: Holder, name: str) -> None:
        super().__init__(holder, name)
        self.name = name
        self.directory = holder.directory / name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @cached_property
    def record(self) -> dict[str, Any]:
        """The settings that the node was created with."""
        return dict(json.loads((self.directory / RECORD).read_text()))

    def create(self, record: Mapping[str, object], sysctls: Mapping[str, object]) -> None:
        self.directory.mkdir()
        write_json(self.directory / RECORD, record)
        Netns(self.holder).ip(f"netns add {self.name}")
        self.sysctl(sysctls)

    def discard(self) -> None:
        """Undo as much of the node's creation as has happened."""
        if self.holder.netns_path(self.name).exists():
            self.kill_processes()
            Netns(self.holder).ip(f"netns delete {self.name}")
        if self.directory.exists():
            shutil.rmtree(self.directory)


def write_json(path: Path, value: object) -> None:
    """Replace a file in one step, so that a reader or a kill never meets half of it."""
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(value, indent=2))
    draft.replace(path)
