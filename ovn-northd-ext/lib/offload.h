/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_OFFLOAD_H
#define SPILLWAY_OFFLOAD_H 1

/* The vocabulary of the offload tables. */

#include <stdbool.h>

struct nbrec_offload_policy;
struct sbrec_logical_flow;

#define OFFLOAD_DEFAULT_FRONTENDS 4

/* These agree with the schemas. */
#define OFFLOAD_MAX_FRONTENDS 16
#define OFFLOAD_MAX_PINS 4
#define OFFLOAD_MAX_CHASSIS 32  /* Frontends, pins and retired together. */
#define OFFLOAD_MAX_TUNNEL_KEY 0xffffff

/* The key in a logical flow's "tags" by which backends fetch it. */
#define OFFLOAD_TAG "spillway"

/* What the keys of an Offload row's "terms" start with. */
#define OFFLOAD_TERM_TEMPLATE '^'
#define OFFLOAD_TERM_GROUP '@'
#define OFFLOAD_TERM_RESIDENT '?'

/* A northbound state.  All but the last are southbound stages too. */
enum offload_state {
    OFFLOAD_LOCAL,
    OFFLOAD_PREPARING,
    OFFLOAD_DUAL_RUNNING,
    OFFLOAD_OFFLOADED,
    OFFLOAD_FALLING_BACK,
    OFFLOAD_REFUSED,
};

const char *offload_state_to_string(enum offload_state);
bool offload_state_from_string(const char *, enum offload_state *);

const struct nbrec_offload_policy *offload_policy_prefer(
    const struct nbrec_offload_policy *, const struct nbrec_offload_policy *);
int offload_policy_n_frontends(const struct nbrec_offload_policy *);

bool offload_lflow_is_acl(const struct sbrec_logical_flow *);

#endif /* spillway/lib/offload.h */
