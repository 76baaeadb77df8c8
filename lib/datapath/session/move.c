/* SPDX-License-Identifier: Apache-2.0 */

/* Moves sessions between the session table and stock conntrack, and lets stock
 * conntrack's users see those in the table. */

#include <config.h>
#include "spillway/session/zone.h"

#include "timeval.h"

/* How many connections to take from stock conntrack under one lock. */
#define GATHER_BATCH 64

/* Where a key's session is, or would be, in the table. */
struct place {
    struct session_key key;
    size_t key_words;
    struct session_shard *shard;
    struct session *session;
};

static void
place_lock(struct place *place, struct session_zone *zone,
           const struct conn_key *key)
{
    struct session_table *table = session_zone_table(zone, key->dl_type);
    bool reversed;

    session_key_from_conn_key(&place->key, key, table->key_words);
    place->key_words = table->key_words;
    place->shard = session_table_shard(table, place->key.hash);
    spillway_lock(&place->shard->lock);
    place->session = session_shard_find(place->shard, &place->key,
                                        place->key_words, &reversed);
}

static void
place_unlock(struct place *place)
{
    spillway_unlock(&place->shard->lock);
}

static void
place_clear(struct place *place, struct session_zone *zone)
{
    if (place->session) {
        session_shard_remove(place->shard, place->session, place->key_words);
        session_zone_add_count(zone, -1);
        place->session = NULL;
    }
}

/* 'place' must be that of the record's own key. */
static void
place_fill(struct place *place, struct session_zone *zone,
           const struct session_record *record, long long now)
{
    place_clear(place, zone);
    place->session = session_shard_insert(place->shard, &place->key,
                                          place->key_words);
    session_record_to_session(record, place->session, now);
    session_zone_add_count(zone, 1);
}

static bool
place_get(const struct place *place, const struct session_zone *zone,
          struct session_record *record, long long now)
{
    if (!place->session) {
        return false;
    }
    session_record_from_session(record, place->session, place->key_words,
                                zone->id, now);
    return record->lifetime > 0;
}

static struct conn *
find_conn(const struct conn_key *key, long long now)
{
    struct conn *conn;

    conn_lookup(session_conntrack, key, now, &conn, NULL);
    return conn;
}

static void
add_conn(const struct session_record *record, long long now)
{
    if (record->lifetime && !find_conn(&record->key, now)) {
        struct conn *conn = session_record_to_conn(record, now);

        conn->tp_id = session_zone_timeout_policy(
            session_zone_find(record->key.zone));
        conn_insert(session_conntrack, conn);
    }
}

static void
move_to_conntrack(struct session_zone *zone, const struct conn_key *key,
                  long long now)
    OVS_REQUIRES(zone->mutex)
{
    struct session_record record;
    struct place place;

    place_lock(&place, zone, key);
    if (place_get(&place, zone, &record, now)) {
        add_conn(&record, now);
    }
    place_clear(&place, zone);
    place_unlock(&place);
}

/* Returns false if 'conn' has to stay where it is. */
static bool
take_conn(struct session_zone *zone, struct conn *conn, long long now)
    OVS_REQUIRES(zone->mutex)
{
    struct session_record record;
    struct place place;

    if (!session_record_from_conn(&record, conn, now)
        || !session_mark_is_plain(record.mark, record.label)) {
        return false;
    }

    place_lock(&place, zone, &record.key);
    place_fill(&place, zone, &record, now);
    conn_clean(session_conntrack, conn);
    place_unlock(&place);
    return true;
}

/* Makes sure that stock conntrack does not have the session for 'key'.
 * Returns false if it has, and must keep it. */
bool
session_move_to_table(struct session_zone *zone, const struct conn_key *key,
                      long long now)
    OVS_REQUIRES(zone->mutex)
{
    struct conn *conn = find_conn(key, now);

    return !conn || take_conn(zone, conn, now);
}

/* Moves some of the zone's connections into the table, going on from
 * 'position'.  Returns false at the end. */
bool
session_zone_gather(struct session_zone *zone, struct cmap_position *position)
    OVS_NO_THREAD_SAFETY_ANALYSIS
{
    struct cmap *conns = &session_conntrack->conns[zone->id];
    long long now = time_msec();
    struct cmap_node *node = NULL;

    ovs_mutex_lock(&zone->mutex);
    for (int i = 0; i < GATHER_BATCH; i++) {
        struct conn_key_node *key_node;
        struct conn *conn;

        node = cmap_next_position(conns, position);
        if (!node) {
            break;
        }

        key_node = CONTAINER_OF(node, struct conn_key_node, cm_node);
        if (key_node->dir == CT_DIR_FWD) {
            conn = CONTAINER_OF(key_node, struct conn, key_node[CT_DIR_FWD]);
            if (conn_expired(conn, now)) {
                conn_clean(session_conntrack, conn);
            } else {
                take_conn(zone, conn, now);
            }
        }
    }
    ovs_mutex_unlock(&zone->mutex);
    return node != NULL;
}

struct scatter {
    uint16_t zone;
    size_t key_words;
    long long now;
};

static bool
scatter_session(const struct session *session, void *scatter_)
{
    const struct scatter *scatter = scatter_;
    struct session_record record;
    uint32_t n, limit;

    /* Other zones need room too.  What stays is fetched when it is used. */
    conntrack_get_nconns(session_conntrack, &n);
    conntrack_get_maxconns(session_conntrack, &limit);
    if (n >= limit / 2) {
        return false;
    }

    session_record_from_session(&record, session, scatter->key_words,
                                scatter->zone, scatter->now);
    add_conn(&record, scatter->now);
    return true;
}

static void
shard_empty(struct session_zone *zone, struct session_table *table,
            struct session_shard *shard, session_visitor *visit, void *aux)
{
    int n;

    ovs_mutex_lock(&zone->mutex);
    spillway_lock(&shard->lock);
    n = session_shard_sweep(shard, table->key_words, visit, aux);
    spillway_unlock(&shard->lock);
    ovs_mutex_unlock(&zone->mutex);
    session_zone_add_count(zone, -n);
}

/* Hands the sessions in 'shard' to stock conntrack, until it is half full. */
void
session_shard_scatter(struct session_zone *zone, struct session_table *table,
                      struct session_shard *shard)
{
    struct scatter scatter = { zone->id, table->key_words, time_msec() };

    shard_empty(zone, table, shard, scatter_session, &scatter);
}

static bool
zone_get__(struct session_zone *zone, const struct conn_key *key,
           struct session_record *record, long long now)
    OVS_REQUIRES(zone->mutex)
{
    struct conn *conn = find_conn(key, now);
    struct place place;
    bool found;

    if (conn) {
        return session_record_from_conn(record, conn, now);
    }

    place_lock(&place, zone, key);
    found = place_get(&place, zone, record, now);
    place_unlock(&place);
    return found;
}

/* Copies the session for 'key', on whichever side it is, into 'record'.
 * Returns false if there is none. */
bool
session_zone_get(struct session_zone *zone, const struct conn_key *key,
                 struct session_record *record, long long now)
{
    bool found;

    ovs_mutex_lock(&zone->mutex);
    found = zone_get__(zone, key, record, now);
    ovs_mutex_unlock(&zone->mutex);
    return found;
}

/* Returns true if this chassis has itself seen both ends of the session, and
 * so knows it better than any copy does. */
static bool
is_first_hand(const struct session_record *record)
{
    const struct tcp_peer *peer = record->peer;

    return (record->key.nw_proto == IPPROTO_TCP
            && peer[0].state >= CT_DPIF_TCPS_SYN_SENT
            && peer[1].state >= CT_DPIF_TCPS_SYN_SENT
            && !((peer[0].wscale | peer[1].wscale) & CT_WINDOW_STALE));
}

/* Adds 'record', a copy from elsewhere, to 'zone', unless the caps forbid it
 * or the zone knows better. */
void
session_import(struct session_zone *zone, const struct session_record *record,
               long long now)
{
    struct session_record copy = *record;
    struct session_record own;
    struct place place;
    struct conn *conn;
    uint64_t old;

    copy.key.zone = zone->id;

    ovs_mutex_lock(&zone->mutex);
    conn = find_conn(&copy.key, now);
    if (zone_get__(zone, &copy.key, &own, now)) {
        if (is_first_hand(&own)) {
            goto out;
        } else if (copy.key.nw_proto != IPPROTO_TCP) {
            copy.lifetime = MAX(copy.lifetime, own.lifetime);
        }
    } else if (conn) {
        goto out;
    } else if (session_zone_room(zone) <= 0) {
        atomic_add_relaxed(&zone->n_refused, 1, &old);
        goto out;
    }

    place_lock(&place, zone, &copy.key);
    if (conn) {
        conn_clean(session_conntrack, conn);
    }
    if (session_mark_is_plain(copy.mark, copy.label)) {
        place_fill(&place, zone, &copy, now);
    } else {
        add_conn(&copy, now);
        place_clear(&place, zone);
    }
    place_unlock(&place);

out:
    ovs_mutex_unlock(&zone->mutex);
}

static struct session_zone *
find_zone(const struct conntrack *ct, uint16_t id)
{
    return ct == session_conntrack ? session_zone_find(id) : NULL;
}

/* Called before stock conntrack looks at 'batch'.  Hands it the packets'
 * sessions, which stay with it until session_conntrack_leave(). */
struct session_zone *
session_conntrack_enter(struct conntrack *ct, uint16_t id,
                        struct dp_packet_batch *batch, ovs_be16 dl_type,
                        long long now)
    OVS_NO_THREAD_SAFETY_ANALYSIS
{
    struct session_zone *zone = find_zone(ct, id);
    struct session_journal *journal;
    struct dp_packet *packet;

    if (OVS_LIKELY(!zone)) {
        return NULL;
    }

    ovs_mutex_lock(&zone->mutex);
    atomic_store(&zone->entered, true);
    journal = ovsrcu_get(struct session_journal *, &zone->journal);
    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        struct conn_lookup_ctx ctx;

        if (conn_key_parse(packet, dl_type, &ctx, id)) {
            move_to_conntrack(zone, &ctx.key, now);
            if (journal) {
                session_journal_add(journal, &ctx.key);
            }
        }
    }
    return zone;
}

void
session_conntrack_leave(struct session_zone *zone)
    OVS_NO_THREAD_SAFETY_ANALYSIS
{
    if (zone) {
        atomic_store(&zone->entered, false);
        ovs_mutex_unlock(&zone->mutex);
    }
}

/* Hands the session for 'key', if there is one, to stock conntrack. */
void
session_conntrack_fetch(struct conntrack *ct, const struct conn_key *key)
{
    struct session_zone *zone = find_zone(ct, key->zone);

    if (zone) {
        ovs_mutex_lock(&zone->mutex);
        move_to_conntrack(zone, key, time_msec());
        ovs_mutex_unlock(&zone->mutex);
    }
}

static bool
any_session(const struct session *session OVS_UNUSED, void *aux OVS_UNUSED)
{
    return true;
}

void
session_conntrack_flush(struct conntrack *ct, uint16_t id)
{
    struct session_zone *zone = find_zone(ct, id);

    for (size_t i = 0; zone && i < ARRAY_SIZE(zone->tables); i++) {
        for (size_t j = 0; j < SESSION_SHARDS; j++) {
            shard_empty(zone, zone->tables[i], &zone->tables[i]->shards[j],
                        any_session, NULL);
        }
    }
}

/* Returns how many sessions of zone 'id' are in the session table. */
size_t
session_conntrack_count(struct conntrack *ct, int32_t id)
{
    struct session_zone *zone = id >= 0 ? find_zone(ct, id) : NULL;

    return zone ? session_zone_count(zone) : 0;
}
