/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/offload/appctl.h"

#include "ct-dpif.h"
#include "openvswitch/dynamic-string.h"
#include "openvswitch/json.h"
#include "openvswitch/shash.h"
#include "spillway/offload/port.h"
#include "spillway/rules/view.h"
#include "spillway/session/counters.h"
#include "spillway/session/record.h"
#include "spillway/session/session.h"
#include "spillway/settings.h"
#include "spillway/slots/slots.h"
#include "timeval.h"
#include "unixctl.h"

/* The main thread waits for a dump, and its reply is held in memory. */
#define DEFAULT_DUMP 1000
#define MAX_DUMP 1000000

static const char *const member_roles[] = {
#define ROLE(ENUM, NAME) NAME,
    REMOTE_FE_ROLES
#undef ROLE
};

static void
put_integer(struct json *object, const char *name, long long value)
{
    json_object_put(object, name, json_integer_create(value));
}

/* Writes nested objects as an indented list. */
static void
format_json(const struct json *json, int depth, struct ds *s)
{
    const struct shash_node **nodes = shash_sort(json_object(json));

    for (size_t i = 0; i < shash_count(json_object(json)); i++) {
        const struct json *value = nodes[i]->data;

        ds_put_format(s, "%*s%s:", 2 * depth, "", nodes[i]->name);
        if (value->type == JSON_OBJECT) {
            ds_put_char(s, '\n');
            format_json(value, depth + 1, s);
        } else if (value->type == JSON_STRING) {
            ds_put_format(s, " %s\n", json_string(value));
        } else {
            ds_put_char(s, ' ');
            json_to_ds(value, 0, s);
            ds_put_char(s, '\n');
        }
    }
    free(nodes);
}

static void
reply(struct unixctl_conn *conn, struct json *json)
{
    if (unixctl_command_get_output_format(conn) == UNIXCTL_OUTPUT_FMT_JSON) {
        unixctl_command_reply_json(conn, json);
    } else {
        struct ds s = DS_EMPTY_INITIALIZER;

        format_json(json, 0, &s);
        unixctl_command_reply(conn, ds_cstr(&s));
        ds_destroy(&s);
        json_destroy(json);
    }
}

/* Returns the port named 'name', or replies with an error. */
static struct offload_port *
find_port(struct unixctl_conn *conn, const char *name)
{
    struct offload_port *port;

    CMAP_FOR_EACH (port, node, &offload_ports) {
        if (!strcmp(offload_port_declaration(port)->rf.name, name)) {
            return port;
        }
    }

    char *error = xasprintf("%s: this chassis has no role in offloading such "
                            "a port (spillway/show lists them)", name);
    unixctl_command_reply_error(conn, error);
    free(error);
    return NULL;
}

/* Stores in 'owners' the index in 'rf->members' of each slot's frontend while
 * all are healthy.  Returns false if there is no frontend. */
static bool
map_slots(const struct remote_fe *rf, uint8_t owners[N_SLOTS])
{
    uint32_t keys[REMOTE_FE_MAX_MEMBERS];
    uint8_t members[REMOTE_FE_MAX_MEMBERS];
    size_t n = 0;

    for (size_t i = 0; i < rf->n_members; i++) {
        if (rf->members[i].role == MEMBER_FRONTEND) {
            keys[n] = slots_member_key(rf->members[i].name);
            members[n++] = i;
        }
    }
    for (size_t slot = 0; n && slot < N_SLOTS; slot++) {
        owners[slot] = members[slots_owner(slot, keys, n)];
    }
    return n > 0;
}

static struct json *
members_to_json(struct offload_port *port, const struct remote_fe *rf)
{
    struct json *members = json_object_create();
    size_t n_slots[REMOTE_FE_MAX_MEMBERS] = { 0 };
    uint8_t owners[N_SLOTS];

    if (map_slots(rf, owners)) {
        for (size_t slot = 0; slot < N_SLOTS; slot++) {
            n_slots[owners[slot]]++;
        }
    }

    for (size_t i = 0; i < rf->n_members; i++) {
        const struct remote_fe_member *m = &rf->members[i];
        struct link *link = links_find(&port->links,
                                       slots_member_key(m->name));

        if (m->role != MEMBER_ALIAS && link) {
            struct json *json = json_object_create();

            json_object_put_string(json, "role", member_roles[m->role]);
            json_object_put_string(json, "link",
                                   link_describe(link, time_usec()));
            put_integer(json, "slots", n_slots[i]);
            json_object_put(members, m->name, json);
        }
    }
    return members;
}

static struct json *
port_to_json(struct offload_port *port, size_t *bytes)
{
    const struct port_declaration *d = offload_port_declaration(port);
    struct session_zone_stats stats = { .n_sessions = 0 };
    struct json *counters = json_object_create();
    struct json *json = json_object_create();
    uint8_t flags = d->rf.flags;
    struct sync_sender *sender;

    json_object_put_string(json, "role",
                           flags & REMOTE_FE_F_BACKEND ? "backend"
                           : flags & REMOTE_FE_F_HEIR ? "heir"
                           : flags & REMOTE_FE_F_FRONTEND ? "frontend"
                           : "sender");
    json_object_put(json, "standby",
                    json_boolean_create(flags & REMOTE_FE_F_STANDBY));
    put_integer(json, "id", port->id);
    json_object_put(json, "members", members_to_json(port, &d->rf));

    if (flags & REMOTE_FE_F_FRONTEND) {
        json_object_put(json, "classifier", views_to_json(port->id));
    }
    if (d->zone) {
        session_zone_get_stats(d->zone, &stats);
        put_integer(json, "zone", d->rf.zone);
        put_integer(json, "sessions_in_conntrack", stats.n_in_conntrack);
    }
    put_integer(json, "sessions", stats.n_sessions);
    *bytes += stats.bytes;

    sender = ovsrcu_get(struct sync_sender *, &port->sync_sender);
    if (sender) {
        put_integer(json, "copies_sent", sync_sender_n_walks(sender));
    }

    for (size_t i = PORT_NONE + 1; i < N_PORT_COUNTERS; i++) {
        uint64_t value;

        atomic_read_relaxed(&port->counters[i], &value);
        put_integer(counters, port_counter_name(i), value);
    }
    put_integer(counters, "refused_full", stats.n_refused);
    json_object_put(json, "counters", counters);
    return json;
}

static void
appctl_show(struct unixctl_conn *conn, int argc, const char *argv[],
            void *aux OVS_UNUSED)
{
    struct offload_port *only = argc > 1 ? find_port(conn, argv[1]) : NULL;
    struct offload_port *port;
    size_t bytes = 0;

    if (argc > 1 && !only) {
        return;
    }

    struct json *ports = json_object_create();
    struct json *json = json_object_create();

    CMAP_FOR_EACH (port, node, &offload_ports) {
        if (!only || port == only) {
            json_object_put(ports, offload_port_declaration(port)->rf.name,
                            port_to_json(port, &bytes));
        }
    }
    json_object_put(json, "ports", ports);
    put_integer(json, "sessions", sessions_count());
    put_integer(json, "session_bytes", bytes);
    reply(conn, json);
}

static void
appctl_settings(struct unixctl_conn *conn, int argc OVS_UNUSED,
                const char *argv[] OVS_UNUSED, void *aux OVS_UNUSED)
{
    struct json *json = json_object_create();

#define SETTING(NAME, KEY, DEFAULT, MIN, MAX) \
    put_integer(json, "spillway-" KEY, spillway_setting(SETTING_##NAME));
    SPILLWAY_SETTINGS
#undef SETTING
    json_object_put_string(json, "spillway-classifier", views_variant_name());
    json_object_put(json, "spillway-helper",
                    json_boolean_create(spillway_setting(SETTING_HELPER)));
    reply(conn, json);
}

static void
appctl_slots(struct unixctl_conn *conn, int argc OVS_UNUSED,
             const char *argv[], void *aux OVS_UNUSED)
{
    struct offload_port *port = find_port(conn, argv[1]);
    uint8_t owners[N_SLOTS];

    if (port) {
        const struct remote_fe *rf = &offload_port_declaration(port)->rf;
        struct json *json = json_object_create();
        size_t n = map_slots(rf, owners) ? N_SLOTS : 0;

        for (size_t slot = 0; slot < n; slot++) {
            char name[24];

            snprintf(name, sizeof name, "%04"PRIuSIZE, slot);
            json_object_put_string(json, name, rf->members[owners[slot]].name);
        }
        reply(conn, json);
    }
}

static void
appctl_sessions(struct unixctl_conn *conn, int argc, const char *argv[],
                void *aux OVS_UNUSED)
{
    const struct session_record *record;
    unsigned int limit = DEFAULT_DUMP;
    struct offload_port *port;

    if (argc > 2 && (!str_to_uint(argv[2], 10, &limit) || limit > MAX_DUMP)) {
        unixctl_command_reply_error(conn, "COUNT must be a number up to "
                                    OVS_STRINGIZE(MAX_DUMP));
        return;
    }
    port = find_port(conn, argv[1]);
    if (!port) {
        return;
    }

    const struct port_declaration *d = offload_port_declaration(port);
    struct session_dump *dump = session_dump_start(d->rf.zone, true);
    struct ds s = DS_EMPTY_INITIALIZER;

    while (d->zone && (record = session_dump_next(dump))) {
        struct ct_dpif_entry entry;

        if (!limit--) {
            ds_put_cstr(&s, "(and more)\n");
            break;
        }
        session_record_to_dpif_entry(record, &entry, time_msec());
        if (record->mark & SESSION_MARK_COUNTED) {
            session_counters_lookup(&record->key, &entry);
        }
        ct_dpif_format_entry(&entry, &s, false, true);
        ct_dpif_entry_uninit(&entry);
        ds_put_char(&s, '\n');
    }
    session_dump_done(dump);
    unixctl_command_reply(conn, ds_cstr(&s));
    ds_destroy(&s);
}

void
offload_appctl_init(void)
{
    unixctl_command_register("spillway/show", "[PORT]", 0, 1, appctl_show,
                             NULL);
    unixctl_command_register("spillway/settings", "", 0, 0, appctl_settings,
                             NULL);
    unixctl_command_register("spillway/slots", "PORT", 1, 1, appctl_slots,
                             NULL);
    unixctl_command_register("spillway/sessions", "PORT [COUNT]", 1, 2,
                             appctl_sessions, NULL);
}
