/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/session/counters.h"

#include "coverage.h"
#include "spillway/session/zone.h"
#include "spillway/settings.h"
#include "timeval.h"

COVERAGE_DEFINE(spillway_counters_full);

struct counters {
    struct cmap_node node;
    const struct conn *conn;
    atomic_uint64_t packets[CT_DIRS];
    atomic_uint64_t bytes[CT_DIRS];
};

/* Readers use RCU.  Only adding and removing take the mutex. */
static struct ovs_mutex mutex = OVS_MUTEX_INITIALIZER;
static struct cmap table = CMAP_INITIALIZER;
static atomic_count n_total;
static atomic_count n_in_zone[UINT16_MAX + 1];

static atomic_count *
zone_count(const struct conn *conn)
{
    return &n_in_zone[conn->key_node[CT_DIR_FWD].key.zone];
}

static struct counters *
counters_find(const struct conn *conn)
{
    struct counters *c;

    if (atomic_count_get(zone_count(conn))) {
        CMAP_FOR_EACH_WITH_HASH (c, node, hash_pointer(conn, 0), &table) {
            if (c->conn == conn) {
                return c;
            }
        }
    }
    return NULL;
}

static bool
has_room(const struct conn *conn)
{
    return (atomic_count_get(&n_total) < spillway_setting(SETTING_MAX_COUNTED)
            && (atomic_count_get(zone_count(conn))
                < spillway_setting(SETTING_MAX_PORT_COUNTED)));
}

static struct counters *
counters_add(const struct conn *conn)
{
    struct counters *c;

    ovs_mutex_lock(&mutex);
    c = counters_find(conn);
    if (!c && has_room(conn)) {
        c = xzalloc(sizeof *c);
        c->conn = conn;
        cmap_insert(&table, &c->node, hash_pointer(conn, 0));
        atomic_count_inc(&n_total);
        atomic_count_inc(zone_count(conn));
    }
    ovs_mutex_unlock(&mutex);
    return c;
}

/* Counts 'packet', for which 'ctx' found 'conn'.  A packet that 'sets_mark'
 * has been looked up before, and was counted then unless it is the first. */
void
session_counters_update(const struct conn *conn,
                        const struct conn_lookup_ctx *ctx,
                        const struct dp_packet *packet, bool sets_mark)
{
    struct counters *c = counters_find(conn);
    bool reply = packet->md.ct_state & CS_REPLY_DIR;
    uint64_t old;

    if (ctx->icmp_related || packet->md.ct_state & CS_INVALID
        || (c && sets_mark)) {
        return;
    }

    if (!c && has_room(conn)) {
        c = counters_add(conn);
    }
    if (c) {
        atomic_add_relaxed(&c->packets[reply], 1, &old);
        atomic_add_relaxed(&c->bytes[reply], dp_packet_l3_size(packet), &old);
    } else {
        COVERAGE_INC(spillway_counters_full);
    }
}

/* Called when no thread can use 'conn' any more. */
void
session_counters_remove(const struct conn *conn)
{
    struct counters *c = counters_find(conn);

    if (c) {
        ovs_mutex_lock(&mutex);
        cmap_remove(&table, &c->node, hash_pointer(conn, 0));
        atomic_count_dec(&n_total);
        atomic_count_dec(zone_count(conn));
        ovs_mutex_unlock(&mutex);
        ovsrcu_postpone(free, c);
    }
}

/* Fills in the counters of 'entry', if 'conn' has any. */
void
session_counters_get(const struct conn *conn, struct ct_dpif_entry *entry)
{
    struct counters *c = counters_find(conn);

    if (c) {
        struct ct_dpif_counters *out[CT_DIRS] = {
            [CT_DIR_FWD] = &entry->counters_orig,
            [CT_DIR_REV] = &entry->counters_reply,
        };

        for (size_t dir = 0; dir < CT_DIRS; dir++) {
            atomic_read_relaxed(&c->packets[dir], &out[dir]->packets);
            atomic_read_relaxed(&c->bytes[dir], &out[dir]->bytes);
        }
    }
}

/* The same for the session with 'key'. */
void
session_counters_lookup(const struct conn_key *key,
                        struct ct_dpif_entry *entry)
{
    struct conn *conn;

    if (conn_lookup(session_conntrack, key, time_msec(), &conn, NULL)) {
        session_counters_get(conn, entry);
    }
}
