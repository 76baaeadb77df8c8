/* SPDX-License-Identifier: Apache-2.0 */

/* Takes Spillway's messages in, as they leave a tunnel. */

#include <config.h>
#include "spillway/offload/execute.h"

#include "coverage.h"
#include "seq.h"
#include "spillway/offload/port.h"
#include "spillway/rules/view.h"
#include "spillway/wire/split.h"
#include "spillway/wire/wire.h"

COVERAGE_DEFINE(spillway_rx_malformed);
COVERAGE_DEFINE(spillway_rx_unknown_port);

static void
receive_control(struct offload_port *port, const struct dp_packet *packet)
{
    if (wire_kind(packet->md.pkt_mark) == WIRE_ANSWER) {
        bool changed;

        if (links_answered(&port->links, packet, &changed)) {
            offload_port_set_due_epoch(port, link_message_get_epoch(packet));
            if (changed) {
                seq_change(offload_ports_seq());
            }
        }
    } else {
        struct sync_sender *sender = ovsrcu_get(struct sync_sender *,
                                                &port->sync_sender);
        if (sender) {
            sync_sender_acked(sender, packet);
        }
    }
}

/* Returns the packet to look up in the flow table, or NULL.  '*portp' is the
 * port of the message before. */
static struct dp_packet *
receive_message(struct dp_packet *packet, struct offload_port **portp,
                long long now, bool may_be_part)
{
    if (OVS_UNLIKELY(!wire_pull(packet))) {
        COVERAGE_INC(spillway_rx_malformed);
        goto drop;
    }

    if (!*portp || (*portp)->id != wire_id(packet)) {
        *portp = offload_port_find(wire_id(packet));
        if (OVS_UNLIKELY(!*portp)) {
            COVERAGE_INC(spillway_rx_unknown_port);
            goto drop;
        }
    }

    enum wire_kind kind = wire_kind(packet->md.pkt_mark);

    if (OVS_UNLIKELY(kind == WIRE_ANSWER || kind == WIRE_SYNC_ACK)) {
        receive_control(*portp, packet);
        goto drop;
    } else if (OVS_UNLIKELY(kind == WIRE_PART && may_be_part)) {
        packet = split_join(packet, now);
        return packet ? receive_message(packet, portp, now, false) : NULL;
    }
    return packet;

drop:
    dp_packet_delete(packet);
    return NULL;
}

/* Has the classifier look at a message that is for a frontend's ACLs. */
static void
classify(struct rules_signer *signer, struct dp_packet *packet)
{
    uint32_t word = packet->md.pkt_mark;

    if (wire_kind(word) == WIRE_QUERY || wire_kind(word) == WIRE_STATE) {
        rules_signer_add(signer, packet, wire_id(packet),
                         word & WIRE_OUTBOUND);
    }
}

/* Strips Spillway's header from those packets in 'batch' that have one, and
 * consumes the messages that need no flow. */
void
offload_receive(struct dp_packet_batch *batch, long long now)
{
    size_t i, n = dp_packet_batch_size(batch);
    struct offload_port *port = NULL;
    struct rules_signer signer;
    struct dp_packet *packet;

    rules_signer_init(&signer);
    DP_PACKET_BATCH_REFILL_FOR_EACH (i, n, packet, batch) {
        if (wire_is_ours(packet)) {
            packet = receive_message(packet, &port, now, true);
            if (packet) {
                classify(&signer, packet);
            }
        }
        if (packet) {
            dp_packet_batch_refill(batch, packet, i);
        }
    }
    rules_signer_flush(&signer);
}
