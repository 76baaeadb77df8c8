/* SPDX-License-Identifier: Apache-2.0 */

/* The packet path of the session part. */

#include <config.h>
#include "spillway/session/zone.h"

/* What all the packets of a batch share. */
struct tracker {
    struct session_zone *zone;
    struct session_table *table;
    struct session_journal *journal;
    ovs_be16 dl_type;
    bool seq_chk;
    long long now;
    uint32_t tick;

    int room;
    int n_added;                /* Less those removed. */
    int n_refused;
};

/* A packet's question to the table. */
struct lookup {
    struct session_key key;
    struct session_shard *shard;
    bool valid;
    bool reversed;              /* 'key' is the packet's, reversed. */
    bool related;               /* It is from inside an ICMP error. */
};

uint8_t
session_state_to_ct_state(enum session_state state)
{
    static const uint8_t ct_states[SESSION_STATE_MASK + 1] = {
        [SESSION_NEW] = CS_NEW,
        [SESSION_ESTABLISHED] = CS_ESTABLISHED,
        [SESSION_REPLY] = CS_ESTABLISHED | CS_REPLY_DIR,
        [SESSION_RELATED] = CS_RELATED,
        [SESSION_RELATED_REPLY] = CS_RELATED | CS_REPLY_DIR,
    };
    uint8_t ct_state = ct_states[state & SESSION_STATE_MASK];

    return CS_TRACKED | (ct_state ? ct_state : CS_INVALID);
}

/* Returns the result for a packet that has been through stock conntrack. */
static uint8_t
result_from_metadata(struct pkt_metadata *md)
{
    bool reply = md->ct_state & CS_REPLY_DIR;
    uint8_t result = (md->ct_state & CS_INVALID ? SESSION_INVALID
                      : md->ct_state & CS_NEW ? SESSION_NEW
                      : md->ct_state & CS_RELATED ? SESSION_RELATED + reply
                      : SESSION_ESTABLISHED + reply);

    result |= md->conn ? SESSION_FOUND : 0;
    result |= md->ct_mark & SESSION_MARK_BLOCKED ? SESSION_BLOCKED : 0;
    if (!session_mark_is_plain(md->ct_mark, md->ct_label)) {
        result |= SESSION_LABELLED;
    }
    conntrack_clear(CONTAINER_OF(md, struct dp_packet, md));
    return result;
}

/* A request, as stock conntrack takes it. */
struct stock_request {
    uint16_t zone;
    ovs_be16 dl_type;
    long long now;
    bool commit;
    bool set;
    uint32_t mark[2];
    struct ovs_key_ct_labels label[2];
};

/* Takes the mark and the label, if 'request' has them, out of 'packet'. */
static struct stock_request
stock_request(uint16_t zone, struct dp_packet *packet, ovs_be16 dl_type,
              uint8_t request, long long now)
{
    struct stock_request r = {
        .zone = zone,
        .dl_type = dl_type,
        .now = now,
        .commit = request & SESSION_OPEN,
        .set = request & (SESSION_BLOCK | SESSION_UNBLOCK | SESSION_LABEL),
        .mark = { request & SESSION_BLOCK ? SESSION_MARK_BLOCKED : 0,
                  UINT32_MAX },
    };

    memset(&r.label[1], 0xff, sizeof r.label[1]);
    if (request & SESSION_LABEL) {
        r.mark[0] = packet->md.ct_mark;
        memcpy(&r.label[0], &packet->md.ct_label, sizeof r.label[0]);
    }
    conntrack_clear(packet);
    return r;
}

static void
stock_execute(struct dp_packet_batch *batch, void *request)
{
    const struct stock_request *r = request;

    conntrack_process(session_conntrack, batch, r->dl_type, false, r->commit,
                      r->zone, r->set ? r->mark : NULL,
                      r->set ? r->label : NULL, NULL, NULL, r->now,
                      session_zone_timeout_policy(session_zone_find(r->zone)));
}

static uint8_t
track_in_conntrack(uint16_t zone, struct dp_packet *packet, ovs_be16 dl_type,
                   uint8_t request, long long now)
{
    struct stock_request r = stock_request(zone, packet, dl_type, request,
                                           now);
    struct dp_packet_batch batch;

    dp_packet_batch_init_packet(&batch, packet);
    stock_execute(&batch, &r);
    return result_from_metadata(&packet->md);
}

/* Does what session_track() does, for a fragment, which it consumes.  Once the
 * datagram is whole, passes all its fragments and their results to 'done'. */
void
session_track_fragment(uint16_t id, struct dp_packet *fragment,
                       ovs_be16 dl_type, uint8_t request, long long now,
                       session_fragments_cb *done, const void *aux)
{
    struct stock_request r = stock_request(id, fragment, dl_type, request,
                                           now);
    struct session_zone *zone = session_zone_find(id);
    struct dp_packet **fragments;
    size_t n;

    /* Stock conntrack knows nothing of our caps, and its connections end up
     * in the table. */
    bool refused = r.commit && zone && session_zone_room(zone) <= 0;

    r.commit &= !refused;
    fragments = session_reassemble(fragment, dl_type, id, now, stock_execute,
                                   &r, &n);
    if (refused && n) {
        uint64_t old;

        atomic_add_relaxed(&zone->n_refused, 1, &old);
    }

    for (size_t i = 0; i < n;) {
        uint8_t results[NETDEV_MAX_BURST];
        struct dp_packet_batch batch;

        dp_packet_batch_init(&batch);
        for (; i < n && !dp_packet_batch_is_full(&batch); i++) {
            results[batch.count] = result_from_metadata(&fragments[i]->md);
            dp_packet_batch_add(&batch, fragments[i]);
        }
        done(aux, &batch, results);
    }
    free(fragments);
}

static void
tracker_init(struct tracker *t, struct session_zone *zone, ovs_be16 dl_type,
             long long now)
{
    t->zone = zone;
    t->table = session_zone_table(zone, dl_type);
    t->journal = ovsrcu_get(struct session_journal *, &zone->journal);
    t->dl_type = dl_type;
    t->seq_chk = conntrack_get_tcp_seq_chk(session_conntrack);
    t->now = now;
    t->tick = session_ticks(now);
    t->room = session_zone_room(zone);
    t->n_added = t->n_refused = 0;
}

static inline void
set_timeout(const struct tracker *t, struct session *session,
            enum ct_timeout timeout)
{
    uint32_t ticks;

    atomic_read_relaxed(&t->zone->timeouts[timeout], &ticks);
    session->expires = t->tick + ticks;
}

static inline enum ct_timeout
datagram_timeout(const struct session *session)
{
    bool replied = session->peer[1].state;

    return (session->proto == IPPROTO_ICMP || session->proto == IPPROTO_ICMPV6
            ? (replied ? CT_TM_ICMP_REPLY : CT_TM_ICMP_FIRST)
            : (replied ? CT_TM_OTHER_BIDIR : CT_TM_OTHER_FIRST));
}

static inline enum ct_update_res
update_session(const struct tracker *t, struct session *session,
               struct dp_packet *packet, bool reply)
{
    enum ct_timeout timeout = N_CT_TM;
    enum ct_update_res res;

    if (OVS_LIKELY(session->proto == IPPROTO_TCP)) {
        res = tcp_peers_update(&session->peer[reply], &session->peer[!reply],
                               packet, t->seq_chk, &timeout);
    } else {
        session->peer[1].state |= reply;
        timeout = datagram_timeout(session);
        if (timeout == CT_TM_OTHER_FIRST) {
            timeout = CT_TM_OTHER_MULTIPLE;
        }
        res = session->peer[1].state ? CT_UPDATE_VALID : CT_UPDATE_VALID_NEW;
    }

    if (timeout != N_CT_TM) {
        set_timeout(t, session, timeout);
    }
    return res;
}

static inline bool
may_open(const struct lookup *lookup, struct dp_packet *packet)
{
    uint8_t proto = lookup->key.proto;

    return (!lookup->related
            && (proto == IPPROTO_TCP ? ct_proto_tcp.valid_new(packet)
                : proto == IPPROTO_ICMP ? ct_proto_icmp4.valid_new(packet)
                : proto == IPPROTO_ICMPV6 ? ct_proto_icmp6.valid_new(packet)
                : true));
}

static inline struct session *
open_session(struct tracker *t, struct session_shard *shard,
             const struct lookup *lookup, struct dp_packet *packet,
             size_t key_words)
{
    struct session *session;

    /* As in stock conntrack, the packet goes on and its replies do not. */
    if (OVS_UNLIKELY(t->n_added >= t->room)) {
        t->n_refused++;
        return NULL;
    }

    t->n_added++;
    session = session_shard_insert(shard, &lookup->key, key_words);
    memset(session->peer, 0, sizeof session->peer);
    session->blocked = false;
    if (session->proto == IPPROTO_TCP) {
        tcp_peers_init(&session->peer[0], &session->peer[1], packet);
        set_timeout(t, session, CT_TM_TCP_FIRST_PACKET);
    } else {
        set_timeout(t, session, datagram_timeout(session));
    }
    return session;
}

static void
note_change(const struct tracker *t, const struct session *session)
{
    struct session_record record;

    session_record_from_session(&record, session, t->table->key_words,
                                t->zone->id, t->now);
    session_journal_add(t->journal, &record.key);
}

/* What of a session is worth copying again when it changes. */
static inline uint32_t
session_phase(const struct session *s)
{
    return s->peer[0].state | s->peer[1].state << 8 | s->blocked << 16;
}

#define NOT_IN_TABLE UINT8_MAX

/* Returns the packet's result.  Unless 'final', returns NOT_IN_TABLE, having
 * changed nothing, if stock conntrack might have the session. */
static inline ALWAYS_INLINE uint8_t
track_in_table(struct tracker *t, const struct lookup *lookup,
               struct dp_packet *packet, uint8_t request, bool final,
               size_t key_words)
{
    struct session_shard *shard = lookup->shard;
    uint32_t phase = UINT32_MAX;
    uint8_t result = SESSION_NEW;
    struct session *session;
    bool reply = false;

    spillway_lock(&shard->lock);
    session = session_shard_find(shard, &lookup->key, key_words, &reply);
    if (session) {
        bool gone = session_ticks_left(session, t->tick) < 0;

        reply ^= lookup->reversed;
        phase = session_phase(session);
        if (OVS_UNLIKELY(gone)) {
            /* The sweeper has not been here yet. */
        } else if (OVS_UNLIKELY(lookup->related)) {
            result = SESSION_RELATED + reply;
        } else if (OVS_LIKELY(request & SESSION_UPDATE)) {
            enum ct_update_res res = update_session(t, session, packet, reply);

            gone = res == CT_UPDATE_NEW;
            result = (res == CT_UPDATE_VALID ? SESSION_ESTABLISHED + reply
                      : res == CT_UPDATE_INVALID ? SESSION_INVALID
                      : SESSION_NEW);
        }

        if (OVS_UNLIKELY(gone)) {
            session_shard_remove(shard, session, key_words);
            t->n_added--;
            session = NULL;
            phase = UINT32_MAX;
        }
    }

    if (!session) {
        if (!final && OVS_UNLIKELY(session_zone_is_shared(t->zone))) {
            result = NOT_IN_TABLE;
        } else if (!may_open(lookup, packet)) {
            result = SESSION_INVALID;
        } else if (request & SESSION_OPEN) {
            session = open_session(t, shard, lookup, packet, key_words);
        }
    }

    if (session) {
        if (OVS_UNLIKELY(request & (SESSION_BLOCK | SESSION_UNBLOCK))) {
            session->blocked = (request & SESSION_BLOCK) != 0;
        }
        result |= SESSION_FOUND | (session->blocked ? SESSION_BLOCKED : 0);
        if (OVS_UNLIKELY(t->journal) && session_phase(session) != phase) {
            note_change(t, session);
        }
    }
    spillway_unlock(&shard->lock);
    return result;
}

/* Tracks a packet whose session needs the room that stock conntrack has.  That
 * knows nothing of our caps. */
static uint8_t
track_labelled(struct tracker *t, struct dp_packet *packet, uint8_t request)
{
    bool full = session_zone_room(t->zone) <= t->n_added;
    uint8_t result = track_in_conntrack(
        t->zone->id, packet, t->dl_type,
        full ? request & ~SESSION_OPEN : request, t->now);

    t->n_refused += full && !(result & SESSION_FOUND);
    return result;
}

/* Tracks a packet whose session may be in stock conntrack. */
static uint8_t
track_on_either_side(struct tracker *t, const struct lookup *lookup,
                     struct dp_packet *packet, uint8_t request)
{
    struct session_zone *zone = t->zone;
    uint8_t result = NOT_IN_TABLE;
    struct conn_lookup_ctx ctx;

    conn_key_parse(packet, t->dl_type, &ctx, zone->id);

    ovs_mutex_lock(&zone->mutex);
    if (session_move_to_table(zone, &ctx.key, t->now)) {
        result = track_in_table(t, lookup, packet, request, true,
                                t->table->key_words);
    }
    ovs_mutex_unlock(&zone->mutex);

    return (result != NOT_IN_TABLE ? result
            : track_in_conntrack(zone->id, packet, t->dl_type, request,
                                 t->now));
}

static inline ALWAYS_INLINE void
lookup_init(struct lookup *lookup, const struct tracker *t,
            const struct conn_lookup_ctx *ctx, size_t key_words)
{
    lookup->reversed = session_key_from_conn_key(&lookup->key, &ctx->key,
                                                 key_words);
    lookup->related = ctx->icmp_related;
    lookup->shard = session_table_shard(t->table, lookup->key.hash);
}

/* A lookup reads a shard, a bucket and an entry, each found through the one
 * before.  Taking a step at a time for all the packets overlaps the misses. */
static inline ALWAYS_INLINE void
track_batch(struct tracker *t, struct dp_packet_batch *batch,
            const uint8_t requests[], uint8_t results[], size_t key_words)
{
    struct conn_lookup_ctx parsed[NETDEV_MAX_BURST];
    struct lookup lookups[NETDEV_MAX_BURST];
    size_t n = dp_packet_batch_size(batch);
    struct dp_packet *packet;

    for (size_t i = 0; i < n; i++) {
        lookups[i].valid = conn_key_parse(batch->packets[i], t->dl_type,
                                          &parsed[i], 0);
    }
    for (size_t i = 0; i < n; i++) {
        lookup_init(&lookups[i], t, &parsed[i], key_words);
        OVS_PREFETCH_WRITE(lookups[i].shard);
    }
    for (size_t i = 0; i < n; i++) {
        session_shard_prefetch(lookups[i].shard, lookups[i].key.hash);
    }
    for (size_t i = 0; i < n; i++) {
        spillway_lock(&lookups[i].shard->lock);
        session_shard_prefetch_entry(lookups[i].shard, lookups[i].key.hash,
                                     key_words);
        spillway_unlock(&lookups[i].shard->lock);
    }

    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        const struct lookup *lookup = &lookups[i];

        if (OVS_UNLIKELY(!lookup->valid)) {
            results[i] = SESSION_INVALID;
        } else if (OVS_UNLIKELY(requests[i] & SESSION_LABEL)) {
            results[i] = track_labelled(t, packet, requests[i]);
        } else {
            results[i] = track_in_table(t, lookup, packet, requests[i], false,
                                        key_words);
            if (OVS_UNLIKELY(results[i] == NOT_IN_TABLE)) {
                results[i] = track_on_either_side(t, lookup, packet,
                                                  requests[i]);
            }
        }
    }
}

/* Carries out each of 'requests' for the packet at the same index in 'batch',
 * and stores the outcome in 'results'.  The packets are IPv4 or IPv6, as
 * 'dl_type' says, and are not fragments. */
void
session_track(uint16_t id, struct dp_packet_batch *batch, ovs_be16 dl_type,
              const uint8_t requests[], uint8_t results[], long long now)
{
    struct session_zone *zone = session_zone_find(id);
    struct dp_packet *packet;
    struct tracker t;
    uint64_t old;

    if (OVS_UNLIKELY(!zone || !session_zone_is_home(zone))) {
        DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
            results[i] = track_in_conntrack(id, packet, dl_type, requests[i],
                                            now);
        }
        return;
    }

    tracker_init(&t, zone, dl_type, now);
    if (dl_type == htons(ETH_TYPE_IP)) {
        track_batch(&t, batch, requests, results, SESSION_KEY4_WORDS);
    } else {
        track_batch(&t, batch, requests, results, SESSION_KEY6_WORDS);
    }

    session_zone_add_count(zone, t.n_added);
    if (OVS_UNLIKELY(t.n_refused)) {
        atomic_add_relaxed(&zone->n_refused, t.n_refused, &old);
    }
}
