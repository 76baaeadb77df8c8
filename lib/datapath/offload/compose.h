/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_COMPOSE_H
#define SPILLWAY_COMPOSE_H 1

/* Building blocks for translating remote_fe. */

#include "ofproto/ofproto-dpif-xlate.h"
#include "spillway/offload/action.h"
#include "spillway/offload/odp.h"
#include "spillway/offload/port.h"
#include "spillway/offload/xlate.h"

/* The translation of one remote_fe action. */
struct composer {
    const struct xlate_ext *ext;
    struct flow *flow;
    struct flow *masks;
    struct ofpbuf *odp;
    struct remote_fe rf;
    const struct ofpact *rest;          /* The actions that follow it. */
    size_t rest_len;

    /* The header of a message that came in, after compose_receive(). */
    uint32_t word;
    uint32_t mark;
    ovs_u128 label;
    uint32_t saved_peer_mask;
};

/* How much of a nested translation is real. */
enum compose_mode {
    COMPOSE_REAL,
    COMPOSE_UNCOUNTED,      /* Packets may go this way, so credit no flow. */
    COMPOSE_DRY,            /* Only to see what would happen. */
};

void compose_nested(const struct composer *, const void *ofpacts, size_t len,
                    enum compose_mode);

size_t compose_start(const struct composer *, struct odp_remote_fe *);
void compose_route(const struct composer *, ofp_port_t, struct odp_member *,
                   enum compose_mode);
void compose_member(const struct composer *, const struct remote_fe_member *,
                    enum compose_mode);
void compose_then(const struct composer *, const void *ofpacts, size_t len,
                  enum compose_mode);
void compose_end(const struct composer *, size_t start);

void compose_count(const struct composer *, enum port_counter);
void compose_answer(const struct composer *, uint32_t flags,
                    const struct remote_fe_member *backend);
void compose_reply(const struct composer *);

void compose_receive(struct composer *);
void compose_receive_done(const struct composer *, bool peer_matters);
uint8_t compose_residue(const struct composer *);
void compose_set_residue(const struct composer *, uint8_t residue,
                         uint32_t mark, ovs_u128 label);
void compose_receive_residue(const struct composer *);
uint32_t compose_journey(const struct composer *);
const struct remote_fe_member *compose_find_member(const struct composer *,
                                                   enum remote_fe_role);
bool compose_is_from_member(const struct composer *);

/* frontend.c */
void frontend_evaluate(struct composer *);
void frontend_verdict(struct composer *);

#endif /* spillway/offload/compose.h */
