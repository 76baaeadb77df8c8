/* SPDX-License-Identifier: Apache-2.0 */

#ifndef SPILLWAY_NORTHD_PLACEMENT_H
#define SPILLWAY_NORTHD_PLACEMENT_H 1

/* Placement: which members are a port's frontends.  A pure function. */

#include "smap.h"
#include "sset.h"

struct offload_goal;

struct offload_placement {
    struct sset frontends;      /* Chassis that share the slots. */
    struct smap pins;           /* Flow to a chassis not in 'frontends'. */
};

/* How chassis have been serving one port, as sets of names. */
struct offload_health {
    struct sset joining;        /* Recently placed, and not ready yet. */
    struct sset down;
    struct sset dead;           /* Down for long enough to be replaced. */
    struct sset shunned;        /* Replaced for that not long ago. */
};

void offload_placement_init(struct offload_placement *);
void offload_placement_destroy(struct offload_placement *);
bool offload_placement_equal(const struct offload_placement *,
                             const struct offload_placement *);
void offload_placement_get_chassis(const struct offload_placement *,
                                   struct sset *);

bool offload_place(const struct offload_goal *,
                   const struct offload_placement *old,
                   const struct offload_health *, bool in_use,
                   struct offload_placement *new);

#endif /* spillway/northd/placement.h */
