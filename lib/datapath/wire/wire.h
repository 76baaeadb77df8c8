/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_WIRE_H
#define SPILLWAY_WIRE_H 1

/* Spillway's headers.
 *
 * NSH (RFC 8300) rides directly in Geneve, in place of OVN's option, so that a
 * packet is no longer than OVN's own.  The VNI is the id of an offloaded port.
 * NSH's service path header holds one "word":
 *
 *      30            16 15      8   7      6     5    2  1     0
 *     +----------------+---------+------+-------+-------+-------+
 *     |   peer port    |  data   | flag |  out  | kind  |version|
 *     +----------------+---------+------+-------+-------+-------+
 *
 * The receiver strips the header and leaves the word in the packet's mark and
 * the id in the upper half of its tunnel ID, where no VNI can reach. */

#include "dp-packet.h"
#include "openvswitch/nsh.h"

struct ovs_action_push_tnl;

/* Never 0, which as NSH's service index would mean "discard". */
#define WIRE_VERSION 1

#define WIRE_MAX_ID 0xffffff

enum wire_kind {
    WIRE_QUERY,         /* To a frontend: a packet whose state is unknown. */
    WIRE_PRE_ACTION,    /* To the backend: what to do with it in each state. */
    WIRE_STATE,         /* To a frontend: a packet and its session's state. */
    WIRE_VERDICT,       /* To the backend: what to do with it. */
    WIRE_PROBE,
    WIRE_ANSWER,
    WIRE_SYNC,          /* Session records. */
    WIRE_SYNC_ACK,
    WIRE_PART,          /* Half of a message that is too big for the link. */
};

#define WIRE_VERSION_MASK 0x00000003u
#define WIRE_KIND_SHIFT   2
#define WIRE_KIND_MASK    0x0000003cu
#define WIRE_OUTBOUND     0x00000040u   /* The offloaded port sent it. */
#define WIRE_FLAG         0x00000080u   /* ovn-controller made it. */
#define WIRE_DATA_SHIFT   8
#define WIRE_DATA_MASK    0x0000ff00u
#define WIRE_PEER_SHIFT   16
#define WIRE_PEER_MASK    0x7fff0000u

/* The bits that stay the same all through a packet's journey. */
#define WIRE_JOURNEY_MASK (WIRE_OUTBOUND | WIRE_FLAG | WIRE_PEER_MASK)

static inline uint32_t
wire_word(enum wire_kind kind, uint8_t data)
{
    return WIRE_VERSION | kind << WIRE_KIND_SHIFT | data << WIRE_DATA_SHIFT;
}

static inline enum wire_kind
wire_kind(uint32_t word)
{
    return (word & WIRE_KIND_MASK) >> WIRE_KIND_SHIFT;
}

static inline uint8_t
wire_data(uint32_t word)
{
    return word >> WIRE_DATA_SHIFT;
}

static inline ovs_be64
wire_tun_id(uint32_t id)
{
    return htonll((uint64_t) id << 32);
}

static inline uint32_t
wire_id(const struct dp_packet *packet)
{
    return ntohll(packet->md.tunnel.tun_id) >> 32;
}

/* A conntrack mark and label that do not fit the word.  They travel as NSH
 * metadata, and arrive in the packet's conntrack fields. */
struct wire_context {
    uint32_t mark;
    ovs_32aligned_u128 label;
};

/* NSH's base and service path headers. */
struct wire_header {
    ovs_be16 flags;
    uint8_t md_type;
    uint8_t next_proto;
    ovs_16aligned_be32 word;
};
BUILD_ASSERT_DECL(sizeof(struct wire_header) == NSH_BASE_HDR_LEN);

/* Prepends a header followed by room for 'md_len' bytes of metadata. */
static inline struct wire_header *
wire_push__(struct dp_packet *packet, uint32_t word, size_t md_len)
{
    size_t len = sizeof(struct wire_header) + md_len;
    struct wire_header *header = dp_packet_push_uninit(packet, len);

    /* Checksum and segmentation offload find the inner headers by these. */
    if (packet->l3_ofs != UINT16_MAX) {
        packet->l3_ofs += len;
    }
    if (packet->l4_ofs != UINT16_MAX) {
        packet->l4_ofs += len;
    }

    header->flags = htons(NSH_TTL_MASK | len / 4);
    header->md_type = NSH_M_TYPE2;
    header->next_proto = NSH_P_ETHERNET;
    put_16aligned_be32(&header->word, htonl(word));
    return header;
}

static inline void
wire_push(struct dp_packet *packet, uint32_t word)
{
    wire_push__(packet, word, 0);
}

void wire_push_context(struct dp_packet *, uint32_t word,
                       const struct wire_context *);

bool wire_claim_tunnel(struct ovs_action_push_tnl *);

/* Returns true if 'packet' has just left a Geneve tunnel as NSH. */
static inline bool
wire_is_ours(const struct dp_packet *packet)
{
    return (packet->packet_type == htonl(PT_NSH)
            && packet->md.tunnel.flags & FLOW_TNL_F_UDPIF);
}

bool wire_pull(struct dp_packet *);

/* Control messages are Ethernet frames, so that they can take the same
 * datapath flows as packets do. */
struct dp_packet *wire_control_new(size_t size, void **payloadp);
void *wire_control_payload(const struct dp_packet *, size_t min_size);
void wire_control_push(struct dp_packet *, uint32_t word);

#endif /* spillway/wire/wire.h */
