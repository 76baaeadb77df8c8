# SPDX-License-Identifier: Apache-2.0
"""Spillway's benchmarks.  Each measures unpatched OVS and OVN and Spillway in turns."""
