/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_PLAIN_H
#define SPILLWAY_PLAIN_H 1

/* A "plain" packet is an Ethernet frame whose fields lie at fixed offsets and
 * are just what miniflow_extract() would find: TCP, UDP, SCTP or ICMP, with no
 * VLAN tag, IP option, extension header or fragment, and every length in
 * order. */

#include <sys/types.h>
#include <netinet/in.h>
#include <netinet/ip6.h>

#include "dp-packet.h"

struct plain {
    bool ipv6;
    uint8_t proto;
    uint16_t l4_ofs;
    uint16_t padding;           /* Bytes after the IP packet. */
};

static inline bool
plain_is_icmp(bool ipv6, uint8_t proto)
{
    return proto == (ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
}

/* Returns 0 for a protocol that is never plain. */
static inline size_t
plain_l4_header_len(bool ipv6, uint8_t proto)
{
    return (proto == IPPROTO_TCP ? TCP_HEADER_LEN
            : proto == IPPROTO_UDP ? UDP_HEADER_LEN
            : proto == IPPROTO_SCTP ? SCTP_HEADER_LEN
            : plain_is_icmp(ipv6, proto) ? ICMP_HEADER_LEN : 0);
}

/* Returns true, and fills in 'plain', if Ethernet frame 'packet' is plain. */
static inline ALWAYS_INLINE bool
plain_parse(const struct dp_packet *packet, struct plain *plain)
{
    const struct eth_header *eth = dp_packet_data(packet);
    size_t size = dp_packet_size(packet);
    size_t end;

    if (size < ETH_HEADER_LEN + IP_HEADER_LEN || size > UINT16_MAX) {
        return false;
    }

    if (eth->eth_type == htons(ETH_TYPE_IP)) {
        const struct ip_header *ip = (const void *) (eth + 1);

        if (ip->ip_ihl_ver != IP_IHL_VER(5, 4)
            || IP_IS_FRAGMENT(ip->ip_frag_off)) {
            return false;
        }
        plain->ipv6 = false;
        plain->proto = ip->ip_proto;
        plain->l4_ofs = ETH_HEADER_LEN + IP_HEADER_LEN;
        end = ETH_HEADER_LEN + ntohs(ip->ip_tot_len);
    } else if (eth->eth_type == htons(ETH_TYPE_IPV6)) {
        const struct ovs_16aligned_ip6_hdr *ip = (const void *) (eth + 1);

        plain->ipv6 = true;
        plain->proto = ip->ip6_nxt;
        plain->l4_ofs = ETH_HEADER_LEN + IPV6_HEADER_LEN;
        end = plain->l4_ofs + ntohs(ip->ip6_plen);
    } else {
        return false;
    }

    size_t l4_len = plain_l4_header_len(plain->ipv6, plain->proto);

    if (!l4_len || end > size || end < plain->l4_ofs + l4_len) {
        return false;
    }
    plain->padding = size - end;

    if (plain->proto == IPPROTO_TCP) {
        const struct tcp_header *tcp
            = (const void *) ((const char *) eth + plain->l4_ofs);

        l4_len = TCP_OFFSET(tcp->tcp_ctl) * 4;
        return l4_len >= TCP_HEADER_LEN && end >= plain->l4_ofs + l4_len;
    }
    return true;
}

#endif /* spillway/plain.h */
