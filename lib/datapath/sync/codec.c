/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/sync/codec.h"

#include "byte-order.h"
#include "openvswitch/ofpbuf.h"
#include "spillway/session/record.h"

#define F_IPV6     0x01
#define F_BLOCKED  0x02
#define F_LABELLED 0x04
#define F_REPLIED  0x08

#define MAX_LIFETIME (24 * 3600 * 1000)

/* Two addresses follow, then two peers for TCP, then a label if flagged. */
struct record_head {
    uint8_t flags;
    uint8_t proto;
    ovs_be16 ports[2];          /* For ICMP, the id and the request's type. */
    ovs_16aligned_be32 lifetime;
};

struct record_peer {
    ovs_16aligned_be32 seqlo;
    ovs_16aligned_be32 seqhi;
    ovs_be16 max_win;
    uint8_t wscale;
    uint8_t state;
};

struct record_label {
    ovs_16aligned_be32 mark;
    uint8_t label[sizeof(ovs_be128)];
};

BUILD_ASSERT_DECL(sizeof(struct record_head) + 2 * sizeof(struct in6_addr)
                  + 2 * sizeof(struct record_peer)
                  + sizeof(struct record_label) <= SYNC_MAX_RECORD_LEN);

void
sync_put_record(struct ofpbuf *buf, const struct session_record *record)
{
    size_t key_words = session_key_words(record->key.dl_type);
    bool labelled = !session_mark_is_plain(record->mark, record->label);
    struct session_key key;
    struct record_head head;

    session_key_from_conn_key(&key, &record->key, key_words);
    head.flags = ((key_words == SESSION_KEY6_WORDS ? F_IPV6 : 0)
                  | (record->mark & SESSION_MARK_BLOCKED ? F_BLOCKED : 0)
                  | (labelled ? F_LABELLED : 0)
                  | (record->peer[1].state ? F_REPLIED : 0));
    head.proto = key.proto;
    memcpy(head.ports, &key.words[key_words - 1], sizeof head.ports);
    put_16aligned_be32(&head.lifetime, htonl(record->lifetime));
    ofpbuf_put(buf, &head, sizeof head);
    ofpbuf_put(buf, key.words, (key_words - 1) * sizeof *key.words);

    for (int i = 0; key.proto == IPPROTO_TCP && i < 2; i++) {
        struct record_peer *peer = ofpbuf_put_uninit(buf, sizeof *peer);

        put_16aligned_be32(&peer->seqlo, htonl(record->peer[i].seqlo));
        put_16aligned_be32(&peer->seqhi, htonl(record->peer[i].seqhi));
        peer->max_win = htons(record->peer[i].max_win);

        /* The session may move on before the copy is used. */
        peer->wscale = record->peer[i].wscale | CT_WINDOW_STALE;
        peer->state = record->peer[i].state;
    }

    if (labelled) {
        struct record_label *label = ofpbuf_put_uninit(buf, sizeof *label);
        ovs_be128 value = hton128(record->label);

        put_16aligned_be32(&label->mark, htonl(record->mark));
        memcpy(label->label, &value, sizeof value);
    }
}

/* Takes a record off the front of 'buf', which is aligned to 16 bits.  Returns
 * false if there is no whole, valid one.  The record's zone is 0. */
bool
sync_pull_record(struct ofpbuf *buf, struct session_record *record)
{
    const struct record_head *head = ofpbuf_try_pull(buf, sizeof *head);
    struct session_key key;

    if (!head
        || head->flags & ~(F_IPV6 | F_BLOCKED | F_LABELLED | F_REPLIED)) {
        return false;
    }

    size_t key_words = (head->flags & F_IPV6 ? SESSION_KEY6_WORDS
                                             : SESSION_KEY4_WORDS);
    size_t addrs_len = (key_words - 1) * sizeof *key.words;
    const void *addrs = ofpbuf_try_pull(buf, addrs_len);
    uint32_t lifetime = ntohl(get_16aligned_be32(&head->lifetime));

    if (!addrs) {
        return false;
    }

    memset(record, 0, sizeof *record);
    memcpy(key.words, addrs, addrs_len);
    memcpy(&key.words[key_words - 1], head->ports, sizeof head->ports);
    if (!session_key_to_conn_key(key.words, key_words, head->proto,
                                 &record->key)) {
        return false;
    }
    record->lifetime = MIN(lifetime, MAX_LIFETIME);
    record->mark = head->flags & F_BLOCKED ? SESSION_MARK_BLOCKED : 0;
    record->peer[1].state = (head->flags & F_REPLIED) != 0;

    for (int i = 0; head->proto == IPPROTO_TCP && i < 2; i++) {
        const struct record_peer *peer = ofpbuf_try_pull(buf, sizeof *peer);

        if (!peer || peer->state >= CT_DPIF_TCPS_MAX_NUM) {
            return false;
        }
        record->peer[i] = (struct tcp_peer) {
            .seqlo = ntohl(get_16aligned_be32(&peer->seqlo)),
            .seqhi = ntohl(get_16aligned_be32(&peer->seqhi)),
            .max_win = ntohs(peer->max_win),
            .wscale = peer->wscale,
            .state = peer->state,
        };
    }

    if (head->flags & F_LABELLED) {
        const struct record_label *label = ofpbuf_try_pull(buf, sizeof *label);
        ovs_be128 value;

        if (!label) {
            return false;
        }
        memcpy(&value, label->label, sizeof value);
        record->mark = ntohl(get_16aligned_be32(&label->mark));
        record->label = ntoh128(value);
    }
    return true;
}
