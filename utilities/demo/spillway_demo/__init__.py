# SPDX-License-Identifier: Apache-2.0
"""Offload a web server in a sandbox, and show what changes."""
