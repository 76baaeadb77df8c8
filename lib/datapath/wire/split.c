/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/wire/split.h"

#include "hash.h"
#include "random.h"
#include "spillway/lock.h"
#include "spillway/wire/wire.h"

#define NSH_P_EXPERIMENT 0xfe

/* Each part's payload starts with the message's random cookie. */
typedef ovs_be64 cookie_t;

#define PART_OVERHEAD (sizeof(struct wire_header) + sizeof(cookie_t))

/* The parts leave back to back, so the first waits only briefly. */
#define N_WAITING 1024
#define MAX_WAIT_USEC (100 * 1000)

static struct waiting_part {
    atomic_flag lock;
    long long since;
    struct dp_packet *part;
} waiting[N_WAITING];

static void
push_part(struct dp_packet *part, cookie_t cookie, bool second)
{
    dp_packet_reset_offsets(part);
    dp_packet_push(part, &cookie, sizeof cookie);
    wire_push__(part, wire_word(WIRE_PART, second), 0)->next_proto
        = NSH_P_EXPERIMENT;
}

/* Cuts 'message', which starts with its header and needs no segmentation,
 * down to a first part and returns the second.  Returns NULL if the parts
 * would be longer than 'max_size'. */
struct dp_packet *
split_message(struct dp_packet *message, size_t max_size)
{
    size_t size = dp_packet_size(message);
    size_t half = ROUND_UP(size / 2 + 1, 2);
    cookie_t cookie = htonll(random_uint64());
    uint32_t hash = (dp_packet_rss_valid(message)
                     ? dp_packet_get_rss_hash(message) : 0);
    struct dp_packet *second;

    if (half + PART_OVERHEAD > max_size) {
        return NULL;
    }

    dp_packet_ol_send_prepare(message, 0);
    dp_packet_reset_offload(message);
    dp_packet_reset_offsets(message);
    message->csum_start = message->csum_offset = 0;

    /* One hash gives one UDP source port, and so one path and one queue. */
    dp_packet_set_rss_hash(message, hash);
    second = dp_packet_clone_with_headroom(message,
                                           dp_packet_headroom(message));
    dp_packet_pull(second, half);
    dp_packet_set_size(message, half);

    push_part(message, cookie, false);
    push_part(second, cookie, true);
    return second;
}

static bool
parts_match(const struct dp_packet *a, const struct dp_packet *b)
{
    struct in6_addr a_src = flow_tnl_src(&a->md.tunnel);
    struct in6_addr b_src = flow_tnl_src(&b->md.tunnel);

    return (!memcmp(dp_packet_data(a), dp_packet_data(b), sizeof(cookie_t))
            && wire_id(a) == wire_id(b)
            && ipv6_addr_equals(&a_src, &b_src)
            && !wire_data(a->md.pkt_mark) != !wire_data(b->md.pkt_mark));
}

/* Returns the message as the tunnel would have delivered it whole. */
static struct dp_packet *
join_parts(const struct dp_packet *first, const struct dp_packet *second)
{
    struct dp_packet *message;

    message = dp_packet_clone_with_headroom(first, dp_packet_headroom(first));
    dp_packet_pull(message, sizeof(cookie_t));
    dp_packet_put(message,
                  (const char *) dp_packet_data(second) + sizeof(cookie_t),
                  dp_packet_size(second) - sizeof(cookie_t));
    message->md.tunnel.tun_id = htonll(wire_id(first));
    message->packet_type = htonl(PT_NSH);
    return message;
}

/* Consumes 'part', which has been through wire_pull().  Returns the whole
 * message if the other part is here too, otherwise NULL. */
struct dp_packet *
split_join(struct dp_packet *part, long long now)
{
    uint32_t hash = hash_bytes(dp_packet_data(part), sizeof(cookie_t), 0);
    struct waiting_part *w = &waiting[hash % N_WAITING];
    struct dp_packet *message = NULL;
    struct dp_packet *other;

    spillway_lock(&w->lock);
    other = w->part;
    if (other && now - w->since < MAX_WAIT_USEC && parts_match(other, part)) {
        message = (wire_data(part->md.pkt_mark) ? join_parts(other, part)
                                                : join_parts(part, other));
        w->part = NULL;
    } else {
        /* A copy, so that no device's buffer is held for ever. */
        w->part = dp_packet_clone_with_headroom(part,
                                                dp_packet_headroom(part));
        w->since = now;
    }
    spillway_unlock(&w->lock);

    dp_packet_delete(other);
    dp_packet_delete(part);
    return message;
}
