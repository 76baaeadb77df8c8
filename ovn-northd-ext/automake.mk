# SPDX-License-Identifier: Apache-2.0
#
# Included by OVN's Makefile.am, which sees this directory as spillway/.

# OVN's schemas and their documentation, with our tables merged in.
OVN_NB_SCHEMA = spillway/ovn-nb.ovsschema
OVN_NB_XML = spillway/ovn-nb.xml
OVN_SB_SCHEMA = spillway/ovn-sb.ovsschema
OVN_SB_XML = spillway/ovn-sb.xml
CLEANFILES += $(OVN_NB_SCHEMA) $(OVN_NB_XML) $(OVN_SB_SCHEMA) $(OVN_SB_XML)
EXTRA_DIST += \
	spillway/schema/merge.py \
	spillway/schema/nb.json \
	spillway/schema/nb.xml \
	spillway/schema/sb.json \
	spillway/schema/sb.xml

spillway_merge = $(MKDIR_P) $(@D) && $(PYTHON3) $^ > $@.tmp && mv $@.tmp $@
$(OVN_NB_SCHEMA): spillway/schema/merge.py ovn-nb.ovsschema spillway/schema/nb.json
	$(AM_V_GEN)$(spillway_merge)
$(OVN_NB_XML): spillway/schema/merge.py ovn-nb.xml spillway/schema/nb.xml
	$(AM_V_GEN)$(spillway_merge)
$(OVN_SB_SCHEMA): spillway/schema/merge.py ovn-sb.ovsschema spillway/schema/sb.json
	$(AM_V_GEN)$(spillway_merge)
$(OVN_SB_XML): spillway/schema/merge.py ovn-sb.xml spillway/schema/sb.xml
	$(AM_V_GEN)$(spillway_merge)

lib_libovn_la_SOURCES += \
	spillway/lib/acl-options.h \
	spillway/lib/offload.c \
	spillway/lib/offload.h \
	spillway/lib/pin.c \
	spillway/lib/pin.h

northd_ovn_northd_SOURCES += \
	spillway/northd/acl.c \
	spillway/northd/acl.h \
	spillway/northd/en-offload.c \
	spillway/northd/en-offload.h \
	spillway/northd/epoch.c \
	spillway/northd/epoch.h \
	spillway/northd/functions.c \
	spillway/northd/functions.h \
	spillway/northd/goal.c \
	spillway/northd/goal.h \
	spillway/northd/placement.c \
	spillway/northd/placement.h \
	spillway/northd/port.c \
	spillway/northd/port.h \
	spillway/northd/provider.c \
	spillway/northd/provider.h \
	spillway/northd/stage.c \
	spillway/northd/stage.h \
	spillway/northd/switch.c \
	spillway/northd/switch.h \
	spillway/northd/tables.c \
	spillway/northd/tables.h \
	spillway/northd/tags.c \
	spillway/northd/tags.h \
	spillway/northd/terms.c \
	spillway/northd/terms.h

utilities_ovn_nbctl_SOURCES += \
	spillway/nbctl/acl.c \
	spillway/nbctl/commands.h \
	spillway/nbctl/nbctl.c \
	spillway/nbctl/nbctl.h \
	spillway/nbctl/policy.c \
	spillway/nbctl/pool.c \
	spillway/nbctl/wait.c
EXTRA_DIST += spillway/nbctl/commands.xml
utilities/ovn-nbctl.8: spillway/nbctl/commands.xml

include spillway/controller/automake.mk
