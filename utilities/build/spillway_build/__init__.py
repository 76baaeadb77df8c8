# SPDX-License-Identifier: Apache-2.0
"""Builds DPDK and the stock and patched stacks.  The Makefile is its user interface."""
