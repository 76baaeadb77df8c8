# SPDX-License-Identifier: Apache-2.0
#
# Included by OVN's Makefile.am, which sees this directory as spillway/.
