/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_XLATE_H
#define SPILLWAY_XLATE_H 1

/* Translation of remote_fe, as ofproto-dpif-xlate.c calls it. */

#include <stdbool.h>

struct flow;
struct netdev;
struct ofpact;
struct ofpact_conntrack;
struct ovs_action_push_tnl;
struct xlate_ext;

/* The part of a translation's state that is ours.  Starts out zeroed. */
struct offload_xlate_state {
    struct evaluation *evaluation;      /* Of a port's ACLs, on a frontend. */
    struct rules_xlate *rules;          /* For the evaluation's lookups. */
    struct route *route;                /* To a member. */
    bool used_liveness;                 /* A bundle action chose a port. */
};

void offload_xlate(const struct xlate_ext *, const struct ofpact *remote_fe,
                   const struct ofpact *end);
void offload_xlate_ct(const struct xlate_ext *,
                      const struct ofpact_conntrack *);
void offload_xlate_tunnel(struct route *, const struct netdev *underlay,
                          struct ovs_action_push_tnl *);
bool offload_xlate_may_terminate(const struct netdev *, const struct flow *);

#endif /* spillway/offload/xlate.h */
