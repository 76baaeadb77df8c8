# SPDX-License-Identifier: Apache-2.0
"""Where the stock and the patched builds of OVS and OVN are."""

import os
from pathlib import Path
from typing import Literal, get_args

from .errors import SandboxError

Stack = Literal["stock", "patched"]
STACKS: tuple[Stack, ...] = get_args(Stack)


def cache_directory() -> Path:
    """Return where "make" leaves what it builds."""
    return Path(os.environ.get("SPILLWAY_CACHE") or Path.home() / ".cache/spillway").absolute()


def find_prefix(stack: Stack) -> Path:
    """Return the directory that holds the stack's bin/, sbin/ and share/."""
    if stack not in STACKS:
        raise SandboxError(f"unknown stack {stack!r}: use {' or '.join(STACKS)}")
    cache = cache_directory()
    python_path = Path(__file__).resolve().parents[1]
    if stack == "stock":
        prefix = cache / "stock"
    elif python_path.match("share/spillway/python"):
        prefix = python_path.parents[2]
    else:
        prefix = cache / "spillway"
    for program in ("sbin/ovs-vswitchd", "bin/ovn-controller"):
        if not (prefix / program).exists():
            raise SandboxError(
                f"the {stack} stack is not built: {prefix / program} is missing; run make"
            )
    return prefix
