# SPDX-License-Identifier: Apache-2.0
"""The cache's two stacks.  The caller holds the build lock."""

from . import extras, sources, toolchain
from .cache import Cache
from .stack import Stack


def build_stock(cache: Cache) -> Stack:
    ovs, ovn = (sources.stock(cache, addition) for addition in (sources.OVS, sources.OVN))
    stack = Stack(cache, toolchain.prepare(cache), ovs, ovn, cache.root / "stock")
    stack.build()
    return stack


def build_spillway(cache: Cache) -> Stack:
    ovs, ovn = (sources.patched(cache, addition) for addition in (sources.OVS, sources.OVN))
    stack = Stack(cache, toolchain.prepare(cache), ovs, ovn, cache.root / "spillway")
    stack.build()
    extras.install_tools(stack.prefix)
    return stack
