/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_GOAL_H
#define SPILLWAY_NORTHD_GOAL_H 1

/* Eligibility: what a port's policy comes to, given the rest of the
 * databases.  Nothing here writes to them. */

#include "sset.h"

struct nbrec_offload_policy;
struct ovsdb_idl_index;
struct sbrec_offload;
struct sbrec_port_binding;
struct simap;

/* What is the same for all ports. */
struct offload_fleet {
    struct ovsdb_idl_index *chassis_by_name;
    struct ovsdb_idl_index *drain_by_name;
    const struct simap *load;   /* Ports served, by chassis name. */
    bool ipsec;
    bool sb_has_tables;
};

/* A pool member that the port can use. */
struct offload_member {
    const char *name;
    const char *rack;           /* Empty if it has none. */
    bool near;                  /* In the backend's rack? */
    unsigned int load;          /* Ports that it serves. */
};

/* Borrows strings from the databases, so it lasts for one engine run. */
struct offload_goal {
    const char *backend;        /* NULL if the port is not bound. */
    bool backend_unable;        /* It will acknowledge nothing. */
    bool wanted;                /* Should the port be offloaded? */
    bool refused;
    char *reason;               /* What falls short of the policy, or NULL. */

    /* Only if 'wanted'. */
    size_t n_frontends;
    struct sset pins;           /* Normalized flows. */
    struct offload_member *members;
    size_t n_members;           /* At least 1. */
    struct sset serving;        /* Present frontends that could go on. */
};

const struct sbrec_chassis *offload_find_backend(
    const struct offload_fleet *, const struct sbrec_port_binding *,
    const struct sbrec_offload *);

void offload_goal_init(struct offload_goal *, const struct offload_fleet *,
                       const struct nbrec_offload_policy *,
                       const struct sbrec_port_binding *,
                       const struct sbrec_offload *,
                       const char *switch_refusal);
void offload_goal_destroy(struct offload_goal *);

#endif /* spillway/northd/goal.h */
