/* SPDX-License-Identifier: Apache-2.0 */

#ifndef CONNGEN_PLAYER_H
#define CONNGEN_PLAYER_H 1

/* Plays both ends of many connections in a closed loop.
 *
 * A connection has one packet in flight.  The next is sent only when that one
 * has arrived at the other end, identical in every byte.  Nothing is
 * retransmitted: a connection whose packet is overdue counts as lost. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "frame.h"
#include "tuples.h"

struct port;
struct rte_mbuf;
struct rte_mempool;
struct script;

#define PLAYER_MAX_WINDOW 1024

enum player_side {
    PLAYER_PEER,                /* The VM's many peers, behind one MAC. */
    PLAYER_VM,
    PLAYER_N_SIDES
};

/* What to play.  It ends at 'count' or 'duration_ms', whichever is first,
 * once the connections in flight have finished. */
struct player_job {
    const struct script *script;
    uint64_t first;             /* Tuples to use, in order and cyclically. */
    uint64_t n_tuples;
    uint64_t count;             /* Times to play 'script'. */
    uint64_t duration_ms;
    uint64_t window;            /* Connections in flight. */
    uint64_t timeout_ms;        /* When a packet is overdue. */
};

struct player_stats {
    uint64_t started;
    uint64_t completed;
    uint64_t lost;
    uint64_t packets;           /* Packets that arrived as expected. */
    uint64_t stray;             /* Any others. */
};

struct player_conn {
    bool in_flight;
    size_t step;
    uint64_t sent_at;           /* TSC. */
    struct frame_end ends[PLAYER_N_SIDES];
    uint32_t next_seq[PLAYER_N_SIDES];

    size_t frame_len;
    uint8_t frame[FRAME_MAX_LEN];
};

struct player {
    /* Set by the owner before the first job. */
    struct rte_mempool *pool;
    struct port *ports[PLAYER_N_SIDES];
    struct frame_end ends[PLAYER_N_SIDES];  /* The parts not in a tuple. */
    struct tuples tuples;
    enum player_side opener;
    bool ipv6;
    bool udp;
    uint16_t payload_len;

    struct player_job job;
    struct player_stats stats;
    uint64_t deadline;          /* TSC after which no connection starts. */
    uint64_t next_expiry;       /* TSC at which to look for overdue packets. */
    struct player_conn conns[PLAYER_MAX_WINDOW];    /* Indexed by tag. */
};

void player_start(struct player *, const struct player_job *);
void player_receive(struct player *, const struct port *, struct rte_mbuf *);
void player_expire(struct player *);

static inline uint64_t
player_in_flight(const struct player *player)
{
    const struct player_stats *stats = &player->stats;

    return stats->started - stats->completed - stats->lost;
}

#endif /* player.h */
