/* SPDX-License-Identifier: Apache-2.0 */

#include "player.h"

#include <stdlib.h>
#include <string.h>

#include <rte_cycles.h>
#include <rte_mbuf.h>
#include <rte_tcp.h>

#include "port.h"
#include "script.h"

#define EXPIRY_INTERVAL_MS 10

static uint64_t
ms_to_tsc(uint64_t ms)
{
    return ms * (rte_get_tsc_hz() / MS_PER_S);
}

static enum player_side
other_side(enum player_side side)
{
    return side == PLAYER_VM ? PLAYER_PEER : PLAYER_VM;
}

static enum player_side
sending_side(const struct player *player, const struct player_conn *conn)
{
    return conn->step % 2 ? other_side(player->opener) : player->opener;
}

/* Spreads initial sequence numbers over the whole space, so that some wrap
 * around, without storing them. */
static uint32_t
initial_seq(uint64_t tuple_index, enum player_side side)
{
    const uint32_t golden_ratio = 0x9e3779b1;

    return (uint32_t) (tuple_index * PLAYER_N_SIDES + side) * golden_ratio;
}

static uint16_t
payload_len(const struct player *player)
{
    return player->job.script->has_payload ? player->payload_len : 0;
}

/* Returns the sequence numbers that a packet with 'flags' uses up. */
static uint32_t
seq_len(const struct player *player, uint8_t flags)
{
    return ((flags & (RTE_TCP_SYN_FLAG | RTE_TCP_FIN_FLAG))
            ? 1 : payload_len(player));
}

static void
send_step(struct player *player, struct player_conn *conn)
{
    enum player_side from = sending_side(player, conn);
    enum player_side to = other_side(from);
    uint8_t flags = player->job.script->tcp_flags[conn->step];
    struct frame_spec spec = {
        .src = &conn->ends[from],
        .dst = &conn->ends[to],
        .ipv6 = player->ipv6,
        .udp = player->udp,
        .tag = (uint16_t) (conn - player->conns),
        .payload_len = payload_len(player),
        .flags = flags,
        .seq = conn->next_seq[from],
        .ack = (flags & RTE_TCP_ACK_FLAG) ? conn->next_seq[to] : 0,
    };

    conn->frame_len = frame_build(&spec, conn->frame);
    conn->next_seq[from] += seq_len(player, flags);
    conn->sent_at = rte_rdtsc();

    struct rte_mbuf *packet = rte_pktmbuf_alloc(player->pool);
    if (!packet) {
        rte_exit(EXIT_FAILURE, "out of packet buffers\n");
    }
    packet->pkt_len = packet->data_len = (uint16_t) conn->frame_len;
    memcpy(rte_pktmbuf_mtod(packet, void *), conn->frame, conn->frame_len);
    port_enqueue(player->ports[from], packet);
}

/* Gives 'conn' the next tuple, or leaves it idle if the job is over. */
static void
start_next(struct player *player, struct player_conn *conn)
{
    const struct player_job *job = &player->job;

    /* The first window is played however late it is. */
    conn->in_flight = (player->stats.started < job->count
                       && (player->stats.started < job->window
                           || rte_rdtsc() < player->deadline));
    if (!conn->in_flight) {
        return;
    }

    uint64_t index = job->first + player->stats.started++ % job->n_tuples;
    const struct tuple *tuple = &player->tuples.array[index];
    uint32_t *seq_used = &player->tuples.seq_used[index];

    for (enum player_side side = 0; side < PLAYER_N_SIDES; side++) {
        conn->ends[side] = player->ends[side];
        conn->next_seq[side] = initial_seq(index, side) + *seq_used;
    }
    memcpy(conn->ends[PLAYER_PEER].addr, tuple->peer_addr, FRAME_ADDR_LEN);
    conn->ends[PLAYER_PEER].port = tuple->peer_port;
    conn->ends[PLAYER_VM].port = tuple->vm_port;

    /* In every script, the other end uses up as many as the opener. */
    for (size_t i = 0; i < job->script->n_steps; i += 2) {
        *seq_used += seq_len(player, job->script->tcp_flags[i]);
    }

    conn->step = 0;
    send_step(player, conn);
}

/* Starts 'job'.  It is over when player_in_flight() returns 0. */
void
player_start(struct player *player, const struct player_job *job)
{
    player->job = *job;
    player->stats = (struct player_stats) { 0 };
    player->deadline = rte_rdtsc() + ms_to_tsc(job->duration_ms);
    for (size_t i = 0; i < job->window; i++) {
        start_next(player, &player->conns[i]);
    }
}

/* Returns the connection that awaits 'packet' on 'port', or NULL. */
static struct player_conn *
find_conn(struct player *player, const struct port *port,
          const struct rte_mbuf *packet)
{
    const uint8_t *frame = rte_pktmbuf_mtod(packet, const uint8_t *);
    size_t len = rte_pktmbuf_data_len(packet);
    uint16_t tag;

    if (!frame_get_tag(frame, len, &tag) || tag >= PLAYER_MAX_WINDOW) {
        return NULL;
    }

    struct player_conn *conn = &player->conns[tag];
    return (conn->in_flight
            && port == player->ports[other_side(sending_side(player, conn))]
            && len == conn->frame_len
            && !memcmp(frame, conn->frame, len)) ? conn : NULL;
}

/* Handles 'packet', which arrived on 'port', and frees it. */
void
player_receive(struct player *player, const struct port *port,
               struct rte_mbuf *packet)
{
    struct player_conn *conn = find_conn(player, port, packet);

    rte_pktmbuf_free(packet);
    if (!conn) {
        player->stats.stray++;
        return;
    }

    player->stats.packets++;
    if (++conn->step < player->job.script->n_steps) {
        send_step(player, conn);
    } else {
        player->stats.completed++;
        start_next(player, conn);
    }
}

/* Gives up on connections whose packet is overdue. */
void
player_expire(struct player *player)
{
    uint64_t now = rte_rdtsc();

    if (now < player->next_expiry) {
        return;
    }
    player->next_expiry = now + ms_to_tsc(EXPIRY_INTERVAL_MS);

    uint64_t timeout = ms_to_tsc(player->job.timeout_ms);
    for (size_t i = 0; i < player->job.window; i++) {
        struct player_conn *conn = &player->conns[i];

        if (conn->in_flight && now > conn->sent_at + timeout) {
            player->stats.lost++;
            start_next(player, conn);
        }
    }
}
