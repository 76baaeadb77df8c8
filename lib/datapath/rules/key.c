/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/rules/key.h"

#include "flow.h"
#include "spillway/plain.h"
#include "unaligned.h"

static rules_value
ipv6_value(const void *address)
{
    ovs_be64 halves[2];

    memcpy(halves, address, sizeof halves);
    return (rules_value) ntohll(halves[0]) << 64 | ntohll(halves[1]);
}

static int
kind_of(bool ipv6, uint8_t proto)
{
    return (ipv6 ? RULES_KIND_IPV6 : 0) | proto;
}

/* Fills in 'key' from Ethernet frame 'packet', and returns its kind.  Returns
 * 0 unless it is plain, since the key has to agree with the packet's flow. */
int
rules_key_from_packet(const struct dp_packet *packet, struct rules_key *key)
{
    const char *frame = dp_packet_data(packet);
    const void *l3 = frame + ETH_HEADER_LEN;
    struct plain plain;

    if (!plain_parse(packet, &plain)) {
        return 0;
    }

    if (plain.ipv6) {
        const struct ovs_16aligned_ip6_hdr *ip = l3;

        key->fields[RULES_SRC] = ipv6_value(&ip->ip6_src);
        key->fields[RULES_DST] = ipv6_value(&ip->ip6_dst);
    } else {
        const struct ip_header *ip = l3;

        key->fields[RULES_SRC] = ntohl(get_16aligned_be32(&ip->ip_src));
        key->fields[RULES_DST] = ntohl(get_16aligned_be32(&ip->ip_dst));
    }

    const void *l4 = frame + plain.l4_ofs;

    if (plain_is_icmp(plain.ipv6, plain.proto)) {
        const struct icmp_header *icmp = l4;

        key->fields[RULES_SRC_PORT] = icmp->icmp_type;
        key->fields[RULES_DST_PORT] = icmp->icmp_code;
    } else {
        const ovs_be16 *ports = l4;

        key->fields[RULES_SRC_PORT] = ntohs(ports[0]);
        key->fields[RULES_DST_PORT] = ntohs(ports[1]);
    }
    return kind_of(plain.ipv6, plain.proto);
}

/* Returns 0 if no packet like 'flow' is classified. */
int
rules_kind_of_flow(const struct flow *flow)
{
    bool ipv6 = flow->dl_type == htons(ETH_TYPE_IPV6);

    return (is_ip_any(flow) && !flow->nw_frag
            && plain_l4_header_len(ipv6, flow->nw_proto)
            ? kind_of(ipv6, flow->nw_proto) : 0);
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
