/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/offload/shortcut.h"

#include "dpif-netdev-private-flow.h"
#include "hash.h"
#include "spillway/plain.h"
#include "spillway/wire/wire.h"

#define SHORTCUT_BITS 9
#define SHORTCUT_WAYS 2

/* Of the packets that find no room, one in this many takes another's. */
#define EVICTION_PERIOD 64

/* Check that miniflow_extract() reads nothing new in a plain packet. */
BUILD_ASSERT_DECL(FLOW_WC_SEQ == 42);

#define META_WORDS 2
#define IPV4_WORDS DIV_ROUND_UP(ETH_HEADER_LEN + IP_HEADER_LEN, 8)
#define IPV6_WORDS DIV_ROUND_UP(ETH_HEADER_LEN + IPV6_HEADER_LEN, 8)
#define TUNNEL_WORDS (offsetof(struct flow_tnl, metadata) / 8)
BUILD_ASSERT_DECL(offsetof(struct pkt_metadata, ct_state) == META_WORDS * 8);

/* 64 bits of a packet: those that matter, and their value. */
struct word {
    uint64_t mask;
    uint64_t value;
};

struct shortcut {
    struct dp_netdev_flow *flow;    /* Referenced, or NULL. */
    uint64_t shape;
    struct word transport;
    struct word meta[META_WORDS];
    struct word frame[IPV6_WORDS];
    struct word tunnel[TUNNEL_WORDS];
};

struct shortcuts {
    struct shortcut entries[1 << SHORTCUT_BITS];
    unsigned int n_crowded;
};

/* A packet that a shortcut can be for. */
struct candidate {
    struct plain plain;
    bool tunnelled;
    uint16_t tcp_flags;
    uint64_t shape;                 /* What must always be the same. */
    uint64_t transport;
    uint32_t hash;
};

struct shortcuts *
shortcuts_create(void)
{
    return xzalloc_cacheline(sizeof(struct shortcuts));
}

static void
shortcut_clear(struct shortcut *s)
{
    if (s->flow) {
        dp_netdev_flow_unref(s->flow);
        s->flow = NULL;
    }
}

void
shortcuts_destroy(struct shortcuts *cache)
{
    if (cache) {
        for (size_t i = 0; i < ARRAY_SIZE(cache->entries); i++) {
            shortcut_clear(&cache->entries[i]);
        }
        free_cacheline(cache);
    }
}

static inline uint64_t
load_word(const void *base, size_t i)
{
    uint64_t word;

    memcpy(&word, (const char *) base + i * sizeof word, sizeof word);
    return word;
}

static inline uint64_t
transport_word(ovs_be16 src, ovs_be16 dst, uint16_t tcp_flags)
{
    return ((uint64_t) tcp_flags << 32
            | (uint32_t) (OVS_FORCE uint16_t) dst << 16
            | (OVS_FORCE uint16_t) src);
}

/* Covers what usually tells these megaflows apart, and no address or port of a
 * connection. */
static inline uint32_t
candidate_hash(const struct candidate *c, const struct dp_packet *packet)
{
    const struct eth_header *eth = dp_packet_data(packet);
    const struct pkt_metadata *md = &packet->md;
    uint32_t mac = (OVS_FORCE uint16_t) (c->tunnelled ? eth->eth_dst.be16[2]
                                                      : eth->eth_src.be16[2]);
    uint32_t hash = hash_add64(0, c->shape);

    if (!c->tunnelled) {
        return hash_add(hash, mac);
    }

    uint32_t peer = ((OVS_FORCE uint32_t) md->tunnel.ip_src
                     ^ md->tunnel.ipv6_src.s6_addr32[3]);
    uint32_t message = (md->pkt_mark & ~WIRE_PEER_MASK) ^ mac << 16;

    hash = hash_add64(hash, (uint64_t) wire_id(packet) << 32 | peer);
    return hash_add64(hash, (uint64_t) md->skb_priority << 32 | message);
}

static inline ALWAYS_INLINE bool
candidate_init(struct candidate *c, struct dp_packet *packet)
{
    const struct pkt_metadata *md = &packet->md;

    c->tunnelled = flow_tnl_dst_is_set(&md->tunnel);
    if (OVS_UNLIKELY(md->ct_state || packet->packet_type != htonl(PT_ETH)
                     || dp_packet_hwol_is_tunnel(packet)
                     || (c->tunnelled
                         && (!(md->tunnel.flags & FLOW_TNL_F_UDPIF)
                             || md->tunnel.metadata.present.len))
                     || !plain_parse(packet, &c->plain))) {
        return false;
    }

    const struct tcp_header *l4
        = (const void *) ((char *) dp_packet_data(packet) + c->plain.l4_ofs);

    if (c->plain.proto == IPPROTO_TCP) {
        c->tcp_flags = TCP_FLAGS(l4->tcp_ctl);
    } else if (c->plain.proto == IPPROTO_UDP) {
        c->tcp_flags = 0;
    } else {
        return false;
    }

    c->transport = transport_word(l4->tcp_src, l4->tcp_dst, c->tcp_flags);
    c->shape = ((uint64_t) odp_to_u32(md->in_port.odp_port) << 32
                | c->tunnelled << 9 | c->plain.ipv6 << 8 | c->plain.proto);
    c->hash = candidate_hash(c, packet);
    return true;
}

static inline struct shortcut *
shortcuts_way(struct shortcuts *cache, const struct candidate *c, int way)
{
    return &cache->entries[(c->hash >> way * SHORTCUT_BITS)
                           % ARRAY_SIZE(cache->entries)];
}

/* Returns the bits in which the first 'n' words of 'data' do not match. */
static inline ALWAYS_INLINE uint64_t
differences(const struct word words[], const void *data, size_t n)
{
    uint64_t bits = 0;

#pragma GCC unroll 9
    for (size_t i = 0; i < n; i++) {
        bits |= (load_word(data, i) & words[i].mask) ^ words[i].value;
    }
    return bits;
}

static inline ALWAYS_INLINE bool
shortcut_matches(const struct shortcut *s, const struct candidate *c,
                 const struct dp_packet *packet)
{
    const void *frame = dp_packet_data(packet);

    return (s->shape == c->shape
            && !(differences(&s->transport, &c->transport, 1)
                 | differences(s->meta, &packet->md, META_WORDS)
                 | (c->plain.ipv6 ? differences(s->frame, frame, IPV6_WORDS)
                                  : differences(s->frame, frame, IPV4_WORDS))
                 | (!c->tunnelled ? 0
                    : differences(s->tunnel, &packet->md.tunnel,
                                  TUNNEL_WORDS)))
            && s->flow && !s->flow->dead);
}

/* Leaves in 'packet' what miniflow_extract() would. */
static inline void
mark_headers(struct dp_packet *packet, const struct plain *plain)
{
    dp_packet_reset_offsets(packet);
    packet->l3_ofs = ETH_HEADER_LEN;
    packet->l4_ofs = plain->l4_ofs;
    dp_packet_set_l2_pad_size(packet, plain->padding);

    if (plain->ipv6) {
        dp_packet_hwol_set_tx_ipv6(packet);
        dp_packet_update_rss_hash_ipv6_tcp_udp(packet);
    } else {
        dp_packet_hwol_set_tx_ipv4(packet);
        if (dp_packet_ip_checksum_good(packet)) {
            dp_packet_hwol_set_tx_ip_csum(packet);
        }
        dp_packet_update_rss_hash_ipv4_tcp_udp(packet);
    }

    dp_packet_ol_l4_csum_check_partial(packet);
    if (dp_packet_l4_checksum_good(packet)
        || dp_packet_ol_l4_csum_partial(packet)) {
        if (plain->proto == IPPROTO_TCP) {
            dp_packet_hwol_set_csum_tcp(packet);
        } else {
            dp_packet_hwol_set_csum_udp(packet);
        }
    }
}

/* Returns the megaflow of 'packet' and stores its TCP flags, or returns NULL
 * and changes nothing. */
struct dp_netdev_flow *
shortcuts_lookup(struct shortcuts *cache, struct dp_packet *packet,
                 uint16_t *tcp_flags)
{
    struct candidate c;

    if (OVS_LIKELY(candidate_init(&c, packet))) {
        for (int way = 0; way < SHORTCUT_WAYS; way++) {
            const struct shortcut *s = shortcuts_way(cache, &c, way);

            if (OVS_LIKELY(shortcut_matches(s, &c, packet))) {
                mark_headers(packet, &c.plain);
                *tcp_flags = c.tcp_flags;
                return s->flow;
            }
        }
    }
    return NULL;
}

static void
take_words(struct word words[], const void *mask, const void *data, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        words[i].mask = load_word(mask, i);
        words[i].value = load_word(data, i) & words[i].mask;
    }
}

/* Lays 'mask' out like the Ethernet and IP headers in 'frame', all zeros. */
static void
compose_frame_mask(uint64_t frame[IPV6_WORDS], const struct flow *mask,
                   bool ipv6)
{
    struct eth_header *eth = (struct eth_header *) frame;

    eth->eth_dst = mask->dl_dst;
    eth->eth_src = mask->dl_src;
    if (ipv6) {
        struct ovs_16aligned_ip6_hdr *ip = (void *) (eth + 1);

        put_16aligned_be32(&ip->ip6_flow,
                           htonl(mask->nw_tos << 20)
                           | (mask->ipv6_label & htonl(IPV6_LABEL_MASK)));
        ip->ip6_hlim = mask->nw_ttl;
        memcpy(&ip->ip6_src, &mask->ipv6_src, sizeof ip->ip6_src);
        memcpy(&ip->ip6_dst, &mask->ipv6_dst, sizeof ip->ip6_dst);
    } else {
        struct ip_header *ip = (void *) (eth + 1);

        ip->ip_tos = mask->nw_tos;
        ip->ip_ttl = mask->nw_ttl;
        put_16aligned_be32(&ip->ip_src, mask->nw_src);
        put_16aligned_be32(&ip->ip_dst, mask->nw_dst);
    }
}

static void
shortcut_set(struct shortcut *s, const struct candidate *c,
             const struct dp_packet *packet, struct dp_netdev_flow *flow)
{
    uint64_t frame[IPV6_WORDS] = { 0 };
    struct flow mask;

    miniflow_expand(&flow->cr.mask->mf, &mask);
    compose_frame_mask(frame, &mask, c->plain.ipv6);

    uint64_t transport = transport_word(mask.tp_src, mask.tp_dst,
                                        ntohs(mask.tcp_flags));
    struct pkt_metadata md = {
        .recirc_id = mask.recirc_id,
        .dp_hash = mask.dp_hash,
        .skb_priority = mask.skb_priority,
        .pkt_mark = mask.pkt_mark,
    };

    shortcut_clear(s);
    s->flow = flow;
    s->shape = c->shape;
    take_words(&s->transport, &transport, &c->transport, 1);
    take_words(s->meta, &md, &packet->md, META_WORDS);
    take_words(s->frame, frame, dp_packet_data(packet),
               c->plain.ipv6 ? IPV6_WORDS : IPV4_WORDS);
    if (c->tunnelled) {
        take_words(s->tunnel, &mask.tunnel, &packet->md.tunnel, TUNNEL_WORDS);
    }
}

/* May remember that 'packet', which has not changed since, matched 'flow'. */
void
shortcuts_learn(struct shortcuts *cache, struct dp_packet *packet,
                struct dp_netdev_flow *flow)
{
    struct shortcut *room = NULL;
    struct candidate c;

    if (!candidate_init(&c, packet)) {
        return;
    }

    for (int way = SHORTCUT_WAYS - 1; way >= 0; way--) {
        struct shortcut *s = shortcuts_way(cache, &c, way);

        if (!s->flow || s->flow->dead) {
            room = s;
        } else if (s->flow == flow) {
            return;             /* Learned from earlier in the batch. */
        }
    }
    if (!room && !(++cache->n_crowded % EVICTION_PERIOD)) {
        room = shortcuts_way(cache, &c, (cache->n_crowded / EVICTION_PERIOD
                                         % SHORTCUT_WAYS));
    }
    if (room && ovs_refcount_try_ref_rcu(&flow->ref_cnt)) {
        shortcut_set(room, &c, packet, flow);
    }
}
