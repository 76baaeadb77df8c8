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

bool session_key_from_conn_key(struct session_key *, const struct conn_key *);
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
