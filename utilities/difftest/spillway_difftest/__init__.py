# SPDX-License-Identifier: Apache-2.0
"""The differential tester: the same rules and packets through stock OVN and through Spillway."""
