/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_ZONE_H
#define SPILLWAY_ZONE_H 1

/* What the files of the session part share.
 *
 * Locks are taken in this order: a zone's mutex, a shard's lock, stock
 * conntrack's own locks.  Everything that touches a zone's connections in
 * stock conntrack holds the zone's mutex, and a session changes sides only
 * under both that and its shard's lock.  So a thread that holds a shard's lock
 * and finds that the zone is not shared has seen all there is. */

#include "ct-dpif.h"
#include "ovs-thread.h"
#include "spillway/session/record.h"
#include "spillway/session/session.h"

struct session_journal;

struct session_zone {
    uint16_t id;
    struct session_table *tables[2];    /* IPv4, IPv6. */
    OVSRCU_TYPE(struct session_journal *) journal;

    atomic_bool active;
    atomic_bool settled;        /* Every thread knows to take 'mutex'. */
    atomic_uint limit;          /* Stock's limit for the zone, or 0. */
    atomic_uint32_t timeout_policy;     /* Stock's id for it. */
    atomic_uint32_t timeouts[N_CT_TM];  /* In ticks. */
    atomic_llong held_until;    /* Keeps an inactive zone's sessions here. */

    uint8_t pad[CACHE_LINE_SIZE];       /* What follows is written often. */
    atomic_uint n_sessions;
    atomic_uint64_t n_refused;
    struct ovs_mutex mutex;
    atomic_bool entered;        /* Stock conntrack is at work in the zone. */
    unsigned int n_journal_readers;

    /* These belong to zone.c. */
    struct ovs_list node;
    unsigned int n_refs;
    long long swept_at;
    long long kept_until;       /* Even if it has no reference. */
};

extern struct conntrack *session_conntrack;
extern atomic_uint session_total;

static inline struct session_table *
session_zone_table(const struct session_zone *zone, ovs_be16 dl_type)
{
    return zone->tables[dl_type != htons(ETH_TYPE_IP)];
}

/* 'zone' may be NULL. */
static inline uint32_t
session_zone_timeout_policy(struct session_zone *zone)
{
    uint32_t id = DEFAULT_TP_ID;

    if (zone) {
        atomic_read_relaxed(&zone->timeout_policy, &id);
    }
    return id;
}

static inline size_t
session_zone_count(struct session_zone *zone)
{
    unsigned int n;

    atomic_read_relaxed(&zone->n_sessions, &n);
    return MAX((int) n, 0);
}

static inline size_t
session_zone_in_conntrack(const struct session_zone *zone)
    OVS_NO_THREAD_SAFETY_ANALYSIS
{
    return cmap_count(&session_conntrack->conns[zone->id]);
}

/* Returns true if stock conntrack has, or may be about to add, a session. */
static inline bool
session_zone_is_shared(struct session_zone *zone)
{
    bool entered;

    atomic_read_explicit(&zone->entered, &entered, memory_order_acquire);
    return entered || session_zone_in_conntrack(zone);
}

bool session_zone_is_home(struct session_zone *);
void session_zone_add_count(struct session_zone *, int delta);
int session_zone_room(struct session_zone *);

/* move.c */
bool session_move_to_table(struct session_zone *, const struct conn_key *,
                           long long now);
bool session_zone_gather(struct session_zone *, struct cmap_position *);
void session_shard_scatter(struct session_zone *, struct session_table *,
                           struct session_shard *);
bool session_zone_get(struct session_zone *, const struct conn_key *,
                      struct session_record *, long long now);

/* fragments.c */
struct dp_packet **session_reassemble(
    struct dp_packet *, ovs_be16 dl_type, uint16_t zone, long long now,
    void (*track)(struct dp_packet_batch *, void *aux), void *aux, size_t *np);

/* journal.c */
void session_journal_add(struct session_journal *, const struct conn_key *);

#endif /* spillway/session/zone.h */
