# SPDX-License-Identifier: Apache-2.0
#
# Included by OVS's Makefile.am, which sees this directory as lib/spillway/.

lib_libopenvswitch_la_SOURCES += \
	lib/spillway/lock.h \
	lib/spillway/offload/action.c \
	lib/spillway/offload/action.h \
	lib/spillway/offload/execute.c \
	lib/spillway/offload/execute.h \
	lib/spillway/offload/odp.c \
	lib/spillway/offload/odp.h \
	lib/spillway/offload/port.c \
	lib/spillway/offload/port.h \
	lib/spillway/offload/protocol.h \
	lib/spillway/offload/receive.c \
	lib/spillway/offload/shortcut.c \
	lib/spillway/offload/shortcut.h \
	lib/spillway/offload/transmit.c \
	lib/spillway/offload/transmit.h \
	lib/spillway/plain.h \
	lib/spillway/rules/array.h \
	lib/spillway/rules/atom.c \
	lib/spillway/rules/atom.h \
	lib/spillway/rules/key.c \
	lib/spillway/rules/key.h \
	lib/spillway/rules/matcher-lookup.h \
	lib/spillway/rules/matcher-private.h \
	lib/spillway/rules/matcher.c \
	lib/spillway/rules/matcher.h \
	lib/spillway/rules/pattern.c \
	lib/spillway/rules/pattern.h \
	lib/spillway/rules/program.c \
	lib/spillway/rules/program.h \
	lib/spillway/rules/ranges.c \
	lib/spillway/rules/ranges.h \
	lib/spillway/rules/reduce.c \
	lib/spillway/rules/reduce.h \
	lib/spillway/rules/view.c \
	lib/spillway/rules/view.h \
	lib/spillway/session/counters.c \
	lib/spillway/session/counters.h \
	lib/spillway/session/dump.c \
	lib/spillway/session/fragments.c \
	lib/spillway/session/journal.c \
	lib/spillway/session/move.c \
	lib/spillway/session/record.c \
	lib/spillway/session/record.h \
	lib/spillway/session/session.h \
	lib/spillway/session/table.c \
	lib/spillway/session/table.h \
	lib/spillway/session/track.c \
	lib/spillway/session/zone.c \
	lib/spillway/session/zone.h \
	lib/spillway/settings.c \
	lib/spillway/settings.h \
	lib/spillway/slots/link.c \
	lib/spillway/slots/link.h \
	lib/spillway/slots/listener.c \
	lib/spillway/slots/listener.h \
	lib/spillway/slots/slots.c \
	lib/spillway/slots/slots.h \
	lib/spillway/sync/codec.c \
	lib/spillway/sync/codec.h \
	lib/spillway/sync/file.c \
	lib/spillway/sync/file.h \
	lib/spillway/sync/stream.c \
	lib/spillway/sync/stream.h \
	lib/spillway/wire/split.c \
	lib/spillway/wire/split.h \
	lib/spillway/wire/wire.c \
	lib/spillway/wire/wire.h

ofproto_libofproto_la_SOURCES += \
	lib/spillway/offload/appctl.c \
	lib/spillway/offload/appctl.h \
	lib/spillway/offload/compose.c \
	lib/spillway/offload/compose.h \
	lib/spillway/offload/frontend.c \
	lib/spillway/offload/monitor.c \
	lib/spillway/offload/monitor.h \
	lib/spillway/offload/xlate.c \
	lib/spillway/offload/xlate.h \
	lib/spillway/rules/compiler.c \
	lib/spillway/rules/compiler.h \
	lib/spillway/rules/xlate.c \
	lib/spillway/rules/xlate.h

vswitchd_ovs_vswitchd_SOURCES += \
	lib/spillway/vswitchd.c \
	lib/spillway/vswitchd.h
