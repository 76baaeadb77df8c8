/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/session/record.h"

static uint8_t
icmp_reply_type(uint8_t request)
{
    return request == ICMP4_ECHO_REQUEST ? ICMP4_ECHO_REPLY : request + 1;
}

/* The reverse of session_key_from_conn_key(), into a zeroed 'key'.  Returns
 * false if no packet could have opened such a session. */
bool
session_key_to_conn_key(const uint32_t words[], size_t key_words,
                        uint8_t proto, struct conn_key *key)
{
    size_t n = key_words / 2;
    ovs_be16 ports[2];

    key->dl_type = htons(key_words == SESSION_KEY4_WORDS ? ETH_TYPE_IP
                                                         : ETH_TYPE_IPV6);
    key->nw_proto = proto;
    memcpy(&key->src.addr, &words[0], n * sizeof *words);
    memcpy(&key->dst.addr, &words[n], n * sizeof *words);
    memcpy(ports, &words[2 * n], sizeof ports);
    if (session_is_icmp(key)) {
        key->src.icmp_id = key->dst.icmp_id = ports[0];
        key->src.icmp_type = ntohs(ports[1]);
        key->dst.icmp_type = icmp_reply_type(key->src.icmp_type);
        return session_is_icmp_request(key->src.icmp_type);
    }
    key->src.port = ports[0];
    key->dst.port = ports[1];
    return true;
}

void
session_record_from_session(struct session_record *record,
                            const struct session *session, size_t key_words,
                            uint16_t zone, long long now)
{
    int ticks = session_ticks_left(session, session_ticks(now));

    memset(record, 0, sizeof *record);
    session_key_to_conn_key(session->key, key_words, session->proto,
                            &record->key);
    record->key.zone = zone;
    memcpy(record->peer, session->peer, sizeof record->peer);
    record->lifetime = MAX(ticks + 1, 0) * SESSION_TICK_MSEC;
    record->mark = session->blocked ? SESSION_MARK_BLOCKED : 0;
}

/* Sets all of 'session' but its key. */
void
session_record_to_session(const struct session_record *record,
                          struct session *session, long long now)
{
    memcpy(session->peer, record->peer, sizeof session->peer);
    session->expires = session_ticks(now + record->lifetime - 1);
    session->blocked = (record->mark & SESSION_MARK_BLOCKED) != 0;
}

/* Returns false if 'conn' has expired, or has what a record cannot hold: an
 * address translation or an application gateway. */
bool
session_record_from_conn(struct session_record *record,
                         const struct conn *conn, long long now)
{
    const struct conn_key *key = &conn->key_node[CT_DIR_FWD].key;
    const struct conn_key *rev = &conn->key_node[CT_DIR_REV].key;
    long long expiration;

    atomic_read_relaxed(&CONST_CAST(struct conn *, conn)->expiration,
                        &expiration);
    if (expiration <= now || conn->alg || conn->alg_related
        || memcmp(&key->src, &rev->dst, sizeof key->src)
        || memcmp(&key->dst, &rev->src, sizeof key->dst)) {
        return false;
    }

    memset(record, 0, sizeof *record);
    memcpy(&record->key, key, sizeof *key);
    record->lifetime = expiration - now;

    ovs_mutex_lock(&conn->lock);
    record->mark = conn->mark;
    record->label = conn->label;
    if (key->nw_proto == IPPROTO_TCP) {
        memcpy(record->peer, CONTAINER_OF(conn, struct conn_tcp, up)->peer,
               sizeof record->peer);
    } else if (key->nw_proto == IPPROTO_ICMP
               || key->nw_proto == IPPROTO_ICMPV6) {
        record->peer[1].state
            = CONTAINER_OF(conn, struct conn_icmp, up)->state == ICMPS_REPLY;
    } else {
        record->peer[1].state
            = CONTAINER_OF(conn, struct conn_other, up)->state == OTHERS_BIDIR;
    }
    ovs_mutex_unlock(&conn->lock);
    return true;
}

/* Returns a connection that is in no table yet. */
struct conn *
session_record_to_conn(const struct session_record *record, long long now)
{
    uint8_t proto = record->key.nw_proto;
    struct conn *conn;

    if (proto == IPPROTO_TCP) {
        struct conn_tcp *tcp = xzalloc(sizeof *tcp);

        memcpy(tcp->peer, record->peer, sizeof tcp->peer);
        conn = &tcp->up;
    } else if (proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6) {
        struct conn_icmp *icmp = xzalloc(sizeof *icmp);

        icmp->state = record->peer[1].state ? ICMPS_REPLY : ICMPS_FIRST;
        conn = &icmp->up;
    } else {
        struct conn_other *other = xzalloc(sizeof *other);

        other->state = record->peer[1].state ? OTHERS_BIDIR : OTHERS_FIRST;
        conn = &other->up;
    }

    for (int dir = CT_DIR_FWD; dir < CT_DIRS; dir++) {
        conn->key_node[dir].dir = dir;
        memcpy(&conn->key_node[dir].key, &record->key, sizeof record->key);
    }
    conn->key_node[CT_DIR_REV].key.src = record->key.dst;
    conn->key_node[CT_DIR_REV].key.dst = record->key.src;

    ovs_mutex_init_adaptive(&conn->lock);
    atomic_flag_clear(&conn->reclaimed);
    atomic_init(&conn->expiration, now + record->lifetime);
    conn->mark = record->mark;
    conn->label = record->label;
    return conn;
}

void
session_record_to_dpif_entry(const struct session_record *record,
                             struct ct_dpif_entry *entry, long long now)
{
    struct conn *conn = session_record_to_conn(record, now);

    conn_to_ct_dpif_entry(conn, entry, now);
    ovs_mutex_destroy(&conn->lock);
    free(conn);
}
