/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_STREAM_H
#define SPILLWAY_STREAM_H 1

/* Keeps a copy of a zone's sessions on another chassis.
 *
 * The sender works in rounds of up to SYNC_WINDOW messages.  It repeats a
 * message until it is acknowledged, and starts a round only when the last is
 * complete, which paces it to the receiver.  The receiver ignores messages of
 * earlier rounds, so that a late one cannot undo a later change.
 *
 * A round carries the sessions that changed, mixed with more of a walk over
 * all of them.  The walk is repeated every few seconds, which keeps quiet
 * sessions from expiring in the copy and refills a restarted receiver.
 *
 * The copy does not see the packets, so its TCP windows are marked stale. */

#include "ovs-atomic.h"

struct dp_packet;
struct dp_packet_batch;
struct session_zone;

#define SYNC_WINDOW 16

/* The sender belongs to one thread, except for sync_sender_acked(). */
struct sync_sender *sync_sender_create(uint16_t zone);
void sync_sender_destroy(struct sync_sender *);
void sync_sender_run(struct sync_sender *, struct dp_packet_batch *out);
void sync_sender_wait(struct sync_sender *);
void sync_sender_acked(struct sync_sender *, const struct dp_packet *);
uint64_t sync_sender_n_walks(const struct sync_sender *);

struct sync_receiver {
    atomic_uint64_t latest;     /* The sender's epoch and round. */
};

struct dp_packet *sync_receive(struct sync_receiver *, struct session_zone *,
                               const struct dp_packet *, long long now);

#endif /* spillway/sync/stream.h */
