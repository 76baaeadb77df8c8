/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_TRANSMIT_H
#define SPILLWAY_TRANSMIT_H 1

/* Chooses among a remote_fe action's members, and sends to them. */

#include "spillway/offload/execute.h"
#include "spillway/offload/odp.h"
#include "spillway/offload/port.h"

/* One execution of the action. */
struct execution {
    const struct offload_datapath *dp;
    struct odp_remote_fe_view action;
    struct offload_port *port;          /* NULL if the flow is stale. */
};

/* The members that packets may go to just now. */
struct candidates {
    enum link_health health;            /* Of each of them. */
    size_t n;
    uint32_t keys[ODP_MAX_MEMBERS];
    uint8_t members[ODP_MAX_MEMBERS];
    uint32_t pinned;                    /* Healthy pinned members. */
    uint32_t doubtful;                  /* Members that are not healthy. */
    struct link *links[ODP_MAX_MEMBERS];
};

void candidates_init(struct candidates *, const struct execution *);

/* Returns the bitmap of the candidates and the doubtful members. */
static inline uint32_t
candidates_all(const struct candidates *c)
{
    uint32_t members = c->doubtful;

    for (size_t i = 0; i < c->n; i++) {
        members |= 1u << c->members[i];
    }
    return members;
}

/* The packets' marks hold the words to send.  These consume the packets. */
void transmit_spread(const struct execution *, const struct candidates *,
                     struct dp_packet_batch *, bool probe_all);
void transmit_to(const struct execution *, size_t member,
                 struct dp_packet_batch *);

void transmit_probes(const struct execution *, const struct candidates *,
                     uint32_t members);

static inline void
execution_run(const struct execution *x, const struct odp_actions *list,
              struct dp_packet_batch *batch)
{
    if (!dp_packet_batch_is_empty(batch)) {
        x->dp->execute(x->dp->aux, batch, list->actions, list->len);
    }
}

#endif /* spillway/offload/transmit.h */
