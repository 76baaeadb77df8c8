/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/sync/stream.h"

#include "openvswitch/ofpbuf.h"
#include "openvswitch/poll-loop.h"
#include "random.h"
#include "seq.h"
#include "spillway/session/record.h"
#include "spillway/session/session.h"
#include "spillway/sync/codec.h"
#include "spillway/wire/wire.h"
#include "timeval.h"

/* Fits IPv6's smallest MTU with all the headers. */
#define MAX_PAYLOAD 1152

#define POLL_MSEC 2             /* For changes, when there is nothing to do. */
#define RETRY_MSEC 20
#define WALK_MSEC 3000          /* Between walks. */

/* Starts a WIRE_SYNC, and is all of its WIRE_SYNC_ACK. */
struct sync_header {
    ovs_16aligned_be32 epoch;   /* Random, for each sender. */
    ovs_16aligned_be32 round;
    uint8_t version;
    uint8_t index;              /* In the round. */
    ovs_be16 length;            /* Of the records that follow. */
};

struct sync_sender {
    uint16_t zone_id;
    struct session_zone *zone;
    uint32_t epoch;

    struct session_dump *walk;
    long long next_walk;
    uint64_t n_walks;
    bool walks_turn;

    uint32_t round;
    struct dp_packet *messages[SYNC_WINDOW];
    size_t n_messages;
    long long sent_at;

    /* The round in the upper half, and its unacknowledged messages. */
    atomic_uint64_t pending;
    struct seq *completed;
    uint64_t completed_seqno;
};

struct sync_sender *
sync_sender_create(uint16_t zone)
{
    struct sync_sender *sender = xzalloc(sizeof *sender);

    sender->zone_id = zone;
    sender->zone = session_zone_ref(zone);
    sender->epoch = random_uint32();
    sender->completed = seq_create();
    session_journal_enable(sender->zone, true);
    return sender;
}

static void
end_round(struct sync_sender *sender)
{
    while (sender->n_messages) {
        dp_packet_delete(sender->messages[--sender->n_messages]);
    }
}

static void
sender_free(struct sync_sender *sender)
{
    seq_destroy(sender->completed);
    free(sender);
}

/* Acknowledgements may still be passed to 'sender' until threads quiesce. */
void
sync_sender_destroy(struct sync_sender *sender)
{
    if (sender) {
        end_round(sender);
        session_dump_done(sender->walk);
        session_journal_enable(sender->zone, false);
        session_zone_unref(sender->zone);
        ovsrcu_postpone(sender_free, sender);
    }
}

uint64_t
sync_sender_n_walks(const struct sync_sender *sender)
{
    return sender->n_walks;
}

static bool
next_changed(struct sync_sender *sender, struct session_record *record)
{
    bool overflowed = false;
    bool changed = session_journal_next(sender->zone, record, &overflowed);

    if (overflowed) {
        sender->next_walk = 0;
    }
    return changed;
}

static bool
next_walked(struct sync_sender *sender, struct session_record *record)
{
    const struct session_record *next;

    if (!sender->walk) {
        if (time_msec() < sender->next_walk) {
            return false;
        }
        sender->walk = session_dump_start(sender->zone_id, true);
        sender->next_walk = LLONG_MAX;
    }

    next = session_dump_next(sender->walk);
    if (!next) {
        session_dump_done(sender->walk);
        sender->walk = NULL;
        sender->next_walk = MIN(sender->next_walk, time_msec() + WALK_MSEC);
        sender->n_walks++;
        return false;
    }
    *record = *next;
    return true;
}

/* They take turns, so that a busy port's quiet sessions get through too. */
static bool
next_record(struct sync_sender *sender, struct session_record *record)
{
    sender->walks_turn = !sender->walks_turn;
    return ((sender->walks_turn && next_walked(sender, record))
            || next_changed(sender, record) || next_walked(sender, record));
}

static struct dp_packet *
next_message(struct sync_sender *sender)
{
    uint64_t stub[MAX_PAYLOAD / 8];
    struct ofpbuf records = OFPBUF_STUB_INITIALIZER(stub);
    struct session_record record;
    struct sync_header *header;
    struct dp_packet *message;

    while (sizeof *header + records.size + SYNC_MAX_RECORD_LEN <= MAX_PAYLOAD
           && next_record(sender, &record)) {
        sync_put_record(&records, &record);
    }
    if (!records.size) {
        return NULL;
    }

    message = wire_control_new(sizeof *header + records.size,
                               (void **) &header);
    put_16aligned_be32(&header->epoch, htonl(sender->epoch));
    put_16aligned_be32(&header->round, htonl(sender->round + 1));
    header->version = SYNC_VERSION;
    header->index = sender->n_messages;
    header->length = htons(records.size);
    memcpy(header + 1, records.data, records.size);
    return message;
}

static void
start_round(struct sync_sender *sender)
{
    struct dp_packet *message;

    end_round(sender);
    while (sender->n_messages < SYNC_WINDOW
           && (message = next_message(sender))) {
        sender->messages[sender->n_messages++] = message;
    }
    if (sender->n_messages) {
        sender->round++;
        sender->sent_at = 0;
        atomic_store(&sender->pending, (uint64_t) sender->round << 32
                                       | ((1u << sender->n_messages) - 1));
    }
}

static uint32_t
unacknowledged(struct sync_sender *sender)
{
    uint64_t pending;

    atomic_read(&sender->pending, &pending);
    return pending;
}

/* Adds the messages that are due, without their NSH header, to 'out'. */
void
sync_sender_run(struct sync_sender *sender, struct dp_packet_batch *out)
{
    long long now = time_msec();

    sender->completed_seqno = seq_read(sender->completed);
    if (!unacknowledged(sender)) {
        start_round(sender);
    }

    if (now >= sender->sent_at + RETRY_MSEC) {
        for (uint32_t map = unacknowledged(sender); map; map &= map - 1) {
            dp_packet_batch_add(out, dp_packet_clone(
                                         sender->messages[raw_ctz(map)]));
            sender->sent_at = now;
        }
    }
}

void
sync_sender_wait(struct sync_sender *sender)
{
    seq_wait(sender->completed, sender->completed_seqno);
    poll_timer_wait(unacknowledged(sender) ? RETRY_MSEC : POLL_MSEC);
}

void
sync_sender_acked(struct sync_sender *sender, const struct dp_packet *packet)
{
    const struct sync_header *header = wire_control_payload(packet,
                                                            sizeof *header);
    uint64_t old, new;

    if (!header || header->index >= SYNC_WINDOW
        || ntohl(get_16aligned_be32(&header->epoch)) != sender->epoch) {
        return;
    }

    atomic_read(&sender->pending, &old);
    do {
        if (old >> 32 != ntohl(get_16aligned_be32(&header->round))) {
            return;
        }
        new = old & ~(UINT64_C(1) << header->index);
    } while (!atomic_compare_exchange_weak(&sender->pending, &old, new));

    if (!(uint32_t) new) {
        seq_change(sender->completed);
    }
}

/* Imports the sessions in WIRE_SYNC 'packet' into 'zone'.  Returns the
 * acknowledgement, header included, or NULL if the packet is late or bad. */
struct dp_packet *
sync_receive(struct sync_receiver *receiver, struct session_zone *zone,
             const struct dp_packet *packet, long long now)
{
    const struct sync_header *header = wire_control_payload(packet,
                                                            sizeof *header);
    struct session_record record;
    struct sync_header *ack_header;
    struct dp_packet *ack;
    uint64_t latest;

    if (!header || header->version != SYNC_VERSION
        || !wire_control_payload(packet,
                                 sizeof *header + ntohs(header->length))) {
        return NULL;
    }

    uint32_t epoch = ntohl(get_16aligned_be32(&header->epoch));
    uint32_t round = ntohl(get_16aligned_be32(&header->round));

    atomic_read(&receiver->latest, &latest);
    if (epoch == latest >> 32 && (int32_t) (round - latest) < 0) {
        return NULL;
    }
    atomic_store(&receiver->latest, (uint64_t) epoch << 32 | round);

    struct ofpbuf records = ofpbuf_const_initializer(header + 1,
                                                     ntohs(header->length));
    while (sync_pull_record(&records, &record)) {
        session_import(zone, &record, now);
    }

    ack = wire_control_new(sizeof *ack_header, (void **) &ack_header);
    *ack_header = *header;
    ack_header->length = 0;
    wire_control_push(ack, wire_word(WIRE_SYNC_ACK, 0));
    return ack;
}
