/* SPDX-License-Identifier: Apache-2.0 */

#include <config.h>
#include "spillway/offload/transmit.h"

#include "dp-packet-gso.h"
#include "spillway/offload/protocol.h"
#include "spillway/session/session.h"
#include "spillway/slots/slots.h"
#include "spillway/wire/split.h"

/* Picks the healthiest members.  Even suspects get packets when there is
 * nobody better, so a wrong suspicion loses nothing. */
void
candidates_init(struct candidates *c, const struct execution *x)
{
    c->health = LINK_DOWN;
    c->n = 0;
    c->pinned = c->doubtful = 0;

    for (size_t i = 0; i < x->action.n_members; i++) {
        const struct odp_member *member = x->action.members[i];
        struct link *link = (x->port ? links_find(&x->port->links, member->key)
                                     : NULL);
        enum link_health health = (link ? link_health(link, x->dp->now)
                                        : LINK_UNKNOWN);

        c->links[i] = link;
        if (member->role == MEMBER_RETIRED) {
            health = MAX(health, LINK_RELUCTANT);
        } else if (health != LINK_HEALTHY) {
            c->doubtful |= 1u << i;
        }

        if (!x->action.routes[i].len) {
            continue;
        } else if (member->role == MEMBER_PINNED && health == LINK_HEALTHY) {
            c->pinned |= 1u << i;
            health = LINK_RELUCTANT;
        }

        if (health < c->health) {
            c->health = health;
            c->n = 0;
        }
        if (health == c->health) {
            c->keys[c->n] = member->key;
            c->members[c->n++] = i;
        }
    }
}

static inline size_t
choose_member(const struct execution *x, const struct candidates *c,
              const struct dp_packet *packet)
{
    uint32_t hash = slots_packet_hash(packet, x->dp->dl_type);

    for (uint32_t map = c->pinned; OVS_UNLIKELY(map); map &= map - 1) {
        if (x->action.members[raw_ctz(map)]->pin == hash) {
            return raw_ctz(map);
        }
    }
    return c->members[slots_owner(slots_slot(hash, x->action.params->seed),
                                  c->keys, c->n)];
}

/* Probes those of the bitmap 'members' for which it is time. */
void
transmit_probes(const struct execution *x, const struct candidates *c,
                uint32_t members)
{
    for (; members; members &= members - 1) {
        size_t i = raw_ctz(members);
        struct dp_packet *probe
            = (!c->links[i] ? NULL
               : link_probe(c->links[i], offload_port_due_epoch(x->port),
                            x->dp->now));

        if (probe) {
            struct dp_packet_batch batch;

            dp_packet_batch_init_packet(&batch, probe);
            execution_run(x, &x->action.routes[i], &batch);
            offload_port_count(x->port, PORT_PROBES, 1);
        }
    }
}

static inline bool
has_context(uint32_t word)
{
    return ((wire_kind(word) == WIRE_STATE
             && wire_data(word) & SESSION_LABELLED)
            || (wire_kind(word) == WIRE_VERDICT
                && wire_data(word) & SESSION_LABEL)
            || (wire_kind(word) == WIRE_QUERY
                && wire_data(word) & RESIDUE_CONTEXT));
}

static inline void
push_header(struct dp_packet *packet)
{
    uint32_t word = packet->md.pkt_mark;

    if (OVS_UNLIKELY(has_context(word))) {
        struct wire_context context = { .mark = packet->md.ct_mark };

        put_32aligned_u128(&context.label, packet->md.ct_label);
        wire_push_context(packet, word, &context);
    } else {
        wire_push(packet, word);
    }
}

static inline size_t
size_on_wire(const struct dp_packet *packet)
{
    return (OVS_UNLIKELY(dp_packet_hwol_is_tso(packet))
            ? (packet->l4_ofs + dp_packet_get_tso_segsz(packet)
               + TCP_OFFSET(((const struct tcp_header *)
                             dp_packet_l4(packet))->tcp_ctl) * 4)
            : dp_packet_size(packet));
}

static void
transmit_in_parts(const struct execution *x, size_t member,
                  struct dp_packet *packet)
{
    size_t max_size = x->action.members[member]->max_size;
    struct dp_packet_batch batch;

    dp_packet_batch_init_packet(&batch, packet);
    if (dp_packet_size(packet) > max_size) {
        struct dp_packet *second = split_message(packet, max_size);

        offload_port_count(x->port, second ? PORT_SPLIT : PORT_TOO_BIG, 1);
        if (!second) {
            dp_packet_delete(packet);
            return;
        }
        dp_packet_batch_add(&batch, second);
    }
    execution_run(x, &x->action.routes[member], &batch);
}

static void
transmit_oversized(const struct execution *x, size_t member,
                   struct dp_packet *packet)
{
    if (!dp_packet_hwol_is_tso(packet)) {
        transmit_in_parts(x, member, packet);
        return;
    }

    size_t n = DIV_ROUND_UP(dp_packet_gso_nr_segs(packet), NETDEV_MAX_BURST);
    struct dp_packet_batch *batches = xcalloc(n, sizeof *batches);
    struct dp_packet_batch *cursor = batches;
    struct dp_packet *segment;

    dp_packet_gso(packet, &cursor);
    dp_packet_delete(packet);
    for (size_t i = 0; i < n; i++) {
        DP_PACKET_BATCH_FOR_EACH (j, segment, &batches[i]) {
            transmit_in_parts(x, member, segment);
        }
    }
    free(batches);
}

void
transmit_to(const struct execution *x, size_t member,
            struct dp_packet_batch *batch)
{
    const struct odp_actions *route = &x->action.routes[member];
    size_t max_size = x->action.members[member]->max_size;
    struct dp_packet_batch fitting;
    struct dp_packet *packet;

    if (OVS_UNLIKELY(!route->len)) {
        offload_port_count(x->port, PORT_NO_ROUTE, batch->count);
        dp_packet_delete_batch(batch, true);
        return;
    }

    dp_packet_batch_init(&fitting);
    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        push_header(packet);
        if (OVS_LIKELY(size_on_wire(packet) <= max_size || !max_size)) {
            dp_packet_batch_add(&fitting, packet);
        } else {
            /* Those before it go first, to keep the order. */
            execution_run(x, route, &fitting);
            dp_packet_batch_init(&fitting);
            transmit_oversized(x, member, packet);
        }
    }
    execution_run(x, route, &fitting);
}

/* Sends each packet to the candidate that owns its slot.  Probes the members
 * that get packets and the doubtful ones, or all if 'probe_all'. */
void
transmit_spread(const struct execution *x, const struct candidates *c,
                struct dp_packet_batch *batch, bool probe_all)
{
    uint32_t packets_of[ODP_MAX_MEMBERS];
    struct dp_packet *packet;
    uint32_t used = 0;

    if (OVS_UNLIKELY(!c->n)) {
        offload_port_count(x->port, PORT_NO_ROUTE, batch->count);
        dp_packet_delete_batch(batch, true);
        return;
    }

    memset(packets_of, 0, sizeof packets_of);
    DP_PACKET_BATCH_FOR_EACH (i, packet, batch) {
        size_t member = choose_member(x, c, packet);

        packets_of[member] |= 1u << i;
        used |= 1u << member;
    }

    for (uint32_t members = used; members; members &= members - 1) {
        struct dp_packet_batch share;

        dp_packet_batch_init(&share);
        for (uint32_t map = packets_of[raw_ctz(members)]; map;
             map &= map - 1) {
            share.packets[share.count++] = batch->packets[raw_ctz(map)];
        }
        transmit_to(x, raw_ctz(members), &share);
    }

    transmit_probes(x, c, used | (probe_all ? candidates_all(c)
                                            : c->doubtful));
}
