/* SPDX-License-Identifier: Apache-2.0 */

/* The life of zones, and the thread that expires and moves their sessions. */

#include <config.h>
#include "spillway/session/zone.h"

#include "conntrack-tp.h"
#include "openvswitch/poll-loop.h"
#include "seq.h"
#include "spillway/settings.h"
#include "timeval.h"

/* A zone is swept once a second, or as rarely as it takes to look at no more
 * than SWEEP_RATE of its sessions a millisecond. */
#define SWEEP_MSEC 1000
#define SWEEP_RATE 2000

/* A restarting ovn-controller takes its flows away for a moment.  A zone and
 * its sessions stay put for this long, and are saved if ovs-vswitchd exits. */
#define LINGER_MSEC 10000

struct conntrack *session_conntrack;
atomic_uint session_total;

static struct ovs_mutex zones_mutex = OVS_MUTEX_INITIALIZER;
static struct ovs_list all_zones OVS_GUARDED_BY(zones_mutex)
    = OVS_LIST_INITIALIZER(&all_zones);
static OVSRCU_TYPE(struct session_zone *) zones[UINT16_MAX + 1];

static atomic_bool frozen;
static struct seq *sweeper_seq;
static pthread_t sweeper;

static void *sweeper_main(void *);

/* The packet path uses a copy, which spares it a lookup. */
static void
zone_read_limit(struct session_zone *zone)
    OVS_REQUIRES(zones_mutex)
{
    if (session_conntrack) {
        uint32_t limit = zone_limit_get(session_conntrack, zone->id).limit;

        atomic_store_relaxed(&zone->limit, limit);
    }
}

void
session_conntrack_limits_changed(void)
{
    struct session_zone *zone;

    ovs_mutex_lock(&zones_mutex);
    LIST_FOR_EACH (zone, node, &all_zones) {
        zone_read_limit(zone);
    }
    ovs_mutex_unlock(&zones_mutex);
}

/* Names the tracker of the datapath in which Spillway runs. */
void
sessions_attach(struct conntrack *ct)
{
    if (!session_conntrack) {
        session_conntrack = ct;
        atomic_store_relaxed(&frozen, false);
    }
}

bool
sessions_are_attached(void)
{
    return session_conntrack != NULL;
}

/* Stops all tracking and sweeping.  No session changes after this returns. */
void
sessions_freeze(void)
{
    atomic_store_relaxed(&frozen, true);
    if (sweeper_seq) {
        seq_change(sweeper_seq);
        ovsrcu_quiesce_start();
        xpthread_join(sweeper, NULL);
        ovsrcu_quiesce_end();
        ovsrcu_synchronize();

        ovs_mutex_lock(&zones_mutex);
        seq_destroy(sweeper_seq);
        sweeper_seq = NULL;
        ovs_mutex_unlock(&zones_mutex);
    }
}

bool
sessions_are_frozen(void)
{
    bool value;

    atomic_read_relaxed(&frozen, &value);
    return value;
}

void
sessions_detach(struct conntrack *ct)
{
    if (ct == session_conntrack) {
        sessions_freeze();
        session_conntrack = NULL;
    }
}

size_t
sessions_count(void)
{
    unsigned int n;

    atomic_read_relaxed(&session_total, &n);
    return MAX((int) n, 0);
}

/* Returns the zone, valid until this thread quiesces, or NULL if it is wholly
 * stock conntrack's. */
struct session_zone *
session_zone_find(uint16_t id)
{
    return ovsrcu_get(struct session_zone *, &zones[id]);
}

static void
wake_sweeper(void)
    OVS_REQUIRES(zones_mutex)
{
    if (sweeper_seq) {
        seq_change(sweeper_seq);
    } else if (!sessions_are_frozen()) {
        sweeper_seq = seq_create();
        sweeper = ovs_thread_create("spillway_sweep", sweeper_main, NULL);
    }
}

static void
zone_settle(struct session_zone *zone)
{
    atomic_store_relaxed(&zone->settled, true);
    session_zone_unref(zone);
}

struct session_zone *
session_zone_ref(uint16_t id)
{
    struct session_zone *zone;

    ovs_mutex_lock(&zones_mutex);
    zone = ovsrcu_get_protected(struct session_zone *, &zones[id]);
    if (!zone) {
        zone = xzalloc_cacheline(sizeof *zone);
        zone->id = id;
        zone->tables[0] = session_table_create(SESSION_KEY4_WORDS);
        zone->tables[1] = session_table_create(SESSION_KEY6_WORDS);
        zone->n_refs = 1;
        zone_read_limit(zone);
        session_zone_set_timeout_policy(zone, DEFAULT_TP_ID);
        ovs_mutex_init_adaptive(&zone->mutex);
        ovs_list_push_back(&all_zones, &zone->node);
        ovsrcu_set(&zones[id], zone);
        wake_sweeper();
        ovsrcu_postpone(zone_settle, zone);
    }
    zone->n_refs++;
    ovs_mutex_unlock(&zones_mutex);
    return zone;
}

/* The zone lasts until the sweeper has handed its sessions back. */
void
session_zone_unref(struct session_zone *zone)
{
    if (zone) {
        ovs_mutex_lock(&zones_mutex);
        if (!--zone->n_refs) {
            long long held_until;

            zone->kept_until = time_msec() + LINGER_MSEC;
            atomic_read_relaxed(&zone->held_until, &held_until);
            session_zone_hold(zone, MAX(held_until, zone->kept_until));
            atomic_store_relaxed(&zone->active, false);
        }
        ovs_mutex_unlock(&zones_mutex);
    }
}

/* Chooses the session table, or stock conntrack, as home for the sessions. */
void
session_zone_set_active(struct session_zone *zone, bool active)
{
    bool was_active;

    ovs_mutex_lock(&zones_mutex);
    atomic_read_relaxed(&zone->active, &was_active);
    if (active != was_active) {
        atomic_store_relaxed(&zone->active, active);
        session_zone_hold(zone, 0);
        zone->swept_at = 0;
        wake_sweeper();
    }
    ovs_mutex_unlock(&zones_mutex);
}

/* Keeps idle sessions in the table, for a zone that will soon be active. */
void
session_zone_hold(struct session_zone *zone, long long until)
{
    atomic_store_relaxed(&zone->held_until, until);
}

/* Gives 'zone' the timeouts of stock conntrack's policy 'id'. */
void
session_zone_set_timeout_policy(struct session_zone *zone, uint32_t id)
{
    for (enum ct_timeout tm = 0; tm < N_CT_TM; tm++) {
        uint32_t seconds = timeout_policy_get_seconds(session_conntrack, id,
                                                      tm);

        /* Where stock's default applies, a shorter one is safe. */
        if (seconds == timeout_policy_default(tm)) {
            if (tm == CT_TM_TCP_FIRST_PACKET || tm == CT_TM_TCP_OPENING) {
                seconds = spillway_setting(SETTING_HALF_OPEN_TIMEOUT);
            } else if (tm == CT_TM_TCP_CLOSED) {
                seconds = spillway_setting(SETTING_CLOSED_TIMEOUT);
            }
        }
        atomic_store_relaxed(&zone->timeouts[tm],
                             MIN(session_ticks(seconds * 1000LL),
                                 SESSION_MAX_TICKS));
    }
    atomic_store_relaxed(&zone->timeout_policy, id);
}

/* Returns true if the session table is home for the sessions of 'zone'. */
bool
session_zone_is_home(struct session_zone *zone)
{
    bool active, settled;

    atomic_read_relaxed(&zone->active, &active);
    atomic_read_relaxed(&zone->settled, &settled);
    return active && settled;
}

void
session_zone_add_count(struct session_zone *zone, int delta)
{
    unsigned int old;

    if (delta) {
        atomic_add_relaxed(&zone->n_sessions, delta, &old);
        atomic_add_relaxed(&session_total, delta, &old);
    }
}

/* Returns how many more sessions the caps let 'zone' open. */
int
session_zone_room(struct session_zone *zone)
{
    unsigned int cap = spillway_setting(SETTING_MAX_PORT_SESSIONS);
    unsigned int limit;

    atomic_read_relaxed(&zone->limit, &limit);
    cap = limit ? MIN(cap, limit) : cap;

    int in_zone = (cap - session_zone_count(zone)
                   - session_zone_in_conntrack(zone));
    int in_all = spillway_setting(SETTING_MAX_SESSIONS) - sessions_count();
    return MIN(in_zone, in_all);
}

void
session_zone_get_stats(struct session_zone *zone,
                       struct session_zone_stats *stats)
{
    stats->n_sessions = session_zone_count(zone);
    stats->n_in_conntrack = session_zone_in_conntrack(zone);
    stats->bytes = (session_table_bytes(zone->tables[0])
                    + session_table_bytes(zone->tables[1]));
    atomic_read_relaxed(&zone->n_refused, &stats->n_refused);
}

static void
zone_free(struct session_zone *zone)
{
    session_zone_add_count(zone, -session_zone_count(zone));
    session_table_destroy(zone->tables[0]);
    session_table_destroy(zone->tables[1]);
    ovs_mutex_destroy(&zone->mutex);
    free_cacheline(zone);
}

static bool
has_expired(const struct session *session, void *now)
{
    return session_ticks_left(session, *(uint32_t *) now) < 0;
}

static void
shard_expire(struct session_zone *zone, struct session_table *table,
             struct session_shard *shard)
{
    uint32_t now = session_ticks(time_msec());
    int n;

    spillway_lock(&shard->lock);
    n = session_shard_sweep(shard, table->key_words, has_expired, &now);
    spillway_unlock(&shard->lock);
    session_zone_add_count(zone, -n);
}

static bool
zone_is_leaving(struct session_zone *zone)
{
    long long held_until;
    bool active;

    atomic_read_relaxed(&zone->active, &active);
    atomic_read_relaxed(&zone->held_until, &held_until);
    return !active && time_msec() >= held_until;
}

static void
zone_sweep(struct session_zone *zone)
{
    struct cmap_position position = { 0 };

    while (!sessions_are_frozen() && session_zone_is_home(zone)
           && session_zone_gather(zone, &position)) {
        ovsrcu_quiesce();
    }

    for (size_t i = 0; i < ARRAY_SIZE(zone->tables); i++) {
        struct session_table *table = zone->tables[i];

        for (size_t j = 0; j < SESSION_SHARDS && !sessions_are_frozen(); j++) {
            struct session_shard *shard = &table->shards[j];

            if (session_shard_view(shard, 0).n_buckets) {
                shard_expire(zone, table, shard);
                if (zone_is_leaving(zone)) {
                    session_shard_scatter(zone, table, shard);
                }
            }
            if (j % 16 == 0) {
                ovsrcu_quiesce();
            }
        }
    }
}

/* Returns the zone that is due first, and when in '*due'.  Frees zones that
 * nothing needs any more. */
static struct session_zone *
next_zone(long long *due)
    OVS_REQUIRES(zones_mutex)
{
    struct session_zone *zone, *next = NULL;

    *due = LLONG_MAX;
    LIST_FOR_EACH_SAFE (zone, node, &all_zones) {
        size_t n = session_zone_count(zone);
        long long when = zone->swept_at + MAX(SWEEP_MSEC, n / SWEEP_RATE);

        if (!zone->n_refs && !n && time_msec() >= zone->kept_until) {
            ovs_list_remove(&zone->node);
            ovsrcu_set(&zones[zone->id], NULL);
            ovsrcu_postpone(zone_free, zone);
        } else if (when < *due) {
            *due = when;
            next = zone;
        }
    }
    return next;
}

static void *
sweeper_main(void *aux OVS_UNUSED)
{
    for (;;) {
        long long now = time_msec();
        struct session_zone *zone;
        long long due;
        uint64_t seq;

        ovs_mutex_lock(&zones_mutex);
        seq = seq_read(sweeper_seq);
        zone = next_zone(&due);
        if (due <= now) {
            zone->swept_at = now;
        }
        ovs_mutex_unlock(&zones_mutex);

        if (sessions_are_frozen()) {
            return NULL;
        } else if (due <= now) {
            zone_sweep(zone);
        } else {
            seq_wait(sweeper_seq, seq);
            poll_timer_wait_until(due);
            poll_block();
        }
    }
}
