# SPDX-License-Identifier: Apache-2.0
"""Runs OVS's and OVN's own test suites on the patched trees."""
