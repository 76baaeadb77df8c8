/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/controller/datapath.h"

#include "openvswitch/json.h"
#include "openvswitch/shash.h"
#include "smap.h"
#include "spillway/offload/monitor.h"
#include "spillway/wire/wire.h"
#include "sset.h"
#include "vswitch-idl.h"

#define CAPABLE_KEY "spillway-offload"
#define RACK_KEY "spillway-rack"
#define HELPER_KEY "spillway-helper"

static const char *const chassis_keys[] = {
    CAPABLE_KEY, RACK_KEY, HELPER_KEY
};

/* Until the bridge is known, what the Chassis row says must stand. */
static bool known;
static struct smap advertised = SMAP_INITIALIZER(&advertised);

static char *report_text;
static struct json *report;

static const struct ovsrec_datapath *
find_userspace_datapath(const struct ovsrec_open_vswitch *cfg,
                        const struct ovsrec_bridge *br_int)
{
    for (size_t i = 0; i < cfg->n_datapaths; i++) {
        if (!strcmp(cfg->key_datapaths[i], "netdev")
            && !strcmp(br_int->datapath_type, "netdev")) {
            return cfg->value_datapaths[i];
        }
    }
    return NULL;
}

/* Returns true if the capability or the report has changed. */
bool
offload_datapath_update(const struct ovsrec_open_vswitch *cfg,
                        const struct ovsrec_bridge *br_int)
{
    if (!cfg || !br_int) {
        return false;
    }

    const struct ovsrec_datapath *dp = find_userspace_datapath(cfg, br_int);
    const char *rack = smap_get(&cfg->other_config, RACK_KEY);
    bool was_capable = offload_datapath_is_capable();
    const char *text = NULL;

    known = true;
    smap_clear(&advertised);
    if (dp && smap_get_int(&dp->capabilities, "spillway", 0) == WIRE_VERSION) {
        smap_add_format(&advertised, CAPABLE_KEY, "%d", WIRE_VERSION);
        if (rack) {
            smap_add(&advertised, RACK_KEY, rack);
        }
        if (!smap_get_bool(&cfg->other_config, HELPER_KEY, true)) {
            smap_add(&advertised, HELPER_KEY, "false");
        }
        text = smap_get(&dp->external_ids, OFFLOAD_REPORT_KEY);
    }

    if (nullable_string_is_equal(text, report_text)) {
        return was_capable != offload_datapath_is_capable();
    }
    free(report_text);
    report_text = nullable_xstrdup(text);
    json_destroy(report);
    report = text ? json_from_string(text) : NULL;
    return true;
}

bool
offload_datapath_is_capable(void)
{
    return offload_chassis_config_is_capable(&advertised);
}

static const struct json *
get_member(const struct json *object, const char *name)
{
    return (object && object->type == JSON_OBJECT
            ? shash_find_data(json_object(object), name) : NULL);
}

/* Returns true if ovs-vswitchd, as backend of the port with 'id', finds
 * 'chassis' in 'state', which is "ready", "stale" or "down". */
bool
offload_datapath_reports(uint32_t id, const char *state, const char *chassis)
{
    const struct json *names;
    char key[16];

    snprintf(key, sizeof key, "%"PRIu32, id);
    names = get_member(get_member(report, key), state);
    if (names && names->type == JSON_ARRAY) {
        for (size_t i = 0; i < json_array(names)->n; i++) {
            const struct json *name = json_array(names)->elems[i];

            if (name->type == JSON_STRING
                && !strcmp(json_string(name), chassis)) {
                return true;
            }
        }
    }
    return false;
}

void
offload_datapath_destroy(void)
{
    smap_destroy(&advertised);
    json_destroy(report);
    free(report_text);
}

bool
offload_chassis_config_is_capable(const struct smap *other_config)
{
    return smap_get_int(other_config, CAPABLE_KEY, 0) == WIRE_VERSION;
}

void
offload_chassis_config_keys(struct sset *keys)
{
    for (size_t i = 0; i < ARRAY_SIZE(chassis_keys); i++) {
        sset_add(keys, chassis_keys[i]);
    }
}

bool
offload_chassis_config_changed(const struct smap *other_config)
{
    for (size_t i = 0; known && i < ARRAY_SIZE(chassis_keys); i++) {
        if (!nullable_string_is_equal(smap_get(other_config, chassis_keys[i]),
                                      smap_get(&advertised,
                                               chassis_keys[i]))) {
            return true;
        }
    }
    return false;
}

void
offload_chassis_config_build(struct smap *other_config)
{
    for (size_t i = 0; known && i < ARRAY_SIZE(chassis_keys); i++) {
        const char *value = smap_get(&advertised, chassis_keys[i]);

        if (value) {
            smap_replace(other_config, chassis_keys[i], value);
        } else {
            smap_remove(other_config, chassis_keys[i]);
        }
    }
}
