/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/settings.h"

#include "openvswitch/vlog.h"
#include "smap.h"
#include "util.h"

VLOG_DEFINE_THIS_MODULE(spillway_settings);

static struct vlog_rate_limit rl = VLOG_RATE_LIMIT_INIT(1, 5);

atomic_uint spillway_settings[N_SETTINGS] = {
#define SETTING(NAME, KEY, DEFAULT, MIN, MAX) DEFAULT,
    SPILLWAY_SETTINGS
#undef SETTING
    true,
};

static void
update_number(enum spillway_setting setting, const struct smap *other_config,
              const char *key, unsigned int value, unsigned int min,
              unsigned int max)
{
    const char *text = smap_get(other_config, key);

    if (text && (!str_to_uint(text, 10, &value)
                 || value < min || value > max)) {
        VLOG_WARN_RL(&rl, "other_config:%s=%s is not a number from %u to %u; "
                     "keeping %u", key, text, min, max,
                     spillway_setting(setting));
        return;
    }
    atomic_store_relaxed(&spillway_settings[setting], value);
}

void
spillway_settings_update(const struct smap *other_config)
{
    const char *helper = smap_get_def(other_config, "spillway-helper", "true");

#define SETTING(NAME, KEY, DEFAULT, MIN, MAX) \
    update_number(SETTING_##NAME, other_config, "spillway-" KEY, DEFAULT, \
                  MIN, MAX);
    SPILLWAY_SETTINGS
#undef SETTING

    if (strcasecmp(helper, "true") && strcasecmp(helper, "false")) {
        VLOG_WARN_RL(&rl, "other_config:spillway-helper=%s is neither true "
                     "nor false; taking it as true", helper);
    }
    atomic_store_relaxed(&spillway_settings[SETTING_HELPER],
                         strcasecmp(helper, "false") != 0);
}
