/* SPDX-License-Identifier: Apache-2.0 */

#include "frame.h"

#include <netinet/in.h>
#include <string.h>

#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#define HOP_LIMIT 64
#define IPV6_VERSION_BITS (UINT32_C(6) << 28)

/* Writes the transport header and payload to 'l4', with no checksum yet, and
 * returns their length. */
static uint16_t
put_l4(const struct frame_spec *spec, uint8_t *l4)
{
    size_t header_len = (spec->udp ? sizeof(struct rte_udp_hdr)
                         : sizeof(struct rte_tcp_hdr));
    uint16_t len = (uint16_t) (header_len + spec->payload_len);

    if (spec->udp) {
        *(struct rte_udp_hdr *) l4 = (struct rte_udp_hdr) {
            .src_port = spec->src->port,
            .dst_port = spec->dst->port,
            .dgram_len = rte_cpu_to_be_16(len),
        };
    } else {
        *(struct rte_tcp_hdr *) l4 = (struct rte_tcp_hdr) {
            .src_port = spec->src->port,
            .dst_port = spec->dst->port,
            .sent_seq = rte_cpu_to_be_32(spec->seq),
            .recv_ack = rte_cpu_to_be_32(spec->ack),
            .data_off = (sizeof(struct rte_tcp_hdr) / 4) << 4,
            .tcp_flags = spec->flags,
            .rx_win = RTE_BE16(UINT16_MAX),
        };
    }
    memset(l4 + header_len, 'x', spec->payload_len);
    return len;
}

/* These write the IP header for the 'l4_len' bytes that follow it, and return
 * the transport checksum. */

static uint16_t
put_ipv4(const struct frame_spec *spec, uint8_t *l3, uint16_t l4_len)
{
    struct rte_ipv4_hdr ip = {
        .version_ihl = RTE_IPV4_VHL_DEF,
        .total_length = rte_cpu_to_be_16(sizeof ip + l4_len),
        .packet_id = rte_cpu_to_be_16(spec->tag),
        .fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
        .time_to_live = HOP_LIMIT,
        .next_proto_id = spec->udp ? IPPROTO_UDP : IPPROTO_TCP,
    };

    memcpy(&ip.src_addr, spec->src->addr, sizeof ip.src_addr);
    memcpy(&ip.dst_addr, spec->dst->addr, sizeof ip.dst_addr);
    ip.hdr_checksum = rte_ipv4_cksum(&ip);
    memcpy(l3, &ip, sizeof ip);
    return rte_ipv4_udptcp_cksum(&ip, l3 + sizeof ip);
}

static uint16_t
put_ipv6(const struct frame_spec *spec, uint8_t *l3, uint16_t l4_len)
{
    struct rte_ipv6_hdr ip = {
        .vtc_flow = rte_cpu_to_be_32(IPV6_VERSION_BITS | spec->tag),
        .payload_len = rte_cpu_to_be_16(l4_len),
        .proto = spec->udp ? IPPROTO_UDP : IPPROTO_TCP,
        .hop_limits = HOP_LIMIT,
    };

    memcpy(&ip.src_addr, spec->src->addr, sizeof ip.src_addr);
    memcpy(&ip.dst_addr, spec->dst->addr, sizeof ip.dst_addr);
    memcpy(l3, &ip, sizeof ip);
    return rte_ipv6_udptcp_cksum(&ip, l3 + sizeof ip);
}

/* Writes the frame that 'spec' describes to 'frame', which must be 2-byte
 * aligned, and returns its length. */
size_t
frame_build(const struct frame_spec *spec, uint8_t frame[FRAME_MAX_LEN])
{
    uint8_t *l3 = frame + sizeof(struct rte_ether_hdr);
    uint8_t *l4 = l3 + (spec->ipv6 ? sizeof(struct rte_ipv6_hdr)
                        : sizeof(struct rte_ipv4_hdr));

    *(struct rte_ether_hdr *) frame = (struct rte_ether_hdr) {
        .dst_addr = spec->dst->mac,
        .src_addr = spec->src->mac,
        .ether_type = (spec->ipv6 ? RTE_BE16(RTE_ETHER_TYPE_IPV6)
                       : RTE_BE16(RTE_ETHER_TYPE_IPV4)),
    };

    uint16_t l4_len = put_l4(spec, l4);
    uint16_t checksum = (spec->ipv6 ? put_ipv6 : put_ipv4)(spec, l3, l4_len);
    if (spec->udp) {
        ((struct rte_udp_hdr *) l4)->dgram_cksum = checksum;
    } else {
        ((struct rte_tcp_hdr *) l4)->cksum = checksum;
    }
    return (size_t) (l4 - frame) + l4_len;
}

/* Stores the tag of the 'len'-byte 'frame' in '*tag'.  Returns false if the
 * frame is not IP. */
bool
frame_get_tag(const uint8_t *frame, size_t len, uint16_t *tag)
{
    const struct rte_ether_hdr *eth = (const struct rte_ether_hdr *) frame;
    const void *l3 = eth + 1;

    if (len >= sizeof *eth + sizeof(struct rte_ipv4_hdr)
        && eth->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4)) {
        const struct rte_ipv4_hdr *ip = l3;

        *tag = rte_be_to_cpu_16(ip->packet_id);
        return true;
    }
    if (len >= sizeof *eth + sizeof(struct rte_ipv6_hdr)
        && eth->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV6)) {
        const struct rte_ipv6_hdr *ip = l3;

        *tag = (uint16_t) rte_be_to_cpu_32(ip->vtc_flow);
        return true;
    }
    return false;
}
