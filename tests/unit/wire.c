/* SPDX-License-Identifier: Apache-2.0 */

/* Headers survive a tunnel, whole or in parts, and bad ones are refused. */

#include <config.h>

#include "random.h"
#include "spillway/wire/split.h"
#include "spillway/wire/wire.h"

enum { ID = 0xabcdef, FRAME_LEN = 1514 };

static uint8_t frame[FRAME_LEN];

static const struct wire_context context = {
    .mark = 0x12345678,
    .label = { .u32 = { 1, 2, 3, 4 } },
};

#define WORD (wire_word(WIRE_STATE, 0xa5) | WIRE_PEER_MASK)

static struct dp_packet *
new_message(bool with_context)
{
    struct dp_packet *packet = dp_packet_clone_data(frame, sizeof frame);

    if (with_context) {
        wire_push_context(packet, WORD, &context);
    } else {
        wire_push(packet, WORD);
    }
    return packet;
}

/* Leaves 'packet' as Geneve decapsulation would. */
static struct dp_packet *
arrive(struct dp_packet *packet, uint32_t from)
{
    memset(&packet->md, 0, sizeof packet->md);
    packet->md.tunnel.tun_id = htonll(ID);
    packet->md.tunnel.ip_src = htonl(from);
    packet->md.tunnel.flags = FLOW_TNL_F_UDPIF;
    packet->packet_type = htonl(PT_NSH);
    return packet;
}

static void
expect_message(struct dp_packet *packet, bool with_context)
{
    ovs_assert(packet && wire_is_ours(packet));
    ovs_assert(wire_pull(packet));
    ovs_assert(wire_id(packet) == ID && packet->md.pkt_mark == WORD);
    ovs_assert(dp_packet_size(packet) == sizeof frame);
    ovs_assert(!memcmp(dp_packet_data(packet), frame, sizeof frame));
    ovs_assert(packet->md.ct_mark == (with_context ? context.mark : 0));
    ovs_assert(!with_context
               || ovs_u128_equals(packet->md.ct_label,
                                  get_32aligned_u128(&context.label)));
    dp_packet_delete(packet);
}

static void
expect_refusal(size_t offset, uint8_t flip, size_t size)
{
    struct dp_packet *packet = arrive(new_message(true), 1);

    ((uint8_t *) dp_packet_data(packet))[offset] ^= flip;
    dp_packet_set_size(packet, size);
    ovs_assert(!wire_pull(packet));
    dp_packet_delete(packet);
}

static struct dp_packet *
join(struct dp_packet *part, uint32_t from, long long now)
{
    ovs_assert(dp_packet_size(part) <= 1450);
    ovs_assert(wire_pull(arrive(part, from)));
    ovs_assert(wire_kind(part->md.pkt_mark) == WIRE_PART);
    return split_join(part, now);
}

/* Returns what the receiver makes of a message's two parts. */
static struct dp_packet *
send_parts(bool swap, uint32_t second_from, long long delay)
{
    struct dp_packet *parts[2] = { new_message(true), NULL };

    parts[1] = split_message(parts[0], 1450);
    ovs_assert(!join(parts[swap], 1, 0));
    return join(parts[!swap], second_from, delay);
}

int
main(void)
{
    struct dp_packet *packet;

    random_bytes(frame, sizeof frame);
    expect_message(arrive(new_message(false), 1), false);
    expect_message(arrive(new_message(true), 1), true);

    expect_refusal(0, 0x40, FRAME_LEN);     /* NSH's version. */
    expect_refusal(1, 0x01, FRAME_LEN);     /* Length. */
    expect_refusal(2, 0x03, FRAME_LEN);     /* Metadata type. */
    expect_refusal(7, 0x03, FRAME_LEN);     /* Our version. */
    expect_refusal(9, 0x01, FRAME_LEN);     /* The context's class. */
    for (size_t size = 0; size < 32 + ETH_HEADER_LEN; size++) {
        expect_refusal(0, 0, size);
    }

    expect_message(send_parts(false, 1, 10), true);
    expect_message(send_parts(true, 1, 10), true);
    ovs_assert(!send_parts(false, 2, 10));
    ovs_assert(!send_parts(false, 1, 1000 * 1000));

    packet = new_message(false);
    ovs_assert(!split_message(packet, FRAME_LEN / 2));
    dp_packet_delete(packet);
    return 0;
}
