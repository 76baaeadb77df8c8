/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_RECORD_H
#define SPILLWAY_RECORD_H 1

/* A session in a form that belongs to no table, and conversions between it,
 * the session table and stock conntrack. */

#include "spillway/session/table.h"

/* The one bit of the conntrack mark that the session table has room for.  OVN
 * calls it ct_mark.blocked. */
#define SESSION_MARK_BLOCKED 1u

struct session_record {
    struct conn_key key;        /* In the original direction. */
    struct tcp_peer peer[2];    /* As in "struct session". */
    uint32_t lifetime;          /* Milliseconds left. */
    uint32_t mark;
    ovs_u128 label;
};

/* Returns true if the session table can hold 'mark' and 'label'. */
static inline bool
session_mark_is_plain(uint32_t mark, ovs_u128 label)
{
    return !(mark & ~SESSION_MARK_BLOCKED) && ovs_u128_is_zero(label);
}

static inline bool
session_is_icmp(const struct conn_key *key)
{
    return key->nw_proto == (key->dl_type == htons(ETH_TYPE_IP)
                             ? IPPROTO_ICMP : IPPROTO_ICMPV6);
}

static inline size_t
session_key_words(ovs_be16 dl_type)
{
    return (dl_type == htons(ETH_TYPE_IP) ? SESSION_KEY4_WORDS
                                          : SESSION_KEY6_WORDS);
}

/* An ICMP session is keyed by its request, with the id and the request's type
 * in the place of the ports. */

static inline bool
session_is_icmp_request(uint8_t type)
{
    return (type == ICMP4_ECHO_REQUEST || type == ICMP4_TIMESTAMP
            || type == ICMP4_INFOREQUEST || type == ICMP6_ECHO_REQUEST);
}

/* Fills in 'key'.  Returns true if that took reversing 'conn_key'. */
static inline ALWAYS_INLINE bool
session_key_from_conn_key(struct session_key *key,
                          const struct conn_key *conn_key, size_t key_words)
{
    const struct ct_endpoint *src = &conn_key->src;
    const struct ct_endpoint *dst = &conn_key->dst;
    ovs_be16 ports[2] = { src->port, dst->port };
    size_t n = key_words / 2;
    bool reversed = false;

    key->proto = conn_key->nw_proto;
    key->one_way = session_is_icmp(conn_key);
    if (OVS_UNLIKELY(key->one_way)) {
        reversed = !session_is_icmp_request(src->icmp_type);
        if (reversed) {
            src = &conn_key->dst;
            dst = &conn_key->src;
        }
        ports[1] = htons(src->icmp_type);
    }

    memcpy(&key->words[0], &src->addr, n * sizeof *key->words);
    memcpy(&key->words[n], &dst->addr, n * sizeof *key->words);
    memcpy(&key->words[2 * n], ports, sizeof ports);
    key->hash = session_hash(key->words, key_words, key->proto);
    return reversed;
}

bool session_key_to_conn_key(const uint32_t words[], size_t key_words,
                             uint8_t proto, struct conn_key *);

void session_record_from_session(struct session_record *,
                                 const struct session *, size_t key_words,
                                 uint16_t zone, long long now);
void session_record_to_session(const struct session_record *,
                               struct session *, long long now);

bool session_record_from_conn(struct session_record *, const struct conn *,
                              long long now);
struct conn *session_record_to_conn(const struct session_record *,
                                    long long now);

void session_record_to_dpif_entry(const struct session_record *,
                                  struct ct_dpif_entry *, long long now);

#endif /* spillway/session/record.h */
