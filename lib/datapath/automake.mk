# SPDX-License-Identifier: Apache-2.0
#
# Included by OVS's Makefile.am, which sees this directory as lib/spillway/.
