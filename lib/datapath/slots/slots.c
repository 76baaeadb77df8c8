/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/slots/slots.h"

#include <sys/types.h>
#include <netinet/in.h>
#include <netinet/ip6.h>

#include "crc32c.h"
#include "dp-packet.h"
#include "packets.h"
#include "unaligned.h"

/* OVS's hash functions will not do here, since their results vary with the
 * processor and the build. */

uint32_t
slots_member_key(const char *name)
{
    return slots_mix(ntohl(crc32c((const uint8_t *) name, strlen(name))));
}

static inline uint32_t
hash_ends(uint8_t proto, uint32_t addr0, uint16_t port0, uint32_t addr1,
          uint16_t port1)
{
    return (slots_mix(addr0 + port0 * 0x9e3779b1)
            + slots_mix(addr1 + port1 * 0x9e3779b1) + proto);
}

static uint32_t
fold_ipv6(const void *addr)
{
    const ovs_16aligned_be32 *words = addr;
    uint32_t hash = 0;

    for (int i = 0; i < 4; i++) {
        hash = slots_mix(hash ^ ntohl(get_16aligned_be32(&words[i])));
    }
    return hash;
}

static uint32_t
fold_address(const struct in6_addr *addr)
{
    return (IN6_IS_ADDR_V4MAPPED(addr) ? ntohl(in6_addr_get_mapped_ipv4(addr))
                                       : fold_ipv6(addr));
}

/* Returns what slots_packet_hash() does for a packet of the given flow, in
 * either direction.  IPv4 addresses are mapped. */
uint32_t
slots_tuple_hash(uint8_t proto, const struct in6_addr addr[2],
                 const uint16_t port[2])
{
    return hash_ends(proto, fold_address(&addr[0]), port[0],
                     fold_address(&addr[1]), port[1]);
}

/* Returns a hash of the flow of 'packet', whose Ethernet type is 'dl_type'.
 * Both directions hash alike, and so do all the fragments of a datagram. */
uint32_t
slots_packet_hash(const struct dp_packet *packet, ovs_be16 dl_type)
{
    const struct udp_header *l4 = dp_packet_l4(packet);
    uint32_t src, dst;
    uint8_t proto;

    if (!l4) {
        return 0;
    } else if (dl_type == htons(ETH_TYPE_IP)) {
        const struct ip_header *ip = dp_packet_l3(packet);

        src = ntohl(get_16aligned_be32(&ip->ip_src));
        dst = ntohl(get_16aligned_be32(&ip->ip_dst));
        proto = IP_IS_FRAGMENT(ip->ip_frag_off) ? IPPROTO_FRAGMENT
                                                : ip->ip_proto;
    } else if (dl_type == htons(ETH_TYPE_IPV6)) {
        const struct ovs_16aligned_ip6_hdr *ip6 = dp_packet_l3(packet);

        src = fold_ipv6(&ip6->ip6_src);
        dst = fold_ipv6(&ip6->ip6_dst);
        proto = ip6->ip6_nxt;
    } else {
        return 0;
    }

    if ((proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_SCTP)
        && dp_packet_l4_size(packet) >= sizeof *l4) {
        return hash_ends(proto, src, ntohs(l4->udp_src),
                         dst, ntohs(l4->udp_dst));
    }
    return hash_ends(proto, src, 0, dst, 0);
}
