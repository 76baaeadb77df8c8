/* SPDX-License-Identifier: Apache-2.0 */

/* Walks over a zone's sessions a piece at a time, holding nothing between
 * pieces.  A session that changes sides meanwhile may be missed. */

#include <config.h>
#include "spillway/session/zone.h"

#include "timeval.h"

struct session_dump {
    uint16_t zone;
    bool with_conntrack;
    struct cmap_position position;
    size_t next_shard;          /* Counts through both tables. */

    /* The piece in hand. */
    struct session_record *records;
    size_t n, allocated, next;
    size_t key_words;
    long long now;
};

struct session_dump *
session_dump_start(uint16_t zone, bool with_conntrack)
{
    struct session_dump *dump = xzalloc(sizeof *dump);

    dump->zone = zone;
    dump->with_conntrack = with_conntrack;
    return dump;
}

void
session_dump_done(struct session_dump *dump)
{
    if (dump) {
        free(dump->records);
        free(dump);
    }
}

static struct session_record *
dump_reserve(struct session_dump *dump)
{
    if (dump->n >= dump->allocated) {
        dump->records = x2nrealloc(dump->records, &dump->allocated,
                                   sizeof *dump->records);
    }
    return &dump->records[dump->n];
}

static bool
dump_session(const struct session *session, void *dump_)
{
    struct session_dump *dump = dump_;
    struct session_record *record = dump_reserve(dump);

    session_record_from_session(record, session, dump->key_words, dump->zone,
                                dump->now);
    dump->n += record->lifetime > 0;
    return false;
}

static void
dump_conn(struct session_dump *dump)
    OVS_NO_THREAD_SAFETY_ANALYSIS
{
    struct cmap_node *node = cmap_next_position(
        &session_conntrack->conns[dump->zone], &dump->position);
    struct conn_key_node *key_node;

    if (!node) {
        dump->with_conntrack = false;
        return;
    }

    key_node = CONTAINER_OF(node, struct conn_key_node, cm_node);
    if (key_node->dir == CT_DIR_FWD) {
        dump->n += session_record_from_conn(
            dump_reserve(dump),
            CONTAINER_OF(key_node, struct conn, key_node[CT_DIR_FWD]),
            dump->now);
    }
}

/* Returns the next session, valid until the next call, or NULL at the end. */
const struct session_record *
session_dump_next(struct session_dump *dump)
{
    while (dump->next >= dump->n) {
        struct session_zone *zone = session_zone_find(dump->zone);

        dump->n = dump->next = 0;
        dump->now = time_msec();

        /* Conntrack comes first, since sessions mostly move out of it. */
        if (dump->with_conntrack) {
            dump_conn(dump);
        } else if (zone && dump->next_shard < 2 * SESSION_SHARDS) {
            size_t i = dump->next_shard++;
            struct session_table *table = zone->tables[i / SESSION_SHARDS];
            struct session_shard *shard = &table->shards[i % SESSION_SHARDS];

            dump->key_words = table->key_words;
            spillway_lock(&shard->lock);
            session_shard_sweep(shard, table->key_words, dump_session, dump);
            spillway_unlock(&shard->lock);
        } else {
            return NULL;
        }
    }
    return &dump->records[dump->next++];
}

/* Continues a dump of stock conntrack with the sessions of 'zone' that are in
 * the table.  '*dumpp' is NULL at the start and again at the end. */
bool
session_conntrack_dump_next(struct conntrack *ct, uint16_t zone,
                            struct session_dump **dumpp,
                            struct ct_dpif_entry *entry)
{
    const struct session_record *record;

    if (!*dumpp) {
        if (!session_conntrack_count(ct, zone)) {
            return false;
        }
        *dumpp = session_dump_start(zone, false);
    }

    record = session_dump_next(*dumpp);
    if (!record) {
        session_dump_done(*dumpp);
        *dumpp = NULL;
        return false;
    }
    session_record_to_dpif_entry(record, entry, time_msec());
    return true;
}
