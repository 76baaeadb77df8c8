/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/wire/wire.h"

#include "byte-order.h"
#include "netdev-native-tnl.h"
#include "odp-netlink.h"

#define NSH_OAM 0x2000

/* Values that RFC 8300 and IEEE 802 set aside for experiments. */
#define CONTEXT_CLASS 0xfff6
#define CONTROL_ETH_TYPE 0x88b5

#define CONTEXT_TYPE 1

/* Room for the tunnel's headers, so that pushing them needs no copy. */
#define CONTROL_HEADROOM 128

struct context_tlv {
    struct nsh_md2_tlv tlv;
    ovs_16aligned_be32 mark;
    uint8_t label[sizeof(ovs_be128)];
};
BUILD_ASSERT_DECL(sizeof(struct context_tlv) == 24);

#define CONTEXT_LEN (sizeof(struct context_tlv) - sizeof(struct nsh_md2_tlv))

void
wire_push_context(struct dp_packet *packet, uint32_t word,
                  const struct wire_context *context)
{
    ovs_be128 label = hton128(get_32aligned_u128(&context->label));
    struct context_tlv *tlv;

    tlv = (struct context_tlv *) (wire_push__(packet, word, sizeof *tlv) + 1);
    tlv->tlv = (struct nsh_md2_tlv) {
        .md_class = htons(CONTEXT_CLASS),
        .type = CONTEXT_TYPE,
        .length = CONTEXT_LEN,
    };
    put_16aligned_be32(&tlv->mark, htonl(context->mark));
    memcpy(tlv->label, &label, sizeof label);
}

/* Makes the tunnel header in 'push' announce NSH as its payload.  Returns
 * false if it is not Geneve without options. */
bool
wire_claim_tunnel(struct ovs_action_push_tnl *push)
{
    size_t ofs = ETH_HEADER_LEN + UDP_HEADER_LEN
                 + (netdev_tnl_is_header_ipv6(push->header) ? IPV6_HEADER_LEN
                                                            : IP_HEADER_LEN);
    struct genevehdr *geneve = ALIGNED_CAST(struct genevehdr *,
                                            (char *) push->header + ofs);

    if (push->tnl_type != OVS_VPORT_TYPE_GENEVE
        || push->header_len != ofs + sizeof *geneve) {
        return false;
    }
    geneve->proto_type = htons(ETH_TYPE_NSH);
    return true;
}

static bool
pull_context(struct pkt_metadata *md, const struct context_tlv *tlv)
{
    ovs_be128 label;

    if (tlv->tlv.md_class != htons(CONTEXT_CLASS)
        || tlv->tlv.type != CONTEXT_TYPE || tlv->tlv.length != CONTEXT_LEN) {
        return false;
    }

    memcpy(&label, tlv->label, sizeof label);
    md->ct_state = CS_TRACKED;
    md->ct_mark = ntohl(get_16aligned_be32(&tlv->mark));
    md->ct_label = ntoh128(label);
    return true;
}

/* Moves the header of 'packet', for which wire_is_ours(), into its metadata.
 * Returns false if the header is malformed or of another version. */
bool
wire_pull(struct dp_packet *packet)
{
    const struct wire_header *header = dp_packet_data(packet);
    struct pkt_metadata *md = &packet->md;
    size_t size = dp_packet_size(packet);

    if (size < sizeof *header) {
        return false;
    }

    uint32_t word = ntohl(get_16aligned_be32(&header->word));
    uint16_t flags = ntohs(header->flags);
    size_t len = (flags & NSH_LEN_MASK) * 4;

    if (flags & NSH_VER_MASK || header->md_type != NSH_M_TYPE2
        || (word & WIRE_VERSION_MASK) != WIRE_VERSION
        || size < len + ETH_HEADER_LEN) {
        return false;
    }
    if (OVS_UNLIKELY(len != sizeof *header)
        && (len != sizeof *header + sizeof(struct context_tlv)
            || !pull_context(md, (const void *) (header + 1)))) {
        return false;
    }

    md->pkt_mark = word;
    md->tunnel.tun_id = wire_tun_id(ntohll(md->tunnel.tun_id));
    packet->packet_type = htonl(PT_ETH);
    dp_packet_reset_packet(packet, len);
    return true;
}

/* Returns a new control message, and in '*payloadp' its 'size' zeroed bytes
 * of payload. */
struct dp_packet *
wire_control_new(size_t size, void **payloadp)
{
    struct dp_packet *packet;
    struct eth_header *eth;

    packet = dp_packet_new_with_headroom(sizeof *eth + size, CONTROL_HEADROOM);
    eth = dp_packet_put_zeros(packet, sizeof *eth + size);
    eth->eth_type = htons(CONTROL_ETH_TYPE);
    pkt_metadata_init(&packet->md, 0);
    *payloadp = eth + 1;
    return packet;
}

/* Returns the payload of control message 'packet', which is aligned to 16
 * bits, or NULL if it is shorter than 'min_size'. */
void *
wire_control_payload(const struct dp_packet *packet, size_t min_size)
{
    return dp_packet_at(packet, ETH_HEADER_LEN, min_size);
}

void
wire_control_push(struct dp_packet *packet, uint32_t word)
{
    /* An answer is the probe sent back, whatever that held. */
    dp_packet_reset_offsets(packet);
    dp_packet_reset_offload(packet);
    packet->csum_start = packet->csum_offset = 0;
    if (!dp_packet_rss_valid(packet)) {
        dp_packet_set_rss_hash(packet, 0);
    }
    wire_push__(packet, word, 0)->flags |= htons(NSH_OAM);
}
