/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/key.h"

#include <netinet/in.h>
#include <netinet/ip6.h>

#include "dp-packet.h"
#include "flow.h"
#include "unaligned.h"

static rules_value
ipv6_value(const void *address)
{
    ovs_be64 halves[2];

    memcpy(halves, address, sizeof halves);
    return (rules_value) ntohll(halves[0]) << 64 | ntohll(halves[1]);
}

static bool
is_icmp(int kind)
{
    return kind == IPPROTO_ICMP || kind == (RULES_KIND_IPV6 | IPPROTO_ICMPV6);
}

/* Returns 0 for a kind that is not classified. */
static size_t
l4_header_len(int kind)
{
    int proto = kind & RULES_KIND_PROTO;

    return (proto == IPPROTO_TCP ? TCP_HEADER_LEN
            : proto == IPPROTO_UDP ? UDP_HEADER_LEN
            : proto == IPPROTO_SCTP ? SCTP_HEADER_LEN
            : is_icmp(kind) ? ICMP_HEADER_LEN : 0);
}

/* Fills in 'key' from Ethernet frame 'packet', and returns its kind.
 *
 * The key has to be what miniflow_extract() will find.  So this returns 0 for
 * all but the plainest packets: no VLAN tag, option, extension header or
 * fragment, and every length in order. */
int
rules_key_from_packet(const struct dp_packet *packet, struct rules_key *key)
{
    const struct eth_header *eth = dp_packet_data(packet);
    size_t size = dp_packet_size(packet);
    size_t l3_len, total_len;
    int kind;

    if (size < ETH_HEADER_LEN + IP_HEADER_LEN || size > UINT16_MAX) {
        return 0;
    }
    size -= ETH_HEADER_LEN;

    if (eth->eth_type == htons(ETH_TYPE_IP)) {
        const struct ip_header *ip = (const void *) (eth + 1);

        if (ip->ip_ihl_ver != IP_IHL_VER(5, 4)
            || IP_IS_FRAGMENT(ip->ip_frag_off)) {
            return 0;
        }
        key->fields[RULES_SRC] = ntohl(get_16aligned_be32(&ip->ip_src));
        key->fields[RULES_DST] = ntohl(get_16aligned_be32(&ip->ip_dst));
        kind = ip->ip_proto;
        l3_len = IP_HEADER_LEN;
        total_len = ntohs(ip->ip_tot_len);
    } else if (eth->eth_type == htons(ETH_TYPE_IPV6)
               && size >= IPV6_HEADER_LEN) {
        const struct ovs_16aligned_ip6_hdr *ip = (const void *) (eth + 1);

        key->fields[RULES_SRC] = ipv6_value(&ip->ip6_src);
        key->fields[RULES_DST] = ipv6_value(&ip->ip6_dst);
        kind = RULES_KIND_IPV6 | ip->ip6_nxt;
        l3_len = IPV6_HEADER_LEN;
        total_len = l3_len + ntohs(ip->ip6_plen);
    } else {
        return 0;
    }

    const void *l4 = (const char *) (eth + 1) + l3_len;
    size_t l4_len = l4_header_len(kind);

    if (!l4_len || total_len > size || total_len < l3_len + l4_len) {
        return 0;
    }
    if ((kind & RULES_KIND_PROTO) == IPPROTO_TCP) {
        const struct tcp_header *tcp = l4;

        l4_len = TCP_OFFSET(tcp->tcp_ctl) * 4;
        if (l4_len < TCP_HEADER_LEN || total_len < l3_len + l4_len) {
            return 0;
        }
    }

    if (is_icmp(kind)) {
        const struct icmp_header *icmp = l4;

        key->fields[RULES_SRC_PORT] = icmp->icmp_type;
        key->fields[RULES_DST_PORT] = icmp->icmp_code;
    } else {
        const ovs_be16 *ports = l4;

        key->fields[RULES_SRC_PORT] = ntohs(ports[0]);
        key->fields[RULES_DST_PORT] = ntohs(ports[1]);
    }
    return kind;
}

/* Returns 0 if no packet like 'flow' is classified. */
int
rules_kind_of_flow(const struct flow *flow)
{
    int kind = (flow->nw_proto
                | (flow->dl_type == htons(ETH_TYPE_IPV6) ? RULES_KIND_IPV6
                                                         : 0));

    return is_ip_any(flow) && !flow->nw_frag && l4_header_len(kind) ? kind : 0;
}

/* 'flow' may also be a mask. */
void
rules_key_from_flow(const struct flow *flow, bool ipv6, struct rules_key *key)
{
    key->fields[RULES_SRC] = (ipv6 ? ipv6_value(&flow->ipv6_src)
                                   : ntohl(flow->nw_src));
    key->fields[RULES_DST] = (ipv6 ? ipv6_value(&flow->ipv6_dst)
                                   : ntohl(flow->nw_dst));
    key->fields[RULES_SRC_PORT] = ntohs(flow->tp_src);
    key->fields[RULES_DST_PORT] = ntohs(flow->tp_dst);
}

void
rules_field_clear(struct flow *flow, enum rules_field field, bool ipv6)
{
    if (field >= RULES_SRC_PORT) {
        *(field == RULES_SRC_PORT ? &flow->tp_src : &flow->tp_dst) = 0;
    } else if (ipv6) {
        *(field == RULES_SRC ? &flow->ipv6_src : &flow->ipv6_dst)
            = in6addr_any;
    } else {
        *(field == RULES_SRC ? &flow->nw_src : &flow->nw_dst) = 0;
    }
}
