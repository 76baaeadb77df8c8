/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_SETTINGS_H
#define SPILLWAY_SETTINGS_H 1

/* The other_config:spillway-* keys of the Open_vSwitch table. */

#include "ovs-atomic.h"

struct smap;

/*          name               key                  default   min  max */
#define SPILLWAY_SETTINGS                                                     \
    SETTING(MAX_SESSIONS,      "max-sessions",      24000000, 1, 1000000000)  \
    SETTING(MAX_PORT_SESSIONS, "max-port-sessions", 12000000, 1, 1000000000)  \
    SETTING(MAX_COUNTED,       "max-counted",       1000000,  1, 1000000000)  \
    SETTING(MAX_PORT_COUNTED,  "max-port-counted",  250000,   1, 1000000000)  \
    SETTING(HALF_OPEN_TIMEOUT, "half-open-timeout", 10,       1, 3600)        \
    SETTING(CLOSED_TIMEOUT,    "closed-timeout",    5,        1, 3600)        \
    SETTING(PROBE_INTERVAL,    "probe-interval",    4,        1, 1000)        \
    SETTING(RULES_LAG,         "rules-lag",         10,       1, 86400)

enum spillway_setting {
#define SETTING(NAME, KEY, DEFAULT, MIN, MAX) SETTING_##NAME,
    SPILLWAY_SETTINGS
#undef SETTING
    SETTING_HELPER,             /* A boolean. */
    N_SETTINGS
};

extern atomic_uint spillway_settings[N_SETTINGS];

static inline unsigned int
spillway_setting(enum spillway_setting setting)
{
    unsigned int value;

    atomic_read_relaxed(&spillway_settings[setting], &value);
    return value;
}

void spillway_settings_update(const struct smap *other_config);

#endif /* spillway/settings.h */
