# SPDX-License-Identifier: Apache-2.0

controller_ovn_controller_SOURCES += \
	spillway/controller/ack.c \
	spillway/controller/ack.h \
	spillway/controller/datapath.c \
	spillway/controller/datapath.h \
	spillway/controller/flows.c \
	spillway/controller/flows.h \
	spillway/controller/offload.c \
	spillway/controller/offload.h \
	spillway/controller/plan.c \
	spillway/controller/plan.h \
	spillway/controller/rules.c \
	spillway/controller/rules.h \
	spillway/controller/subscription.c \
	spillway/controller/subscription.h \
	spillway/controller/terms.c \
	spillway/controller/terms.h

# OVN's unit tests link binding.c and chassis.c, which call these.
tests_ovstest_LDADD += \
	spillway/controller/datapath.$(OBJEXT) \
	spillway/controller/plan.$(OBJEXT) \
	spillway/controller/rules.$(OBJEXT)
