# SPDX-License-Identifier: Apache-2.0
"""What becomes of live traffic through transitions and failures.  The tests share the rig."""
